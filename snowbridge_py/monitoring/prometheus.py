"""The counters as Prometheus metrics, made when they are asked for."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from snowbridge_py import __version__
from snowbridge_py.config.load import Step
from snowbridge_py.monitoring.counters import WRITE_SECONDS_BUCKETS, Counters
from snowbridge_py.monitoring.status import IDLE_AFTER_SECONDS, State, Status
from snowbridge_py.plugin.outcomes import RetryClass

_Samples = Iterable[tuple[Sequence[str], float]]


def make_registry(counters: Counters, status: Status, steps: Sequence[Step]) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Collector(counters, status, steps))
    ProcessCollector(namespace="snowbridge", registry=registry)
    return registry


class _Collector(Collector):
    def __init__(self, counters: Counters, status: Status, steps: Sequence[Step]) -> None:
        self._counters, self._status, self._steps = counters, status, steps

    def collect(self) -> Iterator[Metric]:
        yield from self._flow()
        yield from self._chain()
        yield from self._writes()

    def _flow(self) -> Iterator[Metric]:
        counters, totals = self._counters, self._counters.totals()
        state = self._status.verdict(time.monotonic()).state
        yield _gauge("info", "The version.", ["version"], [([__version__], 1)])
        yield _gauge("tasks", "Tasks of the event loop.", [], [([], len(asyncio.all_tasks()))])
        yield _gauge("state", "1 for the current state.", ["state"], _each({s: s == state for s in get_args(State)}))
        yield _counter("messages_read", "Messages taken from the source.", [], [([], counters.read)])
        yield _counter("messages_acknowledged", "Those wholly written.", [], [([], counters.acknowledged)])
        outcomes = {outcome: totals[outcome] for outcome in ("kept", "filtered", "failed")}
        yield _counter("messages", "Messages written, by outcome.", ["outcome"], _each(outcomes))
        yield _gauge("messages_in_flight", "Read and not yet written.", [], [([], counters.messages_in_flight)])
        yield _gauge("bytes_in_flight", "The same in bytes.", [], [([], counters.bytes_in_flight)])
        yield _gauge("source_lag_seconds", "Age of the oldest message in flight; 0 when idle.", [], [([], self._lag())])

    def _lag(self) -> float:
        (created_ns, read_ns), now = self._counters.oldest_read(), time.time_ns()
        if not self._counters.messages_in_flight:
            now = read_ns if now - read_ns < IDLE_AFTER_SECONDS * 10**9 else 0
        return max(now - created_ns, 0) / 10**9 if created_ns else 0

    def _chain(self) -> Iterator[Metric]:
        labels = [[str(number), step.name] for number, step in enumerate(self._steps, 1)]
        tallies = list(zip(labels, self._counters.steps, strict=True))
        outcomes = [([*at, o], getattr(tally, o)) for at, tally in tallies for o in ("kept", "filtered", "failed")]
        matches = [
            ([*at, rule], count)
            for at, step in zip(labels, self._steps, strict=True)
            for rule, count in step.transform.counters.items()
        ]
        yield _counter("step_seconds", "Time in a step.", ["step", "name"], [(at, t.seconds) for at, t in tallies])
        yield _counter("step_messages", "What a step made of messages.", ["step", "name", "outcome"], outcomes)
        yield _counter("rule_matches", "Events that a rule matched.", ["step", "name", "rule"], matches)
        yield _counter("workers_replaced", "Workers that died.", [], [([], self._counters.workers_replaced)])

    def _writes(self) -> Iterator[Metric]:
        roles = self._counters.by_role()
        latency = HistogramMetricFamily("snowbridge_write_seconds", "Time of a write attempt.", labels=["role"])
        bounds = [*map(str, map(float, WRITE_SECONDS_BUCKETS)), "+Inf"]
        for role, writes in roles.items():
            latency.add_metric([role], list(zip(bounds, accumulate(writes.by_bucket), strict=True)), writes.seconds)
        yield latency
        failed = {role: writes.failed for role, writes in roles.items()}
        yield _counter("write_failed_messages", "Messages in write attempts that failed.", ["role"], _each(failed))
        retries = [([role, kind], w.retries[kind]) for role, w in roles.items() for kind in get_args(RetryClass)]
        yield _counter("retries", "Batches written again.", ["role", "class"], retries)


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
