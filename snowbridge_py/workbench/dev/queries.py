"""Filters, sorting and counts over the records, for Micro's API and for the page."""

import contextlib
import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any

import msgspec

from snowbridge_py.workbench.dev.micro_shapes import NULL_COLUMNS
from snowbridge_py.workbench.dev.records import Arrival
from snowbridge_py.workbench.views import as_text

Positive = Annotated[int, msgspec.Meta(ge=1)]

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]{1,3})?")
_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


class Filter(msgspec.Struct):
    column: str
    values: list[str] | None = None
    value: str = ""  # Clients of Micro before 4.4 send this field in place of `values`.

    def passes(self, record: Arrival) -> bool:
        texts = [text.casefold() for text in texts_of(record, self.column)]
        wanted = {one.casefold() for one in self.values or () if one}
        if wanted and wanted.isdisjoint(texts):
            return False
        return not self.value or any(self.value.casefold() in text for text in texts)


class TimeRange(msgspec.Struct):
    start: datetime | None = None
    end: datetime | None = None

    def holds(self, seconds: float) -> bool:
        return _seconds(self.start, float("-inf")) <= seconds < _seconds(self.end, float("inf"))


class Sorting(msgspec.Struct):
    column: str
    desc: bool = False

    def applied_to(self, records: list[Arrival]) -> list[Arrival]:
        """The records without a value come last in both directions."""
        keys = {record: list(map(rank, texts_of(record, self.column))) for record in records}
        ranked = sorted(filter(keys.get, records), key=keys.__getitem__, reverse=self.desc)
        return ranked + [record for record in records if not keys[record]]


class PageQuery(msgspec.Struct, rename="camel"):
    page: Positive
    page_size: Positive
    filters: list[Filter]
    valid_events: bool | None = None
    time_range: TimeRange | None = None
    sorting: Sorting | None = None

    def found_in(self, records: Iterable[Arrival]) -> list[Arrival]:
        found = list(records)
        if self.valid_events is not None:
            found = [record for record in found if record.status == ("good" if self.valid_events else "failed")]
        for one in self.filters:
            found = list(filter(one.passes, found))
        return self.sorting.applied_to(found) if self.sorting else found

    def page_of(self, found: list[Arrival]) -> tuple[list[Arrival], dict[str, int]]:
        """The time range applies only here, because the page's timeline also shows the events outside the range."""
        if span := self.time_range:
            found = [record for record in found if span.holds(time_of(record))]
        totals = {"totalPages": max(math.ceil(len(found) / self.page_size), 1), "totalItems": len(found)}
        return found[(self.page - 1) * self.page_size : self.page * self.page_size], totals


def _seconds(moment: datetime | None, default: float) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else default


def rank(text: str) -> tuple[int, Any]:
    """Numbers sort by their size, times by their moment, and other texts by their letters in either case."""
    if _NUMBER.fullmatch(text):
        return 0, Decimal(text)
    if _TIME.match(text):
        with contextlib.suppress(ValueError):
            return 1, _seconds(datetime.fromisoformat(text), 0)
    return 2, text.casefold()


def distinct_values(records: Iterable[Arrival], column: str) -> list[str]:
    texts = {text for record in records for text in texts_of(record, column)}
    return sorted(texts, key=lambda text: (rank(text), text))


def time_of(record: Arrival) -> float:
    text = record.fields.get("collector_tstamp")
    return datetime.fromisoformat(text).timestamp() if text else record.arrived_ms / 1000


def is_of_an_entity(column: str) -> bool:
    return column.startswith(("contexts_", "unstruct_event_"))


def texts_of(record: Arrival, column: str) -> list[str]:
    """A column is a key of a flat event, which a dot and one of its entity's keys may follow."""
    name, _, key = column.partition(".")
    found = record.fields.get(name)
    values = found if isinstance(found, list) and name.startswith("contexts_") else [found]
    if key:
        values = [value.get(key) for value in values if isinstance(value, dict)]
    return [as_text(value) for value in values if value is not None]


def columns_in(flat_events: Iterable[dict[str, Any]]) -> list[str]:
    names: set[str] = set()
    for flat in flat_events:
        if flat and not names:
            names.update(NULL_COLUMNS)
        for name in flat.keys() - NULL_COLUMNS.keys():
            names.add(name)
            found = flat[name]
            for entity in found if isinstance(found, list) else [found]:
                if isinstance(entity, dict):
                    names.update(f"{name}.{key}" for key in entity)
    return sorted(names)
