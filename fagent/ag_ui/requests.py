"""Reading a front end's request.

A front end sends the whole conversation each time, and anyone can alter it. So only this is taken
from a request: the user's new messages, verdicts, and the results of the front end's own tools.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

from ag_ui import core as ui
from pydantic import BaseModel, Field, ValidationError

from fagent.ag_ui.front_end_tools import RUNS_IN_FRONT_END
from fagent.ag_ui.transcript import PREFIX, call_id
from fagent.core.calls import held
from fagent.core.decisions import Approve, Ask, Decision, Deny, Observe, Steer
from fagent.core.errors import UsageError
from fagent.core.messages import File, Image
from fagent.core.state import State
from fagent.core.text import clip
from fagent.trace import Trace

_WEB_OR_DATA = ("http://", "https://", "data:")


class BadRequest(UsageError):
    """The request cannot be carried out. The text is fit to send to the front end."""


class RefusedMessage(BadRequest):
    """The user's new message cannot be taken. A front end that kept it would send it for ever."""


class RunArguments(NamedTuple):
    """What to give `run`. The `prompt` is None if the request has nothing new."""

    prompt: Decision | None
    after: Trace[Any]


class _Verdict(BaseModel, strict=True):
    approved: bool
    edited_args: dict[str, Any] | None = Field(None, alias="editedArgs")
    reason: str | None = None


def verdict_schema(editable: bool) -> dict[str, Any]:
    """The JSON Schema of the payload that answers an interrupt."""
    properties = {"approved": {"type": "boolean"}, "reason": {"type": "string"}}
    if editable:
        properties["editedArgs"] = {"type": "object"}
    return {"type": "object", "properties": properties, "required": ["approved"]}


def run_arguments(
    request: ui.RunAgentInput, trace: Trace[Any] | None = None, *, by: str = ""
) -> RunArguments:
    """The `prompt` and `after` that carry a request out, given your own trace of the conversation.

    `run` takes one decision, so of several verdicts all but the last are stepped in `after`. `by`
    says who gave them. A request that does not fit the trace raises `UsageError`.

    >>> said = ui.UserMessage(id="m1", content="Hi")
    >>> run_arguments(ui.RunAgentInput(thread_id="t", run_id="r", messages=[said])).prompt
    Ask(content='Hi', key='m1')
    """
    after: Trace[Any] = Trace() if trace is None else trace
    verdicts = [_verdict(entry, by) for entry in request.resume or ()]
    said = new_user_messages(request, after.state)
    new_verdicts = _not_yet_given(verdicts, after)
    decisions = [*_front_end_results(request, after.state, user_went_on=bool(said)), *new_verdicts]
    if not said:
        return RunArguments(decisions[-1] if decisions else None, _extended(after, decisions[:-1]))

    question = _question(said)
    if verdicts and not new_verdicts and _has_steered(after, question.content, verdicts):
        return RunArguments(None, after)
    after = _extended(after, decisions)
    if after.status == "waiting":
        raise RefusedMessage(f"Answer these interrupts in `resume` first: {_listed(after.state)}.")
    if not (new_verdicts and after.state.open_calls):
        return RunArguments(question, after)
    # A new question would abandon the calls that were just approved.
    if question.images or question.files:
        raise RefusedMessage(
            "Send attachments after the approved calls have run, not with `resume`."
        )
    return RunArguments(Steer(question.content), after)


def _extended(trace: Trace[Any], decisions: Sequence[Decision]) -> Trace[Any]:
    for decision in decisions:
        trace = trace.then(decision)
    return trace


# Verdicts


def _verdict(entry: ui.ResumeEntry, by: str) -> Approve | Deny:
    if entry.status == "cancelled":
        return Deny(entry.interrupt_id, by=by)
    try:
        verdict = _Verdict.model_validate(entry.payload)
    except ValidationError as error:
        raise BadRequest(
            f"The payload for {clip(entry.interrupt_id)!r} must be an object with `approved` as "
            "true or false. It may have `editedArgs` as an object, and `reason` as text."
        ) from error
    if verdict.approved:
        return Approve(entry.interrupt_id, verdict.edited_args, by=by)
    return Deny(entry.interrupt_id, verdict.reason or "", by=by)


