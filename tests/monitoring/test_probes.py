import time
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from snowbridge_py.monitoring.counters import Counters
from snowbridge_py.monitoring.status import Status, TargetStatus
from snowbridge_py.support.outage import outage
from tests.support.command import FAILURE_FILE, block, chain, hcl, route, use, wait_until
from tests.support.events import line
from tests.support.journal import GATED, ROLES
from tests.support.reporters import probe

SERVER = 'monitoring {\n server { address = "127.0.0.1:0" }\n}\n'
RULES = """
    filters {
      drop = { app_id = { contains = ["bot"] } }
      transform { fields = { user_id = { strategy = "redact" }, "com.acme.user.emial" = { strategy = "redact" } } }
    }
"""


def metrics(process):
    families = list(text_string_to_metric_families(probe(process, "/metrics")[1] + "\n"))
    assert all(family.name.startswith("snowbridge_") for family in families)
    samples = [sample for family in families for sample in family.samples]
    return {" ".join([s.name.removeprefix("snowbridge_"), *s.labels.values()]): s.value for s in samples}


def send(process, *lines):
    process.stdin.write(b"".join(text + b"\n" for text in lines))
    process.stdin.flush()


def test_metrics(daemon):
    process = daemon.start(SERVER + chain(use("opensnowcat", RULES)) + GATED + FAILURE_FILE)
    wait_until(lambda: probe(process, "/ready") == (200, "idle"))
    assert (probe(process, "/health"), probe(process, "/other")[0]) == ((200, "ok"), 404)
    send(process, line(app_id="bot"), line(user_id="ann"), line(app_id="a"), b"broken")
    wait_until(lambda: metrics(process)["messages_acknowledged_total"] == 2)
    waiting = metrics(process)
    assert (waiting["messages_in_flight"], waiting["state flowing"], waiting["state idle"]) == (2, 1, 0)
    assert waiting["bytes_in_flight"] > 260
    assert 0 < waiting["source_lag_seconds"] < metrics(process)["source_lag_seconds"]
    (daemon.folder / "open").touch()
    wait_until(lambda: metrics(process)["messages_total kept"] == 2)
    found = metrics(process)
    assert found["step_seconds_total opensnowcat 1"] > 0
    assert {
        "messages_read_total": 4,
        "messages_total filtered": 1,
        "messages_total failed": 1,
        "bytes_in_flight": 0,
        "step_messages_total opensnowcat kept 1": 2,
        "step_messages_total opensnowcat filtered 1": 1,
        "step_messages_total opensnowcat failed 1": 1,
        "rule_matches_total opensnowcat drop app_id 1": 1,
        "rule_matches_total opensnowcat redact user_id 1": 1,
        "rule_matches_total opensnowcat redact com.acme.user.emial 1": 0,
        "write_seconds_count target": 1,
        "write_seconds_bucket +Inf target": 1,
        "write_seconds_bucket 0.001 target": 0,
    }.items() <= found.items()


def test_metrics_and_readiness_speak_of_routes(daemon):
    down = block("target", "scripted", hcl(answers={"a": ["setup"]}))
    routes = route("ads", down, use("scripted")) + route("lake", block("target", "silent"))
    process = daemon.start(SERVER + chain(use("scripted", "obeys = false")) + routes)
    send(process, b"a", b"fail b")
    stuck = (503, "stuck: the target of route ads keeps failing: E42 scripted refusal")
    wait_until(lambda: probe(process, "/ready") == stuck and metrics(process)["messages_total failed"])
    assert {
        "messages_total kept": 2,
        "write_failed_messages_total target": 1,
        "route_messages_total kept lake": 2,
        "route_messages_total kept ads": 0,
        "route_bytes_total lake": len(b"a" + b"fail b"),
        "route_bytes_total ads": 0,
        "route_messages_total failed ads": 1,
        "route_messages_in_flight ads": 1,
        "route_retries_total setup ads": 1,
        "route_stuck ads": 1,
        "route_stuck lake": 0,
        "step_messages_total scripted kept 1": 2,
        "step_messages_total scripted failed ads 2": 1,
    }.items() <= metrics(process).items()


def test_lag_is_that_of_the_oldest_message_in_flight(daemon):
    process = daemon.start(SERVER + GATED)
    send(process, b"old")
    wait_until(lambda: metrics(process)["source_lag_seconds"] > 1)
    send(process, b"new")
    wait_until(lambda: metrics(process)["messages_read_total"] == 2)
    assert metrics(process)["source_lag_seconds"] > 1


