"""LLM agents in which a run is a value.

>>> from fagent import Agent, Finish, run
>>> from fagent.models import scripted
>>> run(Agent(scripted([Finish("Hello.")])), "Hi").answer
'Hello.'
"""

from typing import TYPE_CHECKING

from fagent.lazy import later

if TYPE_CHECKING:
    from fagent.comparing import Diff, diff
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
        Listed,
        Nudge,
        Observe,
        Offer,
        Reject,
        Resume,
        SetData,
    )
    from fagent.core.effects import (
        Consult,
        Delta,
        Effect,
        Invoke,
        ListTools,
        Rule,
        Then,
        Think,
        effects,
    )
    from fagent.core.errors import (
        Conflict,
        FagentError,
        FormatError,
        InvalidDecision,
        JournalError,
        MissingExtra,
        ModelError,
        ToolError,
        Unfinished,
        UsageError,
    )
    from fagent.core.messages import Call, Image, Message, Opaque, ToolSpec, Usage
    from fagent.core.requests import sent
    from fagent.core.state import Held, State, held, spent
    from fagent.core.step import fold, scan, start, step
    from fagent.evaluation import compare
    from fagent.loop.agent import Agent
    from fagent.loop.batch import Batch, arun_many, run_many
    from fagent.loop.chat import Chat
    from fagent.loop.journal import Journal
    from fagent.loop.memory import memory
    from fagent.loop.perform import aperform, perform
    from fagent.loop.run import advance, arun, astream, begin, run, stream
    from fagent.loop.runs import Pattern, Run, adrive, drive
    from fagent.loop.world import ask_model
    from fagent.render import show
    from fagent.store.codec import from_json, to_json
    from fagent.store.files import load, save
    from fagent.testing.divergence import Divergence
    from fagent.testing.replaying import replay
    from fagent.tools.kinds import Context, Result, tool
    from fagent.trace import Trace
else:  # so that the pytest plugin costs other projects' tests nothing
    __getattr__ = later(
        __name__,
        {
            "core.decisions": "Act Approve Ask Child Compact Configure Decision Deny Finish Halt "
            "Handoff Hold Listed Nudge Observe Offer Reject Resume SetData",
            "core.effects": "Consult Delta Effect Invoke ListTools Rule Then Think effects",
            "core.errors": "Conflict FagentError FormatError InvalidDecision JournalError "
            "MissingExtra ModelError ToolError Unfinished UsageError",
            "core.messages": "Call Image Message Opaque ToolSpec Usage",
            "core.requests": "sent",
            "core.state": "Held State held spent",
            "core.step": "fold scan start step",
            "comparing": "Diff diff",
            "evaluation": "compare",
            "loop.agent": "Agent",
            "loop.batch": "Batch arun_many run_many",
            "loop.chat": "Chat",
            "loop.journal": "Journal",
            "loop.memory": "memory",
            "loop.perform": "aperform perform",
            "loop.run": "advance arun astream begin run stream",
            "loop.runs": "Pattern Run adrive drive",
            "loop.world": "ask_model",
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
    "Act", "Agent", "Approve", "Ask", "Batch", "Call", "Chat", "Child", "Compact", "Configure",
    "Conflict", "Consult", "Context", "Decision", "Delta", "Deny", "Diff", "Divergence", "Effect",
    "FagentError", "Finish", "FormatError", "Halt", "Handoff", "Held", "Hold", "Image",
    "InvalidDecision", "Invoke", "Journal", "JournalError", "ListTools", "Listed", "Message",
    "MissingExtra", "ModelError", "Nudge", "Observe", "Offer", "Opaque", "Pattern", "Reject",
    "Result", "Resume", "Rule", "Run", "SetData", "State", "Then", "Think", "ToolError", "ToolSpec",
    "Trace", "Unfinished", "Usage", "UsageError", "adrive", "advance", "aperform", "arun",
    "arun_many", "ask_model", "astream", "begin", "compare", "diff", "drive", "effects", "fold",
    "from_json", "held", "load", "memory", "perform", "replay", "run", "run_many", "save", "scan",
    "sent", "show", "spent", "start", "step", "stream", "to_json", "tool",
]  # fmt: skip
