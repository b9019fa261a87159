"""gojq's time functions. C's differ in fractions, zones, defaults and directives, and from one system to another."""

import math
import re
import time
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from msgspec import Raw

from snowbridge_py.compat.go_time import MONTHS, WEEKDAYS

from .arguments import need_strings

_EPOCH = datetime(1970, 1, 1)
_SECOND = timedelta(seconds=1)
_DAY = 86400
_CYCLE = 146097 * _DAY  # The calendar repeats after 400 years, so a cycle reaches years that `datetime` lacks.
_SHORTHANDS = {"c": "%a %b %e %T %Y", "+": "%a %b %e %T %Z %Y", "v": "%e-%b-%Y", "r": "%I:%M:%S %p", "F": "%Y-%m-%d"}
_SHORTHANDS |= {"D": "%m/%d/%y", "x": "%m/%d/%y", "T": "%H:%M:%S", "X": "%H:%M:%S", "R": "%H:%M"}


def _seconds(year: int, month: int, day: int, hour: int = 0, minute: int = 0, second: int = 0) -> int:
    """The seconds count from 1970. The month counts from 0, and a part that is out of range carries over."""
    cycles, months = divmod((year - 2000) * 12 + month, 4800)
    first = (datetime(2000 + months // 12, months % 12 + 1, 1) - _EPOCH) // _SECOND
    return first + cycles * _CYCLE + (day - 1) * _DAY + hour * 3600 + minute * 60 + second


def _calendar(seconds: int) -> tuple[datetime, int]:
    """The moment in some year with the same calendar, and the years to add to that one."""
    cycles, rest = divmod(seconds, _CYCLE)
    return _EPOCH + rest * _SECOND, cycles * 400


def _number(value: Any) -> float:
    if isinstance(value, Raw):
        return float(bytes(value))
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError("a time must be a number or an array of numbers")
    return value


def _split(seconds: Any) -> tuple[int, int]:
    """Whole seconds and nanoseconds, both cut off as gojq does it."""
    seconds = _number(seconds)
    return int(seconds), int((seconds - math.floor(seconds)) * 1e9)


def _from_parts(parts: Any) -> tuple[int, int]:
    if not isinstance(parts, list):
        raise ValueError("a broken-down time must be an array of numbers")
    parts = [*map(_number, parts[:8]), 0, 0, 0, 0, 0, 0][:6]
    return _seconds(*map(int, parts)), _split(parts[5])[1]


def to_parts(seconds: Any, local: bool = False) -> list[float]:
    whole, nanos = _split(seconds)
    at, years = _calendar(whole + (time.localtime(whole).tm_gmtoff if local else 0))
    days = [at.isoweekday() % 7, at.timetuple().tm_yday - 1]
    return [at.year + years, at.month - 1, at.day, at.hour, at.minute, at.second + nanos / 1e9, *days]


def mktime(parts: Any) -> float:
    whole, nanos = _from_parts(parts)
    return whole + nanos / 1e9


_DIRECTIVE = re.compile(r"%([-_0^#]*)([0-9]*)(:{1,3}z|.)", re.DOTALL)


def strftime(value: Any, layout: str, local: bool) -> str:
    need_strings(layout)
    wall, nanos = _from_parts(value if isinstance(value, list) else to_parts(value, local))
    zone, offset = "UTC", 0
    if local:
        there = time.localtime(time.mktime((*time.gmtime(wall)[:8], -1)) if isinstance(value, list) else _number(value))
        zone, offset = there.tm_zone, there.tm_gmtoff
    at, years = _calendar(wall)
    year, (iso_year, iso_week, _) = at.year + years, at.isocalendar()
    weekday, day_of_year, hour12 = at.isoweekday() % 7, at.timetuple().tm_yday, at.hour % 12 or 12
    # Each number has its usual width.
    numbers = {
        "Y": (year, 4), "y": (abs(year) % 100, 2), "C": (int(year / 100), 2), "m": (at.month, 2),
        "G": (iso_year + years, 4), "g": (abs(iso_year + years) % 100, 2), "V": (iso_week, 2),
        "U": ((day_of_year + 6 - weekday) // 7, 2), "W": ((day_of_year + 6 - at.weekday()) // 7, 2),
        "d": (at.day, 2), "e": (at.day, 2), "j": (day_of_year, 3), "w": (weekday, 1), "u": (weekday or 7, 1),
        "H": (at.hour, 2), "k": (at.hour, 2), "I": (hour12, 2), "l": (hour12, 2), "M": (at.minute, 2),
        "S": (at.second, 2), "s": (wall - offset, 1), "f": (nanos // 1000, 6),
    }  # fmt: skip
    month, day, half = MONTHS[at.month - 1], WEEKDAYS[weekday], "AM" if at.hour < 12 else "PM"
    words = {"B": month, "b": month[:3], "h": month[:3], "A": day, "a": day[:3], "p": half, "P": half.lower()}
    words |= {"Z": zone, "t": "\t", "n": "\n", "%": "%"}

    def write(directive: re.Match[str]) -> str:
        flags, digits, letter = directive.groups()
        width, padding = min(int(digits or 0), 1024), flags.replace("^", "").replace("#", "")[-1:]
        if letter in _SHORTHANDS:
            text = _DIRECTIVE.sub(write, _SHORTHANDS[letter])
            return text.upper() if "^" in flags else text
        if letter in numbers:
            number, usual = numbers[letter]
            if padding == "-" and not width:
                return str(number)
            width = width or usual if letter in "YGf" else max(width, usual)
            is_spaced = padding in ("_", "-") or (not padding and letter in "ekls")
            return f"{number:{'' if is_spaced else '0'}{width}}"
        if letter.endswith("z"):
            return _offset_text(offset, letter.count(":"))
        text = words.get(letter, directive[0])
        if letter in words and ("^" in flags or "#" in flags):
            text = text.lower() if "#" in flags and text.isupper() else text.upper()
        return text.rjust(width, "0" if padding == "0" else " ")

    return _DIRECTIVE.sub(write, layout)


def _offset_text(offset: int, colons: int) -> str:
    text = f"{'-' if offset < 0 else '+'}{abs(offset) // 3600:02}:{abs(offset) // 60 % 60:02}:{abs(offset) % 60:02}"
    return [text[:6].replace(":", ""), text[:6], text, text.removesuffix(":00").removesuffix(":00")][colons]


# The least and the greatest value of each number that a layout can read.
_RANGES = {"y": (0, 99), "g": (0, 99), "C": (0, 99), "m": (1, 12), "d": (1, 31), "j": (1, 366), "w": (0, 6)}
_RANGES |= {"u": (1, 7), "V": (1, 53), "U": (0, 53), "W": (0, 53), "H": (0, 23), "I": (1, 12), "M": (0, 59)}
_RANGES |= {"S": (0, 60), "f": (0, 999999)}
_NAMES = {"B": MONTHS, "b": [name[:3] for name in MONTHS], "A": WEEKDAYS, "a": [name[:3] for name in WEEKDAYS]}
_NAMES |= {"p": ["AM", "PM"]}
_SYNONYMS = {"e": "d", "k": "H", "l": "I", "h": "b", "P": "p", "n": "t"}
_HOURS, _SIXTY = "[+-](?:[01][0-9]|2[0-3])", "[0-5][0-9]"
_PATTERNS = {letter: f"[0-9]{{1,{len(str(most))}}}" for letter, (_, most) in _RANGES.items()}
_PATTERNS |= {letter: f"(?i:{'|'.join(names)})" for letter, names in _NAMES.items()}
_PATTERNS |= {"Y": "-?[0-9]{1,4}", "G": "-?[0-9]{1,4}", "s": "-?[0-9]{1,19}", "t": r"\s+", "%": "%", "Z": "[A-Z]{3,5}"}
_PATTERNS |= {"z": f"Z|{_HOURS}(?::?{_SIXTY})?", ":z": f"Z|{_HOURS}:{_SIXTY}", "::z": f"Z|{_HOURS}:{_SIXTY}:{_SIXTY}"}
_PATTERNS |= {":::z": f"Z|{_HOURS}(?::{_SIXTY}){{0,2}}"}


@lru_cache(maxsize=256)
def _reader(layout: str) -> tuple[re.Pattern[str], list[str]]:
    """A pattern, and the directive that each of its groups reads."""
    letters: list[str] = []

    def pattern(piece: re.Match[str]) -> str:
        if (written := piece[1]) is None:
            return re.escape(piece[0])
        if written in _SHORTHANDS:
            return pieces.sub(pattern, _SHORTHANDS[written])
        if (letter := _SYNONYMS.get(written, written)) not in _PATTERNS:
            raise ValueError(f"the layout has the unknown directive %{written}")
        letters.append(letter.lstrip(":"))
        padding = " ?" if written in "ekl" else ""
        return f"{padding}((?>{_PATTERNS[letter]}))"

    pieces = re.compile(r"%(:{1,3}z|.?)|[^%]+", re.DOTALL)
    return re.compile(pieces.sub(pattern, layout), re.ASCII), letters


def strptime(text: str, layout: str) -> list[float]:
    need_strings(text, layout)
    pattern, letters = _reader(layout)
    if not (match := pattern.fullmatch(text)):
        raise ValueError("the text does not fit the layout")
    read: dict[str, int] = {}
    for letter, found in zip(letters, match.groups(), strict=True):
        read |= _meaning(letter, found)
    year = read.get("Y", 1900)
    year = read["C"] * 100 + year % 100 if "C" in read else year
    clock = read.get("H", 0) + 12 * read.get("p", 0), read.get("M", 0), read.get("S", 0) - read.get("z", 0)
    start = read["s"] if "s" in read else _seconds(year, *_month_and_day(year, read), *clock)
    return to_parts(start + read.get("f", 0) / 1e6)


def _meaning(letter: str, text: str) -> dict[str, int]:
    if letter in _NAMES:
        index = [name.lower() for name in _NAMES[letter]].index(text.lower())
        return {"m": index + 1} if letter in "Bb" else {"w" if letter in "Aa" else "p": index}
    if letter == "z":
        digits = text[1:].replace(":", "").ljust(6, "0")
        seconds = int(digits[:2]) * 3600 + int(digits[2:4]) * 60 + int(digits[4:])
        return {"z": -seconds if text[0] == "-" else seconds}
    if letter in "t%Z":
        return {}
    number = int(text.ljust(6, "0") if letter == "f" else text)
    if letter in _RANGES and not _RANGES[letter][0] <= number <= _RANGES[letter][1]:
        raise ValueError(f"the value of %{letter} is out of range")
    if letter in "yg":
        number += 2000 if number < 69 else 1900
    if letter in "YyGg":
        return {"Y": number} | ({"G": number} if letter in "Gg" else {})
    return {"I": {"H": number % 12}, "u": {"w": number % 7}}.get(letter, {letter: number})


def _month_and_day(year: int, read: dict[str, int]) -> tuple[int, int]:
    letter = next((letter for letter in "djVUW" if letter in read), "d")
    if letter == "d":
        return read.get("m", 1) - 1, read.get("d", 1)
    if (letter == "V") != ("G" in read):
        raise ValueError("%V goes with %G, and %j, %U and %W go with %Y")
    if letter == "j":
        return 0, read["j"]
    week_start = 0 if letter == "U" else 1
    latest = 4 if letter == "V" else 7  # Week 1 always holds this day of January.
    first = latest - (_calendar(_seconds(year, 0, latest))[0].isoweekday() - week_start) % 7
    return 0, first + (read[letter] - 1) * 7 + (read.get("w", week_start) - week_start) % 7


FUNCTIONS = {"gmtime": to_parts, "mktime": mktime, "strftime": strftime, "strptime": strptime}
