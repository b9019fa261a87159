import json
import re
import threading
import time
from itertools import pairwise

import pytest

from tests.support.command import FAILURE_FILE, block, chain, free_port, hcl, route, step, use, wait_until
from tests.support.events import assert_matches_schema, line
from tests.support.journal import scripted
from tests.support.payloads import EXAMPLE_SCHEMAS, post
from tests.support.receiver import Receiver
from tests.support.reporters import all_reporters, sentry_dsn, sentry_events

pytestmark = pytest.mark.slow

STEP = chain(use("scripted"))
QUICKLY = "retry {\n transient { delay_ms = 1 }\n setup {\n delay_ms = 300\n max_attempts = 0\n }\n}\n"
MIXED = scripted(
    ["a", "flaky", "filter", "fail 1", "fail 2", "refused", "huge"],
    target='answers = { flaky = ["transient", "transient"], refused = ["invalid"], huge = ["oversized"] }',
)


def reporter(name, url, **options):
    return f"monitoring {{\n {name} {{\n{hcl(endpoint=url, tags={'team': 'web'}, **options)} }}\n}}\n"


def posted(receiver):
    return [json.loads(request.body) for request in receiver.requests.copy()]


def kinds(receiver):
    return [document["schema"].split("/")[1] for document in posted(receiver)]


def test_the_last_window_is_flushed_to_statsd_and_the_log(daemon, statsd):
    tags = {"team": "a,b|c\nevil:1|c", "host": "mine", "long": "x" * 200}
    receiver = block("stats_receiver", "statsd", hcl(address=statsd.address, prefix="", tags=json.dumps(tags)))
    done = daemon.run(MIXED + STEP + QUICKLY + receiver)
    assert statsd.counts() == {
        "target_success": 2,
        "target_failed": 2,
        "target_request_count": 3,
        "message_filtered": 1,
        "failure_target_success": 4,
    }
    timers = dict(statsd.values("ms"))
    names = ["processing", "message", "transform", "filter", "request"]
    assert sorted(timers) == sorted(f"{end}_{name}_latency" for end in ("min", "max") for name in names)
    assert all(0 < timers[f"min_{name}_latency"] <= timers[f"max_{name}_latency"] for name in names)
    assert re.fullmatch(
        r"target_success:2\|c\|#team:a_b_c_evil:1_c,host:mine,long:x+,process_id:\d+", statsd.lines()[0]
    )
    assert (len(statsd.datagrams()) > 1, max(map(len, statsd.datagrams())) <= 1400, statsd.values("g")) == (
        True,
        True,
        [],
    )
    spans = "".join(
        rf",Min{n}Latency:\d+,Max{n}Latency:\d+" for n in ("Proc", "Msg", "Filter", "Transform", "Req", "E2E")
    )
    counts = "TargetResults:3,MsgFiltered:1,MsgSent:2,MsgFailed:2,"
    counts += r"InvalidTargetResults:\d,InvalidMsgSent:4,InvalidMsgFailed:0"
    assert re.search(f'level=info msg="{counts}{spans}" name=Observer\n', done.stderr)


def test_statsd_takes_any_text_and_measures_datagrams_in_bytes(daemon, statsd):
    options = hcl(address=statsd.address, prefix="é", tags=json.dumps({"team": "ж" * 200}))
    daemon.run(block("stats_receiver", "statsd", options), b"one")
    assert statsd.lines()[0].startswith(f"é.target_success:1|c|#team:{'ж' * 200},host:")
    assert 700 < max(map(len, statsd.datagrams())) <= 1400


def test_idle_windows_send_timers_and_gauges_but_no_counters(daemon, statsd, receiver):
    process = daemon.start(all_reporters(receiver.url, statsd.address, ""))
    wait_until(lambda: len(statsd.values("g")) >= 4)
    assert daemon.finish(process).status == 0
    assert (statsd.values("c"), {value for _, value in statsd.values("ms")}) == ([], {0})
    assert statsd.lines()[0].startswith("snowplow.snowbridge.min_processing_latency:0|ms|#host:")


