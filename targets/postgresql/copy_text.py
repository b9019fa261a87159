"""Values in the text format of COPY."""

import re
from datetime import datetime, timedelta

# A child row's null is what Python prints for None, so that one `%` can make the whole row.
CHILD_NULL = "None"

_EPOCH = datetime(1970, 1, 1)
_CALENDAR_YEARS, _CALENDAR_MICROSECONDS = 400, 146_097 * 86_400 * 10**6
_NUL_IN_JSON = re.compile(r"(\\\\)|\\u0000")


def escaped_but_for_tabs(text: str) -> str:
    """PostgreSQL cannot store NUL."""
    return text.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r").replace("\0", "\ufffd")


def child_text(text: str) -> str:
    """The server looks for null before it reads escapes, and a backslash before `N` leaves `N`."""
    return f"\\{text}" if text == CHILD_NULL else escaped_but_for_tabs(text).replace("\t", "\\t")


def json_without_nul(text: str) -> str:
    """One `\\u0000` would make a reader's cast to `jsonb` fail."""
    return _NUL_IN_JSON.sub(lambda match: match[1] or "\ufffd", text) if "\\u0000" in text else text


def date_text(days: int) -> str:
    return (_EPOCH + timedelta(days)).date().isoformat()


def timestamp_text(microseconds: int) -> str:
    """A time zone can move a time out of the years 1 to 9999, which are all that Python has. The calendar repeats."""
    cycles, rest = divmod(microseconds, _CALENDAR_MICROSECONDS)
    moment = _EPOCH + timedelta(microseconds=rest)
    year, after_the_year = moment.year + cycles * _CALENDAR_YEARS, moment.isoformat(" ")[4:]
    return f"{year:04}{after_the_year}" if year > 0 else f"{1 - year:04}{after_the_year} BC"
