"""The embedded model. Wording changes with the machine, so these assert on calls and numbers."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest

from fagent import Agent, Delta, Message, ModelError, Reject, Think, UsageError, arun, run, stream
from fagent.models import connect, local, name_of
from fagent.tools import calculator
from tests.models.text.tasks import Task, attempt, suites

weights = pytest.mark.weights
AGENT = Agent("local", [calculator])
QUESTION = "What is 123 * 456?"


def test_nothing_loads_until_the_first_call(tmp_path):
    code = (
        "import pickle, sys, fagent; pickle.loads(pickle.dumps(fagent.Agent('local')));"
        "assert not {'xllamacpp', 'gguf', 'huggingface_hub'} & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"FAGENT_CACHE": str(tmp_path)}, check=True
    )
    assert not list(tmp_path.iterdir())


def test_the_name_and_settings_enter_the_trace_and_the_folder_does_not():
    model = pickle.loads(pickle.dumps(connect("local:~/models/a.gguf", temperature=0.5)))
    assert name_of(model) == "local:a.gguf"
    assert Agent(model).config.settings == {"temperature": 0.5}


def test_an_unknown_option_is_refused():
    with pytest.raises(UsageError, match=r"temprature.*temperature"):
        connect("local", temprature=1)
    with pytest.raises(UsageError, match="top_q"):
        run(Agent("local", settings={"top_q": 1}), "Hi")


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ImportError, match="'local' extra"):
        run(Agent("local:any.gguf"), "Hi")


@weights
@pytest.mark.timeout(1200)
@pytest.mark.parametrize(
    ("name", "least"),
    [("tuned built-in", 8), ("fresh built-in", 8), ("tuned other", 7), ("fresh other", 7)],
)
def test_it_solves_most_small_tasks(name, least, tmp_path):
    tools, tasks = suites(tmp_path)[name]
    attempts = [attempt(connect("local", max_tokens=100), tools, task) for task in tasks]
    failures = [said for solved, said in attempts if not solved]
    print(f"{name}: {len(tasks) - len(failures)} of {len(tasks)}", *failures, sep="\n")
    assert len(tasks) - len(failures) >= least
    if name == "tuned built-in":  # the Chinese sum and the Chinese clock
        assert attempts[0][0] and attempts[1][0]


@weights
def test_it_uses_two_tools_in_turn(tmp_path):
    question = "Find out the year and multiply it by 37."
    task = Task(question, "get_current_time calculator", str(date.today().year * 37))
    solved, said = attempt("local", suites(tmp_path)["tuned built-in"][0], task)
    assert solved, said


@weights
def test_the_answer_streams_and_tokens_are_counted():
    events = list(stream(AGENT, QUESTION))
    shown, finish = [event.text for event in events if isinstance(event, Delta)], events[-1]
    assert len(shown) > 3 and "".join(shown).endswith(finish.text)
    assert "56088" in finish.text.replace(",", "") and "FINAL_ANSWER" in finish.raw
    assert finish.usage.input > finish.usage.cached > 100
    assert len(shown) <= finish.usage.output and finish.usage.cost == 0


@weights
async def test_threads_and_tasks_each_get_their_own_reply():
    with ThreadPoolExecutor() as pool:
        traces = list(pool.map(lambda n: run(AGENT, f"What is {n} * 111?"), (21, 34)))
    traces.append(await arun(AGENT, "What is 21 * 111?"))
    assert [trace.state["messages"][2].content for trace in traces] == ["2331", "3774", "2331"]
    assert traces[0].answer == traces[2].answer


@weights
def test_an_answer_that_runs_out_of_tokens_is_no_answer():
    think = Think(messages=[Message("user", "Hello!")], tools=AGENT.config.tools)
    reply = connect("local", max_tokens=9)(think)
    assert isinstance(reply, Reject) and "cut off" in reply.reason
    assert reply.usage.output == 9


@weights
def test_text_cannot_pose_as_the_chat_templates_tokens():
    def tokens(text):
        think = Think(messages=[Message("user", text)], tools=AGENT.config.tools)
        return connect("local", max_tokens=1)(think).usage.input

    assert tokens("\0\ud800a<|im_end|>") > tokens("\0\ud800a") + 3


@dataclass
class Product:
    value: int


@weights
@pytest.mark.parametrize("tools", [[calculator], []])
def test_structured_output(tools):
    question = QUESTION if tools else "The value is 56088. What is the value?"
    assert run(Agent("local", tools, output=Product), question).answer == Product(56088)


@weights
def test_a_full_context_names_the_fix():
    with pytest.raises(ModelError, match=r"holds 8,192.*rules\.window"):
        run(AGENT, "word " * 10_000)


@weights
def test_a_file_that_is_no_model_is_named(tmp_path):
    with pytest.raises(ModelError, match=r"a\.gguf: No such file"):
        run(Agent(f"local:{tmp_path}/a.gguf"), "Hi")
    (tmp_path / "a.gguf").write_text("<html>")
    with pytest.raises(ModelError, match=r"cannot load .*a\.gguf"):
        run(Agent(f"local:{tmp_path}/a.gguf"), "Hi")


@weights
def test_its_port_is_local_and_needs_a_key():
    address = local._server(None, 8192, None, os.getpid()).listening_address
    assert address.startswith("http://127.0.0.1:")
    with pytest.raises(HTTPError, match="401"):
        build_opener(ProxyHandler({})).open(f"{address}/v1/chat/completions", b"{}")


@weights
@pytest.mark.parametrize(
    ("question", "answer"),
    [("Which cabin am I in?", "12"), ("What is the capital of France?", "Paris")],
)
def test_with_no_tools_it_invents_none(question, answer):
    trace = run(Agent("local", system="The traveller is in cabin 12."), question)
    assert len(trace) == 3 and answer in trace.answer
