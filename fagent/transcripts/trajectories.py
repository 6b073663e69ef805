"""`to_atif`: a trace in the Agent Trajectory Interchange Format."""

import base64
import hashlib
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fagent.core.decisions import Child, Decision, Halt, Observe, Reject, Reply
from fagent.core.errors import FormatError
from fagent.core.messages import Call, File, Image, Message, ToolSpec, Usage
from fagent.core.state import State
from fagent.core.values import plain
from fagent.store.lines import PathLike
from fagent.trace import Trace
from fagent.transcripts.exporting import chat_tools
from fagent.transcripts.fields import Record
from fagent.transcripts.history import compaction_in, prompt_sent, steps_of, tools_sent

_SCHEMA_VERSION = "ATIF-v1.7"
_SUFFIXES = {"image/jpeg": "jpg", "image/png": "png", "image/gif": "gif", "image/webp": "webp"}


def to_atif(trace: Trace[Any], folder: PathLike | None = None) -> Record:
    """The whole run as an ATIF trajectory, with its sub-agents embedded.

    ATIF refers to images by path. Give the `folder` that you will save the trajectory in, and they
    are written under `images` there. Otherwise they are kept under `extra.attachments`.

    >>> from fagent import Ask, Finish
    >>> [step["source"] for step in to_atif(Trace([Ask("2 + 2?"), Finish("4")]))["steps"]]
    ['user', 'agent']
    """
    return _trajectory(trace, None if folder is None else Path(folder), version("fagent"))


def _filled(fields: Record) -> Record:
    return {key: value for key, value in fields.items() if value}


def _trajectory(trace: Trace[Any], folder: Path | None, release: str) -> Record:
    writer = _Writer(folder)
    for before, decision, after in steps_of(trace, "to_atif"):
        writer.follow(before, decision, after)
    writer.finish(trace.state)
    sub_agents = [
        _trajectory(_child(trace, call_id, writer), folder, release) | {"trajectory_id": call_id}
        for call_id in writer.delegated
    ]
    speaker = trace.state["setup"].agent
    tools = chat_tools((writer.tools or {t.name: t for t in trace.state["setup"].tools}).values())
    agent = {"name": speaker.name or "fagent", "version": release}
    totals = {
        f"total_{key}": value for key, value in _metrics(trace.usage).items() if key != "extra"
    }
    return _filled(
        {
            "schema_version": _SCHEMA_VERSION,
            "agent": agent | _filled({"model_name": speaker.model, "tool_definitions": tools}),
            "steps": [{"step_id": id, **step} for id, step in enumerate(writer.steps, 1)],
            "final_metrics": totals | {"total_steps": len(writer.steps)},
            "subagent_trajectories": sub_agents,
            "extra": plain(trace.meta),
        }
    )


def _child(trace: Trace[Any], call_id: str, writer: "_Writer") -> Trace[Any]:
    """`trace.child` searches the whole run, which is needed only if a path named an inner call."""
    return trace.child(call_id) if writer.has_paths else Trace(writer.delegated[call_id])


def _metrics(usage: Usage) -> Record:
    if not usage:
        return {}
    counts = {"prompt_tokens": usage.input, "completion_tokens": usage.output}
    thought = _filled({"reasoning_tokens": usage.reasoning})
    price = {} if usage.dollars is None else {"cost_usd": usage.dollars}
    return counts | _filled({"cached_tokens": usage.cached, "extra": thought}) | price


def _call(call: Call) -> Record:
    written = {"tool_call_id": call.id, "function_name": call.name, "arguments": call.args_or({})}
    if call.readable:
        return written
    return written | {"extra": {"unreadable_arguments": call.arguments}}


