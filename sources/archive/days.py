"""Finds the day that an object's key names."""

import contextlib
import re
from datetime import date

_BETWEEN = r"(?:-|/(?:(?:\w*(?:month|day|date)|mo?n?|mm|mth|dd?|dt|dom)=)?|[._](?=\d\d))"
_APART = rf"(20\d\d){_BETWEEN}(\d\d?){_BETWEEN}(\d\d?)(?!\d)"
_TOGETHER = r"(20\d\d)(\d\d)(\d\d)"
# A run of digits is a date only as a word of its own, alone or with a whole time of day.
_WORD = rf"(?<![a-z\d]){_TOGETHER}(?=T\d\d|(?:\d{{6}})?Z?(?![a-z\d]))"
_ANYWHERE = rf"(?:(?<!\d){_APART}|{_WORD})"
_NAME_OF_A_TIME = r"(?:\w*date|(?:\w*_)?(?:day|dt|ds|hour|month|run|year|yr?|ymd|yyyy|yyyymmdd))"
# The first place with a date decides. A folder such as `app=…` is no such place, since it holds an event's value.
_PLACES = [
    re.compile(pattern, re.IGNORECASE | re.ASCII)
    for pattern in (
        rf"(?:^|/){_NAME_OF_A_TIME}=(?:{_APART}|{_TOGETHER})(?=.*/)",
        rf"(?:^|/)(?:{_APART}|{_WORD})(?=.*/)",
        rf"(?<!\d){_APART}(?!.*/)",
        rf"{_WORD}(?!.*/)",
        rf"(?:^|/)[^/=]*?{_ANYWHERE}",
    )
]
# A UUID, or the number of a shard, may look like a date.
_IDS = re.compile(
    r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
    r"|(?<![a-z])(?:shard|part|partition|offset|seq)(?:_?id)?[-_=]\d{8,}(?![\dT])",
    re.IGNORECASE,
)


def day_in(key: str, folder: str) -> date | None:
    """A date may begin in `folder`, below which the key lies. A word such as `v2-20240101` there dates nothing."""
    return _first_day(key, _PLACES) or _first_day(f"{folder}/{key}".removesuffix("/"), _PLACES[:-1])


def _first_day(path: str, places: list[re.Pattern[str]]) -> date | None:
    path = _IDS.sub("id", path)
    for found in (one for place in places for one in place.finditer(path)):
        with contextlib.suppress(ValueError):
            return date(*map(int, filter(None, found.groups())))
    return None
