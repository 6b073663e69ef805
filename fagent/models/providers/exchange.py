"""One `Think`, through as many requests as it needs, to one decision. There is no I/O here.

A request is sent again after a passing failure. A reply that the provider paused is continued by
a further request, and the parts are read as one reply.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from fagent.core.decisions import Act, Reject, Reply
from fagent.core.effects import Think
from fagent.core.errors import FagentError, ModelError, UsageError
from fagent.core.events import ArgumentsDelta, ReasoningDelta
from fagent.core.messages import NO_USAGE, Usage
from fagent.core.text import clip
from fagent.core.values import require_text
from fagent.models.providers import anthropic, chat, gemini, responses
from fagent.models.providers.connection import Connection
from fagent.models.providers.decisions import decision_of
from fagent.models.providers.failures import diagnosed
from fagent.models.providers.functions import real_name
from fagent.models.providers.inline import InlineReasoning
from fagent.models.providers.ollama import require_whole_prompt
from fagent.models.providers.pricing import priced
from fagent.models.providers.replies import PARAGRAPH, Failed, Piece, Reading, joined, unfinished
from fagent.models.providers.requests import Record, Request, Target

MAX_PARTS = 16  # requests for one paused reply; no budget sees their cost until it ends
_LONGEST_WAIT = 60.0  # seconds, as in the SDKs of OpenAI and Anthropic


class Assembler(Protocol):
    """Puts the events of one stream together."""

    def add(self, event: Record) -> Iterator[Piece]:
        """Keep an event, and yield what it adds to the reply."""

    def reply(self) -> Record:
        """The reply that the same request would have got unstreamed."""


class Api(NamedTuple):
    """One API, as pure functions."""

    request: Callable[[Think, Record, Target, bool], Request]
    read: Callable[[Record], Reading]
    assembler: Callable[[], Assembler]
    continued: Callable[[Request, Record], Request] | None = None  # asks for a paused reply's rest


_CHAT = Api(chat.request, chat.read, chat.Assembler)
_APIS = {
    "openai": Api(responses.request, responses.read, responses.Assembler),
    "openai-chat": _CHAT,
    "ollama": _CHAT,
    "anthropic": Api(anthropic.request, anthropic.read, anthropic.Assembler, anthropic.continued),
    "gemini": Api(gemini.request, gemini.read, gemini.Assembler, gemini.continued),
}


class Exchange:
    """While `decision` is None, send `request`, and hand in its events and its end or its error."""

    def __init__(
        self, think: Think, settings: Record, target: Target, connection: Connection, stream: bool
    ) -> None:
        self._think = think
        self._target = target
        self._connection = connection
        self._stream = stream
        self._api = _APIS[target.api]
        self._inline = InlineReasoning(think, settings, target)
        self._shown = _Shown(think)
        self._readings: list[Reading] = []
        self._failures = 0
        self.decision: Reply | None = None
        try:
            self.request = self._api.request(think, settings, target, stream)
        except FagentError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise UsageError(
                f"No request to {target.model_name} can be made of this Think "
                f"({clip(repr(error))}). Check its schemas and settings, and that each result "
                "follows its call."
            ) from error
        self._expect_reply()

    def _expect_reply(self) -> None:
        self._assembler = self._api.assembler()
        self._splitter = self._inline.splitter()
        self._last_event: Record | None = None
        self._shown_before = self._shown.count

    def add_event(self, event: Record) -> Iterator[Piece]:
        """Keep an event, and yield what a reader may see of it."""
        self._last_event = event
        _raise_reported_error(event)
        if self._stream:
            for piece in self._assembler.add(event):
                for part in self._splitter.split(piece):
                    yield from self._shown.passed_on(part)

    def end_reply(self) -> Iterator[Piece]:
        """Read the reply, and yield what was held back. Then decide, or ask for the rest."""
        reply = self._assembler.reply() if self._stream else self._last_event or {}
        _raise_reported_error(reply)
        reading = self._api.read(reply)
        self._readings.append(reading)
        require_whole_prompt(self._think, reading, self._target)
        if reading.fault and reading.fault.is_error:
            raise Failed(reading.fault.reason)
        if reading.paused and self._api.continued and len(self._readings) < MAX_PARTS:
            self.request = self._api.continued(self.request, reply)
            self._shown.after_pause(new_paragraph=reading.ends_with_hosted_tool)
            self._expect_reply()
            return
        whole = joined(self._readings)
        if whole.paused:
            whole.fault = unfinished(MAX_PARTS)
        self._inline.take_out(whole)
        self.decision = decision_of(whole, self._think, self.request, self._target)
        if self._stream:
            yield from self._shown.rest_of(self.decision)

    def wait_after(self, error: Exception) -> float:
        """The seconds to wait before sending `request` again. It raises if that cannot help."""
        if isinstance(error, ModelError):
            error.usage = self._paid() or None
        if isinstance(error, FagentError):
            raise error
        failure = diagnosed(error, self._target.model_name, self._connection)
        if failure.malformed:
            self.decision = Reject(failure.malformed, usage=self._paid())
            return 0
        began = failure.in_reply or self._last_event is not None
        sdk_has_tried = self._connection.sdk_retries and not began and failure.delay is None
        would_repeat = self._shown.count > self._shown_before
        delay = failure.delay or min(0.5 * 2**self._failures, 8)
        self._failures += 1
        too_long = self._failures > self._connection.retries or delay > _LONGEST_WAIT
        if not failure.error.retryable or sdk_has_tried or would_repeat or too_long:
            failure.error.usage = self._paid() or None
            # The SDK's error holds the request's headers, and the server's echo of the key.
            raise failure.error from None
        self._expect_reply()
        return delay

    def _paid(self) -> Usage:
        """The usage of the replies that have come so far."""
        paid = NO_USAGE
        for reading in self._readings:
            for bill in reading.bills:
                try:
                    paid += priced(bill, self._target)
                except Exception:
                    # A damaged reply may have no price. That must not hide the reply's own error.
                    paid += bill.usage
        return paid


def _raise_reported_error(reply: Record) -> None:
    if reply.get("error"):
        raise Failed(reply)


class _Shown:
    """What the reader of a stream has been given so far."""

    def __init__(self, think: Think) -> None:
        self.count = 0  # pieces of text and of arguments, which a second try would repeat
        self._think = think
        self._texts: list[str] = []
        self._calls: set[int] = set()
        self._paragraph_is_due = False

    def passed_on(self, piece: Piece) -> Iterator[Piece]:
        if piece is PARAGRAPH:
            self._paragraph_is_due = bool(self._texts)
        elif isinstance(piece, ArgumentsDelta):
            yield from self._arguments(piece)
        elif isinstance(piece, ReasoningDelta):
            require_text("An event", "reasoning", piece.text)
            if piece.text:
                yield piece
        elif piece:
            require_text("An event", "text", piece)
            text = f"\n\n{piece}" if self._paragraph_is_due else str(piece)
            self._paragraph_is_due = False
            self._texts.append(text)
            self.count += 1
            yield text

    def _arguments(self, piece: ArgumentsDelta) -> Iterator[Piece]:
        # A leading "{}" may only hold the place of the real arguments. If not, `rest_of` gives it.
        if piece.index not in self._calls and piece.text.strip() in ("", "{}"):
            return
        if piece.text:
            self._calls.add(piece.index)
            self.count += 1
            yield ArgumentsDelta(piece.index, real_name(piece.name, self._think), piece.text)

    def after_pause(self, new_paragraph: bool) -> None:
        if new_paragraph and self._texts:
            self._paragraph_is_due = True

    def rest_of(self, decision: Reply) -> Iterator[Piece]:
        """What was held back because its meaning was not known yet, or was never streamed."""
        shown = "".join(self._texts)
        text: str = getattr(decision, "text", "")
        if text.startswith(shown) and text != shown:
            yield text[len(shown) :]
        if isinstance(decision, Act):
            for index, call in enumerate(decision.calls):
                if index not in self._calls:
                    yield ArgumentsDelta(index, call.name, call.arguments)
