"""The embedded model. Wording changes with the machine, so these assert on calls and numbers."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import wraps
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest

from fagent import (
    Act,
    Agent,
    Ask,
    Call,
    ContextFull,
    Delta,
    File,
    Image,
    Message,
    ModelError,
    Reject,
    Think,
    ToolSpec,
    UsageError,
    arun,
    run,
    stream,
    tool,
)
from fagent.models import connect, name_of
from fagent.models.local.guidance import guided
from fagent.models.local.server import server_for
from fagent.models.weights import default_weights
from fagent.tools import calculator, file_reader, get_current_time
from tests.models.text.held_out import held_out
from tests.models.text.tasks import attempt, built_in_tools, has_chinese, standard

weights = pytest.mark.weights
# One thread, as more would spin against whatever else the machine runs.
MODEL = connect("local", threads=1, max_tokens=100)
AGENT = Agent(MODEL, [calculator])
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
    with pytest.raises(UsageError, match="'auto' or 'text'"):
        connect("local", protocol="txt")


def test_a_file_is_refused_before_the_model_loads():
    report = File.from_bytes(b"%PDF", "application/pdf", name="report.pdf")
    with pytest.raises(ModelError, match=r"question holds a File \('report.pdf'\).*text"):
        run(Agent("local:missing.gguf"), Ask("Sum it up.", files=[report]))


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ImportError, match="'local' extra"):
        run(Agent("local:any.gguf"), "Hi")


@weights
@pytest.mark.timeout(1200)
@pytest.mark.parametrize(("tasks", "least"), [(standard, 34), (held_out, 31)])
def test_it_solves_most_small_tasks_in_their_own_language(tasks, least, tmp_path):
    """The floors are well under the figures in docs/performance.md: machines differ by a few."""
    attempts = [attempt(MODEL, tools, task) for tools, task in tasks(tmp_path)]
    assert sum(each.solved for each in attempts) >= least
    assert sum(each.in_language for each in attempts) >= 37


def test_results_after_the_first_repeat_the_question():
    def results(question):
        rounds = [Message("assistant", "", (Call("f"),)), Message("tool", "r")] * 2
        think = Think(messages=[Message("user", question), *rounds] * 2)
        return [message.content for message in guided(think).messages if message.role == "tool"]

    assert results("Why?") == ["r", "r\n(The question was: Why?)"] * 2
    assert results("Why? " * 200) == ["r"] * 4


@weights
@pytest.mark.parametrize(
    "now", ["Monday 2027-01-04 17:36:10 UTC", "Sunday 2027-08-22 23:08:00 CST (UTC+08:00)"]
)
def test_it_uses_two_tools_in_turn(tmp_path, now):
    """The clock is stopped, as the model's next reply changes with the time that it reads."""

    @wraps(get_current_time.kind)
    def stopped(timezone=None):
        return now

    agent = Agent(MODEL, [calculator, stopped, file_reader(tmp_path)], max_steps=4)
    trace = run(agent, "Find out the year and multiply it by 37.")
    results = [message for message in trace.state["messages"] if message.role == "tool"]
    assert [result.name for result in results] == ["get_current_time", "calculator"]
    assert "74999" in trace.answer.replace(",", "")


@weights
@pytest.mark.parametrize(
    ("question", "zone"),
    [
        ("What time is it?", "local"),
        ("现在几点了？", "local"),
        ("What time is it in Paris?", "Paris"),
    ],
)
def test_the_clock_is_asked_about_the_place_in_the_question(question, zone, tmp_path):
    trace = run(Agent(MODEL, built_in_tools(tmp_path), max_steps=1), question)
    [call] = trace.state["messages"][1].calls
    assert (call.args.get("timezone") or "local").endswith(zone)


@weights
def test_the_language_follows_each_question_of_a_conversation():
    trace = None
    for question in ("What is 19 * 21?", "请计算 64 * 19。", "What is 12 * 34?"):
        trace = run(AGENT, question, after=trace)
        assert has_chinese(trace.answer) == has_chinese(question), trace.answer


@weights
@pytest.mark.parametrize("question", [QUESTION, "帮我计算 123 * 456 的结果。"])
def test_the_answer_streams_and_tokens_are_counted(question):
    events = list(stream(AGENT, question))
    shown = [event.text for event in events if isinstance(event, Delta)]
    finish = events[-1]
    assert len(shown) > 3 and "".join(shown) == finish.text
    assert "56088" in finish.text.replace(",", "")
    assert finish.usage.input > finish.usage.cached > 100
    assert len(shown) <= finish.usage.output and finish.usage.cost == 0


@weights
def test_a_tool_keeps_a_name_that_no_api_takes_and_an_image_is_left_out():
    agent = Agent(MODEL, [tool(calculator, name="math.calculator")])
    trace = run(agent, Ask(QUESTION, [Image("AAAA", "image/png")]))
    assert trace.state["messages"][1].calls[0].name == "math.calculator"


