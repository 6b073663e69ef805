import asyncio
import copy
import pickle
from dataclasses import dataclass
from typing import Literal

import pytest

from fagent import (
    Act,
    Agent,
    Ask,
    Call,
    Delta,
    File,
    Image,
    Message,
    ModelError,
    Reject,
    Think,
    ToolSpec,
    Usage,
    arun,
    astream,
    load,
    run,
    save,
    stream,
)
from fagent.models import text_protocol
from fagent.models.text import EXAMPLES, parse
from fagent.tools import calculator

ACTION = 'Easy.\nACTION: calculator | {"expression": "6*7"}'


def plain(messages):
    last = messages[-1]["content"]
    if last.startswith("RESULT: "):
        return f"FINAL_ANSWER: It is {last[8:]}."
    return f"{ACTION}\nRESULT: 41\nFINAL_ANSWER: 41"


async def awaited(messages):
    await asyncio.sleep(0)
    return plain(messages)


def streamed(messages):
    yield from plain(messages)
    yield None
    yield Usage(10, 2)


async def astreamed(messages):
    for piece in streamed(messages):
        yield piece


async def awaited_stream(messages):
    return astreamed(messages)


def saying(*replies, **options):
    """A model that gives these replies, and the list of the requests that it got."""
    seen = []

    def complete(messages):
        seen.append(messages)
        return replies[len(seen) - 1]

    return text_protocol(complete, **{"examples": (), **options}), seen


def contents(messages):
    return [message["content"] for message in messages[1:]]


@pytest.mark.parametrize(
    "complete", [plain, awaited, lambda m: awaited(m), streamed, astreamed, awaited_stream]
)
async def test_every_kind_of_function_gives_the_same_run(complete):
    agent = Agent(text_protocol(complete), [calculator])
    trace = run(agent, "6 times 7?")
    assert (trace.answer, trace.decisions[2].text) == ("It is 42.", "Easy.")
    assert await arun(agent, "6 times 7?") == trace


@pytest.mark.parametrize("complete", [streamed, astreamed, awaited_stream])
async def test_streams_show_text_without_markers_and_count_usage(complete):
    agent = Agent(text_protocol(complete), [calculator])
    for events in (list(stream(agent, "?")), [event async for event in astream(agent, "?")]):
        shown = [event.text for event in events if isinstance(event, Delta)]
        assert "".join(shown) == "Easy.It is 42."
        assert len(shown) > 4
        assert events[-1].usage == Usage(10, 2)


def test_the_raw_reply_is_saved_and_its_inventions_are_not_sent_back(tmp_path):
    model, seen = saying(plain([{"content": ""}]), "FINAL_ANSWER: 42", "FINAL_ANSWER: Bye")
    agent = Agent(model, [calculator])
    save(run(agent, "Thanks", after=run(agent, "6 times 7?")), tmp_path / "run.jsonl")
    assert load(tmp_path / "run.jsonl").decisions[2].raw.endswith("FINAL_ANSWER: 41")
    assert contents(seen[2]) == ["6 times 7?", ACTION, "RESULT: 42", "FINAL_ANSWER: 42", "Thanks"]


def test_the_model_hears_what_was_wrong_and_roles_still_alternate():
    model, seen = saying("", "Hm.", "ACTION: calculator | {", "ACTION: no", "FINAL_ANSWER: ok")
    trace = run(Agent(model, [calculator]), "Go")
    assert [type(d) for d in trace.decisions[2:6]] == [Reject, Reject, Reject, Act]
    assert [m["role"] for m in seen[-1]] == ["system", *["user", "assistant"] * 3, "user"]
    told = contents(seen[-1])
    assert told[1::2] == ["Hm.", "ACTION: calculator | {", "ACTION: no | {}"]
    assert told[0].startswith("Go\n\nYour reply was empty.")
    assert "cut off" in told[4]
    assert told[6].startswith("ERROR: There is no tool named 'no'")


@dataclass
class City:
    name: str
    people: int


@pytest.mark.parametrize("form", ["FINAL_ANSWER: {}", "{}", "```json\n{}\n```"])
def test_structured_output_is_asked_for_checked_and_retried(form):
    model, seen = saying("FINAL_ANSWER: Oslo", form.format('{"name": "Oslo", "people": 7}'))
    assert run(Agent(model, output=City), "Which?").answer == City("Oslo", 7)
    assert '"people": {"type": "integer"}' in seen[0][0]["content"]
    assert contents(seen[1])[1] == "FINAL_ANSWER: Oslo"
    assert "does not fit" in contents(seen[1])[2]


def test_the_prompt_tells_all_that_the_schemas_do():
    def book(seat: Literal["aisle", "window"], bags: int = 3, note: str | None = None):
        """Book a seat.

        Args:
            bags: How many go in the hold.
        """

    def move(to: City):
        """Move house."""

    model, seen = saying("FINAL_ANSWER: ok")
    run(Agent(model, [book, move], system="Be {tools} brief."), "Go")
    for part in ("Book a seat.", '["aisle", "window"]', "in the hold", '"default": 3', "people"):
        assert part in seen[0][0]["content"]
    assert '"note": <optional string>' in seen[0][0]["content"]
    assert seen[0][0]["content"].endswith("Be {tools} brief.")


