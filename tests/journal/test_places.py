"""Which database a place names, and that no password is shown or becomes a file's name."""

import os
import pickle
from pathlib import Path

import pytest

from fagent import Journal, JournalError, Trace, memory, run, save
from tests.kit import agent_of


@pytest.mark.parametrize(
    "place",
    [
        "host=/absent dbname=app user=app password=hunter2",
        "  password = 'hunter2 hunter3' host=/absent",
        "host=/absent password=hunter2 hunter3",
        "application_name=bot host=/absent password=hunter2",
        "host=/absent;Password=hunter2",
        "Server=db;User Id=app;Password=hunter2;",
        "postgresql://app:hunter2@%2Fabsent/app",
        "postgresql:///app?host=/absent&password=hunter2@hunter3",
        "postgresql://app:hunter2%zz@%2Fabsent/app",
        "postgresql+psycopg://app:hunter2@db/app",
        Path("postgresql://app:hunter2@db/app"),
        "host=/absent",
    ],
)
def test_a_connection_string_makes_no_file_and_shows_no_password(place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(JournalError) as caught:
        Journal(place)
    error = caught.value
    assert "hunter" not in str(error) and (error.__context__ is None or error.__suppress_context__)
    assert "hunter" not in repr(memory(place, "u")) and not os.listdir()


@pytest.mark.parametrize("name", ["user=7/runs.db", "port=1.db", "my runs.db", "a=b"])
def test_a_path_may_hold_an_equals_sign(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Journal(name).close()
    assert Path(name).is_file()


@pytest.mark.postgres
def test_a_libpq_string_opens_postgres(postgres, postgres_url):
    name = postgres_url.rpartition("/")[2]
    address = f"host=127.0.0.1 port={postgres.port} dbname={name}"
    with Journal(f"{address} user=test password='hunter 2'") as journal:
        run(agent_of("ok"), "q", journal=journal, id="a")
        assert repr(journal) == f"Journal({address!r})"
        with pickle.loads(pickle.dumps(journal)) as sent, Journal(postgres_url) as by_url:
            assert sent.load("a").answer == by_url.load("a").answer == "ok"


def test_a_saved_trace_is_private_until_its_owner_says_otherwise(tmp_path):
    path = tmp_path / "run.jsonl"
    save(Trace(), path)
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o640)
    save(Trace(), path)
    assert path.stat().st_mode & 0o777 == 0o640
