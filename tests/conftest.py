"""Tests that need weights, a browser or a server run only with --full, where no test may skip."""

from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

from tests import servers
from tests.kit import DRIVERS

SHARED = Path(__file__).resolve().parents[2] / "shared"
HEAVY = {"weights", "llama_server", "browser", "node", "postgres", "temporal", "type_checkers"}

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # to shrink a failure: --hypothesis-profile=default
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the marked tests; a skip fails")


def pytest_runtest_setup(item):
    needs = {marker.name for marker in item.iter_markers()}
    if needs & HEAVY and not item.config.getoption("--full"):
        pytest.skip(f"needs {', '.join(sorted(needs & HEAVY))}: run with --full")
    if "shared" in needs and not SHARED.is_dir():
        pytest.skip("needs ../shared")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--full"):
        report.outcome, report.longrepr = "failed", f"skipped under --full: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared():
    return SHARED


@pytest.fixture(params=DRIVERS)
def go(request):
    """Each of the four ways to run, with the signature of `run`."""
    return DRIVERS[request.param]


@pytest.fixture(scope="session")
def postgres():
    with servers.postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_database()


@pytest.fixture(scope="session")
def temporal_address():
    with servers.temporal() as address:
        yield address
