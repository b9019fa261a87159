"""The accelerator, against Python. CI also runs the tests of its steps with SNOWBRIDGE_PY_ACCELERATOR=off."""

import os
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snowbridge_py.snowplow.columns import COLUMNS
from snowbridge_py.support.accelerator import IS_ACCELERATED
from tests.fuzz.both_paths import MASKING, STEPS, accelerated_bytes, accelerated_events, taken
from tests.support.command import DATA_ONLY, block, read_lines, step, use
from tests.support.events import entity, line, shared, shop_events
from tests.support.payloads import post

pytestmark = pytest.mark.skipif(not (IS_ACCELERATED or os.environ.get("CI")), reason="the accelerator is not built")

PIECES = [
    *("ann@example.com", "ANN%40Example.com", "ann%2540example.com", "ann\\u0040example.com", "İvan.K7", "ivan.k7"),
    *("jane+1 doe", "jane%2B1+doe", "203.0.113.9", "2001:db8::1", "1:2:3:4:5:6:7:8", "%31.2.3.4", "q=", "?q=1&r"),
    *("4111111111111111", "4111 1111 1111 1111", "4111\u00a01111\u00a01111\u00a01111", "378282246310005"),
    *("(415) 555-2671", "+442079460958", "02079460958", "02079460-9581-ABCD-1111-111111111111", "030 901820"),
    *("é", "🎉", "\u212a", "\x7f", "\x01", '"', "\\", "/", " ", "+", "%", "%25", "-", ".", ":", "0", "7", "a", "iglu:"),
    *("YW5uQGV4YW1wbGUuY29t", "eyJhIjoiYkBjLmRlIn0", "eyJhbGciOiJ9.e30.x", "Bearer abc12345", "AKIA" + "BCDEFGHI" * 2),
    *("DE89370400440532013000", "?token=", "phone: ", "3012345", "/users/", '{"street":"x"}', "48213", "/48213"),
    *("?_sp=a.1.b.NDgyMTM", "6759649826438453", "4111111111111111110"),
    *("DROP", "true", "52.55", "-0.04,13.45"),
]
TYPED = {
    "integer": ["0", "-0", "7", "-12", "007", "+1", "9" * 18, "9" * 19, "1.0", "²", "-"],
    "float": [
        *("0", "-0.0", "1.50", "100", "-0.5", "0.0001", "0.00001", "0.000001", "1e3", ".5", "5.", "01.5", "1.2.3"),
        *("0.1234567890123", "123456789012.345", "9007199254740993", "0.30000000000000004", "-", "1." + "0" * 500),
    ],
    "boolean": ["0", "1", "true", "false", "T", "2"],
    "timestamp": [
        f"{day} {time}"
        for day in ("2024-02-29", "2100-02-29", "2000-02-29", "0000-01-01", "2026-04-31", "2026-12-31", "2026-13-01")
        for time in (
            "23:59:59",
            "10:00:00.000",
            "00:00:10.120",
            "24:00:00",
            "00:00:60",
            "00:00:00.",
            "00:00:00.1234567890",
        )
    ],
}
KEYS = ["email", "Email", "address", "zip", "plan", "a.b", "address.zip", "", "é", "app_version", "ann@example.com"]
KEYS += ["id", "phone", "lat", "name", "value", "firstName"]
NUMBERS = [0, -1, 1.5, 4111111111111111, 10**19, -4111111111111111, 1768450047120, True, None, -0.049, 1e-07, 48213]
DAMAGE = [b"\t", b'"', b"\\", b",", b"}", b"]", b" ", b"\r", b"\xff", b"\0", b"-0", b"\\/", b"\\ud83d", b"1e999", b"00"]
DAMAGE += [b'"email":"b@c.de",', b"\\ud83c\\udf89", b"[" * 120 + b"]" * 120, b""]
SCHEMAS = ["com.acme/user", "com.acme/user", "com.acme/User", "com.acme/card", "com_acme/user", "org.w3/PageTiming"]


def some_text(rng):
    return "".join(rng.choices(PIECES, k=rng.choice([0, 1, 1, 1, 2, 3])))


def some_value(rng, depth=0):
    kind = rng.random() if depth else 0
    if kind < 0.25 and depth < 3:
        keys = rng.choices(KEYS, [9, 2, 5, 5, 3, 0.2, 0.2, 0.2, 0.2, 2, 0.2, *[1] * 6], k=rng.randrange(3))
        return {key: some_value(rng, depth + 1) for key in keys}
    if kind < 0.35 and depth < 3:
        return [some_value(rng, depth + 1) for _ in range(rng.randrange(3))]
    return rng.choice(NUMBERS) if kind < 0.5 else some_text(rng)