class _Writer:
    """The steps of one agent's trajectory, as they are written."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.steps: list[Record] = []
        self.tools: dict[str, ToolSpec] = {}
        self.delegated: dict[str, list[Decision]] = {}  # each sub-agent's, by its call's id
        self.has_paths = False
        self.prompt = ""
        self.prompt_position = 0  # a new prompt goes before the questions that it was sent with
        self.has_begun = False
        self.due: dict[str, Record] = {}  # by an open call's id, the step that made it

    def follow(self, before: State, decision: Decision, after: State) -> None:
        if not self.has_begun:  # a trace may start from a state that has a history
            self.has_begun = True
            self._messages(before, 0)
        known = len(before["messages"])
        self.has_paths = self.has_paths or "/" in getattr(decision, "call_id", "")
        if type(decision) is Child:
            self.delegated.setdefault(decision.call_id, []).append(decision.decision)
        elif type(decision) is Observe and decision.call_id in self.due:
            self._result(decision.call_id, decision, decision.seconds)
        elif isinstance(decision, Reply):
            known += self._reply(before, decision, after)
        elif type(decision) is Halt and self.steps:
            self.steps[-1].setdefault("extra", {})["halted"] = decision.reason
        if compact := compaction_in(decision):
            self._compaction(compact.summary)
        else:
            self._messages(after, known)

    def finish(self, state: State) -> None:
        if not self.has_begun:
            self._messages(state, 0)
        for call_id in [id for id in self.due if id in self.delegated]:
            self._result(call_id, Message("tool"))["extra"] = {"is_unfinished": True}
        if self.prompt_position == 0:
            self._prompt(state["setup"].speaker.system)
        if not self.steps:  # ATIF requires one
            self.steps.append({"source": "system", "message": ""})

    def _prompt(self, prompt: str) -> None:
        if prompt != self.prompt:
            self.prompt = prompt
            step = {"source": "system", "message": prompt, "extra": {"is_system_prompt": True}}
            self.steps.insert(self.prompt_position, step)

    def _reply(self, before: State, reply: Reply, after: State) -> int:
        """Write the reply's step, and say how many of the new messages that took."""
        if not reply.ruled:
            self._prompt(prompt_sent(before, reply))
            self.tools.update((tool.name, tool) for tool in tools_sent(before, reply))
        at = len(before["messages"])
        # An empty `Reject` leaves no message of the model's.
        is_kept = at < len(after["messages"]) and after["messages"][at].role == "assistant"
        step = self._agent_step(after["messages"][at] if is_kept else Message("assistant"))
        extra = {
            "seconds": reply.seconds,
            "rejected": isinstance(reply, Reject) and reply.reason,
            "hosted_calls": [asdict(call) for call in reply.hosted],
            "citations": [asdict(citation) for citation in reply.citations],
        }
        step |= _filled(
            {
                "model_name": reply.model or before["setup"].speaker.model,
                "reasoning_content": reply.reasoning,
                "metrics": _metrics(reply.usage),
                "extra": _filled(extra),
            }
        )
        if reply.ruled and not (reply.usage or reply.reasoning):
            step["llm_call_count"] = 0
        return int(is_kept)

    def _agent_step(self, message: Message) -> Record:
        step: Record = {"source": "agent", "message": message.content}
        if message.calls:
            step["tool_calls"] = [_call(call) for call in message.calls]
        self.due = {call.id: step for call in message.calls}
        self.steps.append(step)
        self.prompt_position = len(self.steps)
        return step

    def _messages(self, state: State, start: int) -> None:
        """Messages that came with no decision of their own, such as a denied call's result."""
        for at in range(start, len(state["messages"])):
            message = state["messages"][at]
            if message.role == "assistant":
                self._agent_step(message)
            elif message.role == "user":
                self.steps.append({"source": "user", **self._content("message", message)})
            elif message.call_id in self.due:
                self._result(message.call_id, message)

    def _result(self, call_id: str, message: Message | Observe, seconds: float = 0.0) -> Record:
        result = {"source_call_id": call_id, **self._content("content", message)}
        extra = {"is_error": message.error} | _filled({"seconds": seconds})
        result["extra"] = result.get("extra", {}) | extra
        if call_id in self.delegated:
            result["subagent_trajectory_ref"] = [{"trajectory_id": call_id}]
        self.due.pop(call_id).setdefault("observation", {"results": []})["results"].append(result)
        return result

    def _compaction(self, summary: str) -> None:
        self.steps.append(
            {
                "source": "system",
                "message": "The history was replaced by a summary.",
                "observation": {"results": [{"content": summary}]},
                "extra": {"context_management": {"type": "compaction", "boundary": "replace"}},
            }
        )

    def _content(self, key: str, message: Message | Observe) -> Record:
        parts: list[Record] = []
        attachments = []
        media: list[Image | File] = [*message.images, *message.files]
        for item in media:
            if path := self._path(item):
                parts.append(
                    {"type": "image", "source": {"media_type": item.media_type, "path": path}}
                )
            else:
                media_type = item.media_type or "image"
                name = item.name if isinstance(item, File) else ""
                attachments.append(
                    _filled({"media_type": media_type, "name": name, "url": item.as_url()})
                )
        content = [{"type": "text", "text": message.content}, *parts] if parts else message.content
        return {key: content} | _filled({"extra": _filled({"attachments": attachments})})

    def _path(self, item: Image | File) -> str | None:
        """Where ATIF can refer to an image. It takes four types of them, and no documents."""
        if not isinstance(item, Image) or item.media_type not in _SUFFIXES:
            return None
        if "://" in item.url:
            return item.url
        if self.folder is None or not item.data:
            return None
        try:
            content = base64.b64decode(item.data)
        except ValueError as error:
            raise FormatError(f"An image's data is not base64: {error}.") from None
        path = f"images/{hashlib.sha256(content).hexdigest()[:24]}.{_SUFFIXES[item.media_type]}"
        (self.folder / "images").mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_bytes(content)
        return path
