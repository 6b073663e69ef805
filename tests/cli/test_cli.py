"""The command line, in real processes."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from fagent import Act, Agent, Call, Finish, Journal, held, load, run, save
from fagent.models import scripted
from fagent.notebook.runs import gathered
from fagent.testing import recording
from fagent.transcripts import to_openai
from tests.kit import act, agent_of
from tests.servers import until

BOT = """
import os, time
from fagent import *
from fagent.rules import approval
from fagent.tools import SubAgent

def refund(order: int) -> str:
    return f"refunded {order} \\x1b[2J"

def model(think):
    last = think.messages[-1].content
    if last == "slow":
        open("began", "w").close()
        time.sleep(60)
    if last == "crash":
        raise ModelError("The server is down.")
    if last in ("refund", "loop") or "no tool" in last:
        yield Act([Call(last, {"order": 7})])
    yield last.upper()
    yield Finish(last.upper())

agent = Agent(model, [refund], max_steps=3, rules=[approval("refund")])
other = agent.replace(system="Changed.")
delegate = Act([Call("clerk", {"task": "refund"})])
boss = Agent(lambda think: Finish(think.messages[-1].content) if think.turn else delegate,
             [SubAgent(agent, "clerk")])
"""
OURS = ["--agent", "bot:agent"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bot.py").write_text(BOT)


def fagent(*arguments, code=0, input=""):
    command = [sys.executable, "-P", "-m", "fagent", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, input=input)
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr and "\x1b" not in done.stdout + done.stderr
    return done


def test_run_show_replay_and_diff():
    done = fagent("run", "hello \x1b]0;x\x07", *OURS, "--save", "a.jsonl")
    assert done.stdout == "HELLO \\x1b]0;X\\x07\n" and "hello" in done.stderr
    assert "HELLO" in fagent("show", "a.jsonl").stdout
    assert "thinking" in fagent("show", "a.jsonl", "--at", "2").stdout
    assert "Refolded 3" in fagent("replay", "a.jsonl").stdout
    assert "Replayed 3" in fagent("replay", "a.jsonl", "--agent", "bot.py:agent").stdout
    assert "system changed" in fagent("replay", "a.jsonl", "--agent", "bot:other", code=1).stderr
    fagent("run", "-", *OURS, "--save", "b.jsonl", input="\ufeffbye\r\n")
    assert "+ BYE" in fagent("diff", "a.jsonl", "b.jsonl", code=1).stdout
    fagent("diff", "a.jsonl", "a.jsonl")
    fagent("show", "a.jsonl", "--html", "a.html")
    assert "HELLO" in Path("a.html").read_text()


@pytest.mark.parametrize(("prompt", "code"), [("loop", 1), ("refund", 1), ("crash", 2)])
def test_an_unfinished_run_fails_and_is_saved(prompt, code):
    done = fagent("run", prompt, *OURS, code=code)
    (saved,) = Path().glob("fagent-*.jsonl")
    assert not done.stdout and saved.name in done.stderr and load(saved).status != "done"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["show", "absent.jsonl"], "absent.jsonl: No such file"),
        (["show", "t4"], "add --journal"),
        (["show", "bot.py"], "bot.py"),
        (["run", "q", "--agent", "bot"], "MODULE:NAME"),
        (["run", "q", "--agent", "bot:refund"], "Name an Agent"),
        (["run", "q", "--agent", "absent:agent"], "No module named 'absent'"),
        (["run", "q", "--model", "gpt"], "provider:name"),
        (["run", "q", "--id", "a"], "--journal"),
        (["resume", "a"], "no journal at runs.db"),
        (["run", "q", *OURS, "--journal", "bot.py"], "not a fagent journal"),
    ],
)
def test_errors_are_short_and_name_the_fix(arguments, said):
    error = fagent(*arguments, code=2).stderr
    assert said in error and len(error.splitlines()) <= 2


def test_a_held_call_is_settled_from_another_process():
    for id in "ab":
        assert (
            "fagent approve"
            in fagent("run", "refund", *OURS, "--journal", "runs.db", "--id", id, code=1).stderr
        )
    assert fagent("runs", "--status", "waiting").stdout.count("waiting") == 2
    assert (
        fagent("approve", "a", *OURS, "--arguments", '{"order": 8}').stdout.count("REFUNDED 8") == 1
    )
    assert "No call is held" in fagent("approve", "a", *OURS, code=2).stderr
    fagent("deny", "b", "--reason", "too late")
    assert "--agent" in fagent("resume", "b", code=2).stderr
    assert "TOO LATE" in fagent("resume", "b", *OURS).stdout
    assert "too late" in fagent("show", "b", "--journal", "runs.db").stdout
    assert "Deny" in fagent("diff", "a", "b", "--journal", "runs.db", code=1).stdout
    fagent("replay", "a", "--journal", "runs.db", *OURS)


def stored_run(id):
    with Journal("runs.db") as journal:
        return journal.load(id)


@pytest.mark.parametrize("agent", ["bot:agent", "bot:boss"])
def test_arguments_that_the_tool_would_refuse_leave_the_call_held(agent):
    fagent("run", "refund", "--agent", agent, "--journal", "runs.db", "--id", "a", code=1)
    before = stored_run("a")
    for given in ([], ["--agent", agent]):
        error = fagent("approve", "a", "--arguments", '{"amount": 50}', *given, code=2).stderr
        assert "order" in error and "still held" in error
    assert stored_run("a") == before and held(before.state)
    fagent("approve", "a", "--arguments", '{"order": "8"}')
    assert "REFUNDED 8" in fagent("resume", "a", "--agent", agent).stdout


def test_a_chat_asks_again_after_arguments_that_the_tool_would_refuse():
    done = fagent("chat", *OURS, input='refund\n{"order": "x"}\n{"order": 8}\n')
    assert "still held" in done.stderr and "REFUNDED 8" in done.stdout


@pytest.mark.parametrize("command", ["approve", "deny"])
def test_a_verdict_says_who_gave_it_and_live_steps_are_numbered_as_stored(command):
    first = fagent("run", "refund", *OURS, "--journal", "runs.db", "--id", "a", code=1)
    second = fagent(command, "a", "--by", "ann", "--agent", "bot:other")
    trace = stored_run("a")
    assert [decision.by for decision in trace if hasattr(decision, "by")] == ["ann"]
    numbers = re.findall(r"^ +(\d+)  \w", first.stderr + second.stderr, re.MULTILINE)
    assert list(map(int, numbers)) == list(range(len(trace)))


def test_a_call_that_a_live_writer_is_running_is_not_shown_as_interrupted():
    def pay() -> str:
        shown.append(fagent("show", "a", "--journal", "runs.db").stdout)
        assert len(gathered(journal).traces[0]) == 3  # what `--html` shows of a whole journal
        raise KeyboardInterrupt

    shown = []
    with Journal("runs.db") as journal, pytest.raises(KeyboardInterrupt):
        run(
            Agent(scripted([Act([Call("pay")]), Finish("Paid.")]), [pay]),
            "q",
            journal=journal,
            id="a",
        )
    assert "3 decisions" in shown[0] and "in doubt" not in shown[0]
    assert "in doubt" in fagent("show", "a", "--journal", "runs.db").stdout


def test_recordings_and_transcripts_open():
    with recording("r.jsonl", "record"):
        trace = run(agent_of(act("add", a=41, b=1), "forty-two"), "q")
    save(trace, "t.jsonl")
    Path("log.json").write_text(json.dumps({"messages": to_openai(trace)}, indent=2))
    for name in ("r.jsonl", "log.json"):
        assert "forty-two" in fagent("show", name).stdout
        assert "Finish" not in fagent("diff", name, "t.jsonl", code=1).stdout


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.txt", "\ufeffa\r\n\r\ncrash \r\n北京"),
        ("p.json", '[\n"a", {"prompt": "crash"},\n"北京"]'),
        ("p.jsonl", '"a"\n{"prompt": "crash"}\n\n"北京"\n'),
    ],
)
def test_a_file_of_prompts(name, content):
    Path(name).write_bytes(content.encode())
    lines = fagent("run", "--prompts", name, *OURS, "--save", "out", code=1).stdout.splitlines()
    assert [json.loads(line)["answer"] for line in lines] == ["A", None, "北京"]
    assert load("out/3.jsonl").answer == "北京"
    Path(name).write_text(content, encoding="utf-16")
    assert "UTF-8" in fagent("run", "--prompts", name, *OURS, code=2).stderr


def test_a_chat_asks_about_held_calls_and_comes_back():
    stored = [*OURS, "--journal", "runs.db", "--id", "c"]
    assert fagent("chat", *stored, input="hi\ncrash\nrefund\n").stdout == "HI\n"
    assert fagent("chat", *stored, input="what?\ny\n").stdout.startswith("REFUNDED 7")


def test_in_a_terminal_lines_are_edited_and_ctrl_c_cancels_only_the_question():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "fagent", "chat", *OURS, "--journal", "runs.db", "--id", "c"]
    env = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs}

    def heed_ctrl_c():  # a shell's background job ignores it, and so would its children
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, env=env, preexec_fn=heed_ctrl_c, **terminal) as chat:

        def expect(*texts):
            for text in texts:
                seen = b""
                while not seen.endswith(text):
                    seen += os.read(ours, 1)

        try:
            expect(b">")
            os.write(ours, b"slow\r")
            until(Path("began").exists)
            chat.send_signal(signal.SIGINT)
            expect(b"Cancelled", b">")
            os.write(ours, b"ello\x01h\r")
            expect(b"HELLO", b">")
            os.write(ours, b"\x04")
            assert chat.wait(30) == 0
        finally:
            chat.kill()
    assert Journal("runs.db").load("c").answer == "HELLO"
