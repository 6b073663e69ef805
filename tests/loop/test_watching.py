import json
import threading

from fagent import Agent, Finish, PartialAnswer, stream
from tests.kit import act, agent_of, contents


def test_asking_for_progress_does_not_move_a_tool_that_cannot_report_to_another_thread():
    events = stream(agent_of(act("where"), "Done.", tools=[where]), "Go.", include="all")
    list(events)
    assert contents(events.trace) == [str(threading.get_ident())]


def where() -> int:
    return threading.get_ident()


def test_the_partial_answers_of_a_long_answer_grow_in_steps():
    text = json.dumps(list(range(10_000)))

    def model(think):
        yield from (text[at : at + 16] for at in range(0, len(text), 16))
        yield Finish(text)

    events = stream(Agent(model, output=list[int]), "Go.", include=[PartialAnswer])
    sizes = [len(event.value) for event in events if isinstance(event, PartialAnswer)]
    assert sizes == sorted(sizes) and sizes[-1] > 9_400
    assert sum(sizes) < 30 * 10_000
