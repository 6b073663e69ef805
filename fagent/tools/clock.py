"""The clock. A model reads the tool's own docstring, so the example stands here.

>>> get_current_time("tokyo").endswith("Asia/Tokyo (UTC+09:00)")
True
"""

import re
from datetime import datetime, timedelta, tzinfo
from datetime import timezone as fixed
from difflib import get_close_matches
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from fagent.core.errors import ToolError
from fagent.core.text import clip
from fagent.tools.kinds import tool

_OFFSET = re.compile(r"(?:utc|gmt)?_?([-+])(1[0-4]|0?\d)(?::?([0-5]\d))?")


# The description names no zone, as a small model copies an example when the question has no place.
@tool(read_only=True, idempotent=True)
def get_current_time(timezone: str | None = None) -> str:
    """The date, weekday and time now.

    Args:
        timezone: "local" if the user names no place. Otherwise the IANA zone of that place.
    """
    zone = _zone(timezone or "")
    now = datetime.now().astimezone(zone)
    name = str(zone or now.tzname())
    offset = str(fixed(now.utcoffset() or timedelta()))
    text = f"{now:%A %Y-%m-%d %H:%M:%S} {name}"
    return text if name == offset else f"{text} ({offset})"


def _zone(name: str) -> tzinfo | None:
    key = "_".join(name.lower().split())
    if key in ("", "local"):
        return None
    if offset := _OFFSET.fullmatch(key):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return fixed(size if offset[1] == "+" else -size)
    if key in _zones():
        return ZoneInfo(_zones()[key])
    near = dict.fromkeys(_zones()[k] for k in get_close_matches(key[:60], _zones(), cutoff=0.8))
    raise ToolError(
        f"There is no time zone {clip(name)!r}. Give an IANA name, such as "
        f"{' or '.join(near) or 'Asia/Shanghai'}, or an offset, such as UTC+8."
    )


@cache
def _zones() -> dict[str, str]:
    """Zones by their names and their cities, in lower case."""
    names = sorted(available_timezones())
    # A region's "Central" or "West" would be a guess among countries.
    regions = ("Etc/", "US/", "Canada/", "Brazil/", "Chile/", "Mexico/")
    cities = {n.rpartition("/")[2].lower(): n for n in names if not n.startswith(regions)}
    beijing = dict.fromkeys(("beijing", "asia/beijing", "北京"), "Asia/Shanghai")
    return cities | beijing | {name.lower(): name for name in names}