def test_e2e_latency_comes_from_the_event_as_read(daemon, statsd, receiver):
    def collected(seconds_ago):
        return line(collector_tstamp=time.strftime("%Y-%m-%d %H:%M:%S.000", time.gmtime(time.time() - seconds_ago)))

    events = [collected(1000), collected(5000), b"other", b"data", line(collector_tstamp="2026-13-01 00:00:00")]
    done = daemon.transform(step("base64Encode"), events, all_reporters(receiver.url, statsd.address, "", 600))
    timers = dict(statsd.values("ms"))
    assert (timers["min_e2e_latency"] // 10**6, timers["max_e2e_latency"] // 10**6) == (1, 5)
    assert done.stderr.count("have no e2e latency") == 1


def test_the_metadata_report_adds_up(daemon, receiver):
    daemon.run(MIXED + STEP + QUICKLY + reporter("metadata_reporter", receiver.url))
    (report,) = posted(receiver)
    data = report["data"]
    assert [data[f"{name}Count"] for name in ("success", "filtered", "failed", "invalid")] == [2, 1, 2, 4]
    assert data["failedErrors"] == [{"code": "E42", "description": "scripted refusal", "count": 2}]
    assert sorted(tuple(item.values()) for item in data["invalidErrors"]) == [
        ("E42", "scripted refusal", 1),
        ("SizeViolation", "message too large for target", 1),
        ("TransformationError", "scripted failure", 2),
    ]
    assert_matches_schema(report)


def test_windows_that_wait_for_a_slow_endpoint_are_merged(daemon, receiver):
    receiver.answer = lambda _: time.sleep(0.7) or (500 if len(receiver.requests) < 5 else 200)
    process = daemon.start(reporter("metadata_reporter", receiver.url) + "stats_receiver { buffer_sec = 1 }")
    for _ in range(10):
        process.stdin.write(b"one\n")
        process.stdin.flush()
        time.sleep(0.5)
    wait_until(lambda: sum(report["data"]["successCount"] for report in posted(receiver)[4:]) == 10)
    periods = [(report["data"]["periodStart"], report["data"]["periodEnd"]) for report in posted(receiver)[4:]]
    assert all(end == start for (_, end), (start, _) in pairwise(periods))
    assert len(periods) < process.log().count("name=Observer")


def metadata_reporters(url, **options_by_path):
    blocks = [
        f"metadata_reporter {{\n{hcl(endpoint=f'{url}/{path}', **one)}}}\n" for path, one in options_by_path.items()
    ]
    return f"monitoring {{\n{''.join(blocks)}}}\n"


def reports_at(receiver, path):
    return [json.loads(one.body)["data"] for one in receiver.requests.copy() if one.path == f"/{path}"]


def test_each_metadata_reporter_has_its_own_options_and_samples_hold_no_content(daemon, receiver):
    reporters = metadata_reporters(receiver.url, plain={"tags": {"to": "a"}}, sampled={"include_error_samples": True})
    target = block("target", "scripted", hcl(answers={"refused": ["invalid"], "huge": ["oversized"]}))
    forwarding = 'failure_parser { format = "event_forwarding" }\nforwarder { name = "ads" }\n'
    lines = [b"fail s3cret", b"fail s3cret", b"refused s3cret", b"huge s3cret"]
    done = daemon.transform(use("scripted"), lines, target + forwarding + reporters)
    (plain,), (sampled,) = reports_at(receiver, "plain"), reports_at(receiver, "sampled")
    assert not any(b"s3cret" in request.body for request in receiver.requests)
    for report in posted(receiver):
        assert_matches_schema(report)
    expected = {}
    for record in reversed(done.failures):
        failure, record["data"]["payload"] = record["data"]["failure"], ""
        if "expectation" in failure:
            failure["expectation"] = description = "message too large for target"
        else:
            description = failure["errorMessage"].partition(":")[0]
            failure |= {"latestState": "", "errorMessage": description}
        expected[description] = record
    assert {one["description"]: one.pop("sample") for one in sampled["invalidErrors"]} == expected
    assert (len(expected), plain) == (3, sampled | {"tags": {"to": "a"}})


def test_the_sample_of_a_bad_row_is_not_the_row(daemon, receiver):
    source = block("source", "scripted", hcl(messages=[post({"uid": "s3cret", "p": "s3cret"}).hex()], in_hex=True))
    reporters = metadata_reporters(receiver.url, a={"include_error_samples": True})
    (row,) = daemon.transform(step("enrich", schemas_path=EXAMPLE_SCHEMAS), [], source + reporters).failures
    ((entry,),) = (report["invalidErrors"] for report in reports_at(receiver, "a"))
    assert ("s3cret" in json.dumps(row), "s3cret" in json.dumps(entry)) == (True, False)
    assert entry["sample"]["data"]["failure"]["errors"] == [entry["description"]]
    assert_matches_schema(entry["sample"])


def test_slow_reporters_hold_up_no_other_and_each_counts_every_error_once(daemon, receiver):
    released, options = threading.Event(), {"include_error_samples": True, "request_timeout_in_millis": 0}
    receiver.answer = lambda request: 200 if request.path == "/quick" or released.wait(60) else 500
    with Receiver() as sink:
        sink.answer = lambda request: (400, request.body)
        rules = 'response_rules {\n rule {\n type = "invalid"\n http_codes = [400]\n }\n}\n'
        rules += "batching { max_batch_messages = 1 }"
        config = block("target", "http", hcl(url=sink.url, metadata_safe_mode=False) + rules) + FAILURE_FILE
        config += metadata_reporters(receiver.url, slow=options, slower=options, quick=options)
        process = daemon.start(config + "stats_receiver { buffer_sec = 1 }")

        def entries(path):
            return [one for report in reports_at(receiver, path) for one in report.get("invalidErrors", [])]

        wait_until(lambda: len(receiver.requests) >= 3)
        for numbers in (range(6), range(6, 12)):
            process.stdin.write("".join(f"{number}\n" for number in numbers).encode())
            process.stdin.flush()
            wait_until(lambda numbers=numbers: len(entries("quick")) == numbers.stop)
        released.set()
        wait_until(lambda: entries("slow") and entries("slower"))
    assert ["sample" in one for one in entries("quick")] == [True] * 12
    for path in ("slow", "slower"):
        assert [(one["count"], "sample" in one) for one in entries(path)] == [(1, True)] * 10 + [(1, False)] * 2


@pytest.mark.parametrize("name", ["webhook", "metadata_reporter"])
def test_each_try_ends_at_the_request_timeout(daemon, receiver, name):
    receiver.answer = lambda _: time.sleep(2) or 200
    process = daemon.start(
        reporter(name, receiver.url, request_timeout_in_millis=50) + "stats_receiver { buffer_sec = 1 }"
    )
    wait_until(lambda: re.search("failed to send .* event.*deadline exceeded", process.log()))


def test_by_default_an_answer_may_take_more_than_a_second(daemon, receiver):
    receiver.answer = lambda _: time.sleep(1.3) or 200
    daemon.run(reporter("metadata_reporter", receiver.url), b"one")
    assert len(receiver.requests) == 1


def test_a_setup_error_alerts_once_and_then_at_each_tick_until_it_is_cured(daemon, receiver):
    cured = threading.Event()
    with Receiver() as sink:
        sink.answer = lambda _: 200 if cured.is_set() else 403
        rules = 'response_rules {\n rule {\n type = "setup"\n http_codes = [403]\n }\n}\n'
        rules += "batching { max_batch_messages = 1 }"
        config = block("target", "http", hcl(url=sink.url) + rules) + QUICKLY
        process = daemon.start(config + reporter("webhook", receiver.url, heartbeat_interval_seconds=4))
        wait_until(lambda: receiver.requests)
        process.stdin.write(b"1\n2\n3\n")
        process.stdin.flush()
        wait_until(lambda: len(sink.requests) >= 6)
        assert kinds(receiver) == ["heartbeat", "alert"]
        wait_until(lambda: len(receiver.requests) == 3)
        cured.set()
        wait_until(lambda: kinds(receiver)[-1] == "heartbeat")
        assert daemon.finish(process).status == 0
    assert kinds(receiver)[:3] == ["heartbeat", "alert", "alert"]
    alert = posted(receiver)[1]["data"]
    assert (alert["message"], alert["tags"]) == (
        "response status: '403 Forbidden' with error details: 'Setup error'",
        {"team": "web"},
    )
    for document in posted(receiver):
        assert_matches_schema(document)


def test_stopping_for_a_write_error_alerts_past_a_stalled_heartbeat(daemon, receiver):
    receiver.answer = lambda request: time.sleep(10) if b"heartbeat" in request.body else 200
    done = daemon.run(scripted(["a"], target='answers = { a = ["fatal"] }') + reporter("webhook", receiver.url))
    assert [document["data"]["message"] for document in posted(receiver) if "message" in document["data"]] == [
        done.cause
    ]


def test_a_daemon_that_cannot_start_sends_no_heartbeat(daemon, receiver):
    done = daemon.run(block("source", "file", 'path = "absent"') + reporter("webhook", receiver.url))
    assert (done.status, receiver.requests) == (1, [])


@pytest.mark.parametrize("stalls", [False, True], ids=["absent", "stalled"])
def test_no_reporter_stops_the_flow(daemon, receiver, stalls):
    release = threading.Event()
    receiver.answer = lambda _: release.wait(60) and 200
    url = receiver.url if stalls else f"http://127.0.0.1:{free_port()}"
    done = daemon.run(all_reporters(url, f"127.0.0.1:{free_port()}", sentry_dsn(receiver)), b"one")
    release.set()
    assert (done.status, len(done.lines)) == (0, 1)
    assert ("not all sent" if stalls else "failed to send metadata event") in done.stderr


def test_a_look_up_that_hangs_holds_no_thread_of_the_flow(daemon):
    hang = "import socket, time\nsocket.getaddrinfo = lambda *_, **__: time.sleep(600)\n"
    (daemon.folder / "sitecustomize.py").write_text(hang)
    config = all_reporters("http://localhost:1", "localhost:1", "") + block("target", "file", 'path = "out"')
    process = daemon.start(config, env={"PYTHONPATH": str(daemon.folder)})
    wait_until(lambda: "failed to send heartbeat" in process.log())
    assert (daemon.finish(process, b"one", 30).status, (daemon.folder / "out").read_bytes()) == (0, b"one\n")


def test_sentry_gets_errors_at_any_log_level_and_mistakes_in_the_config(daemon, receiver):
    sentry = f'sentry {{ dsn = "{sentry_dsn(receiver)}" }}\nlog_level = "panic"\n'
    done = daemon.run(scripted(["a", "fail"], target='answers = { a = ["fatal"] }') + STEP + sentry)
    assert [event["message"] for event in sentry_events(receiver)] == ["Fatal write error detected", done.cause]
    assert len(done.stderr.splitlines()) == 1
    done = daemon.run(chain(step("js", script="function (")) + sentry)
    assert sentry_events(receiver)[-1]["message"] == f"Invalid config: {done.stderr.strip()}"


def test_json_logs(daemon):
    entries = [
        json.loads(text) for text in daemon.run('log_format = "json"\n' + FAILURE_FILE, b"1").stderr.splitlines()
    ]
    assert [(entry["level"], entry.get("name"), entry.get("kept")) for entry in entries] == [
        ("info", None, None),
        ("info", "Observer", None),
        ("info", None, 1),
        ("info", None, None),
    ]


def test_mistakes(daemon):
    config = """
        stats_receiver {
          use "datadog" {}
          buffer_sec = 0
        }
        sentry { dsn = "https://s3cret" }
        monitoring {
          webhook { endpoint = "ops.example/s3cret" }
          metadata_reporter {}
          server { address = "9090" }
        }
    """
    said = daemon.run(config).stderr
    for text in ("only stats receiver", "at least 1", "dsn: expected", "endpoint: expected", "is required", '":9000"'):
        assert text in said
    assert "s3cret" not in said
    assert "object of strings" in daemon.run(block("stats_receiver", "statsd", hcl(tags='{"a": 1}'))).stderr
    assert "statsd has no address" in daemon.run(block("stats_receiver", "statsd")).stderr


def test_statsd_and_alerts_speak_of_routes(daemon, statsd, receiver):
    down = block("target", "scripted", hcl(answers={"a": ["setup"]}))
    routes = route("ads", down) + route("lake", block("target", "silent"))
    quickly = "retry {\n setup { delay_ms = 300 }\n}\n"
    daemon.run(routes + quickly + all_reporters(receiver.url, statsd.address, "", 600), b"a")
    counts = {
        "target_success": 2,
        "route.ads.target_success": 1,
        "route.ads.target_failed": 1,
        "route.lake.target_success": 1,
    }
    assert counts.items() <= statsd.counts().items()
    (alert,) = [event["data"]["message"] for event in posted(receiver) if "message" in event["data"]]
    assert alert.startswith("the target of route ads: response status: 'E42'")
