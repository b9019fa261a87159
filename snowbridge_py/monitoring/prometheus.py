"""The counters as Prometheus metrics, made when they are asked for."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from snowbridge_py import __version__
from snowbridge_py.config.model import Step
from snowbridge_py.monitoring.counters import WRITE_SECONDS_BUCKETS, Counters, Writes
from snowbridge_py.monitoring.status import IDLE_AFTER_SECONDS, State, Status
from snowbridge_py.plugin.outcomes import RetryClass

_Samples = Iterable[tuple[Sequence[str], float]]
_BUFFER_GAUGES = {
    "messages": "Messages on disk.",
    "bytes": "The bytes that count against the limit.",
    "max_bytes": "The limit of that.",
    "oldest_age_seconds": "Time since the oldest was read from the source.",
}


def metrics_text(counters: Counters, status: Status, steps: Sequence[Step]) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Collector(counters, status, steps))
    ProcessCollector(namespace="snowbridge", registry=registry)
    return generate_latest(registry)


class _Collector(Collector):
    def __init__(self, counters: Counters, status: Status, steps: Sequence[Step]) -> None:
        self._counters, self._status, self._steps = counters, status, steps

    def collect(self) -> Iterator[Metric]:
        yield from self._flow()
        yield from self._chain()
        yield from _write_metrics("", "role", self._counters.by_role())
        yield from self._routes()
        yield from self._buffers() if self._counters.buffers else ()

    def _flow(self) -> Iterator[Metric]:
        counters, totals = self._counters, self._counters.totals()
        state = self._status.verdict(time.monotonic()).state
        yield _gauge("info", "The version.", ["version"], [([__version__], 1)])
        yield _gauge("tasks", "Tasks of the event loop.", [], [([], len(asyncio.all_tasks()))])
        yield _gauge("state", "1 for the current state.", ["state"], _each({s: s == state for s in get_args(State)}))
        yield _counter("messages_read", "Messages taken from the source.", [], [([], counters.reads.count)])
        yield _counter("messages_acknowledged", "Those wholly written.", [], [([], counters.reads.acknowledged)])
        outcomes = {outcome: totals[outcome] for outcome in ("kept", "filtered", "failed")}
        yield _counter("messages", "Messages written, by outcome.", ["outcome"], _each(outcomes))
        yield _gauge("messages_in_flight", "Read and not yet written.", [], [([], counters.messages_in_flight)])
        yield _gauge("bytes_in_flight", "The same in bytes.", [], [([], sum(one.bytes for one in counters.backlogs))])
        yield _gauge("source_lag_seconds", "Age of the oldest message in flight; 0 when idle.", [], [([], self._lag())])
        reloads = _each({outcome: counters.reloads[outcome] for outcome in ("done", "refused")})
        yield _counter("reloads", "Reloads of the config.", ["outcome"], reloads)
        yield _gauge(
            "config_is_stale", "1 if the last reload was refused.", [], [([], counters.last_reload_was_refused)]
        )

    def _lag(self) -> float:
        created_ns, read_ns = next(iter(self._counters.reads.open.values()), self._counters.reads.last)
        now = time.time_ns()
        if not self._counters.reads.open:
            now = read_ns if now - read_ns < IDLE_AFTER_SECONDS * 10**9 else 0
        return max(now - created_ns, 0) / 10**9 if created_ns else 0

    def _chain(self) -> Iterator[Metric]:
        seconds = CounterMetricFamily("snowbridge_step_seconds", "Time in a step.")
        outcomes = CounterMetricFamily("snowbridge_step_messages", "What a step made of messages.")
        matches = CounterMetricFamily("snowbridge_rule_matches", "Events that a rule matched.")
        for step, tally in zip(self._steps, self._counters.steps, strict=True):
            labels = {"step": str(step.number), "name": step.name} | ({"route": step.route} if step.route else {})
            seconds.add_sample(f"{seconds.name}_total", labels, tally.seconds)
            for outcome in ("kept", "filtered", "failed"):
                outcomes.add_sample(f"{outcomes.name}_total", labels | {"outcome": outcome}, getattr(tally, outcome))
            for rule, count in step.transform.counters.items():
                matches.add_sample(f"{matches.name}_total", labels | {"rule": rule}, count)
        yield from (seconds, outcomes, matches)
        yield _counter("workers_replaced", "Workers that died.", [], [([], self._counters.workers_replaced)])

    def _routes(self) -> Iterator[Metric]:
        routes, backlogs, now = self._counters.routes, self._counters.route_backlogs, time.monotonic()
        yield from _write_metrics("route_", "route", {name: [writes] for name, writes in routes.items()})
        outcomes = [([name, "kept"], writes.accepted) for name, writes in routes.items()]
        outcomes += [([name, "failed"], writes.records) for name, writes in routes.items()]
        yield _counter("route_messages", "Messages that a route wrote or failed.", ["route", "outcome"], outcomes)
        gauges: dict[tuple[str, str], Mapping[str, float]] = {
            ("messages_in_flight", "Waiting for the route's target."): {n: b.messages for n, b in backlogs.items()},
            ("bytes_in_flight", "The same in bytes."): {name: backlog.bytes for name, backlog in backlogs.items()},
            ("suspects", "Parked, and not yet failed."): {n: s.parked for n, s in self._status.routes.items()},
            ("stuck", "1 if it fails readiness."): {n: bool(s.why_stuck(now)) for n, s in self._status.routes.items()},
        }
        for (name, meaning), values in gauges.items():
            yield _gauge(f"route_{name}", meaning, ["route"], _each(values))

    def _buffers(self) -> Iterator[Metric]:
        buffers = self._counters.buffers.items()
        for name, meaning in _BUFFER_GAUGES.items():
            yield _gauge(
                f"buffer_{name}", meaning, ["route"], [([route], getattr(one, name)) for route, one in buffers]
            )
        damaged = [([route], one.damaged_rows) for route, one in buffers]
        yield _counter("buffer_damaged_rows", "Rows that could not be read.", ["route"], damaged)


def _write_metrics(prefix: str, label: str, groups: Mapping[str, Sequence[Writes]]) -> Iterator[Metric]:
    """Each group is summed under its label."""
    latency = HistogramMetricFamily(f"snowbridge_{prefix}write_seconds", "Time of a write attempt.", labels=[label])
    bounds = [*map(str, map(float, WRITE_SECONDS_BUCKETS)), "+Inf"]
    for name, group in groups.items():
        counts = accumulate(map(sum, zip(*(writes.by_bucket for writes in group), strict=True)))
        latency.add_metric([name], list(zip(bounds, counts, strict=True)), sum(writes.seconds for writes in group))
    yield latency
    failed = {name: sum(writes.failed for writes in group) for name, group in groups.items()}
    yield _counter(f"{prefix}write_failed_messages", "Messages in write attempts that failed.", [label], _each(failed))
    retries = [
        ([name, kind], sum(writes.retries[kind] for writes in group))
        for name, group in groups.items()
        for kind in get_args(RetryClass)
    ]
    yield _counter(f"{prefix}retries", "Batches written again.", [label, "class"], retries)


def _each(values: Mapping[str, float]) -> _Samples:
    return [([label], value) for label, value in values.items()]


def _counter(name: str, meaning: str, labels: list[str], samples: _Samples) -> Metric:
    return _filled(CounterMetricFamily(f"snowbridge_{name}", meaning, labels=labels), samples)


def _gauge(name: str, meaning: str, labels: list[str], samples: _Samples) -> Metric:
    return _filled(GaugeMetricFamily(f"snowbridge_{name}", meaning, labels=labels), samples)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, samples: _Samples) -> Metric:
    for labels, value in samples:
        family.add_metric(labels, value)
    return family
