import json
import os
import pty
import re
from collections import Counter
from unittest.mock import Mock

import pytest
from prometheus_client.parser import text_string_to_metric_families

from snowbridge_py.engine.flow.tapping import Attached, Wish
from snowbridge_py.monitoring.cause_alerts import CauseAlerts
from snowbridge_py.monitoring.cause_counts import MOST_CAUSES, MOST_WITH_AN_APP_ID, QUIET_SECONDS, CauseCounts
from snowbridge_py.snowplow.causes import HIDDEN_NAME, Cause
from snowbridge_py.snowplow.row_causes import cause_of_row
from snowbridge_py.snowplow.stored_records import stored_cause
from tests.support.command import DATA_ONLY, FAILURE_FILE, block, chain, hcl, read_lines, route, step, wait_until
from tests.support.enrichments import enrich_steps, send_payloads
from tests.support.events import assert_matches_schema, entity, wrap
from tests.support.payloads import SP, post, put_schema
from tests.support.receiver import Receiver
from tests.support.reporters import probe

ORDER = "iglu:com.acme/order/jsonschema/1-0-0"
SCHEMA = {
    "type": "object",
    "properties": {
        "items": {"type": "array", "items": {"properties": {"price": {"type": "number"}}, "required": ["price"]}},
        "shares": {"additionalProperties": {"type": "number"}},
    },
    "additionalProperties": False,
}


def monitoring(webhook=""):
    return f'monitoring {{\n server {{ address = "127.0.0.1:0" }}\n webhook {{ endpoint = "{webhook}" }}\n}}\n'


def series(process, name):
    families = text_string_to_metric_families(probe(process, "/metrics")[1])
    return [(one.labels, one.value) for family in families for one in family.samples if one.name == name]


def failures_once(process, count):
    wait_until(lambda: sum(value for _, value in series(process, "snowbridge_failures_total")) == count)
    return series(process, "snowbridge_failures_total")


def stored_counts(daemon):
    found = map(stored_cause, read_lines(daemon.folder / "failed-events.jsonl"))
    return Counter(one.cause.id for one in found if not one.is_later_part)


def order(data, name="com.acme/order", **parameters):
    return {"aid": "shop-ios", "co": wrap([entity(name, data)])} | parameters


def row(app_id="shop", user="", path="$.a"):
    report = {"message": f"{path}: wrong", "path": path, "keyword": "type", "targets": []}
    payload = {"enriched": {"app_id": app_id}, "raw": {"parameters": [{"name": "uid", "value": user}]}}
    failure = {"messages": [{"schemaKey": ORDER, "error": {"dataReports": [report]}}]}
    return json.dumps({"schema": "x/schema_violations/x", "data": {"failure": failure, "payload": payload}}).encode()


def test_bad_rows_are_named_everywhere_and_what_a_visitor_planted_nowhere(daemon, receiver):
    put_schema(daemon.folder / "iglu", "com.acme/order", SCHEMA)
    process = daemon.start(chain(enrich_steps(daemon.folder)) + DATA_ONLY + FAILURE_FILE + monitoring(receiver.url))
    events = [order({"items": [{"price": 1}] * (number % 3) + [{"price": "zqann"}]}) for number in range(20)]
    events += [
        order({"items": [{}]}),
        order({"shares": {"zqann": "x"}}),
        order({"zqann": 1}),
        order({}, "com.zqann/zqann"),
        order([], aid="zqann@example.com"),
        order([], aid="zqann", uid="ZqAnn@example.com"),
        order({}, co="zqann"),
        order({}, co=json.dumps(entity(f"{SP}/contexts", "zqann", "1-0-4915112345678"))),
        order({}, co=json.dumps(entity("com.zqann/wrapper", []))),
        order({}, p="zqann"),
    ]
    send_payloads(process, post(*events), b"zqann")
    found = failures_once(process, 31)
    metrics, done = probe(process, "/metrics")[1], daemon.finish(process)

    by_rule = {(one.get("path"), one["rule"], one["app_id"]): n for one, n in found if one.get("schema") == ORDER}
    assert by_rule == {
        ("$.items[*].price", "type", "shop-ios"): 20,
        ("$.items[*].price", "required", "shop-ios"): 1,
        ("$.shares.*", "type", "shop-ios"): 1,
        ("$", "additionalProperties", "shop-ios"): 1,
        ("$", "type", HIDDEN_NAME): 2,
    }
    assert stored_counts(daemon) == {labels["cause"]: count for labels, count in found}
    said = f"schema_violations: $.items[*].price breaks the rule type of {ORDER}, app_id shop-ios"
    assert sum(map(int, re.findall(re.escape(said) + r'".* count=(\d+)', done.stderr))) == 20
    alerts = [json.loads(request.body) for request in receiver.requests if b"/alert/" in request.body]
    assert [said in alert["data"]["message"] for alert in alerts].count(True) == 1
    assert_matches_schema(alerts[0])
    assert not re.search("zqann|4915112345678", metrics + done.stderr + str(alerts), re.IGNORECASE)