def _not_yet_given(verdicts: Sequence[Approve | Deny], trace: Trace[Any]) -> list[Approve | Deny]:
    """The verdicts without those that an earlier try of the request has stepped."""
    waiting = _interrupt_ids(trace.state)
    new = []
    for verdict in verdicts:
        if verdict.call_id in waiting:
            new.append(verdict)
        elif not any(_is_same_verdict(decision, verdict) for decision in trace.whole):
            raise BadRequest(
                f"The interrupt {clip(verdict.call_id)!r} is unknown, or has had another answer. "
                f"These are open: {_listed(trace.state)}."
            )
    if new and sorted(verdict.call_id for verdict in new) != sorted(waiting):
        raise BadRequest(f"`resume` must answer each of these once: {_listed(trace.state)}.")
    return new


def _is_same_verdict(decision: Decision, verdict: Approve | Deny) -> bool:
    return isinstance(decision, Approve | Deny) and replace(decision, by=verdict.by) == verdict


def _has_steered(trace: Trace[Any], text: str, verdicts: Sequence[Approve | Deny]) -> bool:
    """Whether an earlier try of the request has stepped its message along with its verdicts."""
    decisions = trace.whole.decisions
    return any(
        decision == Steer(text) and any(_is_same_verdict(previous, each) for each in verdicts)
        for previous, decision in pairwise(decisions)
    )


def _interrupt_ids(state: State) -> list[str]:
    return [call.id for call, reason in held(state) if reason != RUNS_IN_FRONT_END]


def _listed(state: State) -> str:
    return ", ".join(_interrupt_ids(state)) or "none"


# Results


def _front_end_results(
    request: ui.RunAgentInput, state: State, user_went_on: bool
) -> Iterator[Decision]:
    """What becomes of each call that waits for the front end. No other call takes its results."""
    results = {m.tool_call_id: m for m in request.messages if isinstance(m, ui.ToolMessage)}
    for call, reason in held(state):
        if reason != RUNS_IN_FRONT_END:
            continue
        result = results.get(call_id(state, [call.id]) or "")
        if result is not None:
            text, images, files = _parts(result.content)
            failed = bool(result.error)
            yield Observe(call.id, result.error or text, failed, images=images, files=files)
        elif user_went_on:
            yield Deny(call.id, "the front end gave no result")


# Questions


def new_user_messages(request: ui.RunAgentInput, state: State) -> list[ui.UserMessage]:
    """The user's messages at the end of a request that the run has not been given yet."""
    found = []
    for message in reversed(request.messages):
        if message.id.startswith(PREFIX) or message.id in state.asked_keys:
            break
        if message.role in ("assistant", "tool"):
            break
        if isinstance(message, ui.UserMessage):
            found.append(message)
    return found[::-1]


def _question(said: Sequence[ui.UserMessage]) -> Ask:
    """The messages as one question. Its key is the last one's id, so it is asked only once."""
    parts: list[ui.ContentPart] = []
    for message in said:
        content = message.content
        parts += [ui.TextPart(text=content)] if isinstance(content, str) else content
    text, images, files = _parts(parts)
    return Ask(text, images, key=said[-1].id, files=files)


def _parts(content: str | Sequence[ui.ContentPart]) -> tuple[str, list[Image], list[File]]:
    if isinstance(content, str):
        return content, [], []
    texts = []
    images = []
    files = []
    for part in content:
        if isinstance(part, ui.TextPart):
            texts.append(part.text)
        elif isinstance(part, ui.ImagePart):
            images.append(_image(part.source))
        elif isinstance(part, ui.DocumentPart):
            files.append(_file(part))
        else:
            raise RefusedMessage(f"The agent takes text, images and documents, not {part.type}.")
    return "\n\n".join(texts), images, files


def _image(source: ui.PartSource) -> Image:
    if isinstance(source, ui.DataSource):
        return Image(source.value, source.mime_type)
    # Any other address, or a provider's id for a file, could name what only the server may read.
    if isinstance(source, ui.UrlSource) and source.value.startswith(_WEB_OR_DATA):
        return Image.from_url(source.value)
    raise RefusedMessage("Send an attachment as data, or as an http, https or data URL.")


def _file(part: ui.DocumentPart) -> File:
    found = _image(part.source)
    name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
    media_type = found.media_type or part.source.mime_type or "application/pdf"
    return File(found.data, media_type, name if isinstance(name, str) else "", found.url)
