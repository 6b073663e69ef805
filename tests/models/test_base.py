"""What the loop makes of a model's optional parts."""

from fagent import Agent, Delta, Finish, Reject, Usage, from_json, run, stream, to_json
from fagent.core.events import ReasoningDelta
from fagent.models import scripted


def test_a_final_reject_halts_at_once_and_is_counted():
    refusal = Reject("The reply was a refusal.", final=True, usage=Usage(10, 2))
    agent = Agent(scripted([refusal, Finish("Yes")]))
    trace = run(agent, "Hi")
    assert (trace.status, trace.state["reason"]) == ("halted", "The reply was a refusal.")
    assert trace.usage.tokens == 12
    assert from_json(to_json(refusal)) == refusal
    assert run(agent, "Please", after=trace).answer == "Yes"


def test_the_loop_prefers_the_stream_that_has_every_event():
    class Model:
        def __call__(self, think):
            return Finish("called")

        def stream(self, think):
            yield Finish("text only")

        def stream_events(self, think):
            yield from (ReasoningDelta("Hm."), "all", Finish("all"))

    events = stream(Agent(Model()), "Hi")
    assert [event for event in events if isinstance(event, Delta | ReasoningDelta)] == [
        Delta("all")
    ]
    assert events.trace.answer == "all"
