import json

import pytest

from tests.support.command import FAILURE_FILE, block, chain, read_lines, route, use

pytestmark = pytest.mark.slow

FORWARDING = 'failure_parser { format = "event_forwarding" }\n'


def adds(suffix):
    return use("scripted", f'obeys = false\nsuffix = "{suffix}"')


def config(shared, ads, extra="", name="ads"):
    routes = route(name, block("target", "file", 'path = "ads"'), *ads)
    return (
        chain(*shared)
        + routes
        + route("lake", block("target", "file", 'path = "lake"'), adds("L"))
        + FAILURE_FILE
        + extra
    )


@pytest.fixture
def replay(daemon):
    def replay(text, *options):
        if (daemon.folder / "failed-events.jsonl").exists():
            (daemon.folder / "failed-events.jsonl").rename(daemon.folder / "old")
        for name in ("ads", "lake"):
            (daemon.folder / name).unlink(missing_ok=True)
        done = daemon.run(text, b"", "replay", "old", *options)
        done.stderr = " ".join(done.stderr.split())
        return done, read_lines(daemon.folder / "ads"), read_lines(daemon.folder / "lake")

    return replay


@pytest.mark.parametrize("record_format", ["", FORWARDING])
def test_a_record_goes_to_its_route_alone_and_through_each_step_once(daemon, replay, record_format):
    daemon.run(config([adds("S")], [adds("1"), use("scripted")], record_format), b"fail ")
    done, ads, lake = replay(config([adds("S")], [adds("1"), adds("2")]))
    assert (done.status, ads, lake) == (0, [b"fail S12"], [])


@pytest.mark.parametrize("record_format", ["", FORWARDING])
def test_a_piece_goes_on_without_its_siblings(daemon, replay, record_format):
    daemon.run(config([use("scripted")], [adds(" 1"), use("scripted")], record_format), b"split a,fail")
    done, ads, lake = replay(config([use("scripted")], [adds(" 1"), adds("2")]))
    assert (done.status, ads, lake) == (0, [b"fail 12"], [])


def test_a_record_of_a_shared_step_goes_to_all_routes(daemon, replay):
    daemon.run(config([adds("S"), use("scripted")], []), b"fail ")
    done, ads, lake = replay(config([adds("S"), adds("T")], []))
    assert (done.status, ads, lake) == (0, [b"fail ST"], [b"fail STL"])


def test_what_a_target_refused_goes_straight_to_it(daemon, replay):
    small = config([adds("S")], [adds("1")]).replace('path = "ads"', 'path = "ads"\nbatching { max_message_bytes = 1 }')
    daemon.run(small, b"a")
    assert replay(config([adds("S")], [adds("1")]))[1:] == ([b"aS1"], [])


def test_what_the_filter_target_refused_goes_to_no_route(daemon, replay):
    shared, filtered = [adds("S"), use("scripted")], block("filter_target", "file", 'path = "filtered"\n%s')
    daemon.run(config(shared, [], filtered % "batching { max_message_bytes = 1 }"), b"filter ")
    done, ads, lake = replay(config(shared, [], filtered % ""))
    assert (done.status, ads, lake, read_lines(daemon.folder / "filtered")) == (0, [], [], [b"filter S"])


def test_nothing_is_sent_if_the_route_is_gone_or_another_step_stands_there(daemon, replay):
    daemon.run(config([adds("S")], [use("scripted")]), b"fail ")
    done, *sent = replay(config([adds("S")], [adds("1")], name="other"))
    assert (done.status, sent, 'its route "ads" is not in this config' in done.stderr) == (1, [[], []], True)
    moved = config([adds("S")], [use("base64Encode")])
    done, *sent = replay(moved)
    assert (done.status, sent) == (1, [[], []])
    assert "it failed at step 2 (scripted) of route ads, but base64Encode stands there now" in done.stderr
    assert replay(moved, "--from-step", "2")[1:] == ([b"ZmFpbCBT"], [])


@pytest.mark.parametrize("shared", [[adds("masked"), adds("S")], [adds("masked")]])
def test_nothing_is_sent_past_a_step_that_the_payload_has_not_been_through(daemon, replay, shared):
    daemon.run(config([adds("S")], [use("scripted")]), b"fail ")
    done, *sent = replay(config(shared, [adds("1")]))
    assert (done.status, sent, "no longer the same" in done.stderr) == (1, [[], []], True)


def test_a_record_that_names_no_route_never_skips_a_routes_steps(daemon, replay):
    data = {"processor": {"artifact": "snowbridge"}, "failure": {"errors": ["e"]}, "payload": "a"}
    schema = "iglu:com.snowplowanalytics.snowplow.badrows/generic_error/jsonschema/1-0-0"
    (daemon.folder / "old").write_text(json.dumps({"schema": schema, "data": data}))
    assert replay(config([adds("S")], [adds("1")]), "--no-transforms")[1:] == ([b"a1"], [b"aL"])
    assert replay(config([adds("S")], [adds("1")]), "--from-step", "3")[1:] == ([], [])