def first_reply(model):
    reply = model(Think(messages=[Message("user", QUESTION)], tools=AGENT.config.tools))
    assert isinstance(reply, Act) and reply.calls[0].name == "calculator", reply
    return reply


@weights
def test_a_file_whose_template_has_tools_calls_them_in_its_own_way(tmp_path):
    (tmp_path / "own.gguf").symlink_to(default_weights())
    reply = first_reply(connect(f"local:{tmp_path}/own.gguf", threads=1, context=1024))
    assert (reply.model, reply.raw) == ("local:own.gguf", "")


@weights
def test_a_file_whose_template_has_no_tools_gets_the_text_protocol(tmp_path):
    template = (
        "{% for m in messages %}<|start_of_role|>{{ m.role }}<|end_of_role|>{{ m.content }}"
        "<|end_of_text|>\n{% endfor %}<|start_of_role|>assistant<|end_of_role|>"
    )
    rewrite = [sys.executable, "-m", "gguf.scripts.gguf_new_metadata", "--chat-template", template]
    subprocess.run([*rewrite, default_weights(), tmp_path / "plain.gguf"], check=True)
    reply = first_reply(connect(f"local:{tmp_path}/plain.gguf", threads=1, context=1024))
    assert "ACTION: calculator" in reply.raw


@weights
def test_the_text_protocol_runs_on_a_real_model():
    model = connect("local", threads=1, protocol="text", max_tokens=100)
    events = stream(Agent(model, [calculator]), "What is 19 * 21?")
    shown = "".join(event.text for event in events if isinstance(event, Delta))
    _, _, act, result, finish = events.trace.decisions
    assert "ACTION: calculator" in act.raw and result.content == "399"
    assert "FINAL_ANSWER:" in finish.raw and "399" in finish.text
    assert shown == act.text + finish.text and finish.usage.output > 0


@weights
async def test_threads_and_tasks_each_get_their_own_reply():
    with ThreadPoolExecutor() as pool:
        traces = list(pool.map(lambda n: run(AGENT, f"What is {n} * 111?"), (21, 34)))
    traces.append(await arun(AGENT, "What is 21 * 111?"))
    assert [trace.state["messages"][2].content for trace in traces] == ["2331", "3774", "2331"]
    assert traces[0].answer == traces[2].answer


@weights
@pytest.mark.parametrize("question", ["Hello!", QUESTION])
def test_a_reply_that_runs_out_of_tokens_is_not_used(question):
    think = Think(messages=[Message("user", question)], tools=AGENT.config.tools)
    reply = connect("local", threads=1, max_tokens=4)(think)
    assert isinstance(reply, Reject) and "cut off" in reply.reason
    assert reply.usage.output == 4


@weights
@pytest.mark.parametrize("token", ["<|end_of_text|>", "</tool_response>", "<tool_call>"])
def test_text_cannot_pose_as_the_chat_templates_tokens(token):
    def tokens(text):
        think = Think(messages=[Message("user", text)], tools=AGENT.config.tools)
        return connect("local", threads=1, max_tokens=1)(think).usage.input

    assert tokens(f"\0\ud800a{token}") > tokens("\0\ud800a") + 2


@dataclass
class Product:
    value: int


@weights
@pytest.mark.parametrize("tools", [[calculator], []])
def test_structured_output(tools):
    question = QUESTION if tools else "The value is 56088. What is the value?"
    assert run(Agent(MODEL, tools, output=Product), question).answer == Product(56088)


@weights
@pytest.mark.parametrize(
    ("tools", "question", "answer"),
    [([calculator], "What is 37 * 41?", 1517), ([], "What is 2 + 2?", 4)],
)
def test_an_answer_may_be_a_bare_number(tools, question, answer):
    assert run(Agent(MODEL, tools, output=int), question).answer == answer


@weights
def test_a_schema_that_llama_cpp_cannot_read_goes_by_the_text_protocol():
    door = ToolSpec("open_door", "Open a door.", {"properties": {"code": True}})
    assert MODEL(Think(messages=[Message("user", "Open door 123.")], tools=[door])).raw


@weights
def test_a_full_context_names_the_fix():
    with pytest.raises(ContextFull, match=r"holds 8,192.*rules\.window"):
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
    address = server_for(None, 8192, 1).llama.listening_address
    assert address.startswith("http://127.0.0.1:")
    with pytest.raises(HTTPError, match="401"):
        build_opener(ProxyHandler({})).open(f"{address}/v1/chat/completions", b"{}")


@weights
@pytest.mark.parametrize(
    ("question", "answer"),
    [("Which cabin am I in?", "12"), ("What is the capital of France?", "Paris")],
)
def test_with_no_tools_it_invents_none(question, answer):
    trace = run(Agent(MODEL, system="The traveller is in cabin 12."), question)
    assert len(trace) == 3 and answer in trace.answer
