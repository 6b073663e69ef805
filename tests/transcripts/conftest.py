import json

import pytest

from fagent.testing import check_laws
from fagent.transcripts import read


@pytest.fixture
def opened(tmp_path):
    """Reads text or bytes as a file."""

    def opened(content, **options):
        (tmp_path / "log").write_bytes(content.encode() if isinstance(content, str) else content)
        return read(tmp_path / "log", **options)

    return opened


@pytest.fixture
def one_run(opened):
    """Reads JSON values as the lines of a file that has one run, which must keep the laws."""

    def one_run(*values, **options):
        [trace] = opened("".join(json.dumps(value) + "\n" for value in values), **options)
        check_laws(trace)
        return trace

    return one_run
