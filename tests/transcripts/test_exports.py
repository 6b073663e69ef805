"""Exports hold what the model was sent."""

from fagent import Act, Agent, Ask, Call, Compact, Finish, Halt, Observe, Steer, Trace, run, sent
from fagent.models import scripted
from fagent.rules import choose, window
from fagent.transcripts import from_openai, to_anthropic, to_atif, to_fine_tuning, to_openai
from tests.transcripts.logs import OPENAI


def weather(city: str) -> str:
    """The weather in a city."""
    return "rain"


def two_questions(*rules):
    replies = [Act([Call("weather", {"city": "Oslo"})]), Finish("a"), Finish("b")]
    agent = Agent(scripted(replies), [weather], system="Static.", rules=rules)
    return run(agent, "r", after=run(agent, "q"))


def test_the_prompt_that_a_rule_chose_stands_where_it_was_first_sent():
    trace = two_questions(choose(system=lambda state: "B" if len(state["messages"]) > 3 else "A"))
    messages = to_openai(trace)
    prompts = [(at, m["content"]) for at, m in enumerate(messages) if m["role"] == "system"]
    assert prompts == [(0, "A"), (6, "B")]
    assert to_anthropic(trace)["system"] == "A"
    assert [s["message"] for s in to_atif(trace)["steps"] if s["source"] == "system"] == ["A", "B"]
    assert [row["messages"][0]["content"] for row in to_fine_tuning(trace)] == ["A", "B"]


def test_exports_carry_the_tools():
    trace = two_questions()
    [row] = to_fine_tuning(trace)
    assert row["messages"] == to_openai(trace)
    schema = trace.state["setup"].tools[0].schema
    assert row["tools"][0]["function"]["parameters"] == schema
    assert to_anthropic(trace)["tools"][0]["input_schema"] == schema
    assert to_atif(trace)["agent"]["tool_definitions"] == row["tools"]


def test_a_steer_and_a_halt_are_exported_in_their_place():
    start = [Ask("q"), Act([Call("f", "{}", "a")]), Steer("Hurry."), Observe("a", "A")]
    trace = Trace([*start, Steer("Late.", late=True), Finish("a"), Halt("Stop.")])
    told = ["q", None, "A", "Hurry.", "a", "Late."]
    assert [message["content"] for message in to_openai(trace)] == told
    assert [message["content"] for message in to_fine_tuning(trace)[0]["messages"]] == told[:-1]
    steps = to_atif(trace)["steps"]
    assert [step["message"] for step in steps] == ["q", "", "Hurry.", "a", "Late."]
    assert steps[-1]["extra"] == {"halted": "Stop."}


def test_a_row_for_fine_tuning_comes_back_as_it_was():
    assert to_fine_tuning(from_openai(**OPENAI)) == [{k: OPENAI[k] for k in ("messages", "tools")}]


def test_each_reply_is_learned_once_after_just_what_was_sent_for_it():
    compacted = two_questions().then(Compact("Earlier.", 4)).then(Ask("s")).then(Finish("c"))
    for trace in (compacted, two_questions(window(1))):
        learned = [
            [message["content"] or "" for message in row["messages"][1 : at + 1]]
            for row in to_fine_tuning(trace)
            for at, message in enumerate(row["messages"])
            if message["role"] == "assistant" and message.get("weight") != 0
        ]
        assert learned == [
            [*(message.content for message in sent(state, reply).messages), reply.text]
            for state, reply in zip(trace.states, trace, strict=False)
            if isinstance(reply, Act | Finish)
        ]
        assert len(to_fine_tuning(trace)) == 2
