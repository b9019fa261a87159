"""Routes, through the real command."""

import json

import pytest

from tests.support.command import (
    DATA_ONLY,
    FAILURE_FILE,
    block,
    chain,
    hcl,
    read_lines,
    route,
    step,
    use,
    wait_until,
)
from tests.support.events import columns_of, line
from tests.support.journal import Journal

FILTER_FILE = block("filter_target", "file", 'path = "filtered"')
QUICKLY = "retry {\n transient { delay_ms = 10 }\n}\n"


def to_file(name):
    return block("target", "file", hcl(path=name))


def keeps(app):
    return step("spEnrichedFilter", atomic_field="app_id", regex=app, filter_action="keep")


def source(messages, options=""):
    return block("source", "scripted", hcl(messages=messages) + options)


@pytest.fixture
def written(daemon):
    return lambda name: read_lines(daemon.folder / name)


def test_each_route_gets_every_message_and_none_sees_anothers_changes(daemon, written):
    (daemon.folder / "edit.py").write_text(
        "def main(m):\n m.event['user_id'] = None\n m.event.contexts.clear()\n m.attributes['a'] = 'b'\n return m"
    )
    events = [
        line(app_id=app, user_id="ann", contexts=[{"schema": "iglu:a/b/jsonschema/1-0-0", "data": {}}]) for app in "xyz"
    ]
    config = chain(keeps("x|y")) + route("bare", to_file("bare"), step("python", script_path="edit.py"))
    config += route("ads", to_file("ads"), keeps("x"), step("jq", snowplow_mode=True, jq_command="{user_id}"))
    done = daemon.run(config + route("lake", to_file("lake"), use("opensnowcat")) + DATA_ONLY, b"\n".join(events))
    assert (done.status, done.lines, written("lake"), written("ads")) == (
        0,
        events[:2],
        events[:2],
        [b'{"user_id":"ann"}'],
    )
    assert ["user_id" in columns_of(event) for event in written("bare")] == [False, False]
    assert done.totals == {"read": 3, "kept": 7, "filtered": 1, "failed": 0, "unacknowledged": 0}


def test_without_a_top_level_target_nothing_goes_to_stdout(daemon, written):
    assert (daemon.run(route("one", to_file("one")), b"a").stdout, written("one")) == (b"", [b"a"])


def test_only_what_every_route_filters_goes_to_the_filter_target_as_it_left_the_shared_steps(daemon, written):
    config = chain(step("spEnrichedToJson")) + route("x", to_file("x"), step("opensnowcat"), keeps("x"))
    config += route("y", to_file("y"), keeps("y")) + FILTER_FILE
    daemon.run(config, b"\n".join(line(app_id=app) for app in "xyz"))
    assert (written("x"), written("y")) == ([line(app_id="x")], [b'{"app_id":"y"}'])
    assert written("filtered") == [b'{"app_id":"z"}']


@pytest.mark.parametrize("word", ["fail", "die"])
def test_a_failure_in_one_route_spares_the_others_and_names_its_place(daemon, written, word):
    config = chain(use("scripted", 'obeys = false\nsuffix = "!"')) + route("ads", to_file("ads"), use("scripted"))
    done = daemon.run(config + route("lake", to_file("lake")), f"a\n{word} b".encode())
    assert (written("ads"), written("lake")) == ([b"a!"], [b"a!", f"{word} b!".encode()])
    (record,) = done.failures
    assert "failed at step 2 (scripted) of route ads #" in record["data"]["failure"]["errors"][2]


def test_a_route_that_is_down_fills_its_budget_and_then_holds_the_source(daemon, written):
    journal = Journal(daemon.folder)
    config = source(["m"], "repeat = 500\nper_read = 10") + route("up", to_file("up"))
    config += route("down", block("target", "scripted", 'gate = "open"')) + "engine { max_in_flight_messages = 50 }"
    process = daemon.start(config)
    wait_until(lambda: len(written("up")) >= 50)
    assert (len(journal["read"]), journal["ack"]) == (50, [])
    (daemon.folder / "open").touch()
    assert daemon.finish(process).status == 0
    assert len(written("up")) == len(journal["target"]) == len(set(journal["ack"])) == len(journal["ack"]) == 500


