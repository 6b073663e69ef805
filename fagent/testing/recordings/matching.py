"""The matcher: it finds a recorded answer by what was asked, and says why there is none."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from fagent.core.effects import Think
from fagent.core.history import in_common
from fagent.core.messages import Call, Message, canonical
from fagent.core.text import clip
from fagent.core.values import evolve, json_text, plain
from fagent.render.diff import Change, brief, differences, message_changes
from fagent.testing.recordings.exchanges import Asked, Custom, Exchange, Lane, Untold
from fagent.testing.recordings.masks import Masks

_SETUP = ("model", "system", "tools", "settings", "output")


class Matcher:
    """A recording's exchanges, and which of them have been used."""

    def __init__(self, lanes: Sequence[Lane], masks: Masks) -> None:
        self.lanes, self.masks = lanes, masks
        self.used: set[Exchange] = set()
        self.index()

    def index(self) -> None:
        """Key the exchanges. The keys depend on the masks, so this follows any change in them."""
        self._numbers: dict[Hashable, int] = {}
        self._remembered: dict[Hashable, Any] = {}  # by ids, each beside the value that has the id
        self._waiting: dict[Hashable, dict[Exchange, None]] = defaultdict(dict)
        self._last: dict[Hashable, Exchange] = {}
        self._placed: dict[tuple[Exchange | None, Hashable, str], Exchange] = {}
        for lane in _nested(self.lanes):
            think = None
            for exchange in lane:
                key = self._key(asked := exchange.asked)
                if exchange not in self.used:
                    self._waiting[key][exchange] = None
                self._last[key] = exchange
                if type(asked) is Think:
                    think = exchange
                elif type(asked) is Call:
                    self._placed[think, key, asked.id] = exchange

    def take(
        self, asked: Asked, after: Exchange | None = None, again: bool = False
    ) -> Exchange | None:
        """The recorded exchange for a request, which is then used.

        Of equal calls, the one that followed the model call `after` comes first. With `again`, a
        request made more often than it was recorded gets its last answer once more.
        """
        key = self._key(asked)
        if type(asked) is Think and not self._waiting.get(key):
            key = self._key(evolve(asked, model=""))
        waiting = self._waiting.get(key, {})
        found = self._placed.get((after, key, asked.id)) if type(asked) is Call else None
        if found not in waiting:
            found = next(iter(waiting), None)
        if found is None:
            return self._last.get(key) if again else None
        del waiting[found]
        self.used.add(found)
        return found

    def tools(self) -> set[str]:
        """The names of the tools that were offered or called."""
        asked = [exchange.asked for lane in _nested(self.lanes) for exchange in lane]
        offers = {id(a.tools): a.tools for a in asked if type(a) is Think}.values()
        called = {a.name for a in asked if type(a) is Call}
        return called | {tool.name for tools in offers for tool in tools}

    def unused(self) -> list[Exchange]:
        return [x for lane in self.lanes for x in lane if x not in self.used and not x.optional]

    def nearest(self, asked: Asked, after: Exchange | None) -> tuple[Exchange | None, list[Change]]:
        """The unused exchange that a request most likely was, and what has changed."""
        firsts = []
        for lane in _nested(self.lanes):
            left = [x for x in lane if x not in self.used and type(x.asked) is type(asked)]
            kin = [x for x in left if getattr(x.asked, "name", "") == getattr(asked, "name", "")]
            firsts += [(after not in lane, x) for x in (kin or left)[:1]]
        compared = [(far, self.changes(x.asked, asked), x) for far, x in firsts]
        _, changes, exchange = min(compared, key=lambda c: (c[0], len(c[1])), default=(0, [], None))
        return exchange, changes

    def changes(self, recorded: Any, now: Any) -> list[Change]:
        old, new = self.masks.steady(recorded), self.masks.steady(now)
        if type(old) is not type(new):
            return [Change("changed", "decision", _typed(old), _typed(new))]
        if type(old) is not Think:
            return list(differences(type(old).__name__, old, new))
        names = _SETUP if old.model else ("system",)
        changes = [
            c for name in names for c in differences(name, getattr(old, name), getattr(new, name))
        ]
        changes += message_changes(old.messages, new.messages)
        return changes or [
            Change("changed", "call ids or provider fields", _incidentals(old), _incidentals(new))
        ]

    def _key(self, asked: Asked) -> Hashable:
        if type(asked) is Think:
            return self._setup(asked), self._history(asked.messages)
        if type(asked) is Untold:
            return asked
        steady: Any = self.masks.steady(canonical(asked) if type(asked) is Call else asked)
        return steady  # type: ignore[no-any-return]

    def _number(self, value: Hashable) -> int:
        return self._numbers.setdefault(value, len(self._numbers))

    def _setup(self, think: Think) -> int:
        """A log from elsewhere names no model, and its tools and settings are not known either."""
        key = think.model, think.system, id(think.tools), id(think.settings), think.output
        if key not in self._remembered:
            t = self.masks.steady(evolve(think, messages=()))
            whole = t.model, t.system, tuple(t.tools), json_text(plain(t.settings)), t.output
            self._remembered[key] = self._number(whole if t.model else (t.system,)), think
        return self._remembered[key][0]  # type: ignore[no-any-return]

    def _history(self, messages: Sequence[Message]) -> int:
        """A running digest: equal histories get one number, at the cost of their new messages."""
        if not messages:
            return -1
        key = "history", id(messages[0])
        known, numbers = self._remembered.get(key) or ((), [-1])
        del numbers[in_common(known, messages) + 1 :]
        for message in map(messages.__getitem__, range(len(numbers) - 1, len(messages))):
            if id(message) not in self._remembered:
                self._remembered[id(message)] = self._number(self.masks.steady(message)), message
            numbers.append(self._number((numbers[-1], self._remembered[id(message)][0])))
        self._remembered[key] = messages, numbers
        return numbers[-1]


def _nested(lanes: Sequence[Lane]) -> Iterator[Lane]:
    for lane in lanes:
        yield lane
        for exchange in lane:
            if exchange.inner:
                yield from _nested(exchange.inner)


def _incidentals(think: Think) -> str:
    return repr([(m.call_id, [call.id for call in m.calls], m.opaque) for m in think.messages])


def _typed(decision: Any) -> str:
    text = brief(decision)
    return (
        text if text.startswith(type(decision).__name__) else f"{type(decision).__name__}: {text}"
    )


def described(asked: Asked) -> str:
    if isinstance(asked, Think):
        return f"model call {asked.turn + 1}"
    if isinstance(asked, Call):
        return f"the call {clip(brief(asked), 120)}"
    effect = f"{asked.name} {asked.fields}" if isinstance(asked, Custom) else repr(asked)
    return f"the effect {clip(effect, 120)}"