def some_event(rng):
    def some_entity():
        return entity(rng.choice(SCHEMAS), some_value(rng), rng.choice(["1-0-0", "1-0-1", "2-0-0"]))

    columns = {
        name: some_text(rng) for name in rng.sample(["app_id", "user_id", "user_ipaddress", "page_url", "se_value"], 2)
    }
    columns["event_fingerprint"] = rng.choice(["", "a" * 32])
    for column in rng.sample(COLUMNS, 2):
        columns[column.name] = rng.choice(TYPED[column.type]) if column.type in TYPED else some_text(rng)
    for name in rng.sample(["contexts", "derived_contexts", "unstruct_event"], rng.randrange(3)):
        columns[name] = some_entity() if name == "unstruct_event" else [some_entity() for _ in range(rng.randrange(3))]
    return damaged(rng, line(**columns)) if rng.random() < 0.3 else line(**columns)


def damaged(rng, data):
    at = rng.choice([at for at, byte in enumerate(data) if byte != 9] or [0])
    return data[:at] + rng.choice(DAMAGE) + data[at + rng.randrange(2) :]


def test_odd_and_broken_events_come_out_the_same():
    rng, count = random.Random(1), int(os.environ.get("EVENTS", 5000))
    taken.clear()
    for _ in range(count):
        accelerated_events(some_event(rng))
    assert all(count / 4 < taken[name] < count for name in STEPS), taken
    assert count < taken["json"] < 3 * count


@pytest.mark.parametrize("source", ["shop", "media"])
def test_usual_events_are_not_declined(source):
    events = shop_events(200) if source == "shop" else shared("corpus/real/media.tsv").read_bytes().splitlines()[:200]
    taken.clear()
    for data in events:
        accelerated_events(data)
    assert min(taken["json"] / 3, taken["usual masking"], taken["scrub"]) > 0.8 * len(events), taken


@given(st.decimals(-(10**17), 10**17, places=None), st.integers(0, 18))
@settings(max_examples=500)
def test_numbers(number, places):
    accelerated_events(line(geo_latitude=f"{number:.{places}f}", tr_total=f"{number.scaleb(-17):.{places}f}"))


def test_lines_and_payloads():
    rng, request = random.Random(1), post({"url": "é"}, headers=["a: b", "c: 🎉"])
    taken.clear()
    for _ in range(3000):
        accelerated_bytes(damaged(rng, request))
        accelerated_bytes(
            b"".join(rng.choices([b"a", b"a\n", b"\n", b"\r", b" ", b"\xef\xbb\xbf"], [3, 9, 1, 1, 1, 1], k=4))
        )
    assert min(taken["lines"], taken["payload"]) > 100


KEEPING = step("spEnrichedFilter", atomic_field="event", regex="^page_view$", filter_action="keep")
DROPPING = step("spEnrichedFilter", atomic_field="app_id", regex="blog", filter_action="drop")


@pytest.mark.parametrize(
    "steps",
    [
        KEEPING + DROPPING + step("spEnrichedToJson"),
        step("opensnowcat") + DROPPING,
        use("opensnowcat", MASKING + 'output_format = "enriched_json"') + STEPS["scrub"] + KEEPING,
    ],
    ids=["filters and JSON", "a filter", "masking"],
)
@pytest.mark.parametrize("with_odd_events", [False, True])
def test_the_command_writes_and_counts_the_same(daemon, steps, with_odd_events):
    rng = random.Random(2)
    events = shop_events(800) + [some_event(rng) for _ in range(300 * with_odd_events)]
    filtered, results = daemon.folder / "filtered", {}
    for path in ("on", "off"):
        filtered.unlink(missing_ok=True)
        extra = DATA_ONLY + block("filter_target", "file", 'path = "filtered"')
        done = daemon.transform(steps, events, extra, env={"SNOWBRIDGE_PY_ACCELERATOR": path})
        assert f"accelerator={path}" in done.stderr.partition("\n")[0]
        counts = [text.partition(" ")[2] for text in done.stderr.splitlines() if 'msg="Step' in text]
        results[path] = done.stdout, sorted(read_lines(filtered)), sorted(done.errors), done.totals, counts
    assert results["on"] == results["off"]
    assert all(results["on"][:2])
