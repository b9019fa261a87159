"""Answers the requests of the web page."""

import math
import time
from collections.abc import Callable
from typing import Any

import msgspec
from aiohttp import web

from snowbridge_py.plugin import FatalError
from snowbridge_py.workbench.dev.chains import Chains
from snowbridge_py.workbench.dev.micro_shapes import NULL_COLUMNS
from snowbridge_py.workbench.dev.queries import PageQuery, columns_in, distinct_values, texts_of, time_of
from snowbridge_py.workbench.dev.reasons import Reason
from snowbridge_py.workbench.dev.records import Arrival, Arrivals, counts_of
from snowbridge_py.workbench.dev.traces import trace

_BARS = 60
_BAR_SECONDS = (1, 5, 15, 60, 300, 900, 3600, 6 * 3600, 86400)
_LONGEST_CELL = 200
_MOST_VALUES = 200


class _View(PageQuery, kw_only=True):
    search: str = ""
    columns: list[str] = []  # noqa: RUF012
    # A paused page names the number of the newest event that it may show.
    up_to: int | None = None


class _OneColumn(msgspec.Struct):
    column: str


class PageApi:
    def __init__(self, store: Arrivals, chains: Chains) -> None:
        self._store, self._chains = store, chains
        self.outage = ""  # The server says here why the latest request could not be enriched.
        self.answers: dict[tuple[str, str], Callable[[bytes], Any]] = {
            ("GET", "ui/state"): self._state,
            ("GET", "ui/columns"): lambda _: columns_in(record.fields for record in store),
            ("POST", "ui/values"): self._values,
            ("POST", "ui/view"): self._view,
        }

    async def event(self, number: str) -> dict[str, Any]:
        if not (record := next((record for record in self._store if str(record.number) == number), None)):
            raise web.HTTPNotFound(text="This event is no longer kept.")
        fields, faults, request = record.fields, record.faults(), record.request()
        invalid = [fault.entity for fault in faults]
        return {
            "number": record.number,
            "status": record.status,
            "title": fields.get("event_name") or fields.get("event") or "request",
            "reasons": [reason.sentence for reason in record.reasons],
            # JSON goes as text, since the browser would round its numbers.
            "faults": [
                {"reasons": list(map(_said, fault.reasons)), "json": fault.data and _indented(fault.data)}
                for fault in faults
            ],
            "request": request and _indented(msgspec.json.encode(request)),
            "columns": {name: texts_of(record, name)[0] for name in fields if name in NULL_COLUMNS},
            "entities": [
                {
                    "column": one.column,
                    "schema": one.entity.schema,
                    "place": one.place,
                    "isInvalid": one in invalid,
                    "json": _indented(bytes(one.entity.data)),
                }
                for one in record.entities()
            ],
            "badRow": _indented(record.bad_row) if record.bad_row else None,
            "json": _indented(msgspec.json.encode(record.flat)),
            "trace": await self._trace(record),
        }

    async def _trace(self, record: Arrival) -> dict[str, Any] | None:
        async with self._chains.current() as chains:
            try:
                return await trace(record, chains)
            except FatalError as error:
                return {"error": str(error)}

    def _state(self, _: bytes) -> Any:
        chains, store = self._chains, self._store
        return {
            "events": store.version,
            "newest": store.newest,
            "era": store.era,
            "files": chains.version,
            "problems": [text for text in (chains.problem, self.outage) if text],
            "activity": chains.activity,
            "config": chains.config_path,
        }

    def _values(self, body: bytes) -> Any:
        values = distinct_values(self._store, msgspec.json.decode(body, type=_OneColumn).column)
        return [value for value in values if len(value) <= _LONGEST_CELL][:_MOST_VALUES]

    def _view(self, body: bytes) -> Any:
        view = msgspec.json.decode(body, type=_View)
        words, newest = view.search.casefold().split(), self._store.newest if view.up_to is None else view.up_to
        known = [record for record in self._store if record.number <= newest]
        found = view.found_in(record for record in known if all(word in record.searched for word in words))
        records, totals = view.page_of(found)
        return totals | {
            "counts": counts_of(known),
            "newest": newest,
            "isEmpty": not any(self._store),
            "timeline": _timeline(found),
            "rows": [
                {
                    "number": record.number,
                    "status": record.status,
                    "time": time_of(record) * 1000,
                    "reason": _said(record.reasons[0], 2 * _LONGEST_CELL) if record.reasons else None,
                    "cells": [", ".join(texts_of(record, column))[:_LONGEST_CELL] for column in view.columns],
                }
                for record in records
            ],
        }


def _indented(json: bytes) -> str:
    return msgspec.json.format(json, indent=2).decode()


def _said(reason: Reason, longest: int | None = None) -> dict[str, str | None]:
    value = reason.value
    if value and len(value) > _LONGEST_CELL:
        value = f"{value[:_LONGEST_CELL]}…"
    return {"sentence": reason.sentence[:longest], "value": value}


def _timeline(records: list[Arrival]) -> dict[str, Any]:
    """The timeline ends with the newest event, and has the narrowest bars that reach back to the oldest."""
    times = list(map(time_of, records))
    last = max(times, default=time.time())
    width = next((one for one in _BAR_SECONDS if last - min(times, default=last) < one * (_BARS - 1)), _BAR_SECONDS[-1])
    start = (math.floor(last / width) - _BARS + 1) * width
    bars = [[0, 0] for _ in range(_BARS)]
    for record, seconds in zip(records, times, strict=True):
        if seconds >= start:
            bars[int((seconds - start) // width)][record.status == "failed"] += 1
    return {"start": start * 1000, "width": width * 1000, "bars": bars}
