"""Brings together the lines of two outputs that share an id. They wait on disk, so memory stays bounded."""

import contextlib
import hashlib
import re
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby
from typing import Any, NamedTuple

import msgspec

from snowbridge_py.plugin import FatalError
from snowbridge_py.snowplow.columns import BY_NAME
from snowbridge_py.snowplow.event import has_all_columns
from snowbridge_py.workbench.samples import LineOfFile, read_lines

_TIME = "collector_tstamp"
_UP_TO_SECONDS = len("2026-01-31 12:00:00")
# As seconds this is the year 5138, and as milliseconds 1973.
_SECONDS_BELOW = 10**11
_NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")
_CACHE_KIB = 32_768
_SELECT = "SELECT rowid, id, side, time, file, number, data FROM lines"
_decode_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


class SortedLine(NamedTuple):
    row: int
    # A line without an id has the digest of its bytes here, so it matches only its exact twin.
    event_id: str | bytes
    side: int
    time: str
    file: int
    number: int
    data: bytes


@dataclass
class ComparedOutput:
    path: str
    events: int = 0
    without_id: int = 0
    outside_period: int = 0
    formats: set[str] = field(default_factory=set)


class SortedLines:
    """`since` and `until` are spelt as in TSV, up to the seconds, or empty. The methods raise FatalError."""

    def __init__(self, id_field: str, since: str, until: str) -> None:
        self.outputs: list[ComparedOutput] = []
        self._id_field, self._since, self._until = id_field, since, until or "~"
        self._column = BY_NAME.get(id_field)
        members = [
            ("event_id", Any, msgspec.field(default=None, name=id_field)),
            ("time", Any, msgspec.field(default=None, name=_TIME)),
        ]
        self._decode_head = msgspec.json.Decoder(msgspec.defstruct("Head", members)).decode
        self._files: dict[str, int] = {}
        # Without a name, SQLite makes a private file and unlinks it at once, so even a kill leaves no event behind.
        self._database = sqlite3.connect("")
        self._database.executescript(
            f"PRAGMA page_size = 32768; PRAGMA journal_mode = OFF; PRAGMA cache_size = -{_CACHE_KIB};"
            "CREATE TABLE lines (id, side, time, file, number, data)"
        )

    def add(self, path: str) -> None:
        self.outputs.append(output := ComparedOutput(path))
        with _explained():
            self._database.executemany("INSERT INTO lines VALUES (?, ?, ?, ?, ?, ?)", self._rows(output))
        if output.events and output.events == output.without_id:
            raise FatalError(f"no line of {path} is TSV or JSON with the field {self._id_field}; --id names another")

    def by_id(self) -> Iterator[Iterator[SortedLine]]:
        with _explained():
            self._database.execute("CREATE INDEX by_id ON lines (id, time)")
            lines = map(SortedLine._make, self._database.execute(f"{_SELECT} ORDER BY id, time, rowid"))
            yield from (group for _, group in groupby(lines, lambda line: line.event_id))

    def at(self, row: int) -> SortedLine:
        return SortedLine._make(self._database.execute(f"{_SELECT} WHERE rowid = ?", [row]).fetchone())

    def json_with_id_of(self, line: SortedLine) -> bytes:
        """Falls back on the line itself if all are TSV."""
        rows = self._database.execute("SELECT data FROM lines WHERE id = ?", [line.event_id])
        return next((data for (data,) in rows if not has_all_columns(data)), line.data)

    def place_of(self, line: SortedLine) -> LineOfFile:
        return LineOfFile(next(name for name, number in self._files.items() if number == line.file), line.number)

    def _rows(self, output: ComparedOutput) -> Iterator[tuple[Any, ...]]:
        side = len(self.outputs) - 1
        for place, line in read_lines([output.path]):
            file = self._files.setdefault(place.path, len(self._files))
            for data in _events_in(line):
                form, event_id, time = self._head_of(data)
                if (time := _up_to_seconds(time)) and not self._since <= time < self._until:
                    output.outside_period += 1
                    continue
                output.events += 1
                if type(event_id) in (str, int) and event_id != "":
                    output.formats.add(form)
                    yield str(event_id), side, time, file, place.line, data
                else:
                    output.without_id += 1
                    yield hashlib.sha256(data).digest(), side, time, file, place.line, data

    def _head_of(self, data: bytes) -> tuple[str, Any, Any]:
        if has_all_columns(data):
            wanted = [BY_NAME[_TIME].index, *([self._column.index] if self._column else [])]
            texts = data.split(b"\t", max(wanted) + 1)
            time, *ids = (texts[index].decode(errors="backslashreplace") for index in wanted)
            return "TSV", ids[0] if ids else None, time
        with contextlib.suppress(ValueError, RecursionError):
            head: Any = self._decode_head(data)
            return "JSON", head.event_id, head.time
        return "", None, None


def _events_in(line: bytes) -> list[bytes]:
    """A receiver that logs the bodies of requests has an array of events on each line."""
    if line.startswith(b"["):
        with contextlib.suppress(ValueError, RecursionError):
            return list(map(bytes, _decode_items(line)))
    return [line]


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise FatalError(f"cannot keep the events in a temporary file ({error}); set TMPDIR to a larger disk") from None


def _up_to_seconds(time: Any) -> str:
    """In UTC, or empty if it cannot be read. A number, in quotes or not, counts seconds or milliseconds since 1970."""
    try:
        if type(time) in (int, float) or _NUMBER.fullmatch(time):
            number = float(time)
            moment = datetime.fromtimestamp(number if number < _SECONDS_BELOW else number / 1000, UTC)
        else:
            moment = datetime.fromisoformat(time)
        return (moment.astimezone(UTC) if moment.tzinfo else moment).isoformat(" ")[:_UP_TO_SECONDS]
    except (TypeError, ValueError, OverflowError, OSError):
        return ""
