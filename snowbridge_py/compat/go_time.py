"""Times as Go writes and reads them. A layout is a sample of the moment 2006-01-02 15:04:05 -07:00."""

import calendar
import re
import time
from datetime import datetime, timedelta
from functools import lru_cache

# Not from `calendar`, whose names follow the locale.
MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
WEEKDAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split()  # noqa: SIM905


@lru_cache(maxsize=64)
def go_time_text(nanoseconds: int) -> str:
    """`2026-03-04 05:06:07.12 +0000 UTC`. Zero stands for Go's unset time."""
    if not nanoseconds:
        return "0001-01-01 00:00:00 +0000 UTC"
    seconds, fraction = divmod(nanoseconds, 10**9)
    digits = f".{fraction:09}".rstrip("0").rstrip(".")
    return f"{time.strftime('%Y-%m-%d %H:%M:%S', time.gmtime(seconds))}{digits} +0000 UTC"


# Each element of a layout, and what it matches. Longer elements come first. The JavaScript runtime uses this table too.
LAYOUT_ELEMENTS = {
    "January": "|".join(MONTHS),
    "Jan": "|".join(month[:3] for month in MONTHS),
    "Monday": "|".join(WEEKDAYS),
    "Mon": "|".join(day[:3] for day in WEEKDAYS),
    "MST": "[A-Z]{3,5}",
    "2006": "[0-9]{4}",
    "002": "[0-9]{3}",
    **dict.fromkeys(["01", "02", "03", "04", "05", "06"], "[0-9]{2}"),
    "_2": " ?[0-9]{1,2}",
    **dict.fromkeys(["15", "1", "2", "3", "4", "5"], "[0-9]{1,2}"),
    **dict.fromkeys(["PM", "pm"], "[AP]M"),
    "-07:00": "[+-][0-9]{2}:[0-9]{2}",
    "-0700": "[+-][0-9]{4}",
    "-07": "[+-][0-9]{2}",
    "Z07:00": "Z|[+-][0-9]{2}:[0-9]{2}",
    "Z0700": "Z|[+-][0-9]{4}",
    "Z07": "Z|[+-][0-9]{2}",
}
# The underscore of `_2006` is plain text, and so is a longer word that starts with `Jan` or `Mon`.
_PLAIN_TEXT = "_2006|Jan(?!uary)[a-z]|Mon(?!day)[a-z]"
LAYOUT_PATTERN = f"([.,](?:0+|9+)(?![0-9])|(?!{_PLAIN_TEXT})(?:{'|'.join(LAYOUT_ELEMENTS)}))"


def parse_go_time(text: str, layout: str) -> int:
    """Nanoseconds since 1970. Raises ValueError."""
    pattern, elements = _layout_regex(layout)
    if not (match := pattern.fullmatch(text)):
        raise ValueError("the text does not fit the time layout")
    found = {element: part for element, part in zip(elements, match.groups(), strict=True) if part}

    def number(*names: str, default: int = 0) -> int:
        return next((int(found[name]) for name in names if name in found), default)

    year = number("2006", default=1) if "06" not in found else number("06") + (1900 if number("06") >= 69 else 2000)
    month = number("01", "1", default=1)
    if name := found.get("January") or found.get("Jan"):
        month = [known[:3] for known in MONTHS].index(name[:3].title()) + 1
    hour = number("15", "03", "3")
    if number("03", "3") > 12:
        raise ValueError("the hour is out of range")
    if (half := found.get("PM") or found.get("pm")) and hour <= 12:
        hour = hour % 12 + (12 if half.upper() == "PM" else 0)
    moment = datetime(year, month, number("02", "_2", "2", default=1), hour, number("04", "4"), number("05", "5"))
    if "002" in found:
        if not 1 <= number("002") <= 365 + calendar.isleap(year):
            raise ValueError("the day of the year is out of range")
        moment = moment.replace(month=1, day=1) + timedelta(number("002") - 1)
    zone = next((part.replace(":", "") for element, part in found.items() if "07" in element), "Z")
    offset = 0 if zone.upper() == "Z" else int(zone[0] + "1") * (int(zone[1:3]) * 3600 + int(zone[3:] or 0) * 60)
    return (calendar.timegm(moment.timetuple()) - offset) * 10**9 + int(found.get(".", ".")[1:10].ljust(9, "0"))


@lru_cache(maxsize=64)
def _layout_regex(layout: str) -> tuple[re.Pattern[str], list[str]]:
    pieces = re.split(LAYOUT_PATTERN, layout)  # text and elements in turn
    pattern, elements = re.escape(pieces[0]), []
    for at in range(1, len(pieces), 2):
        element, text = pieces[at : at + 2]
        if element[0] in ".,":
            pattern += "([.,][0-9]+)?" if element[1] == "9" else f"([.,][0-9]{{{len(element) - 1}}})"
            elements.append(".")
        else:
            pattern += f"((?i:{LAYOUT_ELEMENTS[element]}))"
            elements.append(element)
        if element in ("05", "5") and not "".join(pieces[at + 1 :]).startswith((".0", ".9", ",0", ",9")):
            pattern += "([.,][0-9]+)?"  # a fraction is taken even if the layout has none
            elements.append(".")
        pattern += re.escape(text)
    return re.compile(pattern), elements