@pytest.mark.slow
def test_a_failing_target_fails_readiness_but_not_health(daemon, receiver):
    receiver.answer = lambda _: 502
    retries = "retry {\n transient {\n delay_ms = 100\n max_attempts = 0\n }\n}\n"
    process = daemon.start(SERVER + block("target", "http", hcl(url=receiver.url)) + retries)
    send(process, b"1")
    wait_until(lambda: receiver.requests)
    assert probe(process, "/ready") == (200, "flowing")
    wait_until(
        lambda: probe(process, "/ready") == (503, "stuck: the target keeps failing: 502 Bad Gateway Transient error")
    )
    assert (probe(process, "/health")[0], metrics(process)["retries_total transient target"] > 4) == (200, True)
    receiver.answer = lambda _: 200
    wait_until(lambda: probe(process, "/ready") == (200, "flowing"))


@pytest.mark.slow
def test_a_source_that_cannot_be_reached_is_not_idle(daemon, moto):
    process = daemon.start(SERVER + moto.use("source", "sqs", queue_name=(queue := moto.new_queue())))
    wait_until(lambda: probe(process, "/ready") == (200, "idle"))
    with moto.outage():
        wait_until(lambda: f'stuck: the SQS queue "{queue}" cannot be reached' in probe(process, "/ready")[1])
    moto.send(queue, [b"one"])
    wait_until(lambda: probe(process, "/ready") == (200, "flowing"))


def test_a_drain_is_not_ready(daemon):
    process = daemon.start(SERVER + GATED)
    send(process, b"1")
    wait_until(lambda: probe(process, "/ready") == (200, "flowing"))
    process.terminate()
    wait_until(lambda: probe(process, "/ready") == (503, "stopping"))
    assert probe(process, "/health")[0] == 200


def test_a_taken_port_stops_the_start(daemon, receiver):
    assert "cannot listen on" in daemon.run(SERVER.replace(":0", f":{receiver.server_port}")).cause


@pytest.fixture
def running(monkeypatch):
    """For verdicts at times that a test cannot wait for."""
    monkeypatch.setattr(outage, "noted_at", float("-inf"))
    counters = Counters([])
    target, *others = (TargetStatus(role) for role in ROLES)
    status = Status(counters)
    status.routes, status.others = {"default": target}, {one.name: one for one in others}
    status.phase = "running"
    clock = [time.monotonic()]
    monkeypatch.setattr(time, "monotonic", lambda: sum(clock))
    status.wait = lambda seconds: clock.append(seconds) or time.monotonic()
    status.reading()
    return status, counters, time.monotonic()


def test_only_a_write_that_never_ends_fails_health(running):
    status, counters, now = running
    counters.backlogs = [SimpleNamespace(messages=1)]
    assert status.verdict(now + 61) == ("stuck", "the chain has passed on nothing for 61 s")
    status.routes["default"].writes_began.append(now)
    assert (status.verdict(now + 61), status.hung(now + 599)) == (
        ("stuck", "a write to the target has taken 61 s"),
        None,
    )
    assert status.hung(now + 601) == "a write to the target has not ended in 600 s"


def test_messages_that_linger_are_not_stuck(running):
    status, counters, now = running
    counters.backlogs, status.routes["default"].linger_seconds = [SimpleNamespace(messages=1)], 120
    assert (status.verdict(now + 179).state, status.verdict(now + 181).state) == ("flowing", "stuck")


def fail(status):
    status.routes["default"].failed(("", "down"), setup=False)


def test_a_batch_that_fails_while_others_are_written_alerts_but_leaves_the_replica_ready(running):
    status, counters, now = running
    counters.backlogs = [SimpleNamespace(messages=1)]
    fail(status)
    (target := status.routes["default"]).is_retrying, target.troubled_since = True, now
    target.succeeded()
    assert not target.needs_alert(status.wait(50))
    now = status.wait(20)
    assert target.needs_alert(now)
    assert status.verdict(now) == ("flowing", "but one batch for the target has failed for 70 s")
    fail(status)
    assert status.verdict(status.wait(11)).state == "stuck"


def test_a_replica_that_gave_up_is_ready_again_but_alerts_until_the_target_answers(running):
    status, _, _ = running
    for _ in range(3):
        fail(status)
        now = status.wait(40)
    assert (status.verdict(now).state, status.routes["default"].needs_alert(now)) == ("idle", True)
    status.routes["default"].answered()
    fail(status)
    assert (status.verdict(now).state, status.routes["default"].needs_alert(now)) == ("idle", False)


@pytest.mark.parametrize(("needs_traffic", "state"), [(True, "flowing"), (False, "stuck")])
def test_a_parked_message_alerts_but_never_keeps_its_witnesses_from_a_listener(running, needs_traffic, state):
    status, counters, now = running
    counters.backlogs = [SimpleNamespace(messages=1)]
    target = status.routes["default"] = TargetStatus("target", needs_traffic=needs_traffic)
    target.parked, target.troubled_since = 1, now
    for _ in range(3):
        now = status.wait(25)
        fail(status)
    assert (status.verdict(now).state, target.needs_alert(now)) == (state, True)
