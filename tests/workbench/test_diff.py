"""`diff`, through the real command."""

import contextlib
import gzip
import json
import random
import subprocess

import psutil
import pytest

from snowbridge_py.plugin import FatalError
from snowbridge_py.workbench.diff import comparison
from snowbridge_py.workbench.diff.sorted_lines import SortedLines
from tests.support.command import own_mb, step
from tests.support.events import entity, line, shop_events
from tests.support.object_stores import S3_ENVIRONMENT

USER = "contexts_com_acme_user_1"


def as_lines(events):
    return b"".join((one if isinstance(one, bytes) else json.dumps(one).encode()) + b"\n" for one in events)


@pytest.fixture
def run(daemon):
    def compare(in_a, in_b, *options):
        for name, events in (("a", in_a), ("b", in_b)):
            (daemon.folder / name).write_bytes(as_lines(events))
        return daemon.run(None, b"", "diff", "a", "b", *options)

    return compare


@pytest.fixture
def counts(run):
    """The exit status, and every count that is not 0."""

    def compare(*arguments):
        done = run(*arguments, "--json")
        report = json.loads(done.stdout)
        found = {name: one.get("count") for name, one in report.items() if isinstance(one, dict) and name != "fields"}
        found |= {"alike": report["alike"]} | {name: one["count"] for name, one in report["fields"].items()}
        return done.status, {name: count for name, count in found.items() if count}

    return compare


def test_it_reports_each_kind_of_difference_and_no_value(run):
    in_a = [{"event_id": f"id-{name}", "user_id": "ann", "app_id": "shop"} for name in "pqrst"]
    in_b = [in_a[3], in_a[2] | {"user_id": "bob"}, in_a[1], in_a[1], {"event_id": "id-u"}, {"event_id": "id-t"}]
    done = run(in_a, in_b)
    assert (done.status, [text for text in done.stdout.decode().splitlines() if text]) == (
        1,
        [
            *("A is a: 5 events as JSON", "B is b: 6 events as JSON"),
            *("Missing from B: 1 event", "  such as a:1", "Extra in B: 1 event", "  such as b:5"),
            *("Repeated more often in B: 1 event", "  such as b:3", "Changed: 2 events", "  such as a:3"),
            *("  user_id: 2 events (1 only in A)", "  app_id: 1 event (1 only in A)"),
            "2 events alike. The outputs differ.",
        ],
    )
    assert not any(value in run(in_a, in_b, "--json").stdout for value in (b"ann", b"bob", b"id-", b"shop"))
    assert b'id-r at a:3\n      - "ann"\n      + "bob"' in run(in_a, in_b, "--show", "1").stdout


def test_a_key_that_is_personal_is_not_shown(run):
    done = run([{"event_id": 1, "to": {"ann@example.com": 1}}], [{"event_id": 1, "to": {}}])
    assert (b"to.<e-mail>: 1 event" in done.stdout, b"ann" in done.stdout) == (True, False)


@pytest.mark.parametrize(
    ("first", "second", "differ"),
    [
        ("1.50", "1.5", False),
        ("1e2", "100", False),
        ('{"a":1,"b":"\\u00e9"}', '{ "b": "é", "a": 1 }', False),
        ("9007199254740993", "9007199254740992", True),
        ("0.1000000000000000000001", "0.1", True),
        ("true", "1", True),
        ("[[false]]", "[[0]]", True),
        ('"1"', "1", True),
        ('{"a":null}', "{}", True),
        ("[1,2]", "[2,1]", True),
        ("[]", "{}", True),
        ("[null]", "[]", True),
    ],
)
def test_values_count_and_their_spelling_does_not(run, first, second, differ):
    assert run(*([f'{{"event_id":"1","v":{text}}}'.encode()] for text in (first, second))).status == differ


