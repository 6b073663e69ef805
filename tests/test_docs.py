"""Every example in the README and docs/ runs.

A page's Python blocks are joined into one script, and run in an empty folder. A comment on the line
before a block changes that:

    <!-- needs: weights -->   the block runs, after the page's plain blocks, under that marker
    <!-- file: name.py -->    the block is written to that file before anything runs
    <!-- run -->              a shell block that is run too (`run, needs: weights` for both)
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"(?:^<!-- ([^\n]*) -->\n)?^```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def option(comment, name):
    found = re.search(rf"{name}: ([\w./-]+)", comment)
    return found and found[1]


def cases():
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
        blocks = [b for b in blocks if b[1] == "python" or b[0].startswith(("run", "file"))]
        for need in sorted({option(comment, "needs") or "" for comment, _, _ in blocks}):
            chosen = [b for b in blocks if option(b[0], "needs") in (None, need)]
            marks = [getattr(pytest.mark, need)] if need else []
            yield pytest.param(chosen, need, id=f"{page.stem} {need}".strip(), marks=marks)


@pytest.mark.parametrize(("blocks", "need"), list(cases()))
def test_the_examples_run(blocks, need, tmp_path, request):
    env = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    }
    if need in ("postgres", "temporal"):
        env["DATABASE_URL"] = request.getfixturevalue("postgres_url")
    if need == "temporal":
        env["TEMPORAL_ADDRESS"] = request.getfixturevalue("temporal_address")
    script = ["import subprocess as _shell"]
    for comment, language, code in blocks:
        if name := option(comment, "file"):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(code, encoding="utf-8")
        elif language == "python":
            script.append(code)
        else:
            script.append(f"_shell.run(['bash', '-ec', {code!r}], check=True)")
    (tmp_path / "example.py").write_text("\n".join(script), encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda p: p.stem
)
def test_the_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"
