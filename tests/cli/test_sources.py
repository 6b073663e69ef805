"""`fagent show` on other programs' logs."""

import json
import subprocess
import sys

from tests.transcripts.logs import answer, assistant, call, calls, user

LOG = [user("q"), calls(call("a")), answer("a", "Oops: no city"), assistant("Sorry.")]


def show(*arguments):
    command = [sys.executable, "-m", "fagent", "show", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_folder_is_shown_with_a_note_for_what_was_not_read(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"traj": LOG}))
    (tmp_path / "b.jsonl").write_text("\n".join(map(json.dumps, LOG))[:-5])
    (tmp_path / "\x1b[2J.txt").write_text("Hello.")
    done = show(tmp_path, "--run", 1)
    assert (done.returncode, "Sorry." in done.stdout) == (0, True)
    assert "b.jsonl: line 4 is cut short" in done.stderr and "skipped 1 of" in done.stderr
    assert "\x1b" not in done.stderr and "LogWarning" not in done.stderr


def test_errors_marks_the_results_that_match(tmp_path):
    (log := tmp_path / "a.json").write_text(json.dumps(LOG))
    assert "error" not in show(log).stdout
    assert "error" in show(log, "--errors", "^Oops").stdout
    refused = show(log, "--errors", "(")
    assert (refused.returncode, "regular expression" in refused.stderr) == (2, True)
