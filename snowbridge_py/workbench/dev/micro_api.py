"""The REST API of Snowplow Micro. Each answer is made from a request's JSON body."""

import asyncio
import time
from collections.abc import Callable
from itertools import islice
from typing import Annotated, Any

import msgspec
from aiohttp import web

from snowbridge_py.snowplow.iglu.repositories import Repository, find_schema
from snowbridge_py.snowplow.schemas import uri_problem
from snowbridge_py.support.clock import utc_text
from snowbridge_py.support.errors import RetryLaterError
from snowbridge_py.workbench.dev.chains import Chains
from snowbridge_py.workbench.dev.micro_shapes import bad_item, good_item
from snowbridge_py.workbench.dev.queries import (
    PageQuery,
    TimeRange,
    columns_in,
    distinct_values,
    is_of_an_entity,
    time_of,
)
from snowbridge_py.workbench.dev.records import Arrival, Arrivals, counts_of

_MOST_VALUES = 20
_Limit = Annotated[int, msgspec.Meta(ge=0)] | None


class _GoodFilter(msgspec.Struct):
    event_type: str | None = None
    schema: str | None = None
    contexts: list[str] | None = None
    limit: _Limit = None


class _BadFilter(msgspec.Struct):
    vendor: str | None = None
    version: str | None = None
    limit: _Limit = None


class _Buckets(msgspec.Struct):
    buckets: Annotated[list[TimeRange], msgspec.Meta(max_length=1000)]


class _Columns(msgspec.Struct):
    columns: Annotated[list[str], msgspec.Meta(max_length=1000)]


class MicroApi:
    def __init__(self, store: Arrivals, chains: Chains) -> None:
        self._store, self._chains = store, chains
        # Each key is a method and a path below /micro/.
        self.answers: dict[tuple[str, str], Callable[[bytes], Any]] = {
            **{(method, "all"): lambda _: counts_of(store) for method in ("GET", "POST")},
            **{(method, "reset"): self._reset for method in ("GET", "POST")},
            ("GET", "good"): lambda _: self._good(b"{}"),
            ("POST", "good"): self._good,
            ("GET", "bad"): lambda _: self._bad(b"{}"),
            ("POST", "bad"): self._bad,
            ("GET", "events"): lambda _: [record.with_nulls for record in self._events()],
            ("POST", "events"): self._page_of_events,
            ("POST", "timeline"): self._timeline,
            ("GET", "columns"): lambda _: columns_in(record.flat for record in self._events()),
            ("POST", "columnStats"): self._column_stats,
        }

    async def schema(self, key: str) -> tuple[int, Any]:
        """Returns the answer's status and body."""
        async with self._chains.current() as chains:
            repositories = list(map(Repository, chains.enrich.effects.repositories))
        try:
            found = None if uri_problem(f"iglu:{key}") else await asyncio.to_thread(find_schema, repositories, key)
        except RetryLaterError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None
        miss = {"errors": [{"error": "NotFound"}], "attempts": 1, "lastAttempt": utc_text(time.time())}
        return (404, {"value": {one.name: miss for one in repositories}}) if found is None else (200, found)

    def _events(self) -> list[Arrival]:
        return [record for record in self._store if record.is_output]

    def _reset(self, _: bytes) -> Any:
        self._store.clear()
        return counts_of(self._store)

    def _good(self, body: bytes) -> Any:
        wanted = msgspec.json.decode(body, type=_GoodFilter)
        items = (good_item(record.line, record.raw) for record in self._store if record.status == "good")
        matching = (
            item
            for item in items
            if wanted.event_type in (None, item["eventType"])
            and wanted.schema in (None, item["schema"])
            and set(wanted.contexts or ()) <= set(item["contexts"])
        )
        return list(islice(matching, wanted.limit))

    def _bad(self, body: bytes) -> Any:
        wanted = msgspec.json.decode(body, type=_BadFilter)

        def matches(item: dict[str, Any]) -> bool:
            api = item["collectorPayload"] and item["collectorPayload"]["api"]
            return not api or (wanted.vendor in (None, api["vendor"]) and wanted.version in (None, api["version"]))

        items = (bad_item(record.bad_row, record.raw, record.payload) for record in self._store if record.bad_row)
        return list(islice(filter(matches, items), wanted.limit))

    def _page_of_events(self, body: bytes) -> Any:
        query = msgspec.json.decode(body, type=PageQuery)
        query.filters = [one for one in query.filters if not is_of_an_entity(one.column)]
        query.sorting = None if query.sorting and is_of_an_entity(query.sorting.column) else query.sorting
        records, totals = query.page_of(query.found_in(self._events()))
        return {"events": [record.with_nulls for record in records], **totals}

    def _timeline(self, body: bytes) -> Any:
        times, points = [(time_of(record), record.status) for record in self._events()], []
        for bucket in msgspec.json.decode(body, type=_Buckets).buckets:
            statuses = [status for seconds, status in times if bucket.holds(seconds)]
            good, failed = statuses.count("good"), statuses.count("failed")
            points.append({"validEvents": good, "failedEvents": failed, "bucket": bucket})
        return {"points": points}

    def _column_stats(self, body: bytes) -> Any:
        stats, events = dict[str, Any](), self._events()
        for column in msgspec.json.decode(body, type=_Columns).columns:
            is_sortable = not is_of_an_entity(column)
            is_filterable = is_sortable and not column.endswith("_tstamp")
            stats[column] = {"sortable": is_sortable, "filterable": is_filterable, "values": None}
            if is_filterable:
                stats[column]["values"] = distinct_values(events, column)[:_MOST_VALUES]
        return stats
