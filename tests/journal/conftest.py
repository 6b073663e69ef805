import pytest

from fagent import Journal


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def place(request, tmp_path):
    """One suite for both databases."""
    sqlite = request.param == "sqlite"
    return str(tmp_path / "runs.db") if sqlite else request.getfixturevalue("postgres_url")


@pytest.fixture
def journal(place):
    with Journal(place) as opened:
        yield opened
