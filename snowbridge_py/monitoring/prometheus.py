"""Writes a snapshot in Prometheus's text format."""

import contextlib
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import get_args

import psutil
from prometheus_client import PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from snowbridge_py import __version__
from snowbridge_py.monitoring.snapshot import Snapshot, State, WriteCounts
from snowbridge_py.support.request_counts import SECONDS_BUCKETS, RequestCounts

_BUCKET_BOUNDS = [*(str(float(seconds)) for seconds in SECONDS_BUCKETS), "+Inf"]
_PROCESS_CONSTANTS = {"process_start_time_seconds", "process_max_fds"}
_OUTCOME_OF_ROLE = {"target": "kept", "filter_target": "filtered", "failure_target": "failed"}


class _Families(Collector):
    """Groups samples by their metric, because the format needs the lines of a metric to stand together."""

    def __init__(self) -> None:
        self._by_name: dict[str, Metric] = {}

    def _family(self, name: str, meaning: str, kind: str) -> Metric:
        return self._by_name.setdefault(name, Metric(f"snowbridge_{name}", meaning, kind))

    def add(self, name: str, meaning: str, value: float, labels: Mapping[str, str] = {}) -> None:
        """A metric whose name ends in `_total` is a counter, and any other metric is a gauge."""
        family = self._family(name.removesuffix("_total"), meaning, "counter" if name.endswith("_total") else "gauge")
        family.add_sample(f"snowbridge_{name}", dict(labels), value)

    def add_histogram(
        self, name: str, meaning: str, timed: WriteCounts | RequestCounts, labels: dict[str, str]
    ) -> None:
        histogram = self._family(name, meaning, "histogram")
        for bound, count in zip(_BUCKET_BOUNDS, accumulate(timed.by_bucket), strict=True):
            histogram.add_sample(f"{histogram.name}_bucket", labels | {"le": bound}, count)
        histogram.add_sample(f"{histogram.name}_count", labels, sum(timed.by_bucket))
        histogram.add_sample(f"{histogram.name}_sum", labels, timed.seconds)

    def collect(self) -> Iterable[Metric]:
        return self._by_name.values()


def process_figures() -> tuple[dict[str, float], dict[str, float]]:
    """Return what this process uses, and then its constants, which would mean nothing as a sum over processes."""
    usage = {sample.name: sample.value for family in PROCESS_COLLECTOR.collect() for sample in family.samples}
    constants = {name: usage.pop(name) for name in usage.keys() & _PROCESS_CONSTANTS}
    return usage, constants


def worker_bytes() -> int:
    """Return the resident memory of the workers, and of what they have started, such as Java."""
    total = 0
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):  # The child may have ended since it was listed.
            total += child.memory_info().rss
    return total


def metrics_text(snapshot: Snapshot) -> bytes:
    families = _Families()
    _add_daemon(families, snapshot)
    _add_source(families, snapshot)
    _add_steps(families, snapshot)
    _add_causes(families, snapshot)
    _add_routes_and_buffers(families, snapshot)
    return generate_latest(families)


def _add_daemon(families: _Families, snapshot: Snapshot) -> None:
    add = families.add
    add("info", "The version.", 1, {"version": __version__})
    for state in get_args(State):
        add("state", "1 for the current state.", state == snapshot.verdict.state, {"state": state})
    add("messages_read_total", "Messages taken from the source.", snapshot.read)
    add("messages_acknowledged_total", "Messages acknowledged to the source.", snapshot.acknowledged)
    add("messages_in_flight", "Messages read and not yet written.", snapshot.messages_in_flight)
    add("bytes_in_flight", "Bytes read and not yet written.", snapshot.bytes_in_flight)
    add("source_lag_seconds", "Age of the oldest message in flight; 0 when idle.", snapshot.lag_seconds)
    for outcome, count in snapshot.reloads.items():
        add("reloads_total", "Reloads of the config.", count, {"outcome": outcome})
    add("config_is_stale", "1 if the last reload was refused.", snapshot.config_is_stale)
    add("workers_replaced_total", "Workers that died.", snapshot.workers_replaced)
    add("workers_resident_memory_bytes", "Memory of all workers.", snapshot.worker_bytes)
    add("tasks", "Tasks of the event loop.", snapshot.tasks)
    for name, value in (snapshot.process_usage | snapshot.process_constants).items():
        add(name, "A standard process metric, which leaves out the workers.", value)
    for role, writes in snapshot.roles.items():
        add("messages_total", "Messages written, by outcome.", writes.accepted, {"outcome": _OUTCOME_OF_ROLE[role]})
        _add_writes(families, "", writes, {"role": role})