def test_tsv_is_compared_by_column_and_by_entity(counts):
    def user(version="1-0-0", **data):
        return [entity("com.acme/user", {"email": "a", "age": 1} | data, version)]

    in_a = [
        line(event_id=str(at), tr_total="1.50", contexts=user(), etl_tstamp="2026-01-01 00:00:00") for at in range(4)
    ]
    changes = [
        {"contexts": user()},
        {"contexts": user(email="b")},
        {"contexts": user("1-0-1")},
        {"derived_contexts": user()},
    ]
    in_b = [line(event_id=str(at), tr_total="1.5", **columns) for at, columns in enumerate(changes)]
    fields = {f"{USER}.email": 1, f"{USER}.(schema)": 1, f"{USER}.(column)": 1}
    assert counts(in_a, in_b, "--ignore", "etl_tstamp") == (1, {"alike": 1, "changed": 3} | fields)
    assert counts(in_a, in_b, "--ignore", f"etl_tstamp, {USER}") == (0, {"alike": 4})
    assert counts(in_a, in_b, "--ignore", "etl", "--ignore", f"{USER}.email")[1].keys() == {
        *("changed", "etl_tstamp", f"{USER}.(schema)", f"{USER}.(column)")
    }


@pytest.mark.parametrize("form", ["json", "enriched_json"])
def test_tsv_matches_its_json(daemon, counts, form):
    events = shop_events(30)
    as_json = daemon.transform(step("opensnowcat", output_format=form), events).objects
    as_json[0]["app_id"] = "other"
    assert counts(as_json[::-1], events) == (1, {"alike": 29, "changed": 1, "app_id": 1})


def test_repeats_and_different_events_with_one_id(counts):
    first, second = ({"event_id": "1", "page": page} for page in "xy")
    assert counts([first, first], [first, first]) == (0, {"alike": 1, "repeated_in_both": 1})
    assert counts([first, first], [first]) == (1, {"alike": 1, "repeated_in_a": 1})
    assert counts([first], [first, first], "--allow-repeats") == (0, {"alike": 1, "repeated_in_b": 1})
    assert counts([first, second], [second, first]) == (0, {"alike": 2})
    assert counts([first, second], [second, second], "--allow-repeats") == (
        1,
        {"alike": 1, "missing": 1, "repeated_in_b": 1},
    )
    assert counts([first], [first, second], "--allow-repeats", "--ignore", "page") == (
        0,
        {"alike": 1, "repeated_in_b": 1},
    )


def test_a_period_another_id_arrays_and_lines_without_an_id(counts):
    events = [{"key": hour, "collector_tstamp": f"2026-01-31T{hour:02}:00:00.1Z"} for hour in range(9, 13)]
    period = ("--id", "key", "--since", "2026-01-31T10:00", "--until", "2026-01-31 12:00:00")
    assert counts([events[:3]], events[1:], *period) == (0, {"alike": 2})
    assert counts([events[1], b"junk", b"\xff{"], [events[1], b"junk"], *period) == (1, {"alike": 2, "missing": 1})


@pytest.mark.parametrize("form", [int, lambda at: at * 1000, lambda at: at + 0.5, lambda at: f"{at}000"])
def test_a_period_applies_to_times_that_are_numbers(counts, form):
    events = [{"event_id": hour, "collector_tstamp": form(1769817600 + hour * 3600)} for hour in range(9, 13)]
    assert counts(events[:3], events[1:], "--since", "2026-01-31T10:00", "--until", "2026-01-31T12:00") == (
        0,
        {"alike": 2},
    )


@pytest.mark.parametrize("time", ["2026-01-15T10:30:00+01:00", "15/01/2026 09:30:00", 10**30, [1]])
def test_a_period_leaves_out_no_event_that_may_lie_in_it(run, time):
    old, new = ({"event_id": "1", "collector_tstamp": time, "v": value} for value in "AB")
    assert run([old], [new], "--since", "2026-01-15T09:00", "--until", "2026-01-15T10:00").status == 1


