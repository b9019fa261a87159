"""What the target writes, the source and `replay` read."""

import gzip

from tests.support.command import DATA_ONLY, block, chain, hcl, step
from tests.support.events import line
from tests.support.object_stores import files_in


def test_values_decide_neither_whether_a_file_can_be_made_nor_its_date(daemon):
    time = {"collector_tstamp": "2026-01-05 03:04:05"}
    long = dict.fromkeys(("app_id", "name_tracker", "event_name"), "é" * 200)
    events = [line(app_id="2024-03-01", **time), line(**long, **time)]
    partition = "app={app_id}-{name_tracker}-{event_name}/at={collector_tstamp}/date={yyyy}-{MM}-{dd}"
    target = block("target", "archive", hcl(url="lake", partition=partition, partition_time="collector_tstamp"))
    assert daemon.run(target, b"\n".join(events)).status == 0
    assert {key.split("/")[1] for key in files_in(daemon.folder / "lake")} == {"at=2026-01-05%2003%3A04%3A05"}
    (folder := daemon.folder / "lake" / "year=2026" / "month=1" / "day=5").mkdir(parents=True)
    (folder / "part").write_bytes(b"other")
    source = block("source", "archive", hcl(url="lake", from_date="2026-01-05", to_date="2026-01-05"))
    assert sorted(daemon.run(source + DATA_ONLY).lines) == sorted([*events, b"other"])


def test_replay_goes_on_after_a_broken_file(daemon):
    daemon.run(chain(step("opensnowcat")) + block("failure_target", "archive", hcl(url="failed")), b"no event")
    (daemon.folder / "failed" / "a.gz").write_bytes(gzip.compress(b"x" * 100)[:-9])
    done = daemon.run(DATA_ONLY, b"", "replay", "failed")
    assert (done.status, done.lines, "a.gz is truncated" in done.stderr) == (1, [b"no event"], True)
