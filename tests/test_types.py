"""Both type checkers refuse each wrong line of typing_checks/usage.py, and no other line."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

USAGE = Path(__file__).with_name("typing_checks") / "usage.py"
COMMANDS = {
    "mypy": ["mypy", "--strict"],
    "pyright": ["pyright", "--pythonpath", sys.executable],
}


@pytest.mark.type_checkers
@pytest.mark.parametrize("checker", COMMANDS)
def test_the_types_catch_mistakes(checker):
    lines = USAGE.read_text(encoding="utf-8").splitlines()
    wrong = {number for number, line in enumerate(lines, 1) if line.endswith("# wrong")}
    command = [sys.executable, "-m", *COMMANDS[checker], USAGE]
    done = subprocess.run(command, cwd=USAGE.parents[2], capture_output=True, text=True)
    refused = {int(number) for number in re.findall(r"usage\.py:(\d+):.* error", done.stdout)}
    assert refused == wrong, done.stdout + done.stderr
