"""Answers the requests of the web page."""

import math
import time
from collections.abc import Callable
from typing import Any

import msgspec
from aiohttp import web

from snowbridge_py.plugin import FatalError
from snowbridge_py.snowplow.columns import JSON_COLUMNS
from snowbridge_py.snowplow.event import Event
from snowbridge_py.workbench.dev.chains import Chains
from snowbridge_py.workbench.dev.micro_shapes import NULL_COLUMNS
from snowbridge_py.workbench.dev.queries import PageQuery, columns_in, texts_of, time_of
from snowbridge_py.workbench.dev.reasons import reasons_in
from snowbridge_py.workbench.dev.records import Arrival, Arrivals
from snowbridge_py.workbench.dev.traces import trace

_BARS = 60
_BAR_SECONDS = (1, 5, 15, 60, 300, 900, 3600, 6 * 3600, 86400)
_LONGEST_CELL = 200


class _View(PageQuery, kw_only=True):
    search: str = ""
    columns: list[str] = []  # noqa: RUF012


class PageApi:
    def __init__(self, store: Arrivals, chains: Chains) -> None:
        self._store, self._chains = store, chains
        self.outage = ""  # The server says here why the latest request could not be enriched.
        self.answers: dict[tuple[str, str], Callable[[bytes], Any]] = {
            ("GET", "ui/state"): self._state,
            ("GET", "ui/columns"): lambda _: columns_in(store),
            ("POST", "ui/view"): self._view,
        }

    async def event(self, number: str) -> dict[str, Any]:
        if not (record := next((record for record in self._store if str(record.number) == number), None)):
            raise web.HTTPNotFound(text="This event is no longer kept.")
        return {
            "number": record.number,
            "status": record.status,
            "title": record.flat.get("event_name") or record.flat.get("event") or "request",
            "reasons": reasons_in(record.bad_row) if record.bad_row else [],
            "columns": {name: texts_of(record, name)[0] for name in record.flat if name in NULL_COLUMNS},
            # Entities go as text, since the browser would round their numbers.
            "entities": _entities(Event.parse(record.line)) if record.line else [],
            "badRow": _indented(record.bad_row) if record.bad_row else None,
            "json": _indented(msgspec.json.encode(record.flat)),
            "trace": await self._trace(record),
        }

    async def _trace(self, record: Arrival) -> dict[str, Any] | None:
        async with self._chains.current() as chains:
            rest = {"good": chains.for_good, "failed": chains.for_failed}.get(record.status)
            try:
                return await trace(record.line, chains.enrich, rest) if rest and record.line else None
            except FatalError as error:
                return {"error": str(error)}

    def _state(self, _: bytes) -> Any:
        chains, events = self._chains, self._store.version
        problems = [text for text in (chains.problem, self.outage) if text]
        return {"events": events, "files": chains.version, "problems": problems, "config": chains.config_path}

    def _view(self, body: bytes) -> Any:
        view = msgspec.json.decode(body, type=_View)
        words = view.search.casefold().split()
        found = view.found_in(record for record in self._store if all(word in record.searched for word in words))
        records, totals = view.page_of(found)
        return totals | {
            "counts": self._store.counts(),
            "isEmpty": not any(self._store),
            "timeline": _timeline(found),
            "rows": [
                {
                    "number": record.number,
                    "status": record.status,
                    "time": time_of(record) * 1000,
                    "reason": next(iter(reasons_in(record.bad_row)), "")[: 2 * _LONGEST_CELL] if record.bad_row else "",
                    "cells": [", ".join(texts_of(record, column))[:_LONGEST_CELL] for column in view.columns],
                }
                for record in records
            ],
        }


def _indented(json: bytes) -> str:
    return msgspec.json.format(json, indent=2).decode()


def _entities(event: Event) -> list[dict[str, str]]:
    return [
        {"column": column.name, "schema": entity.schema, "json": _indented(bytes(entity.data))}
        for column in reversed(JSON_COLUMNS)
        for entity in event.entities(column)
    ]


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