def test_a_route_has_its_own_retries_and_stops_the_run_when_they_are_spent(daemon, written):
    down = block("target", "scripted", hcl(answers={"a": ["transient"] * 9}))
    own = "retry {\n transient {\n delay_ms = 1\n max_attempts = 2\n }\n}\n"
    config = source(["a"], 'then = "wait"') + route("up", to_file("up")) + route("down", down, extra=own)
    done = daemon.run(config + "retry {\n transient { max_attempts = 0 }\n}\n")
    assert "the target of route down failed: 3 writes failed" in done.cause
    assert (written("up"), Journal(daemon.folder)["ack"]) == ([b"a"], [])


def test_a_step_that_may_mask_on_any_route_keeps_failures_out_of_stdout(daemon):
    config = route("ads", to_file("ads"), step("jq", jq_command="del(.user)")) + route("lake", to_file("lake"))
    done = daemon.run(config, b"ann@example.com")
    assert (done.stdout, len(done.failures)) == (b"", 1)
    assert 'failure_target { use "file"' in daemon.run(source([]) + config).stderr


@pytest.mark.parametrize(
    ("config", "error"),
    [
        ('route "a" {}', 'the route "a" needs a block target'),
        ("route {}", 'write this block as route "<name>"'),
        (route("a b", DATA_ONLY), "at most 40 letters"),
        (route("a", DATA_ONLY) * 2, 'there is already a route "a"'),
        (route("default", DATA_ONLY) + DATA_ONLY, "the top-level target"),
        (route("a", DATA_ONLY, "worker_pool = 2"), "in the top-level transform"),
        (route("a", DATA_ONLY + FAILURE_FILE), "move this block to the top level"),
        (route("a", DATA_ONLY + "tranform {}\n"), 'did you mean "transform"'),
        (route("a", to_file("failed-events.jsonl"), use("scripted")), "cannot share the target's file"),
    ],
    ids=range(9),
)
def test_mistakes(daemon, config, error):
    done = daemon.run(config, b"", "validate")
    assert (done.status, error in done.stderr) == (1, True)


def refusing_bad_messages(receiver):
    received = []
    receiver.answer = lambda request: (
        500 if b"bad" in request.body else received.extend(json.loads(request.body)) or 200
    )
    return received


def test_one_message_that_always_gets_a_500_goes_to_the_failure_target_by_default(daemon, receiver):
    received, numbers = refusing_bad_messages(receiver), [b"%d" % number for number in range(299)]
    lines = [*numbers[:137], b'"bad"', *numbers[137:], b""]
    done = daemon.run(block("target", "http", hcl(url=receiver.url)) + FAILURE_FILE, b"\n".join(lines))
    assert (done.status, sorted(received)) == (0, list(range(299)))
    assert [record["data"]["payload"] for record in done.failures] == ['"bad"']


def test_an_outage_in_mid_run_fails_nothing(daemon, receiver):
    receiver.answer = lambda _: 200 if len(receiver.requests) < 3 else 500
    config = block("target", "http", hcl(url=receiver.url)) + FAILURE_FILE + QUICKLY
    done = daemon.run(config, b"".join(b"%d\n" % number for number in range(300)))
    assert (done.status, done.failures, len(receiver.requests) <= 2 + 5 * 6) == (1, [], True)


def test_with_no_step_no_message_object_is_made(daemon):
    (daemon.folder / "sitecustomize.py").write_text(
        "import snowbridge_py.plugin.message, snowbridge_py.plugin.columnar, snowbridge_py.connectors.files.lines\n"
        "import sys\nfor name, module in list(sys.modules.items()):\n"
        " if name.endswith(('.columnar', '.lines')): module.Message = None"
    )
    for config in (DATA_ONLY, ""):
        done = daemon.run(config, b"a\r\n\nb\nc" * 1000, env={"PYTHONPATH": str(daemon.folder)})
        assert (done.status, len(done.lines)) == (0, 2001)
    done = daemon.run(
        block("target", "scripted") + QUICKLY,
        b"a",
        env={"PYTHONPATH": f"{daemon.folder}:{daemon.environment['PYTHONPATH']}"},
    )
    assert "TypeError" in done.stderr  # a target that asks for them shows that the trap works
