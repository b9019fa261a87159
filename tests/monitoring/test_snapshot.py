import msgspec
from prometheus_client.parser import text_string_to_metric_families

from snowbridge_py.monitoring.counters import Writes
from snowbridge_py.monitoring.prometheus import metrics_text
from snowbridge_py.monitoring.snapshot import (
    BufferSnapshot,
    RouteSnapshot,
    Snapshot,
    StepSnapshot,
    Verdict,
    WriteCounts,
    merged,
)


def pipeline(size, route, *, is_troubled):
    """Every figure is `size`, so that a sum differs from a greatest value."""
    live = Writes(accepted=size, failed=size, records=size)
    live.attempted(size * 10**9)
    live.retries["setup"] += size
    writes = merged(WriteCounts, [live])
    snapshot = Snapshot(
        Verdict("stuck", "down") if is_troubled else Verdict("idle"),
        read=size,
        lag_seconds=size,
        reloads={"done": size, "refused": 0},
        config_is_stale=is_troubled,
        roles={"target": writes},
        steps={"/1/jq": StepSnapshot(None, 1, "jq", size, {"kept": size}, {"both": size, f'only "{route}"': size})},
        routes={name: RouteSnapshot(writes, size, size, size, is_troubled) for name in ("both", route)},
        buffers={"": BufferSnapshot(size, size, size, size, size)},
        process_usage={"process_cpu_seconds_total": size},
        process_constants={"process_max_fds": size},
    )
    return msgspec.msgpack.decode(msgspec.msgpack.encode(snapshot), type=Snapshot)


def families(snapshot):
    return list(text_string_to_metric_families(metrics_text(snapshot).decode()))


def values(snapshot):
    samples = [sample for family in families(snapshot) for sample in family.samples]
    return {" ".join([s.name.removeprefix("snowbridge_"), *s.labels.values()]): s.value for s in samples}


def test_counts_are_summed_while_ages_flags_and_reloads_take_the_greatest():
    parts = [
        pipeline(1, "a", is_troubled=False),
        pipeline(4, "b", is_troubled=True),
        pipeline(2, "b", is_troubled=True),
    ]
    expected = {
        "state stuck": 1,
        "state idle": 0,
        "messages_read_total": 7,
        "messages_total kept": 7,
        "source_lag_seconds": 4,
        "reloads_total done": 4,
        "config_is_stale": 1,
        "write_seconds_bucket 0.5 target": 0,
        "write_seconds_bucket 2.5 target": 2,
        "write_seconds_bucket +Inf target": 3,
        "write_seconds_count target": 3,
        "write_seconds_sum target": 7,
        "retries_total setup target": 7,
        "retries_total transient target": 0,
        "step_messages_total jq kept 1": 7,
        "rule_matches_total jq both 1": 7,
        'rule_matches_total jq only "b" 1': 6,
        "route_messages_total failed both": 7,
        "route_messages_total kept a": 1,
        "route_suspects b": 6,
        "route_stuck both": 1,
        "route_stuck a": 0,
        "buffer_max_bytes ": 7,
        "buffer_oldest_age_seconds ": 4,
        "process_cpu_seconds_total": 7,
        "process_max_fds": 4,
    }
    found = values(merged(Snapshot, parts))
    assert {name: found[name] for name in expected} == expected
    assert parts[0] == pipeline(1, "a", is_troubled=False)


def test_a_pipeline_that_is_starting_changes_only_the_state():
    running = pipeline(3, "a", is_troubled=False)
    found = values(merged(Snapshot, [Snapshot(Verdict("starting")), running]))
    assert found == values(running) | {"state starting": 1, "state idle": 0}


def test_the_probes_get_each_reason_for_the_worst_state_once():
    verdicts = [Verdict("flowing", "slowly"), Verdict("stuck", "a"), Verdict("stuck", "b"), Verdict("stuck", "a")]
    parts = [Snapshot(verdict, hung) for verdict, hung in zip(verdicts, [None, "first", "second", None], strict=True)]
    snapshot = merged(Snapshot, parts)
    assert (snapshot.verdict, snapshot.hung) == (("stuck", "a; b"), "first")
    assert merged(Snapshot, [*parts, Snapshot(Verdict("stopping"))]).verdict == ("stopping", "")


def test_each_metric_is_declared_once_with_its_type():
    found = families(pipeline(1, "a", is_troubled=False))
    types = {family.name.removeprefix("snowbridge_"): family.type for family in found}
    assert (len(types), set(types.values())) == (len(found), {"counter", "gauge", "histogram"})
    assert (types["messages"], types["route_stuck"], types["route_write_seconds"]) == ("counter", "gauge", "histogram")
