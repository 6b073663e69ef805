"""Codex's sessions: `RolloutItem` and `ResponseItem` in codex-rs/protocol of openai/codex.

A sub-agent has a session of its own, in `rollout-TIME-THREAD.jsonl`. The event
`collab_agent_spawn_end` names its thread, and so does the result of `spawn_agent`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fagent.core.messages import NO_USAGE
from fagent.transcripts.entries import (
    Entry,
    Line,
    Note,
    Run,
    Said,
    Setup,
    Stop,
    StreamFormat,
    SubAgent,
    Summary,
)
from fagent.transcripts.fields import (
    Record,
    as_text,
    count,
    decoded,
    dig,
    elapsed,
    first,
    inner,
    moment,
    only,
    text,
    without,
)
from fagent.transcripts.files import values_beside
from fagent.transcripts.formats import responses
from fagent.transcripts.formats.responses import Output
from fagent.transcripts.neighbours import Neighbours
from fagent.transcripts.pieces import Reasoning, each_line, placeholder, said, tools_of, usage_of

_LINE_TYPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
# Codex tells the model about its surroundings in messages with the user's role.
_CONTEXT = re.compile(
    r"\s*(<environment_context>|<user_instructions>|<permissions instructions>|# AGENTS\.md instr)"
)
_NOTICE = re.compile(r"\s*<(turn_aborted|user_shell_command|skill|subagent_notification)>")
_ECHOES = {
    "user_message": "user",
    "agent_message": "assistant",
    "agent_reasoning": "reasoning",
    "agent_reasoning_raw_content": "reasoning",
}
_COUNTS = ("input_tokens", "output_tokens", "cached_input_tokens", "reasoning_output_tokens")


class _Echo(NamedTuple):
    """Text from an event. As a rule an item has the same text, but a trimmed log may lack it."""

    role: str
    text: str


def recognises(line: Record) -> bool:
    """Whether it is a line of a session. The earliest sessions have items with no envelope."""
    if line.get("type") in _LINE_TYPES and "payload" in line:
        return True
    return line.get("record_type") == "state" or {"id", "timestamp", "instructions"} <= line.keys()


def runs(lines: Iterable[Line], neighbours: Neighbours) -> Iterator[Run]:
    """A session is one run."""
    yield _run(lines, neighbours)


def _run(lines: Iterable[Line], neighbours: Neighbours) -> Run:
    session = _Session(neighbours)
    for note in each_line(lines, session.add):
        session.found.append(note)
    session.charge_latest_reply()
    return Run(responses.in_replies(_without_echoes(session.found)), session.meta)


class _Session:
    """What has been read of a session."""

    def __init__(self, neighbours: Neighbours) -> None:
        self.neighbours = neighbours
        self.spawned: dict[str, str] = {}  # by a call's id: its sub-agent's thread, once known
        self.found: list[Entry | Output | _Echo] = []
        self.meta: Record = {}
        self.prompt: dict[str, str] = {}  # its paragraphs, by a key under which newer ones replace
        self.model = ""
        self.totals = [0] * len(_COUNTS)
        self.uncharged = NO_USAGE
        self.counts_come_first = False  # some versions write a count before the reply's items
        self.now: float | None = None
        self.asked_at: float | None = None  # when the model was last given something
        self.replied_at: float | None = None
        self.last_output: int | None = None  # the index of the latest reply's last item

    def add(self, line: Record) -> None:
        self.now = moment(line.get("timestamp"))
        payload = inner(line, "payload")
        match line.get("type"):
            case "session_meta":
                self._start(payload)
            case "turn_context":
                self.model = as_text(payload.get("model")) or self.model
                self.found.append(Setup(model=self.model or None))
            case "response_item":
                self._item(payload)
            case "event_msg":
                self._event(payload)
            case "compacted":
                summary = text(payload, "message", "") or placeholder("an encrypted summary")
                self.found.append(Summary(summary))
            case None if "id" in line:
                self._start(line)
            case kind if "payload" in line:
                self.found.append(Note(f"a line of the type {kind!r}", payload))
            case str():
                self._item(line)

    def _start(self, session: Record) -> None:
        prompts = ("instructions", "base_instructions")
        # A forked session repeats its parent's line after its own.
        self.meta = without(session, *prompts, "dynamic_tools") | self.meta
        for key in prompts:
            if written := dig(session, key, "text") or session.get(key):
                self._instruct(key, as_text(written))
        if tools := session.get("dynamic_tools"):
            self.found.append(Setup(tools=tools_of(tools)))

    def _instruct(self, key: str, paragraph: str) -> None:
        if self.prompt.get(key) != paragraph:
            self.prompt[key] = paragraph
            self.found.append(Setup(system="\n\n".join(self.prompt.values())))

    def _item(self, item: Record) -> None:
        if item.get("type") == "ghost_snapshot":  # a commit that Codex keeps for undoing edits
            return
        if item.get("type") == "function_call" and item.get("name") == "spawn_agent":
            self.spawned.setdefault(as_text(item.get("call_id")), "")
        found = responses.item_of(item)
        if isinstance(found, Output):
            self._output(found)
        elif isinstance(found, Said):
            self._input(found)
        else:
            self.found.append(found)

    def _output(self, output: Output) -> None:
        self.last_output = len(self.found)
        self.replied_at = self.now
        seconds = elapsed(self.asked_at, self.now)
        self.found.append(output._replace(model=self.model, seconds=seconds, usage=self.uncharged))
        self.uncharged = NO_USAGE

    def _input(self, message: Said) -> None:
        if message.role == "tool":
            message = message._replace(seconds=elapsed(self.replied_at, self.now))
            self.found += self._sub_agent(message)
        self.asked_at = self.now
        context = _CONTEXT.match(message.content) if message.role == "user" else None
        if context or message.role in ("system", "developer"):
            tag = context or re.match(r"\s*(<[^>\n]{1,60}>)", message.content)
            if tag or self.last_output is None:
                self._instruct(tag[1] if tag else message.content, message.content)
            else:
                self.found.append(message._replace(role="notice"))
        elif message.role == "user" and _NOTICE.match(message.content):
            self.found.append(message._replace(role="notice"))
        else:
            self.found.append(message)

    def _sub_agent(self, result: Said) -> list[Entry]:
        """The session of the sub-agent that this result's call started, if it started one."""
        if result.call_id not in self.spawned:
            return []
        in_result = as_text(dig(decoded(result.content), "agent_id"))
        thread = self.spawned.pop(result.call_id) or in_result
        if not thread:
            return []
        path = self.neighbours.claim_ending(f"-{thread}.jsonl")
        if path is None:
            return [Note("a sub-agent whose file is missing, or was read already", thread)]
        lines, notes = values_beside(path)
        return [*notes, SubAgent(result.call_id, _run(lines, self.neighbours).entries)]

    def _event(self, event: Record) -> None:
        kind = text(event, "type", "")
        if kind in _ECHOES:
            self.found.append(_Echo(_ECHOES[kind], as_text(first(event, "message", "text"))))
            if kind == "agent_message":
                self._output(Output([]))  # takes the usage, should the reply have no item
        elif kind == "token_count" and "info" in event:
            self._count(inner(event, "info"))
        elif kind == "turn_aborted":
            self.found.append(Stop(text(event, "reason", "interrupted")))
        elif kind == "error":
            self.found.append(Stop(text(event, "message", "error")))
        elif kind == "collab_agent_spawn_end":
            self.spawned[as_text(event.get("call_id"))] = as_text(event.get("new_thread_id"))
        elif kind == "thread_rolled_back":
            self.found.append(Note("the user took back turns", only(event, "num_turns")))

    def _count(self, info: Record) -> None:
        """Counts repeat and hold running totals, so a reply is charged only when they change."""
        totals = [count(dig(info, "total_token_usage", key)) for key in _COUNTS]
        if totals == self.totals:
            return
        spent = [now - before for now, before in zip(totals, self.totals, strict=True)]
        if "last_token_usage" in info:
            spent = [count(dig(info, "last_token_usage", key)) for key in _COUNTS]
        self.totals = totals
        self.uncharged += usage_of(*spent)
        self.counts_come_first = self.counts_come_first or self.last_output is None
        if not self.counts_come_first:
            self.charge_latest_reply()

    def charge_latest_reply(self) -> None:
        if self.last_output is not None:
            output = self.found[self.last_output]
            assert isinstance(output, Output)
            self.found[self.last_output] = output._replace(usage=output.usage + self.uncharged)
            self.uncharged = NO_USAGE


