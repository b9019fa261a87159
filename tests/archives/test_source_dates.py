"""Which day `from_date` and `to_date` take an object for."""

import os
from datetime import UTC, datetime

from tests.support.command import DATA_ONLY, block, hcl

UUID_END = "-1a2b-4c3d-8e4f-0123456789ab"
OF_THE_DAY = [
    "dt=20260131/a",
    "dt=2026013123/a",
    "ds=20260131/hour=23/a",
    "date=2026-01-31/a",
    "eventDate=2026.01.31/a",
    "app=shop/event_date=20260131/a",
    "run=20260131T235959Z/a",
    "run=2026-01-31-23-59-59/a",
    "year=2026/month=01/day=31/a",
    "year=2026/month=1/day=31/a",
    "year=2026/month=01/date=31/a",
    "yr=2026/mth=01/dom=31/a",
    "month=2026-01/day=31/a",
    "2026/01/31/a",
    "2026/01/31.gz",
    "20260131/a",
    "export_20260131/a",
    "events-20260131T235959Z.gz",
    "events_20260131.gz",
    "events_2026_01_31.gz",
    "events-20260131235959.gz",
    "part-20260131T2359.gz",
    "part-2026-01-31.gz",
    "tenant_20240101-2026-01-31-120000-x",
    "year=2026/month=01/app_id=7/2026-01-31.gz",
    "dt=20260131/written-20260201T000001.gz",
    "backup-2026-03-01/2026/01/31/a",
    "20120315/dt=20260131/a",
    "app=2025-05-05/dt=20260131/a",
    f"20250505{UUID_END}-20260131T10.gz",
    "20250230-20260131.gz",
]
WITHOUT_A_DAY = [
    "a",
    f"20250505{UUID_END}.gz",
    f"20250505{UUID_END}/a",
    "ab20250505cd.gz",
    "shard=20250505/a",
    "shard-20250505/a",
    "part-20250505.gz",
    "shardId-000020250505.gz",
    "topic+0+2025050512.gz",
    "20251345.gz",
    "data_2025_5_5.gz",
    "dt=20250230/a",
    "year=2025/month=05/a",
]


def put(daemon, keys, changed_on):
    for key in keys:
        (path := daemon.folder / "in" / key).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(key)
        os.utime(path, (datetime.fromisoformat(changed_on).replace(tzinfo=UTC).timestamp(),) * 2)


def read(daemon, day="2026-01-31", url="in"):
    return daemon.run(block("source", "archive", hcl(url=url, from_date=day, to_date=day)) + DATA_ONLY)


def test_the_date_in_the_key_decides(daemon):
    put(daemon, OF_THE_DAY, changed_on="2026-06-01")
    done = read(daemon)
    assert (done.stdout.decode().split(), "time of change" in done.stderr) == (sorted(OF_THE_DAY), False)
    assert "no object in in matches ** and the dates" in read(daemon, "2026-06-01").cause


def test_a_date_that_begins_in_the_url_counts(daemon):
    put(daemon, ["year=2026/month=01/day=31/a", "year=2026/month=01/day=30/a"], changed_on="2026-06-01")
    assert read(daemon, url="in/year=2026").lines == [b"year=2026/month=01/day=31/a"]


def test_other_numbers_are_no_dates_and_the_log_counts_such_objects(daemon):
    put(daemon, WITHOUT_A_DAY, changed_on="2026-01-31")
    put(daemon, ["left-out", "dt=20260130/a"], changed_on="2026-06-01")
    done = read(daemon)
    assert done.stdout.decode().split() == sorted(WITHOUT_A_DAY)
    assert f"{len(WITHOUT_A_DAY) + 1} objects were dated by their time of change" in done.stderr
    assert "time of change" not in daemon.run(block("source", "archive", 'url = "in"')).stderr