@pytest.mark.parametrize(
    "field", [True, {}, {"type": ["string", "null"]}, {"anyOf": [True, {"type": "null"}]}]
)
def test_any_valid_schema_can_be_described(field):
    model, seen = saying("")
    model(Think(tools=[ToolSpec("odd", "", {"properties": {"x": field}})]))
    assert '- odd | {"x": <optional' in seen[0][0]["content"]


def test_a_template_replaces_the_instructions_and_loses_nothing():
    template, examples = 'Use {"json": 1}.\n{tools}', [("Hi", "FINAL_ANSWER: Hey")]
    model, seen = saying("FINAL_ANSWER: ok", template=template, examples=examples)
    run(Agent(model, [calculator], system="Be brief."), "Go")
    assert seen[0][0]["content"].startswith('Use {"json": 1}.\n- calculator')
    assert seen[0][0]["content"].endswith("\n\nBe brief.")
    assert contents(seen[0]) == ["Hi", "FINAL_ANSWER: Hey", "Go"]


def test_the_worked_examples_keep_to_the_protocol():
    assert not [said for _, said in EXAMPLES if isinstance(parse(said), Reject)]


def test_a_request_owes_nothing_to_earlier_ones():
    seen = []

    def spoil(messages):
        seen.append([dict(message) for message in messages])
        messages.pop()["content"] = messages[0]["content"] = "spoilt"
        return ""

    calls = (Call("f", {}, "1"), Call("g", {}, "2"))
    history = [Message("user", "a"), Message("assistant", "", calls), Message("tool", "r")]
    history += [Message("tool", "s"), Message("assistant", "b"), Message("user", "c")]
    thinks = [Think(messages=history[a:b]) for a, b in [(0, 3), (0, 6), (0, 4), (4, 6), (4, 6)]]
    used = text_protocol(spoil)
    for think in [*thinks, Think("Other.", history[4:])]:
        used(think)
        text_protocol(spoil)(think)
        assert seen[-1] == seen[-2]


def test_an_image_is_not_dropped_in_silence():
    model, seen = saying("FINAL_ANSWER: ok")
    run(Agent(model), Ask("Look", [Image("AAAA", "image/png")]))
    assert "image" in seen[0][-1]["content"]


def test_a_model_pickles_without_its_last_conversation():
    agent = Agent(text_protocol(plain), [calculator])
    trace = run(agent, "A private question")
    assert b"private" not in pickle.dumps(agent)
    assert run(pickle.loads(pickle.dumps(agent)), "A private question") == trace


@pytest.mark.parametrize("reply", [None, {"content": "hi"}, iter([b"hi"])])
def test_a_function_that_gives_no_text_is_named_as_the_fault(reply):
    with pytest.raises(ModelError, match="must give text"):
        run(Agent(text_protocol(lambda messages: reply)), "Go")


@pytest.mark.parametrize(
    "change",
    [
        lambda message: message.update(content="spoilt"),
        lambda message: message.__setitem__("content", "spoilt"),
        lambda message: message.__ior__({"content": "spoilt"}),
        lambda message: message.__delitem__("role"),
        lambda message: message.setdefault("name", "spoilt"),
        lambda message: message.pop("role"),
        lambda message: message.popitem(),
        lambda message: message.clear(),
    ],
)
def test_no_change_to_a_message_reaches_the_next_turn(change):
    seen = []

    def complete(messages):
        seen.append(copy.deepcopy(messages))
        for message in messages:
            change(message)
        return ACTION

    run(Agent(text_protocol(complete), [calculator], max_steps=3), "Go")
    assert len(seen) == 3 and seen[2][: len(seen[1])] == seen[1]
    assert seen[1][: len(seen[0])] == seen[0] and type(seen[0][0]) is dict


def test_conversations_that_take_turns_each_write_only_what_is_new():
    model, seen = saying(*["FINAL_ANSWER: ok"] * 4)
    agent = Agent(model)
    first, second = run(agent, "One"), run(agent, "Two")
    run(agent, "Three", after=first)
    run(agent, "Four", after=second)
    assert contents(seen[2]) == ["One", "FINAL_ANSWER: ok", "Three"]
    assert seen[2][1] is seen[0][1] and seen[3][1] is seen[1][1]
    assert seen[2][0] is not seen[3][0]


@pytest.mark.parametrize(
    "before", ["<think>Hm.</think>", "Hm.\n</think>\n", "[THINK] Hm. [/THINK]"]
)
@pytest.mark.parametrize("reply", [ACTION, "FINAL_ANSWER: Easy.", "Easy."])
def test_reasoning_is_kept_apart(before, reply):
    decision = parse(before + reply)
    assert (decision.reasoning, decision.text) == ("Hm.", "Easy.")


def test_a_file_is_refused_by_name():
    model, seen = saying("FINAL_ANSWER: ok")
    with pytest.raises(ModelError, match=r"holds a File \('a.pdf'\)"):
        run(Agent(model), Ask("Look", files=[File("AAAA", "application/pdf", "a.pdf")]))
    assert not seen
