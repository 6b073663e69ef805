"""However a stream is cut up or damaged, it gives a decision or a `ModelError`."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fagent import (
    Act,
    Agent,
    Ask,
    Finish,
    ModelError,
    Observe,
    Reject,
    effects,
    fold,
    from_json,
    start,
    step,
    to_json,
)
from tests.models.providers.replies import HELLO, events, reply, sse
from tests.models.providers.server import Answer, ask

TEXT = st.text(max_size=20) | st.sampled_from(["<think>a</think> b", "}{", " <thi", "data: [DONE]"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | st.just(1.5) | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)
CALL = st.tuples(
    st.sampled_from(["", "a", "b"]), st.sampled_from("fg"), st.dictionaries(TEXT, JSON, max_size=2)
)
SAMPLE = ("Hello", [("a", "f", {"x": 1}), ("b", "g", {})], None, True)
pytestmark = pytest.mark.timeout(120)


def test_any_cutting_of_a_stream_gives_the_plain_decision(server, provider):
    model = server.model(provider)

    @settings(max_examples=60)
    @given(TEXT, st.lists(CALL, max_size=3), st.booleans(), st.integers(1, 9))
    def check(text, calls, signed, size):
        whole = reply(provider, text, calls, signed=signed and bool(text or calls))
        server.will(whole, sse(events(provider, whole, size)))
        plain = model(HELLO)
        assert ask(model, HELLO, "stream") == (plain.text, plain)

    check()


def places(value):
    inside = (
        value.items() if type(value) is dict else enumerate(value) if type(value) is list else ()
    )
    for key, inner in inside:
        yield value, key
        yield from places(inner)


def assert_harmless(server, provider, model, body):
    """A decision that comes of it can be stored, and does not spoil the next request."""
    server.will(Answer(body))
    try:
        _, decision = ask(model, HELLO, "call" if type(body) is dict else "stream")
    except ModelError:
        return
    assert type(decision) in (Act, Finish, Reject) and from_json(to_json(decision)) == decision
    state = fold(start(Agent(model)), [Ask("Hi"), decision])
    if type(decision) is Act:
        state = fold(state, [Observe(effect.call.id, "1") for effect in effects(state)])
    server.will(reply(provider, "Fine"))
    assert model(effects(step(state, Ask("And?")))[0]).text == "Fine"


@pytest.mark.parametrize("streamed", [True, False])
def test_damaged_events(server, provider, streamed):
    model, whole = server.model(provider), reply(provider, *SAMPLE)
    sound = json.dumps([*events(provider, whole)] if streamed else whole)

    @settings(max_examples=150)
    @given(st.lists(st.tuples(st.integers(0, 999), st.booleans(), JSON), min_size=1, max_size=3))
    def check(changes):
        value = json.loads(sound)
        for number, removes, other in changes:
            found = [*places(value)]
            holder, key = found[number % len(found)]
            holder[key] = other
            if removes:
                del holder[key]
        stream = (event if type(event) is dict else {"data": event} for event in value)
        assert_harmless(server, provider, model, sse(stream) if streamed else value)

    check()


def test_damaged_text(server, provider):
    model, sound = server.model(provider), sse(events(provider, reply(provider, *SAMPLE)))

    @settings(max_examples=60)
    @given(st.integers(0, len(sound)), st.integers(0, 200), TEXT | st.just("[" * 50_000))
    def check(at, removed, added):
        assert_harmless(server, provider, model, sound[:at] + added + sound[at + removed :])

    check()
