"""Three APIs against a real llama.cpp server."""

import pytest

from fagent import Agent, Delta, ModelError, Reject, rules, run, stream
from fagent.models import connect
from tests.models.providers.replies import HELLO
from tests.models.providers.server import ask

pytestmark = pytest.mark.llama_server


@pytest.fixture(params=["openai-chat", "openai", "anthropic"])
def live(request, llama_url):
    url = llama_url if request.param == "anthropic" else f"{llama_url}/v1"
    return lambda **more: connect(f"{request.param}:smollm", base_url=url, temperature=0, **more)


def locker_code(owner: str) -> str:
    """The code of a person's locker."""
    return f"The code of {owner}'s locker is 7391."


def call_then_answer(state):
    return {"tool_choice": "none" if state["turn"] else "required"}


@pytest.mark.parametrize("streamed", [False, True])
def test_an_agent_calls_a_tool_and_answers_from_its_result(live, streamed):
    agent = Agent(live(max_tokens=60), [locker_code], max_steps=2)
    agent = agent.replace(rules=[rules.choose(settings=call_then_answer)])
    question = "What is the code of Ada's locker?"
    if streamed:
        events = stream(agent, question)
        text = "".join(event.text for event in events if type(event) is Delta)
        trace = events.trace
        assert trace.answer in text
    else:
        trace = run(agent, question)
    assert trace.state["messages"][1].calls[0].args["owner"].startswith("Ada")
    assert "7391" in trace.answer
    assert trace.state["usage"].output > 0 and trace.state["usage"].cost is None


def test_a_full_context_names_the_fix(live):
    with pytest.raises(ModelError, match="The context is full"):
        run(Agent(live()), "word " * 2000)


@pytest.mark.parametrize("way", ["call", "stream"])
def test_a_reply_at_the_limit_is_rejected(live, way):
    decision = ask(live(max_tokens=2), HELLO, way)[1]
    assert isinstance(decision, Reject) and decision.usage.output == 2


def test_an_answer_that_is_no_object_is_held_to_its_schema(llama_url):
    model = connect("openai-chat:smollm", base_url=f"{llama_url}/v1", temperature=0, max_tokens=40)
    assert run(Agent(model, output=int, max_steps=1), "What is 2 + 2?").answer == 4
