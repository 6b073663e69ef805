import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from fagent import ToolError
from fagent.tools import get_current_time


@pytest.mark.parametrize(
    ("zone", "hours", "label"),
    [
        ("UTC", 0, "UTC"),
        ("Asia/Tokyo", 9, "Asia/Tokyo (UTC+09:00)"),
        (" asia/shanghai ", 8, "Asia/Shanghai (UTC+08:00)"),
        ("Beijing", 8, "Asia/Shanghai (UTC+08:00)"),
        ("Hong Kong", 8, "Asia/Hong_Kong (UTC+08:00)"),
        ("GMT+8", 8, "UTC+08:00"),
        ("-03:30", -3.5, "UTC-03:30"),
    ],
)
def test_the_time_is_right_in_its_zone(zone, hours, label):
    before = datetime.now(UTC).replace(microsecond=0)
    weekday, date, time, name = get_current_time(zone).split(" ", 3)
    shown = datetime.fromisoformat(f"{date}T{time}Z")
    assert before <= shown - timedelta(hours=hours) <= datetime.now(UTC)
    assert (weekday, name) == (f"{shown:%A}", label)


def test_the_default_is_the_local_zone():
    code = "from fagent.tools import get_current_time as now; print(now())"
    env = os.environ | {"TZ": "NPT-5:45"}
    said = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert said.endswith(" NPT (UTC+05:45)\n")


@pytest.mark.parametrize(
    ("zone", "hint"),
    [("Asia/Tokio", "Asia/Tokyo"), ("Central", "IANA"), ("../x", "IANA"), ("UTC+99", "offset")],
)
def test_an_unknown_zone_gets_a_hint(zone, hint):
    with pytest.raises(ToolError, match=hint):
        get_current_time(zone)
