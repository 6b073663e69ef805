"""What a decision, a message or a setup says, as a list of labelled parts.

The words are other people's, as they wrote them. Each view makes them safe for its own medium.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from fagent.core import decisions as d
from fagent.core.effects import Think
from fagent.core.messages import Call, Citation, File, Image, Message, ToolSpec
from fagent.core.transitions import stored_name
from fagent.core.values import json_text
from fagent.render.steps import Row
from fagent.render.summaries import preview

Tone = Literal["user", "model", "reasoning", "call", "answer", "tool", "held", "error", "aside"]

# A browser draws these from their bytes alone. SVG is left out, as it is markup.
_PICTURES = ("image/png", "image/jpeg", "image/jpg", "image/gif", "image/webp", "image/avif")


class Part(NamedTuple):
    """A text, with a label that says who speaks or what it is, and a tone that gives its colour."""

    label: str
    text: str
    tone: Tone = "aside"
    name: str = ""  # of the tool that it calls, answers for or describes
    id: str = ""  # of the call
    picture: str = ""  # a `data:` URL

    @property
    def named_text(self) -> str:
        """The text after the tool's name, if it has one."""
        if not self.name:
            return self.text
        return f"{self.name} {self.text}" if self.tone == "call" else f"{self.name}: {self.text}"


def call_text(call: Call) -> str:
    """A call as its name and its arguments."""
    return f"{call.name} {call.arguments}"


def row_parts(row: Row) -> list[Part]:
    """All that a step says, in reading order.

    >>> from fagent import Trace
    >>> from fagent.render.steps import rows_of
    >>> *_, last = rows_of(Trace([d.Ask("2 + 2?"), d.Finish("4", reasoning="Add them.")]))
    >>> [(part.label, part.text) for part in row_parts(last)]
    [('reasoning', 'Add them.'), ('answer', '4')]
    """
    decision = row.decision
    main = main_part(decision, row.call)
    if isinstance(decision, d.Reply):
        parts = list(_reply_parts(decision, main, row.calls))
    elif isinstance(decision, d.Ask | d.Observe):
        parts = [main, *_attachments(decision.images, decision.files)]
    else:
        parts = [main]
    parts += [Part("note", note) for note in _notes(row)]
    if reason := row.limit_reached:
        parts.append(Part("halted", reason, "error"))
    return parts


def main_part(decision: d.Decision, call: Call | None = None) -> Part:
    """What a decision says in the main. `call` is the call that it is about, if that is known."""
    if describe := _ABOUT_A_CALL.get(type(decision)):
        return describe(decision, call or Call("a call", id=getattr(decision, "call_id", "")))
    if describe_alone := _OTHERS.get(type(decision)):
        return describe_alone(decision)
    return Part(stored_name(type(decision)), repr(decision))


def _result(result: d.Observe, call: Call) -> Part:
    if result.error:
        return Part("error", result.content, "error", call.name, call.id)
    return Part("result", result.content, "tool", call.name, call.id)


def _hold(hold: d.Hold, call: Call) -> Part:
    return Part("held", f"{call.name}: {hold.reason}", "held", id=hold.call_id)


def _interruption(interruption: d.Interrupt, call: Call) -> Part:
    text = f"{call.name} began, and its outcome is unknown"
    return Part("in doubt", text, "held", id=interruption.call_id)


def _judged(call: Call, by: str) -> str:
    return f"{call.name}, by {by}" if by else call.name


def _approval(approval: d.Approve, call: Call) -> Part:
    text = _judged(call, approval.by)
    if approval.arguments:
        text += f", changed to {approval.arguments}"
    return Part("approved", text, "held", id=approval.call_id)


def _denial(denial: d.Deny, call: Call) -> Part:
    text = _judged(call, denial.by or ("a rule" if denial.ruled else ""))
    if denial.reason:
        text += f": {denial.reason}"
    return Part("denied", text, "held", id=denial.call_id)


def _rejection(rejection: d.Reject) -> Part:
    if rejection.text:
        return Part("rejected", f"{rejection.reason}\nThe reply: {rejection.text}", "error")
    return Part("rejected", rejection.reason, "error")


def _configuration(config: d.Configure) -> Part:
    tools = ", ".join(spec.name for spec in config.tools)
    offer = ", with ".join(filter(None, (config.model, tools)))
    return Part("setup", ". ".join(filter(None, (offer, config.system))))


def _listing(listed: d.Listed) -> Part:
    if listed.tools is None:
        return Part("tools", f"{listed.source}: as before")
    return Part("tools", f"{listed.source}: {', '.join(spec.name for spec in listed.tools)}")


_ABOUT_A_CALL: dict[type, Callable[[Any, Call], Part]] = {
    d.Observe: _result,
    d.Interrupt: _interruption,
    d.Hold: _hold,
    d.Approve: _approval,
    d.Deny: _denial,
}
_OTHERS: dict[type, Callable[[Any], Part]] = {
    d.Ask: lambda ask: Part("user", ask.content, "user"),
    d.Steer: lambda steer: Part("steer", steer.text, "user"),
    d.Act: lambda act: Part("model", act.text, "model"),
    d.Finish: lambda finish: Part("answer", finish.text, "answer"),
    d.Reject: _rejection,
    d.Halt: lambda halt: Part("halted", halt.reason, "error"),
    d.Configure: _configuration,
    d.Listed: _listing,
    d.Compact: lambda it: Part("summary", f"In place of {it.upto:,} messages: {it.summary}"),
    d.SetData: lambda it: Part("data", f"{it.key} = {preview(it.value)}"),
    d.Unknown: lambda unknown: Part(unknown.name, unknown.json),
}


