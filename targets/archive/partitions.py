"""The folder in which a message goes."""

import contextlib
import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import msgspec

from snowbridge_py.snowplow.columns import BY_NAME, Column
from snowbridge_py.snowplow.event import has_all_columns
from snowbridge_py.snowplow.schemas import URI
from snowbridge_py.support.memo import memoized
from snowbridge_py.support.spelling import did_you_mean

# What Hive and the engines that follow it read as null.
NO_VALUE = "__HIVE_DEFAULT_PARTITION__"

_PLACEHOLDER = re.compile(r"\{(\w*)\}")
_PART_OF_TIME = {"yyyy": 0, "MM": 1, "dd": 2, "HH": 3, "mm": 4, "ss": 5}
_PART_OF_SCHEMA = ("vendor", "name", "schema", "format", "model")
_TIME = re.compile(r"([0-9]{4})-([0-9]{2})-([0-9]{2})[ T]([0-9]{2}):([0-9]{2}):([0-9]{2})")
_LONGEST_VALUE = 100
_decode_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


@dataclass(frozen=True)
class Template:
    text: str

    @classmethod
    def from_text(cls, text: str) -> "Template":
        known = [*_PART_OF_TIME, *_PART_OF_SCHEMA, *(name for name, column in BY_NAME.items() if not column.holds_json)]
        for name in _PLACEHOLDER.findall(text):
            if name not in known:
                raise ValueError(
                    f"{{{name}}} is no column, part of a time or part of a schema{did_you_mean(name, known)}"
                )
        folders = _PLACEHOLDER.sub("x", text := text.strip("/")).split("/")
        if text and not all(re.fullmatch(r"[\w=.,+@ -]+", folder) and folder.strip(".") for folder in folders):
            raise ValueError('expected folders such as "app={app_id}/date={yyyy}-{MM}-{dd}"')
        if any(folder[:1] in ("_", ".") for folder in folders):
            raise ValueError("readers pass over a folder whose name starts with _ or .")
        return cls(text)

    @property
    def names(self) -> list[str]:
        return _PLACEHOLDER.findall(self.text)

    @property
    def uses_schema(self) -> bool:
        return any(name in _PART_OF_SCHEMA for name in self.names)

    @property
    def uses_time(self) -> bool:
        return any(name in _PART_OF_TIME for name in self.names)


class Partitions:
    """A message's partition is its folder, in which the time of writing is not yet filled in."""

    def __init__(self, template: Template, time_column: Column | None) -> None:
        self._template, self._time_column = template, time_column if template.uses_time else None
        self._columns = [BY_NAME[name] for name in template.names if name in BY_NAME]
        self._columns += filter(None, [self._time_column])
        self._uses_schema = template.uses_schema
        self.is_constant = not (self._columns or self._uses_schema)
        # A file's name has at most 255 bytes, and an object's key 1,024.
        counts = [sum(name not in _PART_OF_TIME for name in Template(one).names) for one in template.text.split("/")]
        self._longest = max(min(_LONGEST_VALUE, 200 // max(*counts, 1), 700 // max(sum(counts), 1)), 20)
        # Most templates stop at the day or the hour, and a shorter key is found again more often.
        parts = [_PART_OF_TIME[name] for name in template.names if name in _PART_OF_TIME]
        self._time_length = 4 + 3 * max(parts, default=0)
        self._from_key: Callable[[str], str] = memoized(4096)(self._partition)

    def of_event(self, texts: list[str]) -> str:
        return self._of([texts[column.index] for column in self._columns], "")

    def of_line(self, data: bytes) -> str:
        """It may be an event in TSV or JSON, or a bad row. Anything else has no values."""
        if self._columns and has_all_columns(data):
            return self.of_event(data.decode(errors="replace").split("\t"))
        members = {}
        with contextlib.suppress(ValueError, RecursionError):
            members = {} if self.is_constant else _decode_object(data)
        uri = _text(members.get("schema")) if self._uses_schema else ""
        return self._of([_text(members.get(column.name)) for column in self._columns], uri)

    def _of(self, values: list[str], uri: str) -> str:
        if self._time_column:
            values[-1] = values[-1][: self._time_length]
        key = "\t".join(
            [*(_shortened(value, 1000).replace("\t", " ") for value in values), uri[:512].replace("\t", " ")]
        )
        return self._from_key(key)

    def _partition(self, key: str) -> str:
        *values, uri = key.split("\t")
        named = dict.fromkeys(_PART_OF_SCHEMA, "")
        by_column = dict(zip(self._columns[::-1], values[::-1], strict=True))  # the time's own copy is cut short
        named |= {name: by_column[BY_NAME[name]] for name in self._template.names if name in BY_NAME}
        if match := URI.fullmatch(uri):
            named |= {
                "vendor": match[1],
                "name": match[2],
                "schema": match[2],
                "format": uri.split("/")[2],
                "model": match[4],
            }
        if self._time_column:
            time = _TIME.match(values[-1] + "0000-01-01 00:00:00"[len(values[-1]) :]) if values[-1] else None
            named |= {name: time[at + 1] if time else "" for name, at in _PART_OF_TIME.items()}
        folder = _PLACEHOLDER.sub(
            lambda one: _escaped(named[one[1]], self._longest) if one[1] in named else one[0], self._template.text
        )
        return f"{folder}#{uri}" if match else folder  # as the S3 Loader does, each version has files of its own


def folder_of(partition: str, written_at: str) -> str:
    """`written_at` is the parts of the time, with `-` between them."""
    parts = written_at.split("-")
    return _PLACEHOLDER.sub(lambda one: parts[_PART_OF_TIME[one[1]]], partition.partition("#")[0])


def _text(json: msgspec.Raw | None) -> str:
    with contextlib.suppress(ValueError, RecursionError):
        value: Any = json and msgspec.json.decode(json)
        return value if isinstance(value, str) else "" if value is None else bytes(json or b"").decode()
    return ""


def _shortened(text: str, longest: int) -> str:
    if len(text) <= longest:
        return text
    return f"{re.sub('%.?$', '', text[: longest - 17])}~{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def _escaped(value: str, longest: int) -> str:
    """One folder's name, whatever the value. Readers pass over a name that starts with `.` or `_`."""
    if not value:
        return NO_VALUE
    escaped = _shortened(quote(value, safe="", errors="replace"), longest)
    return f"%{ord(escaped[0]):02X}{escaped[1:]}" if escaped[0] in "._" else escaped