def _add_source(families: _Families, snapshot: Snapshot) -> None:
    for status, count in snapshot.requests.by_status.items():
        families.add("collector_requests_total", "Requests that were answered.", count, {"status": str(status)})
    if snapshot.requests.by_status:
        families.add_histogram("collector_request_seconds", "Time to answer a request.", snapshot.requests, {})
    for topic, by_partition in snapshot.offset_lags.items():
        for partition, lag in by_partition.items():
            labels = {"topic": topic, "partition": str(partition)}
            families.add("kafka_offset_lag", "Records that are not yet finished.", lag, labels)


def _add_steps(families: _Families, snapshot: Snapshot) -> None:
    add = families.add
    for step in snapshot.steps.values():
        labels = {"step": str(step.number), "name": step.name} | ({"route": step.route} if step.route else {})
        add("step_seconds_total", "Time in a step.", step.seconds, labels)
        for outcome, count in step.outcomes.items():
            add("step_messages_total", "What a step made of messages.", count, labels | {"outcome": outcome})
        for rule, count in step.rule_matches.items():
            add("rule_matches_total", "Events that a rule matched.", count, labels | {"rule": rule})


def _add_causes(families: _Families, snapshot: Snapshot) -> None:
    for one in snapshot.failures.values():
        families.add("failures_total", "Messages that failed, by cause.", one.count, one.cause.as_fields())
    for one in snapshot.waits.values():
        families.add("waits_total", "Writes that must be repeated, by cause.", one.count, one.cause.as_fields())
        families.add("waiting", "1 while a target waits for this cause.", one.is_current, one.cause.as_fields())


def _add_routes_and_buffers(families: _Families, snapshot: Snapshot) -> None:
    add = families.add
    for name, route in snapshot.routes.items():
        labels = {"route": name}
        _add_writes(families, "route_", route.writes, labels)
        for outcome, count in (("kept", route.writes.accepted), ("failed", route.writes.records)):
            add("route_messages_total", "Messages that a route wrote or failed.", count, labels | {"outcome": outcome})
        add("route_bytes_total", "Bytes of the messages that a route wrote.", route.writes.accepted_bytes, labels)
        for change, by_field in route.writes.changed_values.items():
            for field, count in by_field.items():
                own = labels | {"field": field, "change": change}
                add("route_values_changed_total", "Values that a target cut or left out.", count, own)
        add("route_messages_in_flight", "Messages that wait for the route's target.", route.messages_in_flight, labels)
        add("route_bytes_in_flight", "Bytes that wait for the route's target.", route.bytes_in_flight, labels)
        add("route_suspects", "Messages that are parked, and not yet failed.", route.parked, labels)
        add("route_stuck", "1 if the route is stuck.", route.is_stuck, labels)
    for name, buffer in snapshot.buffers.items():
        labels = {"route": name}
        add("buffer_messages", "Messages on disk.", buffer.messages, labels)
        add("buffer_bytes", "Bytes that count against the buffer's limit.", buffer.bytes, labels)
        add("buffer_max_bytes", "The buffer's limit.", buffer.max_bytes, labels)
        add("buffer_oldest_age_seconds", "Time since the oldest message was read.", buffer.oldest_age_seconds, labels)
        add("buffer_damaged_rows_total", "Rows that could not be read.", buffer.damaged_rows, labels)


def _add_writes(families: _Families, prefix: str, writes: WriteCounts, labels: dict[str, str]) -> None:
    families.add_histogram(f"{prefix}write_seconds", "Time of a write attempt.", writes, labels)
    families.add(f"{prefix}write_failed_messages_total", "Messages in attempts that failed.", writes.failed, labels)
    for kind, count in writes.retries.items():
        families.add(f"{prefix}retries_total", "Batches written again.", count, labels | {"class": kind})
