"""Tracks which messages of one partition, object or row each route has finished. A note stores that progress."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from snowbridge_py.connectors.progress.notes import Span, Spans
from snowbridge_py.plugin import EVERY_ROUTE

# A receipt begins with the part that holds its message, and ends with the message's position in that part.
_POSITION = itemgetter(-1)


class _PositionSet:
    """A set of positions, kept as the edges of its spans."""

    def __init__(self, edges: Iterable[int] = ()) -> None:
        self.edges = list(edges)

    def __contains__(self, position: int) -> bool:
        return bisect_right(self.edges, position) % 2 == 1

    def add(self, spans: Iterable[Span]) -> None:
        edges = self.edges
        for start, end in spans:
            if start < end:
                first, past = bisect_left(edges, start), bisect_right(edges, end)
                # An edge at an odd index lies inside a span, which the new one then joins.
                edges[first:past] = [edge for edge, index in ((start, first), (end, past)) if index % 2 == 0]

    def spans_from(self, position: int) -> list[Span]:
        first = bisect_right(self.edges, position)
        edges = self.edges[first:]
        if first % 2 == 1:
            edges.insert(0, position)
        return list(zip(edges[::2], edges[1::2], strict=True))


class RouteProgress:
    """What all routes have finished counts for each of them too, so that a route's spans are few and long."""

    def __init__(self, noted: Spans | None = None) -> None:
        """`noted` is what an earlier run finished. Later notes keep those spans, even before they are read again."""
        self._by_all = _PositionSet()
        self._by_route: dict[str, _PositionSet] = {}
        self.noted_up_to = 0
        for route, spans in (noted or {}).items():
            self.add(route, spans)
            self.noted_up_to = max([self.noted_up_to, *(end for _, end in spans)])

    def add(self, route: str, spans: Sequence[Span]) -> None:
        if route == EVERY_ROUTE:
            for positions in (self._by_all, *self._by_route.values()):
                positions.add(spans)
            return
        if route not in self._by_route:
            self._by_route[route] = _PositionSet(self._by_all.edges)
        self._by_route[route].add(spans)

    @property
    def first_unfinished(self) -> int:
        """The result means something only for a part whose positions count from 0."""
        return self._by_all.edges[1] if 0 in self._by_all else 0

    def routes_that_finished(self, position: int) -> list[str]:
        if position in self._by_all:
            return [EVERY_ROUTE]
        return [route for route, positions in self._by_route.items() if position in positions]

    def spans_from(self, position: int) -> Spans:
        """Returns the spans for a note, without those of a route's spans that all routes share."""
        self._by_route = {route: own for route, own in self._by_route.items() if own.edges != self._by_all.edges}
        by_all = self._by_all.spans_from(position)
        shared = set(by_all) if self._by_route else set()
        return {EVERY_ROUTE: by_all} | {
            route: [span for span in own.spans_from(position) if span not in shared]
            for route, own in self._by_route.items()
        }


def spans_of(positions: Iterable[int]) -> list[Span]:
    """Joins positions into spans. No position may come twice."""
    if not (ordered := sorted(positions)):
        return []
    if ordered[-1] - ordered[0] == len(ordered) - 1:
        return [(ordered[0], ordered[-1] + 1)]
    spans, start, end = [], ordered[0], ordered[0]
    for position in ordered:
        if position != end:
            spans.append((start, end))
            start = position
        end = position + 1
    return [*spans, (start, end)]


def by_part(receipts: Iterable[Any], details: Callable[[Any], Any] = _POSITION) -> dict[Any, list[Any]]:
    """Groups the details of receipts by their partition, object or row."""
    grouped: dict[Any, list[Any]] = {}
    for part, own in groupby(receipts, itemgetter(0)):
        grouped.setdefault(part, []).extend(map(details, own))
    return grouped


def finish_on_routes(finished: Mapping[str, list[Any]], details: Callable[[Any], Any] = _POSITION) -> None:
    """Takes the answer of `Source.newly_finished`, and gives each part its share through the part's `finish_on`."""
    for route, receipts in finished.items():
        for part, own in by_part(receipts, details).items():
            part.finish_on(route, own)


def look_up(receipts: Sequence[Any]) -> dict[str, set[int]]:
    """Answers `Source.finished_before` from the `progress` of each receipt's part."""
    noted = {part: part.progress for part in set(map(itemgetter(0), receipts)) if part.progress.noted_up_to}
    if not noted:
        return {}
    finished: dict[str, set[int]] = {}
    for index, receipt in enumerate(receipts):
        if (progress := noted.get(receipt[0])) and receipt[-1] < progress.noted_up_to:
            for route in progress.routes_that_finished(receipt[-1]):
                finished.setdefault(route, set()).add(index)
    return finished
