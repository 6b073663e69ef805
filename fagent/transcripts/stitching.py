"""From the spans of one trace to a conversation.

Each span of a model call repeats the history, and a tool's call shows up to three times: in a
reply, in a span of its own and in later requests. Here each is told once.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from fagent.core.messages import Call, canonical
from fagent.transcripts.activities import NOT_RECORDED, AgentRun, ModelCall, ToolRun
from fagent.transcripts.entries import Entry, Note, Said, Setup, Stop, SubAgent
from fagent.transcripts.nesting import Node, is_call, own_steps, roots_of
from fagent.transcripts.pairing import MAX_CALLS


def conversation(nodes: list[Node]) -> list[Entry]:
    """The entries of a trace's spans."""
    return _entries(roots_of(nodes))


@dataclass
class _Turn:
    """A model call, and the spans of the calls that it made, each by the call's position."""

    model: ModelCall
    calls: list[Call]
    ran: dict[int, Node] = field(default_factory=dict)


def _entries(roots: list[Node]) -> list[Entry]:
    steps = own_steps(roots)
    if not any(isinstance(step.activity, ModelCall) for step in steps):
        agents = (step.activity for step in steps if isinstance(step.activity, AgentRun))
        exchange = next((agent.exchange for agent in agents if agent.exchange), ())
        asked = [message for message in exchange if message.role != "assistant"]
        answered = [message for message in exchange if message.role == "assistant"]
        return [*asked, *_told(_in_turns(steps)), *answered]
    return _told(_in_turns(steps))


def _in_turns(steps: list[Node]) -> list[_Turn | Entry]:
    """The steps, with each tool's span given to the call that it ran."""
    found: list[_Turn | Entry] = []
    latest: _Turn | None = None
    turn_of: dict[str, _Turn] = {}
    for step in steps:
        activity = step.activity
        if isinstance(activity, ModelCall):
            latest = _Turn(activity, list(activity.reply.calls))
            turn_of.update({call.id: latest for call in latest.calls if call.id})
            found.append(latest)
        elif is_call(step):
            call = _call_of(step)
            if not _give(step, call, turn_of.get(call.id, latest)):
                # The model asked in words that its program parsed, or the program chose the tool.
                latest = _Turn(ModelCall(Setup(), (), Said("assistant"), True), [call], {0: step})
                found.append(latest)
        elif isinstance(activity, AgentRun):
            found.append(Setup(name=activity.name))
        elif isinstance(activity, Note):
            found.append(activity)
    return found


def _call_of(step: Node) -> Call:
    if isinstance(step.activity, AgentRun):
        return Call(step.activity.name, NOT_RECORDED, step.activity.call_id)
    assert isinstance(step.activity, ToolRun)
    return step.activity.call


def _give(step: Node, ran: Call, turn: _Turn | None) -> bool:
    """Spans of parallel calls start in any order, so match by id, or else name and arguments."""
    if turn is None:
        return False
    free = [(at, call) for at, call in enumerate(turn.calls) if at not in turn.ran]
    fitting = [at for at, call in free if ran.id and call.id == ran.id]
    if not fitting:
        named = [(at, call) for at, call in free if call.name == ran.name]
        fitting = [at for at, call in named if _same_arguments(call, ran)] or [*dict(named)]
    if not fitting and not ran.id and len(free) == 1 and isinstance(step.activity, AgentRun):
        fitting = [free[0][0]]  # an agent may be offered as a tool under another name
    if not fitting and not turn.model.has_content and len(turn.calls) < MAX_CALLS:
        fitting = [len(turn.calls)]
        turn.calls.append(ran)
    if fitting:
        turn.ran[fitting[0]] = step
    return bool(fitting)


def _same_arguments(call: Call, ran: Call) -> bool:
    # LangChain records the only argument of a call as its bare value.
    return canonical(call) == canonical(ran) or [*call.args_or({}).values()] == [ran.arguments]


def _told(found: list[_Turn | Entry]) -> list[Entry]:
    entries: list[Entry] = []
    story = _Story()
    between: list[Entry] = []  # what happened since the latest model call began
    for item in found:
        if not isinstance(item, _Turn):
            between.append(item)
            continue
        new = story.new_inputs(item.model)
        entries += story.results(new)
        entries += [*between, item.model.setup]
        entries += story.other_inputs(new)
        entries.append(story.reply(item))
        between = []
    return [*entries, *story.results([]), *between]


