"""A team's month, in a real git repository. With `-s`, it prints what each change cost."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.testing import shop

TESTS = 13
CALLS = 171


@dataclass
class Project:
    folder: Path
    model: shop.Model

    def command(self, *words):
        """Run a program, with no plugin but ours."""
        env = os.environ | {
            "SHOP_URL": self.model.url,
            "REFUNDS": str(self.folder.parent / "refunds"),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
            "GIT_CONFIG_GLOBAL": os.devnull,
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        }
        return subprocess.run(words, cwd=self.folder, env=env, capture_output=True, text=True)

    def git(self, *words):
        done = self.command("git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words)
        assert done.returncode == 0 or words[0] == "merge", done.stderr
        return done.stdout

    def pytest(self, *options, calls=0, passes=True):
        before = len(self.model.seen)
        plugins = ["-p", "fagent.testing.plugin", "-p", "no:cacheprovider"]
        done = self.command(sys.executable, "-m", "pytest", "-q", *plugins, *options)
        assert (done.returncode == 0) == passes, done.stdout + done.stderr
        assert len(self.model.seen) - before == calls
        assert len((self.folder.parent / "refunds").read_text().split()) == TESTS
        return done.stdout

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert text.count(old) == 1
        (self.folder / name).write_text(text.replace(old, new))

    def commit(self, change):
        """Gives the recordings' diff."""
        self.git("add", "-A")
        paths = ["--", "recordings"]
        patch = self.git("diff", "--cached", "-M", *paths)
        print(f"\n{change}: {len(patch.encode()):,} bytes of diff", end="")
        self.git("commit", "-qm", change)
        return patch


def changed_lines(patch):
    return [line for line in patch.splitlines() if line[0] in "+-" and line[1] not in "+-"]


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    files = {"policy.md": shop.POLICY, "shop.py": shop.AGENT, "test_shop.py": shop.TESTS}
    for name, text in files.items():
        (folder / name).write_text(text)
    with shop.Model() as model:
        project = Project(folder, model)
        project.git("init", "-qb", "main")
        project.pytest("--fagent=record", calls=CALLS)
        project.commit("Record")
        yield project


def test_a_month_of_changes(project):
    remove_a_comma(project)
    add_a_parameter(project)
    rename_the_test_file(project)
    merge_where_the_replies_are_unchanged(project)
    merge_where_they_have_changed(project)


def remove_a_comma(project):
    project.edit("policy.md", "Rule 9, on", "Rule 9 on")
    output = project.pytest(passes=False)
    reports = output.partition("short test summary info")[0]  # in CI, pytest repeats them there
    assert reports.count("system changed") == 1 and "13 tests fail for the one change" in output
    assert "13 unverified recordings" in project.pytest("--fagent=accept")

    (project.folder / ".git/info/attributes").write_text("**/recordings/**/*.jsonl diff=fagent")
    one = "recordings/test_shop/test_refund[[]0].jsonl"
    shown = project.git("-c", "diff.fagent.textconv=fagent textconv", "diff", one)
    assert "\n+  - Rule 9 on refunds: first" in shown and len(changed_lines(shown)) == 3

    patch = project.commit("Remove a comma, and accept")
    assert len(patch.encode()) < 1000 * TESTS and len(changed_lines(patch)) == 3 * TESTS
    assert "is unverified" in project.pytest("--fagent-strict", passes=False)
    assert "unverified" not in project.pytest("--fagent=heal", "--fagent-strict", calls=CALLS)
    patch = project.commit("Verify it, with a model whose wording varies")
    assert not [line for line in changed_lines(patch) if '"Act"' in line or '"Call"' in line]


def add_a_parameter(project):
    project.edit("shop.py", "gift_wrap(order: int)", "gift_wrap(order: int, ribbon: bool = False)")
    project.pytest("--fagent=accept")
    assert len(project.commit("Add a parameter, and accept").encode()) < 1200 * TESTS


def rename_the_test_file(project):
    project.git("mv", "test_shop.py", "test_retail.py")
    project.model.varies = False
    project.pytest("--fagent=heal", calls=CALLS)  # it adopts them, and verifies the last change
    project.commit("Rename the test file while unverified")
    project.git("mv", "test_retail.py", "test_store.py")
    assert "no test used" not in project.pytest("--fagent=heal")
    assert project.commit("Rename the test file").count("similarity index 100%") == TESTS


def on_two_branches(project, rule, *options, calls):
    """Each branch changes one of two neighbouring lines of the prompt. Gives the conflicts."""
    start = project.git("rev-parse", "HEAD").strip()
    for number in (rule, rule + 1):
        project.git("checkout", "-qb", f"rule-{number}", start)
        project.edit("policy.md", f"Rule {number}, on", f"Rule {number}, about")
        project.pytest(*options, calls=calls)
        patch = project.commit(f"Change rule {number}, with {options[0]}")
    project.git("merge", f"rule-{rule}")
    project.git("checkout", "--ours", "policy.md")  # git cannot merge the prompt's own file
    project.edit("policy.md", f"Rule {rule}, on", f"Rule {rule}, about")
    return project.git("diff", "--name-only", "--diff-filter=U", "recordings").split(), patch


def merge_where_the_replies_are_unchanged(project):
    conflicts, patch = on_two_branches(project, 3, "--fagent=heal", calls=CALLS)
    assert not conflicts and len(changed_lines(patch)) == 2 * TESTS
    project.commit("Merge two branches that healed")
    conflicts, _ = on_two_branches(project, 12, "--fagent=accept", calls=0)
    assert not conflicts and "13 unverified recordings" in project.pytest()
    project.commit("Merge two branches that accepted")


def merge_where_they_have_changed(project):
    project.model.varies = True
    conflicts, _ = on_two_branches(project, 20, "--fagent=heal", calls=CALLS)
    print(f"\n{len(conflicts)} conflicts", end="")
    assert conflicts and "has merge conflicts" in project.pytest(passes=False)
    conflicted_calls = sum(14 if "[0]" in name or "[1]" in name else 13 for name in conflicts)
    project.pytest("--fagent=heal", calls=conflicted_calls)
    project.pytest("--fagent-strict")
    project.commit("Merge two branches whose replies differ, and heal")
