"""The pytest plugin, in real pytest processes."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from fagent import Agent, run
from fagent.testing import calls
from fagent.tools import calculator

BOT = """
import os
from fagent import *

def really(what):
    with open("ran.log", "a") as log:
        log.write(what + "\\n")

def model(think):
    really("model")
    last = think.messages[-1]
    call = Call("shout", {"text": last.content})
    return Finish(last.content) if last.role == "tool" else Act([call])

def shout(text: str) -> str:
    really("tool")
    return text.upper()

agent = Agent(model, [shout], os.environ.get("SYSTEM", "Be brief."))
"""
TESTS = """
import threading, unittest
import pytest
from bot import *

pytestmark = pytest.mark.recorded

@pytest.fixture(scope="module")
def past():
    return run(agent, "past")

@pytest.fixture
def around():
    yield run(agent, "before")
    run(agent, "after")

@pytest.mark.parametrize("word", ["a", "A", "x/y", "北京"])
def test_each(word, past):
    assert run(agent, word, after=past).answer == word.upper()

@pytest.mark.asyncio
async def test_async(around):
    assert (await arun(agent, "q")).answer == "Q"

class TestClass:
    def test_swallowed_in_a_thread(self):
        def work():
            try:
                run(agent, "q")
            except Exception:
                pass
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()

class Old(unittest.TestCase):
    def test_it(self):
        self.assertEqual(run(agent, "q").answer, "Q")
"""


@pytest.fixture
def project(pytester):
    pytester.makepyfile(bot=BOT, test_bot=TESTS)

    def go(*arguments):
        Path("ran.log").write_text("")
        result = pytester.runpytest_subprocess("-p", "no:hypothesispytest", *arguments)
        return result, Path("ran.log").read_text().split()

    return go


def test_from_missing_to_recorded_to_healed(project, monkeypatch):
    result, ran = project("-k", "swallowed")
    assert result.parseoutcomes()["failed"] == 1 and not ran
    line = next(line for line in result.outlines if "To make it: pytest" in line)
    project(*shlex.split(line.partition("it: pytest")[2]))[0].assert_outcomes(passed=1)
    project("--fagent=record", "-n2")[0].assert_outcomes(passed=7)
    result, ran = project("-W", "error::ResourceWarning")
    result.assert_outcomes(passed=7)
    assert not ran and "no test used" not in result.stdout.str()

    monkeypatch.setenv("SYSTEM", "Be thorough.")
    result, ran = project()
    assert "passed" not in result.parseoutcomes() and not ran
    result.stdout.fnmatch_lines(
        ["*Step 2*", "system changed:", "*To accept*test_bot.py::*--fagent=heal"]
    )
    project("--fagent=heal")[0].assert_outcomes(passed=7)
    result, ran = project("-n2")
    assert result.ret == 0 and not ran


def test_live_uses_no_recordings_and_a_failed_test_writes_none(project, pytester):
    result, ran = project("--fagent=live")
    assert result.ret == 0 and ran
    pytester.makepyfile(
        test_bot="""
        import pytest
        from bot import *
        @pytest.mark.recorded
        def test_compares():
            assert run(agent, "one") == run(agent, "two")
    """
    )
    project("--fagent=record")[0].stdout.fnmatch_lines(
        ["*Ask.content changed:", "*- one", "*+ two"]
    )
    assert not Path("recordings").exists()


@pytest.mark.parametrize("arguments", [["-k", "async"], ["-n2"]])
def test_the_summary_lists_unused_recordings(project, pytester, arguments):
    project("--fagent=record")
    pytester.makepyfile(test_bot=TESTS.replace("test_it", "test_renamed"))
    listed = [line for line in project(*arguments)[0].outlines if line.startswith("recordings/")]
    assert listed == ["recordings/test_bot/Old.test_it.jsonl"]


def test_other_suites_import_next_to_nothing(pytester):
    pytester.makepyfile("""
        import sys
        def test_it():
            assert "fagent.testing.plugin" in sys.modules
            assert not {"fagent.core", "pyrsistent"} & sys.modules.keys()
    """)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


@pytest.mark.recorded(live="tools")
def test_the_embedded_model_multiplies():
    trace = run(Agent("local", [calculator]), "帮我计算 123 * 456 的结果。")
    assert [name for name, _ in calls(trace)] == ["calculator"]
    assert "56088" in trace.answer.replace(",", "")


@pytest.mark.parametrize("seed", "012")
def test_it_does_so_with_no_weights_under_any_hash_seed(seed, tmp_path):
    env = os.environ | {
        "PYTHONHASHSEED": seed,
        "FAGENT_CACHE": str(tmp_path),
        "HF_HUB_OFFLINE": "1",
    }
    test = f"{__file__}::test_the_embedded_model_multiplies"
    subprocess.run([sys.executable, "-m", "pytest", "-q", test], env=env, check=True)
    assert not list(tmp_path.iterdir())


def test_shared_fixtures_replay_in_any_selection(project, pytester, monkeypatch):
    monkeypatch.setenv("API_KEY", "a-long-real-secret")
    pytester.makepyfile(
        test_bot="""
        import pytest
        from bot import *
        pytestmark = pytest.mark.recorded

        @pytest.fixture(scope="module", params="ab")
        def word(request):
            return request.param

        @pytest.fixture(scope="class")
        def past(word, request):
            yield run(agent, word + request.node.name)
            run(agent, "teardown")

        class TestOne:
            def test_first(self, past): pass
            @pytest.mark.parametrize("key", [os.environ["API_KEY"]])
            def test_last(self, past, key): pass

        class TestTwo(TestOne): pass
    """
    )
    project("--fagent=record")[0].assert_outcomes(passed=8)
    assert not list(Path("recordings").rglob("*real-secret*"))
    for arguments in (["-k", "first"], ["--fagent=heal"]):
        result, ran = project(*arguments)
        assert result.ret == 0 and not ran