def _mark(message: Said) -> tuple[str, ...]:
    """What stays the same when a message is repeated in a later request."""
    if message.calls:
        return ("calls", *(call.name for call in message.calls))
    return (message.role, message.content.strip())


class _Story:
    """What has been told of one agent's conversation."""

    def __init__(self) -> None:
        self.turn: _Turn | None = None
        self.inputs: tuple[Said, ...] = ()  # of the latest request that recorded any
        self.replies: set[tuple[str, ...]] = set()
        self.answered: set[str] = set()
        self.turns = 0

    def new_inputs(self, model: ModelCall) -> list[Said | Note]:
        """The messages of a request that earlier spans have not told."""
        inputs = model.inputs
        if not inputs:
            opens = self.turns == 0 and model.setup != Setup()
            return [Said("user", NOT_RECORDED)] if opens else []
        before = self.inputs
        self.inputs = inputs
        if not before:
            return list(inputs)
        if list(map(_mark, inputs[: len(before)])) == list(map(_mark, before)):
            new = inputs[len(before) :]
            # A program may reword the reply before it sends that back.
            reworded = 1 if new and new[0].role == "assistant" else 0
            return list(new[self._after_known_reply(new) or reworded :])
        # The history was trimmed or rewritten, or the span has only the latest messages.
        if start := self._after_known_reply(inputs):
            return list(inputs[start:])
        if inputs[0].role == "tool":
            return list(inputs)
        return [Note("the next request does not hold the messages before this point"), *inputs]

    def _after_known_reply(self, messages: tuple[Said, ...]) -> int:
        """The position after the last reply that has been told, or 0."""
        for at in reversed(range(len(messages))):
            if messages[at].role == "assistant" and _mark(messages[at]) in self.replies:
                return at + 1
        return 0

    def results(self, new: list[Said | Note]) -> Iterator[Entry]:
        """The latest turn's results. One that is in `new` is taken out, and its text wins, as
        that is what the model saw.
        """
        if self.turn is None:
            return
        for position, call in enumerate(self.turn.calls):
            seen = _take_result(new, call)
            step = self.turn.ran.get(position)
            ran = None
            if step:
                inside = _entries(step.children)
                yield from _sub_agent(call.id, inside)
                ran = (
                    step.activity.result if isinstance(step.activity, ToolRun) else _answer(inside)
                )
            if seen and ran:
                ran = seen._replace(error=ran.error or seen.error, seconds=ran.seconds)
            if result := ran or seen:
                self.answered.add(call.id)
                yield result._replace(call_id=call.id, name="")
        self.turn = None

    def other_inputs(self, new: list[Said | Note]) -> list[Entry]:
        """The new messages, but for the results that have just been told."""
        return [
            entry
            for entry in new
            if isinstance(entry, Note) or entry.role != "tool" or entry.call_id not in self.answered
        ]

    def reply(self, turn: _Turn) -> Said | Stop:
        """The turn's reply. Each of its calls gets an id, if need be from its tool's span."""
        self.turn = turn
        self.turns += 1
        if turn.model.failure is not None and not turn.calls:
            return Stop(turn.model.failure)
        for position, call in enumerate(turn.calls):
            step = turn.ran.get(position)
            id = call.id or (step and _call_of(step).id) or f"call_{self.turns}_{position}"
            turn.calls[position] = replace(call, id=id)
        reply = turn.model.reply._replace(calls=tuple(turn.calls))
        self.replies.add(_mark(reply))
        is_known = turn.model.has_content or turn.calls
        return reply if is_known else reply._replace(content=NOT_RECORDED)


def _take_result(new: list[Said | Note], call: Call) -> Said | None:
    results = [entry for entry in new if isinstance(entry, Said) and entry.role == "tool"]
    fitting = [result for result in results if result.call_id == call.id] or [
        result for result in results if not result.call_id and result.name in ("", call.name)
    ]
    if fitting:
        new.remove(fitting[0])
    return fitting[0] if fitting else None


def _answer(inside: list[Entry]) -> Said | None:
    """A sub-agent's answer, as the result of its call."""
    last = next((entry for entry in reversed(inside) if isinstance(entry, Said)), None)
    if last is None or last.role != "assistant" or last.calls:
        return None
    return Said("tool", last.content)


def _sub_agent(call_id: str, inside: list[Entry]) -> list[Entry]:
    """What happened inside a tool is a sub-agent only if a model or another tool took part."""
    if any(isinstance(entry, Said) for entry in inside):
        return [SubAgent(call_id, inside)]
    return [entry for entry in inside if isinstance(entry, Note)]