def _reply_parts(reply: d.Reply, main: Part, calls: list[Call]) -> Iterator[Part]:
    if reply.reasoning:
        yield Part("reasoning", reply.reasoning, "reasoning")
    for hosted in reply.hosted:
        yield Part("hosted", hosted.arguments, "call", hosted.name)
        if hosted.error:
            yield Part("error", hosted.result, "error", hosted.name)
        elif hosted.result:
            yield Part("result", hosted.result, "tool", hosted.name)
    if main.text or not calls:
        yield main
    for citation in reply.citations:
        yield _citation(citation, getattr(reply, "text", ""))
    yield from map(_call, calls)


def _call(call: Call) -> Part:
    return Part("call", call.arguments, "call", call.name, call.id)


def _citation(citation: Citation, text: str) -> Part:
    lines = [citation.title, citation.url]
    if citation.quote:
        lines.append(f"It says: {citation.quote}")
    if citation.end is not None and (cited := text[citation.start : citation.end]):
        lines.append(f"Cited for: {cited}")
    return Part("source", "\n".join(filter(None, lines)))


def _attachments(images: Iterable[Image], files: Iterable[File]) -> Iterator[Part]:
    """An address stays text, because showing it as a picture would make the page fetch it."""
    for image in images:
        yield Part("image", _described(image), picture=_picture(image))
    for file in files:
        yield Part("file", _described(file), name=file.name)


def _described(attachment: Image | File) -> str:
    if attachment.url:
        return attachment.url
    size = len(attachment.data.rstrip("=")) * 3 // 4
    return f"{attachment.media_type or 'of unknown type'}, {size:,} bytes"


def _picture(image: Image) -> str:
    if image.media_type in _PICTURES and re.fullmatch(r"[A-Za-z0-9+/=\r\n]+", image.data):
        return f"data:{image.media_type};base64,{''.join(image.data.split())}"
    return ""


def _notes(row: Row) -> Iterator[str]:
    decision = row.decision
    has_sub_agent = row.about is not None and row.about.child is not None
    if isinstance(decision, d.Reply | d.Observe) and decision.ruled and not has_sub_agent:
        yield "answered by a rule"
    if isinstance(decision, d.Observe):
        yield from _result_notes(decision)
    elif isinstance(decision, d.Hold) and row.about is not None and row.about.holds:
        yield f"held again, so its verdict names {'/'.join((*row.path, decision.call_id))}"
    elif isinstance(decision, d.Steer) and row.after.steering:
        yield "it joins the messages when the work in progress is done"
    elif isinstance(decision, d.Finish) and decision.reason:
        yield f"early: {decision.reason}"
    elif isinstance(decision, d.Unknown):
        yield "its type is not registered, so the states from here on lack its change"


def _result_notes(result: d.Observe) -> Iterator[str]:
    if result.request is not None:
        yield f"a rule ran it as {call_text(result.request)}"
    if result.validated is not None:
        yield f"the tool got {result.validated}"
    if result.doubt is not None:
        yield "the call may yet take effect"
    for tool_decision in result.decisions:
        yield f"then {tool_decision!r}"


def message_parts(message: Message) -> list[Part]:
    """All that a message says.

    >>> [part.named_text for part in message_parts(Message("assistant", "Wait.", (Call("f"),)))]
    ['Wait.', 'f {}']
    """
    if message.role == "tool":
        label: str = "error" if message.error else "result"
        tone: Tone = "error" if message.error else "tool"
        parts = [Part(label, message.content, tone, message.name, message.call_id or "")]
    elif message.role == "user":
        label = "steer" if message.steering else "user"
        parts = [Part("note" if message.note else label, message.content, "user")]
    elif message.content or not message.calls:
        parts = [Part("model", message.content, "model")]
    else:
        parts = []
    parts += map(_call, message.calls)
    if message.images or message.files:
        parts += _attachments(message.images, message.files)
    return parts


def meta_parts(meta: Mapping[str, Any]) -> list[Part]:
    """What is known about a run, by key.

    >>> [part.named_text for part in meta_parts({"task": "refund", "passed": True})]
    ['passed: true', 'task: refund']
    """
    return [
        Part("meta", value if isinstance(value, str) else json_text(value), name=key)
        for key, value in sorted(meta.items())
    ]


def setup_parts(setup: d.Configure | Think) -> list[Part]:
    """What the model is given beside the messages.

    >>> [(part.label, part.text) for part in setup_parts(d.Configure("demo", "Be brief."))]
    [('model', 'demo'), ('system', 'Be brief.')]
    """
    texts = {
        "model": setup.model,
        "settings": json_text(setup.settings) if setup.settings else "",
        "output": setup.output,
        "system": setup.system,
    }
    return [*(Part(label, text) for label, text in texts.items() if text), *tool_parts(setup.tools)]


def tool_parts(tools: Iterable[ToolSpec]) -> Iterator[Part]:
    """The description and the schema of each tool."""
    for tool in tools:
        yield Part("tool", tool.description, name=tool.name)
        yield Part("schema", tool.parameters)