@pytest.mark.parametrize("record_format", ["snowplow", "event_forwarding"])
def test_a_stored_record_has_the_cause_of_its_failure_even_in_parts(daemon, receiver, record_format):
    receiver.answer = lambda _: (400, b"zqann; format 2; failed at step 9 (zqann)")
    rules = 'response_rules {\n rule {\n type = "invalid"\n http_codes = [400]\n }\n}\n'
    target = block("target", "http", hcl(url=receiver.url, metadata_safe_mode=False) + rules)
    small = block("target", "stdout", "batching { max_message_bytes = 5 }")
    config = route("ads", target, step("jq", jq_command="{n: (.n + 1)}")) + route("small", small) + monitoring()
    config += block("failure_target", "file", 'path = "failed-events.jsonl"\nbatching { max_message_bytes = 1500 }')
    process = daemon.start(config + f'failure_parser {{ format = "{record_format}" }}\n')
    process.stdin.write(b'{"n": 1}\n{"n": "zqann", "m": "%s"}\n' % (b"x" * 3000))
    process.stdin.flush()
    found = failures_once(process, 4)
    assert len(daemon.finish(process).failures) > 4
    assert {(one["route"], one["step"], one["kind"]) for one, _ in found} == {
        ("ads", "step 1 (jq)", "step_error"),
        ("ads", "target", "target_error"),
        ("small", "target", "size_violation"),
    }
    assert stored_counts(daemon) == {labels["cause"]: count for labels, count in found}
    assert ("HTTP 400 Bad Request" in str(found), "zqann" in str(found)) == (True, False)


def test_a_failure_counts_while_its_archive_file_is_open(daemon):
    archive = block("failure_target", "archive", 'url = "failed"')
    process = daemon.start(chain(step("base64Decode")) + archive + monitoring())
    process.stdin.write(b"!\n")
    process.stdin.flush()
    failures_once(process, 1)
    assert ({"outcome": "failed"}, 0) in series(process, "snowbridge_messages_total")


def test_an_expired_token_shows_in_the_log_the_metrics_and_a_tap_that_comes_later(daemon, tmp_path_factory):
    daemon.environment["TMPDIR"] = str(tmp_path_factory.mktemp("t"))
    with Receiver() as sink:
        sink.answer = lambda _: (401, b"zqann")
        process = daemon.start(route("ads", block("target", "http", hcl(url=sink.url))) + monitoring())
        process.stdin.write(b"{}\n")
        process.stdin.flush()
        ((labels, is_waiting),) = wait_until(lambda: series(process, "snowbridge_waiting"))
        tap = daemon.start(None, "tap")
        (told,) = daemon.run(None, b"", "tap", "--failures", "-n", "1").objects
        wait_until(lambda: "Messages wait for the target of route ads: HTTP 401 Unauthorized" in tap.log())
    assert (labels["reason"], labels["kind"], is_waiting) == ("HTTP 401 Unauthorized", "setup", 1)
    assert told == labels | {"description": "HTTP 401 Unauthorized", "waiting": True}
    said = "route ads did not take a write: HTTP 401 Unauthorized. Retrying, and after 5 attempts the daemon stops."
    assert (said in process.log(), "zqann" in process.log()) == (True, False)


def test_a_tap_is_told_at_once_when_a_target_waits_for_another_cause():
    stream = Mock(**{"is_closing.return_value": False, "transport.get_write_buffer_size.return_value": 0})
    tap, writes = Attached(Wish(), stream), []
    for reason in ("HTTP 503", "HTTP 503", "HTTP 401"):
        stream.reset_mock()
        tap.show_wait(Cause(step="target", kind="transient", reason=reason))
        writes.append(any(name.startswith("write") for name, *_ in stream.method_calls))
    assert writes == [True, False, True]


def test_run_on_a_terminal_has_a_line_for_each_route_and_a_last_line_that_adds_up(daemon):
    ours, theirs = pty.openpty()
    config = route("a", DATA_ONLY) + route("b", block("target", "silent"))
    assert daemon.finish(daemon.start(config, "run", stderr=theirs), b"1\n2\n").status == 0
    os.close(theirs)
    text = ""
    while "unacknowledged" not in text:
        text += os.read(ours, 65536).decode()
    os.close(ours)
    assert re.findall(r"Route (\w): 2 written, 0 failed, 0 waiting", text) == ["a", "b"]
    assert ("Observer" in text, "kept=4" in text) == (False, True)
    assert text.splitlines()[-1].endswith('successfully" acknowledged=2 read=2 unacknowledged=0')


@pytest.mark.parametrize(
    "app_id",
    ["ann@example.com", "user-48213", "+4915112345678", "192.0.2.7", "Ann Lee", "aGVsbG8gdGhlcmUgQW5u", "a" * 21, "é"],
)
def test_an_app_id_that_is_not_plain_words_is_hidden(app_id):
    assert cause_of_row(row(app_id)).app_id == HIDDEN_NAME