def _texts(item: Entry | Output | _Echo) -> Iterator[_Echo]:
    """The texts of an item, as its events would repeat them."""
    if isinstance(item, Said) and item.role == "user":
        yield _Echo("user", item.content.strip())
    elif isinstance(item, Output):
        if words := said("assistant", item.pieces).content.strip():
            yield _Echo("assistant", words)
        for piece in item.pieces:
            if isinstance(piece, Reasoning):
                yield _Echo("reasoning", piece.text.strip())


def _without_echoes(found: list[Entry | Output | _Echo]) -> Iterator[Entry | Output]:
    """An event stands in for an item only where the log has fewer items than events."""
    in_items = Counter(echo for item in found for echo in _texts(item))
    items = Counter(echo.role for echo in in_items.elements())
    events = Counter(item.role for item in found if isinstance(item, _Echo))
    for item in found:
        if not isinstance(item, _Echo):
            yield item
        elif in_items[_Echo(item.role, item.text.strip())] > 0:
            in_items[_Echo(item.role, item.text.strip())] -= 1
        elif events[item.role] > items[item.role]:
            yield _stand_in(item)


def _stand_in(echo: _Echo) -> Said | Output:
    if echo.role == "user":
        return Said("user", echo.text)
    return Output([Reasoning(echo.text) if echo.role == "reasoning" else echo.text])


FORMAT = StreamFormat("Codex", recognises, runs)
