"""AG-UI, the protocol between an agent and a chat front end.

`respond` answers a front end's request from a journal. It is made of `run_arguments`, which reads
the request, and a translator from a stream to the protocol's events, which `events` also uses.
"""

from fagent.core.extras import extra

with extra("ag-ui"):
    from fagent.ag_ui.front_end_tools import with_front_end_tools
    from fagent.ag_ui.requests import RunArguments, run_arguments
    from fagent.ag_ui.serving import INCLUDE, aevents, events, respond
    from fagent.ag_ui.transcript import messages

__all__ = [
    "INCLUDE",
    "RunArguments",
    "aevents",
    "events",
    "messages",
    "respond",
    "run_arguments",
    "with_front_end_tools",
]
