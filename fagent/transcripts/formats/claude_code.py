"""Claude Code's sessions, and what it prints with `--output-format stream-json`.

Lines are read in the order of the file. They also form a tree, but some versions fork that at
parallel calls, so following it would lose results.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

from fagent.core.messages import Call
from fagent.transcripts.entries import (
    Entry,
    Line,
    Note,
    Run,
    Said,
    Stop,
    StreamFormat,
    SubAgent,
    Summary,
)
from fagent.transcripts.fields import (
    Record,
    as_text,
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
from fagent.transcripts.formats import anthropic
from fagent.transcripts.neighbours import Neighbours
from fagent.transcripts.pieces import Piece, each_line, said, with_results

_MAIN = ""
_OWN_KEYS = {"sessionId", "session_id", "parentUuid", "leafUuid", "isSidechain", "messageId"}
_META_KEYS = ("sessionId", "session_id", "cwd", "gitBranch", "version", "slug", "timestamp")
_TITLE_KEYS = ("summary", "customTitle", "aiTitle")
# Lines that serve Claude Code's own screen, or repeat what messages hold.
_BOOKKEEPING = (
    "file-history-snapshot",
    "queue-operation",
    "progress",
    "stream_event",
    "last-prompt",
    "permission-mode",
    "turn_duration",
    "compact_boundary",
    "init",
)
_INTERRUPTION = re.compile(r"\[Request interrupted by user[^\]]*\]")
_LOCAL_OUTPUT = re.compile(r"<local-command-|<bash-(input|stdout|stderr)>|Caveat: The messages")


def recognises(line: Record) -> bool:
    """Whether it is a line of a session."""
    if line.get("type") in ("user", "assistant") and isinstance(line.get("message"), dict):
        return True
    kinds = ("summary", "system", "attachment", *_BOOKKEEPING)
    return line.get("type") in kinds and bool(_OWN_KEYS & line.keys())


@dataclass
class _Reply:
    """One reply is spread over lines. Each repeats the usage so far, so the last one counts."""

    asked_at: float | None
    pieces: dict[str, Piece] = field(default_factory=dict)  # by their repr, as lines may repeat
    message: Said = field(default_factory=lambda: Said("assistant"))


@dataclass
class _Chain:
    """The conversation of the main agent, or of one sub-agent."""

    found: list[Entry | _Reply] = field(default_factory=list)
    replies: dict[str, _Reply] = field(default_factory=dict)  # by the message's id
    called_at: dict[str, float | None] = field(default_factory=dict)
    parents_of_questions: set[str] = field(default_factory=set)
    last_input_at: float | None = None

    def add_reply(self, line: Record) -> None:
        message = inner(line, "message")
        pieces = anthropic.pieces_of(message.get("content"))
        if line.get("isApiErrorMessage"):
            self.found.append(Stop(said("assistant", pieces).content))
            return
        id = as_text(message.get("id"))
        reply = self.replies.get(id) if id else None
        if reply is None:
            reply = self.replies[id] = _Reply(self.last_input_at)
            self.found.append(reply)
        now = moment(line.get("timestamp"))
        for piece in pieces:
            reply.pieces[repr(piece)] = piece
            if isinstance(piece, Call):
                self.called_at[piece.id] = now
        model = as_text(message.get("model"))
        reply.message = Said(
            "assistant",
            usage=anthropic.usage(message.get("usage"), line.get("costUSD")) or reply.message.usage,
            model="" if model == "<synthetic>" else model,
            seconds=elapsed(reply.asked_at, now),
        )

    def add_input(self, line: Record) -> None:
        now = self.last_input_at = moment(line.get("timestamp"))
        for entry in with_results("user", anthropic.pieces_of(dig(line, "message", "content"))):
            if entry.role == "tool":
                seconds = elapsed(self.called_at.pop(entry.call_id, None), now)
                self.found.append(entry._replace(seconds=seconds))
            else:
                self._add_user_text(entry, line)

    def _add_user_text(self, entry: Said, line: Record) -> None:
        if line.get("isCompactSummary"):
            self.found.append(Summary(entry.content))
        elif _INTERRUPTION.fullmatch(entry.content):
            self.found.append(Stop(entry.content.strip("[]")))
        elif _LOCAL_OUTPUT.match(entry.content):
            self._take_back_command()
            self.found.append(Note("a local command", entry.content))
        elif line.get("isMeta") or line.get("isSynthetic"):
            self.found.append(entry._replace(role="notice"))
        else:
            parent = as_text(line.get("parentUuid"))
            if parent and parent in self.parents_of_questions:
                self.found.append(Note("the user went back to an earlier message"))
            self.parents_of_questions.add(parent)
            self.found.append(entry)

    def _take_back_command(self) -> None:
        """Only its output shows that a slash command, such as /model, asked the model nothing."""
        last = self.found[-1] if self.found else None
        if isinstance(last, Said) and last.role == "user" and last.content.startswith("<command-"):
            self.found[-1] = Note("a local command", last.content)

    def question(self) -> str:
        asked = (e.content for e in self.found if isinstance(e, Said) and e.role == "user")
        return next(asked, "")


class _Session:
    """What has been read of a session's files."""

    def __init__(self, neighbours: Neighbours) -> None:
        self.neighbours = neighbours
        self.meta: Record = {}
        self.chains: dict[str, _Chain] = {}
        self.chain_of_line: dict[str, str] = {}
        self.agent_of_call: dict[str, str] = {}
        self.by_question: dict[str, list[str]] = {}

    def add_lines(self, lines: Iterable[Line], chain_name: str | None = None) -> None:
        for note in each_line(lines, partial(self._add, chain_name=chain_name)):
            self.chains.setdefault(chain_name or _MAIN, _Chain()).found.append(note)

    def _add(self, line: Record, chain_name: str | None) -> None:
        uuid = as_text(line.get("uuid"))
        if uuid and uuid in self.chain_of_line:  # a resumed session repeats lines
            return
        name = self.chain_of_line[uuid] = chain_name or self._chain_name(line)
        if name not in self.chains:
            self.chains[name] = _Chain()
        chain = self.chains[name]
        for key in _META_KEYS:
            if key in line:
                self.meta.setdefault(key, line[key])
        kind = text(line, "type", "")
        if kind == "assistant":
            chain.add_reply(line)
        elif kind == "user":
            chain.add_input(line)
            last = chain.found[-1]
            if (agent := dig(line, "toolUseResult", "agentId")) and isinstance(last, Said):
                self.agent_of_call[last.call_id] = as_text(agent)
        else:
            chain.found += self._other(kind, line)

    def _chain_name(self, line: Record) -> str:
        if call_id := as_text(line.get("parent_tool_use_id")):
            self.agent_of_call[call_id] = call_id
            return call_id
        if not line.get("isSidechain"):
            return _MAIN
        parent = as_text(first(line, "parentUuid", "logicalParentUuid"))
        inherited = self.chain_of_line.get(parent) if parent else None
        return as_text(line.get("agentId")) or inherited or as_text(line.get("uuid")) or "sidechain"

    def _other(self, kind: str, line: Record) -> Iterator[Entry]:
        if agent := dig(line, "data", "agentId"):  # a sub-agent that is still at work
            self.agent_of_call[as_text(line.get("parentToolUseID"))] = as_text(agent)
        if titles := only(line, *_TITLE_KEYS):
            self.meta |= titles
        elif kind == "result":
            self.meta |= without(line, "type", "uuid", "result")
        elif dig(line, "attachment", "type") == "queued_command":
            yield said("notice", anthropic.pieces_of(dig(line, "attachment", "prompt")))
        elif kind not in _BOOKKEEPING and line.get("subtype") not in _BOOKKEEPING:
            what = as_text(line.get("subtype")) or kind
            content = first(line, "content", "attachment", "error")
            yield Note(f"a line of the type {what!r}", content or without(line, *_META_KEYS))

    def entries(self) -> list[Entry]:
        """The main agent's entries. A sub-agent's file, read alone, has its agent as the main."""
        spoken = [name for name, chain in self.chains.items() if chain.replies or chain.question()]
        main = self.chains.pop(_MAIN if _MAIN in spoken or not spoken else spoken[0], _Chain())
        linked = set(self.agent_of_call.values())
        for name, chain in self.chains.items():
            if name not in linked:
                self.by_question.setdefault(chain.question(), []).append(name)
        entries = self._entries(main)
        while self.chains:
            rest = self.chains.pop(next(iter(self.chains)))
            if rest.found:
                entries.append(SubAgent("", self._entries(rest)))
        return entries

    def _entries(self, chain: _Chain) -> list[Entry]:
        entries: list[Entry] = []
        for item in chain.found:
            if not isinstance(item, _Reply):
                entries.append(item)
                continue
            about = only(item.message._asdict(), "usage", "model", "seconds")
            reply = said("assistant", item.pieces.values(), **about)
            entries.append(reply)
            for call in reply.calls:
                entries += self._sub_agent(call)
        return entries

    def _sub_agent(self, call: Call) -> Iterator[Entry]:
        name = self.agent_of_call.get(call.id)
        if name is None and self.by_question:
            # Older logs link a sub-agent to its call only by the prompt.
            waiting = self.by_question.get(as_text(call.args_or({}).get("prompt")) or "\0")
            name = waiting.pop(0) if waiting else None
        if name is None:
            return
        if name not in self.chains:
            yield from self._read_file_of(name)
        if name in self.chains:
            yield SubAgent(call.id, self._entries(self.chains.pop(name)))

    def _read_file_of(self, agent: str) -> list[Note]:
        file = f"agent-{agent}.jsonl"
        sessions = (self.neighbours.log.stem, as_text(self.meta.get("sessionId")))
        for relative in (*(f"{session}/subagents/{file}" for session in sessions), file):
            if path := self.neighbours.claim(relative):
                lines, notes = values_beside(path)
                self.add_lines(lines, agent)
                return notes
        return [Note("a sub-agent whose file is missing, or was read for an earlier call", file)]


def runs(lines: Iterable[Line], neighbours: Neighbours) -> Iterator[Run]:
    """A session is one run."""
    session = _Session(neighbours)
    session.add_lines(lines)
    yield Run(session.entries(), session.meta)


FORMAT = StreamFormat("Claude Code", recognises, runs)