@pytest.mark.parametrize("app_id", ["shop", "com.acme.ShopApp", "web_v2", "shop-iOS"])
def test_a_usual_app_id_is_shown(app_id):
    assert cause_of_row(row(app_id, user="ann")).app_id == app_id


def test_the_path_in_a_row_of_enrich_loses_keys_that_look_like_data():
    paths = [cause_of_row(row(path=path)).path for path in ("$.by.ann@example.com", "$.by.48213.total", "$.a[12].b")]
    assert paths == ["$.by.*", "$.by.*.total", "$.a[*].b"]


def violation(number, app_id=""):
    return Cause(step="enrich", kind="schema_violations", path=f"$.{number}", app_id=app_id)


def test_made_up_app_ids_neither_grow_the_table_nor_crowd_out_a_real_cause():
    counts = CauseCounts()
    for number in range(5000):
        counts.add(violation(0, f"app{number}"), 0)
    assert len(counts.by_cause) == MOST_WITH_AN_APP_ID + 1
    assert counts.add(violation(1, "shop"), 1) == violation(1, HIDDEN_NAME)
    for number in range(5000):
        counts.add(violation(number), 2)
    assert len(counts.by_cause) == MOST_CAUSES + 1
    assert counts.add(violation(2, "shop"), 2 + QUIET_SECONDS) == violation(2, "shop")
    assert (len(counts.by_cause), counts.total) == (1, 10_002)


MASKING = step("opensnowcat", filters={"transform": {"fields": {"app_id": {"strategy": "redact"}}}})
KEEPING = step("keep", fields=["event_id"])


@pytest.mark.parametrize(
    ("first", "second", "shown"),
    [
        ([], [MASKING], HIDDEN_NAME),
        ([], [step("scrub", patterns={"zq[a-z]+": "redact"}, salt="s" * 32)], HIDDEN_NAME),
        ([KEEPING], [KEEPING], HIDDEN_NAME),
        ([step("scrub", detect={"email": "redact"})], [KEEPING], "zqann"),
    ],
    ids=["a rule", "a pattern", "kept nowhere", "not masked"],
)
def test_an_app_id_that_the_config_masks_is_in_no_cause(daemon, receiver, first, second, shown):
    routes = route("a", block("target", "silent"), *first) + route("b", block("target", "silent"), *second)
    put_schema(daemon.folder / "iglu", "com.acme/order", SCHEMA)
    process = daemon.start(chain(enrich_steps(daemon.folder)) + routes + FAILURE_FILE + monitoring(receiver.url))
    send_payloads(process, post(order([], aid="zqann")))
    ((labels, _),) = failures_once(process, 1)
    told = probe(process, "/status")[1] + daemon.finish(process).stderr + str([one.body for one in receiver.requests])
    assert (labels["app_id"], "zqann" in told) == (shown, shown == "zqann")


def test_replay_takes_the_id_of_a_cause_whose_app_id_the_daemon_hid(daemon):
    put_schema(daemon.folder / "iglu", "com.acme/order", SCHEMA)
    config = chain(enrich_steps(daemon.folder), MASKING) + DATA_ONLY + FAILURE_FILE
    process = daemon.start(config + monitoring())
    send_payloads(process, post(order([]), order([], aid="shop-web"), order({"items": [{}]})))
    (cause,) = [labels["cause"] for labels, count in failures_once(process, 3) if count == 2]
    daemon.finish(process)
    (daemon.folder / "failed-events.jsonl").rename(daemon.folder / "records")
    put_schema(daemon.folder / "iglu", "com.acme/order", {})
    done = daemon.run(config, b"", "replay", "records", "--cause", cause)
    assert (done.status, len(done.lines)) == (0, 2), done.stderr


def test_masking_that_a_reload_adds_removes_the_app_ids_already_counted():
    counts = CauseCounts()
    counts.add(violation(0, "jane.doe"), 0)
    counts.hide_app_ids(True)
    counts.add(violation(0, "jane.doe"), 1)
    assert (list(counts.by_cause), counts.total) == ([violation(0, HIDDEN_NAME)], 2)


def test_a_cause_alerts_when_it_is_new_and_when_it_jumps_but_not_while_it_is_steady():
    counts, alerts, told = CauseCounts(), CauseAlerts(0), {}
    for second in range(4000):
        for _ in range(20 if second >= 3000 else 1):
            counts.add(violation(0, "shop" if second >= 3000 else f"app{second % 20}"), second)
        if second in (5, 6):
            counts.add(violation(second), second)
        if text := alerts.next_alert(counts.by_cause.values(), second):
            told[second] = text
    first, second, third = told
    assert (first, second, told[second].count("New at enrich"), 3000 < third < 3060) == (0, 60, 2, True)
    assert re.search(r"Up from 60\.\d to 3\d\d a minute at enrich: .*app_id shop", told[third])
