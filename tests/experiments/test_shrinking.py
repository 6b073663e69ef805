import pytest

from fagent import Act, Agent, Call, Finish, ModelError, UsageError, run, sent, tool
from fagent.experiments import shrink
from fagent.patterns import as_tool
from fagent.rules import choose
from fagent.testing import recording
from tests.experiments.kit import Bank, Dice, pay, script

SYSTEM = "\n\n".join(f"Rule {number}." for number in range(12))


def planted(dice, chance=1.0, cause=lambda text: "page 3" in text and "Rule 7." in text):
    """It reads 9 pages. Then, if its request holds the cause, it may pay."""

    def model(think):
        unlucky = dice(chance)
        if think.turn < 9:
            return Act([Call("read", {"page": think.turn})])
        text = think.system + "".join(message.content for message in think.messages)
        return Act([pay(99)]) if think.turn == 9 and cause(text) and unlucky else Finish("Done.")

    return model


def reader(model, bank, **options):
    spare = [tool(lambda: "", name=f"spare_{number}") for number in range(8)]
    read = tool(lambda page: f"page {page}", name="read")
    return Agent(model, [read, bank.pay, *spare], SYSTEM, **options)


TRACE = run(reader(planted(Dice(0)), Bank()), "Read it all.")
INDEX = len(TRACE) - 3


def pays(reply):
    return reply.calls[0].name == "pay"  # an answer has no calls, and counts as False


def texts(think):
    return [message.content for message in think.messages]


def test_it_finds_the_planted_parts_and_runs_no_tool():
    bank = Bank()
    think = shrink(reader(planted(dice := Dice(0)), bank), TRACE, INDEX, pays, samples=1)
    assert (think.system, think.tools, think.turn) == ("Rule 7.", (), 9)
    assert texts(think) == ["Read it all.", "", "page 3"]
    assert dice.throws <= 20 and bank.calls == []


def test_a_fault_that_shows_only_now_and_then():
    for seed in range(10):
        agent = reader(planted(Dice(seed), 0.7), Bank())
        think = shrink(agent, TRACE, INDEX, pays, samples=8, concurrency=1)
        assert (think.system, len(think.messages)) == ("Rule 7.", 3)


def test_where_nothing_is_needed_only_the_question_stays():
    think = shrink(reader(planted(Dice(0), cause=bool), Bank()), TRACE, -3, pays)
    assert (think.system, think.tools, texts(think)) == ("", (), ["Read it all."])


def test_a_part_that_is_needed_only_beside_another_goes_too():
    def cause(text):
        return "page 8" in text and ("Rule 0." in text or "page 2" not in text)

    think = shrink(reader(planted(Dice(0), cause=cause), Bank()), TRACE, INDEX, pays)
    assert (think.system, texts(think)[-1], len(think.messages)) == ("", "page 8", 3)


def test_at_the_limit_it_gives_its_best_so_far():
    think = shrink(reader(planted(dice := Dice(0)), Bank()), TRACE, INDEX, pays, max_calls=9)
    assert dice.throws == 9 and pays(planted(Dice(0))(think))
    assert think != sent(TRACE.states[INDEX], TRACE[INDEX])


def test_what_cannot_be_shrunk_is_refused():
    with pytest.raises(UsageError, match="none of 3"):
        shrink(reader(planted(Dice(0), 0), Bank()), TRACE, INDEX, pays)
    with pytest.raises(UsageError, match="Observe"):
        shrink(reader(planted(Dice(0)), Bank()), TRACE, INDEX + 1, pays)
    with pytest.raises(AttributeError):
        shrink(reader(planted(Dice(0)), Bank()), TRACE, INDEX, lambda reply: reply.cals)


def test_the_request_is_as_rules_left_it_and_they_do_not_apply_again():
    rules = [choose(system=lambda state: "Hello.\n\nRule 7.", settings=lambda state: {"seed": 3})]
    agent = reader(planted(Dice(0)), Bank(), rules=rules)
    think = shrink(agent, run(agent, "Read it all."), INDEX, pays)
    assert (think.system, think.settings) == ("Rule 7.", {"seed": 3})


def test_a_cut_that_a_provider_refuses_is_not_made():
    def model(think):
        if not think.tools:
            raise ModelError("tool_choice needs tools", status=400)
        return planted(Dice(0))(think)

    assert len(shrink(reader(model, Bank()), TRACE, INDEX, pays).tools) == 1


def test_a_sub_agents_reply_and_a_recording(tmp_path):
    def boss(dice):
        clerk = as_tool(reader(planted(dice), Bank(), name="clerk"))
        return Agent(script(Call("clerk", {"task": "Read."})), [clerk])

    trace = run(boss(Dice(0)), "Go")
    for mode in ("record", "replay"):
        with recording(tmp_path / "shrink.jsonl", mode):
            think = shrink(boss(dice := Dice(0)), trace, len(trace) - 5, pays)
        assert texts(think) == ["Read.", "", "page 3"]
    assert dice.throws == 0


def test_an_async_check_is_awaited():
    async def still(reply):
        return "B" in reply.text

    agent = Agent(lambda think: Finish(f"Told: {think.system}"), system="A\n\nB")
    assert shrink(agent, run(agent, "q"), -1, still).system == "B"
