"""LLM agents in which a run is a value.

>>> from fagent import Agent, Finish, run
>>> from fagent.models import scripted
>>> run(Agent(scripted([Finish("Hello.")])), "Hi").answer
'Hello.'
"""

from typing import TYPE_CHECKING

from fagent.lazy import lazy_imports

if TYPE_CHECKING:
    from fagent.batch.results import Batch
    from fagent.batch.running import arun_many, run_many
    from fagent.batch.tasks import run_each
    from fagent.chat import Chat
    from fagent.concurrency import concurrently
    from fagent.core.calls import held, ran
    from fagent.core.decisions import (
        Act,
        Approve,
        Ask,
        Child,
        Compact,
        Configure,
        Decision,
        Deny,
        Finish,
        Halt,
        Handoff,
        Hold,
        Interrupt,
        Listed,
        Nudge,
        Observe,
        Offer,
        Reject,
        Reply,
        Resume,
        SetData,
        Steer,
        innermost,
    )
    from fagent.core.effects import (
        Consult,
        Effect,
        Invoke,
        ListTools,
        Then,
        Think,
        effects,
    )
    from fagent.core.errors import (
        Conflict,
        ContextFull,
        FagentError,
        FormatError,
        InvalidDecision,
        JournalError,
        MissingExtra,
        ModelError,
        OutcomeUnknown,
        ToolError,
        Unfinished,
        UsageError,
    )
    from fagent.core.events import (
        ArgumentsDelta,
        ChildDelta,
        Delta,
        Event,
        PartialAnswer,
        Progress,
        ReasoningDelta,
    )
    from fagent.core.hindsight import marks, outermost, shown_to_rules
    from fagent.core.messages import (
        Call,
        Citation,
        File,
        HostedCall,
        Image,
        Message,
        Opaque,
        ToolSpec,
        Usage,
        canonical,
    )
    from fagent.core.requests import sent
    from fagent.core.rules import Rule, apply_rule
    from fagent.core.state import Held, Ran, State, spent, within
    from fagent.core.step import fold, scan, start, step
    from fagent.core.transitions import is_decision
    from fagent.driving import Pattern, Run, adrive, drive
    from fagent.experiments.comparing import compare
    from fagent.journal.journal import Journal
    from fagent.journal.memory_tools import memory
    from fagent.loop.agent import Agent
    from fagent.loop.members import agent_within
    from fagent.loop.perform import aperform, perform
    from fagent.loop.run import advance, arun, astream, begin, run, stream
    from fagent.loop.world import ask_model
    from fagent.progress import progress_bar
    from fagent.render import show
    from fagent.render.diff import Diff, diff
    from fagent.store.codec import from_json, to_json
    from fagent.store.files import load, save
    from fagent.testing.divergence import Divergence
    from fagent.testing.replaying import replay
    from fagent.tools.kinds import Context, Result, tool
    from fagent.trace import Trace
else:  # so that the pytest plugin costs other projects' tests nothing
    __getattr__ = lazy_imports(
        __name__,
        {
            "core.decisions": "Act Approve Ask Child Compact Configure Decision Deny Finish Halt "
            "Handoff Hold Interrupt Listed Nudge Observe Offer Reject Resume "
            "Reply SetData Steer innermost",
            "core.effects": "Consult Effect Invoke ListTools Then Think effects",
            "core.errors": "Conflict ContextFull FagentError FormatError InvalidDecision "
            "JournalError MissingExtra ModelError OutcomeUnknown ToolError Unfinished UsageError",
            "core.events": "ArgumentsDelta ChildDelta Delta Event PartialAnswer Progress "
            "ReasoningDelta",
            "core.messages": "Call Citation File HostedCall Image Message Opaque ToolSpec Usage "
            "canonical",
            "core.requests": "sent",
            "core.calls": "held ran",
            "core.rules": "Rule apply_rule",
            "core.hindsight": "marks outermost shown_to_rules",
            "core.transitions": "is_decision",
            "concurrency": "concurrently",
            "loop.members": "agent_within",
            "core.state": "Held Ran State spent within",
            "core.step": "fold scan start step",
            "render.diff": "Diff diff",
            "experiments.comparing": "compare",
            "loop.agent": "Agent",
            "batch.results": "Batch",
            "batch.running": "arun_many run_many",
            "batch.tasks": "run_each",
            "chat": "Chat",
            "journal.journal": "Journal",
            "journal.memory_tools": "memory",
            "loop.perform": "aperform perform",
            "loop.run": "advance arun astream begin run stream",
            "driving": "Pattern Run adrive drive",
            "loop.world": "ask_model",
            "progress": "progress_bar",
            "render": "show",
            "store.codec": "from_json to_json",
            "store.files": "load save",
            "testing.divergence": "Divergence",
            "testing.replaying": "replay",
            "tools.kinds": "Context Result tool",
            "trace": "Trace",
        },
    )

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Act",
    "Agent",
    "Approve",
    "ArgumentsDelta",
    "Ask",
    "Batch",
    "Call",
    "Chat",
    "Child",
    "ChildDelta",
    "Citation",
    "Compact",
    "Configure",
    "Conflict",
    "Consult",
    "Context",
    "ContextFull",
    "Decision",
    "Delta",
    "Deny",
    "Diff",
    "Divergence",
    "Effect",
    "Event",
    "FagentError",
    "File",
    "Finish",
    "FormatError",
    "Halt",
    "Handoff",
    "Held",
    "Hold",
    "HostedCall",
    "Image",
    "Interrupt",
    "InvalidDecision",
    "Invoke",
    "Journal",
    "JournalError",
    "ListTools",
    "Listed",
    "Message",
    "MissingExtra",
    "ModelError",
    "Nudge",
    "Observe",
    "Offer",
    "Opaque",
    "OutcomeUnknown",
    "PartialAnswer",
    "Pattern",
    "Progress",
    "Ran",
    "ReasoningDelta",
    "Reject",
    "Reply",
    "Result",
    "Resume",
    "Rule",
    "Run",
    "SetData",
    "State",
    "Steer",
    "Then",
    "Think",
    "ToolError",
    "ToolSpec",
    "Trace",
    "Unfinished",
    "Usage",
    "UsageError",
    "adrive",
    "advance",
    "agent_within",
    "aperform",
    "apply_rule",
    "arun",
    "arun_many",
    "ask_model",
    "astream",
    "begin",
    "canonical",
    "compare",
    "concurrently",
    "diff",
    "drive",
    "effects",
    "fold",
    "from_json",
    "held",
    "innermost",
    "is_decision",
    "load",
    "marks",
    "memory",
    "outermost",
    "perform",
    "progress_bar",
    "ran",
    "replay",
    "run",
    "run_each",
    "run_many",
    "save",
    "scan",
    "sent",
    "show",
    "shown_to_rules",
    "spent",
    "start",
    "step",
    "stream",
    "to_json",
    "tool",
    "within",
]