def test_what_cannot_be_compared_has_status_2(daemon, run):
    event = {"event_id": "1", "collector_tstamp": "2026-01-31T10:00:00Z"}
    for done, said in (
        (run([], []), "neither output has an event"),
        (run([event], [event], "--since", "2026-02-01"), "in that period"),
        (run([event], [{"id": "1"}]), "no line of b is TSV or JSON with the field event_id"),
        (run([event], [gzip.compress(as_lines([event] * 999))[:-20]]), "b is"),
        (daemon.run(None, b"", "diff", "a", "nowhere"), "cannot read nowhere"),
    ):
        assert (done.status, done.stdout, said in done.stderr) == (2, b"", True), done.stderr


def test_an_id_that_is_no_id_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(comparison, "MOST_EVENTS_WITH_ONE_ID", 5)
    (tmp_path / "a").write_bytes(as_lines({"event_id": "[REDACTED]", "n": number} for number in range(6)))
    (lines := SortedLines("event_id", "", "")).add(str(tmp_path / "a"))
    with pytest.raises(FatalError, match="different events share the id of"):
        comparison.Comparison(lines, [], 0).run()


@pytest.mark.parametrize("seed", range(3))
def test_the_counts_are_those_of_the_faults_that_were_made(counts, seed):
    rng, in_a, in_b = random.Random(seed), [], []
    faults = rng.choices(["alike", "missing", "extra", "changed", "repeated_in_a", "repeated_in_b"], k=300)
    for fault, event in zip(faults, shop_events(300, seed), strict=True):
        in_a += [event] * {"extra": 0, "repeated_in_a": 3}.get(fault, 1)
        in_b += [b"x" + event if fault == "changed" else event] * {"missing": 0, "repeated_in_b": 2}.get(fault, 1)
    rng.shuffle(in_b)
    expected = {fault: faults.count(fault) for fault in faults} | {"app_id": faults.count("changed")}
    expected["alike"] += expected["repeated_in_a"] + expected["repeated_in_b"]
    assert counts(in_a, in_b) == (1, expected)


@pytest.mark.slow
def test_a_folder_and_a_bucket(daemon, moto_bucket):
    events = shop_events(10)
    (folder := daemon.folder / "old" / "day=1").mkdir(parents=True)
    (folder / "all.gz").write_bytes(gzip.compress(as_lines(events)))
    for at, event in enumerate(events[1:]):
        moto_bucket.store.put(f"new/{at}", event)
    env = S3_ENVIRONMENT | {"AWS_REGION": "eu-west-1", "AWS_ENDPOINT_URL": moto_bucket.endpoint}
    done = daemon.run(None, b"", "diff", "old", f"s3://{moto_bucket.name}/new", env=env)
    assert (done.status, b"such as old/day=1/all.gz:1" in done.stdout, b"9 events alike" in done.stdout) == (
        1,
        True,
        True,
    )


@pytest.mark.slow
def test_memory_does_not_grow_with_the_outputs(daemon):
    events = as_lines({"event_id": str(number), "text": "x" * 10_000} for number in range(20_000))
    for name in "ab":
        (daemon.folder / name).write_bytes(gzip.compress(events, 1))
    process, most = daemon.start(None, "diff", "a", "b"), 0
    while process.poll() is None:
        most = max(most, own_mb(psutil.Process(process.pid)))
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.02)
    assert (process.returncode, 20 < most < 150) == (0, True), most


def test_no_part_of_a_line_of_tsv_goes_uncompared(counts):
    event = line(event_id="1", tr_total="1234567890123456.78", contexts=[entity("com.acme/user", {"id": 1})])
    edits = {
        b".78": b".79",
        b"/contexts/": b"/other/",
        b'{"schema":"iglu:com.acme': b'{"was":1,"schema":"iglu:com.acme',
    }
    assert [counts([event], [event.replace(*edit)])[0] for edit in edits.items()] == [1, 1, 1]


def test_tsv_finds_its_twin_in_json_among_events_with_one_id(daemon, counts):
    events = [line(event_id="1", page_title=title, contexts=[entity("com.acme/user", {"id": 1})]) for title in "ab"]
    assert counts(events, daemon.transform(step("spEnrichedToJson"), events[::-1]).lines)[0] == 0
