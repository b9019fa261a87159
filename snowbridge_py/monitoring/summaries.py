"""The log's summaries: the lines of each period on a terminal, and the last two lines of a run."""

from collections import Counter
from collections.abc import Mapping

from snowbridge_py.monitoring.counters import Backlog, Counters
from snowbridge_py.support.logs import log


class RouteLines:
    def __init__(self, counters: Counters, backlogs: Mapping[str, Backlog]) -> None:
        self._counters, self._backlogs = counters, backlogs
        self._before: Counter[tuple[str, str]] = Counter()

    def of_the_period(self, seconds: float) -> list[str]:
        counters, lines = self._counters, []
        totals = Counter({("", "read"): counters.reads.count, ("", "filtered"): counters.filtered.accepted})
        totals["", "failed"] = counters.failures.total
        for name, writes in counters.routes.items():
            totals[name, "written"], totals[name, "failed"] = writes.accepted, writes.records
        new, self._before = totals - self._before, totals
        for name in counters.routes:
            buffer = counters.buffers.get(name)
            waiting = buffer.undelivered if buffer else self._backlogs[name].messages
            done = f"{new[name, 'written']:,} written, {new[name, 'failed']:,} failed"
            lines.append(f"Route {name}: {done}, {waiting:,} waiting")
        read, filtered, failed = (new["", outcome] for outcome in ("read", "filtered", "failed"))
        return [f"In {seconds:.0f} s: {read:,} read, {filtered:,} filtered, {failed:,} failed in all", *lines]


def log_the_end(text: str, totals: Mapping[str, int], *, is_well: bool, error: BaseException | None = None) -> None:
    """A step can split a message and routes copy it, so what was written cannot be added up with what was read."""
    read = {name: count for name, count in totals.items() if name in ("read", "unacknowledged")}
    if read:
        written = {name: count for name, count in totals.items() if name not in read}
        if is_well or any(totals.values()):  # A daemon that could not start says only why.
            log.info("Outcomes, counting each event once for each route", extra={"fields": written})
        read["acknowledged"] = read["read"] - read["unacknowledged"]
    if is_well:
        log.info(text, extra={"fields": read})
    else:
        log.critical(text, extra={"fields": read}, exc_info=error)
