"""Keys: two requests, or two pasts, have equal keys if they count as the same."""

from collections.abc import Hashable, Sequence

from fagent.core.effects import Think
from fagent.core.history import in_common
from fagent.core.messages import Call, Message, canonical
from fagent.core.values import evolve, json_text, plain
from fagent.testing.recordings.exchanges import Asked, UnrecordedRequest
from fagent.testing.recordings.masks import Masks
from fagent.testing.recordings.pasts import Marks, Past

_NOTHING = -1  # the number of an empty history, and of a past with no writes


class Keys:
    """A history or a past gets a number, at the cost of its new part alone.

    Much is remembered by `id`. Each such value is kept beside its entry, so the id stays its own.
    """

    def __init__(self, masks: Masks, marks: Marks) -> None:
        self._masks = masks
        self._marks = marks
        self._numbers: dict[Hashable, int] = {}
        self._setups: dict[Hashable, tuple[int, Think]] = {}
        self._messages: dict[int, tuple[int, Message]] = {}
        self._histories: dict[int, tuple[Sequence[Message], list[int]]] = {}
        self._calls: dict[tuple[str, str], Call] = {}
        self._aliases: dict[Call, Call] = {}
        self._writes: dict[Past | None, int] = {None: _NOTHING}

    def of(self, asked: Asked) -> Hashable:
        """The key of any request."""
        if isinstance(asked, Think):
            return self._setup(asked), self._history(asked.messages)
        if isinstance(asked, Call):
            return self._call(asked)
        key: Hashable = asked
        if not isinstance(asked, UnrecordedRequest):
            key = self._masks.normalised(asked)
        return key

    def alias(self, call: Call, recorded: Call) -> None:
        """Count a call as the recorded one from now on, as its tool gets the same from both."""
        self._aliases[self._call(call)] = self._call(recorded)
        self.forget_writes()

    def same_writes(self, one: Past | None, other: Past | None) -> bool:
        """Whether two pasts have the same writes, in the same order."""
        return self._number_of_past(one) == self._number_of_past(other)

    def forget_writes(self) -> None:
        """Work pasts out afresh, as after a change in the marks."""
        self._writes = {None: _NOTHING}

    def _number(self, value: Hashable) -> int:
        return self._numbers.setdefault(value, len(self._numbers))

    def _call(self, call: Call) -> Call:
        written = (call.name, call.arguments)
        if written not in self._calls:
            self._calls[written] = self._masks.normalised(canonical(call))
        key = self._calls[written]
        return self._aliases.get(key, key)

    def _number_of_past(self, past: Past | None) -> int:
        new = []
        while past is not None and past not in self._writes:
            new.append(past)
            past = past.before
        number = self._writes[past]
        for link in reversed(new):
            if self._marks.is_write(link.call):
                number = self._number((number, self._call(link.call)))
            self._writes[link] = number
        return number

    def _setup(self, think: Think) -> int:
        key = (think.model, think.system, id(think.tools), id(think.settings), think.output)
        if key not in self._setups:
            setup = self._masks.normalised(evolve(think, messages=()))
            parts: tuple[Hashable, ...] = (setup.system,)
            if setup.model:  # a log from elsewhere names none, and says nothing of the rest either
                settings = json_text(plain(setup.settings))
                parts += (setup.model, tuple(setup.tools), settings, setup.output)
            self._setups[key] = (self._number(parts), think)
        return self._setups[key][0]

    def _history(self, messages: Sequence[Message]) -> int:
        if not messages:
            return _NOTHING
        # The number of each beginning of the last history that had this first message
        known, numbers = self._histories.get(id(messages[0]), ((), [_NOTHING]))
        shared = in_common(known, messages)
        del numbers[shared + 1 :]
        for index in range(shared, len(messages)):
            numbers.append(self._number((numbers[-1], self._message(messages[index]))))
        self._histories[id(messages[0])] = (messages, numbers)
        return numbers[-1]

    def _message(self, message: Message) -> int:
        if id(message) not in self._messages:
            self._messages[id(message)] = (self._number(self._masks.normalised(message)), message)
        return self._messages[id(message)][0]
