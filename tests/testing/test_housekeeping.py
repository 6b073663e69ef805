"""Renamed, deleted, skipped and rerun tests, in real pytest processes."""

from pathlib import Path

import pytest

from tests.testing.test_plugin import BOT

HEAD = "import os, pytest\nfrom bot import *\npytestmark = pytest.mark.recorded\n"


@pytest.fixture
def project(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile(bot=BOT)

    def go(*arguments, **modules):
        for name, text in modules.items():
            Path(f"{name}.py").write_text(HEAD + text)
        Path("ran.log").write_text("")
        result = pytester.runpytest_subprocess("-p", "fagent.testing.plugin", *arguments)
        return result, Path("ran.log").read_text().split()

    return go


def recordings():
    return sorted(path.stem for path in Path("recordings").rglob("*.jsonl"))


def test_renamed_tests_adopt_the_right_recordings(project):
    tests = """
def test_{}(): run(agent, "one", after=run(agent, "hello"))
def test_{}(): run(agent, "two", after=run(agent, "hello"))
"""
    project("--fagent=record", test_bot=tests.format("a", "b"))
    result, _ = project("--fagent-prune", test_bot=tests.format("z", "y"))
    assert "None was deleted" in result.stdout.str()
    for arguments in (["test_bot.py::test_y"], ["-p", "xdist.plugin", "-n1"]):
        result, ran = project("--fagent=heal", "--fagent-strict", *arguments)
        assert not ran
    assert result.ret == 0 and recordings() == ["test_y", "test_z"]


def test_pruning_keeps_what_is_only_deselected_or_skipped(project, monkeypatch):
    kept = """
def test_chosen(): run(agent, "q")
def test_deselected(): run(agent, "q")
@pytest.mark.skipif("SKIP" in os.environ, reason="")
def test_skipped(): run(agent, "q")
if "SKIP" not in os.environ:
    def test_conditional(): run(agent, "q")
class TestGroup:
    def test_method(self): run(agent, "q")
@pytest.mark.parametrize("n", [] if "SKIP" in os.environ else [1])
def test_no_cases(n): run(agent, "q")
@pytest.mark.parametrize("n", [1] if "SKIP" in os.environ else [1, 2])
def test_cases(n): run(agent, "q")
"""
    optional = """
if "SKIP" in os.environ: pytest.skip("", allow_module_level=True)
def test_optional(): run(agent, "q")
"""
    gone = 'def test_gone(): run(agent, "q")'
    project("--fagent=record", test_bot=kept + gone, test_optional=optional)
    before = recordings()
    monkeypatch.setenv("SKIP", "1")
    result, _ = project("--fagent-strict", "-k", "chosen", test_bot=kept)
    assert result.ret == 1 and result.parseoutcomes()["passed"] == 1 and recordings() == before
    project("--fagent-prune", "test_bot.py::test_chosen", "test_optional.py")
    project("--fagent-prune", "-k", "chosen")
    assert set(before) - set(recordings()) == {"test_gone", "test_cases[2]"}


def test_twins_reruns_and_a_test_that_uses_no_agent(project, pytester):
    pytester.makeconftest("""
        from _pytest.runner import runtestprotocol
        def pytest_runtest_protocol(item, nextitem):
            if item.name == "test_flaky":
                runtestprotocol(item, log=False, nextitem=nextitem)
    """)
    tests = """
def test_it(): run(agent, "lower")
def test_IT(): run(agent, "upper")
TRIES = []
def test_flaky():
    TRIES.append(run(agent, "q"))
    assert len(TRIES) == 2
def test_own_sdk(): pass
"""
    result, _ = project("--fagent=record", test_bot=tests)
    result.stdout.fnmatch_lines(["*nothing went through fagent*", "test_bot.py::test_own_sdk"])
    assert len({name.lower() for name in recordings()}) == 4
    result, ran = project("--fagent-strict")
    result.assert_outcomes(passed=3, failed=1)
    assert not ran


def test_a_write_that_a_shared_fixture_skipped_counts(project):
    tests = """
@pytest.fixture(scope="module")
def past(): return run(agent, "first")
def test_it(past): run(agent, "{}", after=past)
"""
    project("--fagent=record", test_bot=tests.format("second"))
    result, ran = project("--fagent=heal", test_bot=tests.format("another"))
    result.stdout.fnmatch_lines(['*skipped: shout {"text": "first"}*', "*--fagent-live-tools"])
    assert ran == ["model"]
    result, ran = project("--fagent=heal", "--fagent-live-tools")
    assert result.ret == 0 and ran.count("tool") == 2


def test_an_old_pytest_runs_other_tests_and_fails_recorded_ones(project, pytester):
    pytester.makeconftest("import pytest; pytest.__version__ = '6.2.5'")
    pytester.makepyfile(test_plain="def test_plain(): pass")
    result, ran = project(test_bot='def test_it(): run(agent, "q")')
    result.assert_outcomes(passed=1, errors=1)
    assert not ran and "need pytest 7" in result.stdout.str()
