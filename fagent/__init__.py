"""LLM agents in which a run is a value.

>>> from fagent.models import scripted
>>> run(Agent(scripted([Finish("Hello.")])), "Hi").answer
'Hello.'
"""

from typing import TYPE_CHECKING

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
)  # fmt: skip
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
)  # fmt: skip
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
)  # fmt: skip
from fagent.core.extras import later
from fagent.core.messages import Call, Image, Message, Opaque, ToolSpec, Usage
from fagent.core.requests import sent
from fagent.core.state import Held, State, held, spent
from fagent.core.step import fold, scan, start, step
from fagent.loop.agent import Agent
from fagent.loop.perform import aperform, perform
from fagent.loop.run import advance, arun, astream, begin, run, stream
from fagent.loop.world import ask_model
from fagent.tools.kinds import Context, Result, tool
from fagent.trace import Trace

if TYPE_CHECKING:
    from fagent.comparing import Diff, diff
    from fagent.store.codec import from_json, to_json
    from fagent.store.files import load, save
else:
    __getattr__ = later(
        __name__,
        {
            "Diff": "comparing",
            "diff": "comparing",
            "from_json": "store.codec",
            "to_json": "store.codec",
            "load": "store.files",
            "save": "store.files",
        },
    )

__all__ = [
    "Act",
    "Agent",
    "Approve",
    "Ask",
    "Call",
    "Child",
    "Compact",
    "Configure",
    "Conflict",
    "Consult",
    "Context",
    "Decision",
    "Delta",
    "Deny",
    "Diff",
    "Effect",
    "FagentError",
    "Finish",
    "FormatError",
    "Halt",
    "Handoff",
    "Held",
    "Hold",
    "Image",
    "InvalidDecision",
    "Invoke",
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
    "Reject",
    "Result",
    "Resume",
    "Rule",
    "SetData",
    "State",
    "Then",
    "Think",
    "ToolError",
    "ToolSpec",
    "Trace",
    "Unfinished",
    "Usage",
    "UsageError",
    "advance",
    "aperform",
    "arun",
    "ask_model",
    "astream",
    "begin",
    "diff",
    "effects",
    "fold",
    "from_json",
    "held",
    "load",
    "perform",
    "run",
    "save",
    "scan",
    "sent",
    "spent",
    "start",
    "step",
    "stream",
    "to_json",
    "tool",
]
