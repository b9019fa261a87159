"""Marked secrets and personal values, every kind of error, and every place that an operator's tools read."""

import json

import pytest

from tests.support.command import FAILURE_FILE, block, chain, free_port, hcl, read_lines, step, use, wait_until
from tests.support.events import entity, line
from tests.support.receiver import Receiver
from tests.support.reporters import all_reporters, probe, sentry_dsn, sentry_events

SECRET, PERSON = "zq-secret", "zq-person"
MASKING = (
    f'filters {{\n transform {{\n salt = "{SECRET}"\n fields = {{ network_userid = {{ strategy = "hash" }} }}\n }}\n}}'
)
JS = f"""
    const key = "{SECRET}";
    function main(input) {{
      if (input.Data.startsWith("throw")) throw new Error(input.Data + key);
      while (input.Data.startsWith("loop"));
      return input;
    }}
"""
PYTHON = f"""
import os
def main(message, key="{SECRET}"):
    if message.data.startswith(b"raise"):
        raise KeyError(message.data, key)
    if message.data.startswith(b"crash"):
        os.abort()
    return message
"""
JQ = f'if .app_id == "jq" then error(.user_id + "{SECRET}") else {{app_id, user_id, se_label}} end'
STEPS = chain(
    use("opensnowcat", MASKING),
    step("spEnrichedSetPk", atomic_field="user_id"),
    step("js", script=JS, timeout_sec=1),
    step("python", script_path="step.py"),
    step("jq", jq_command=JQ, snowplow_mode=True),
)
ANSWERS = {"invalid": 400, "setup": 401, "throttle": 429, "transient": 500, "hang-up": None, "fatal": 410}
RULES = "".join(
    f'rule {{\n type = "{kind}"\n http_codes = [{ANSWERS[kind]}]\n}}\n'
    for kind in ("invalid", "setup", "throttle", "fatal")
)
GIVE_UP = "{\n delay_ms = 1\n max_attempts = 2\n invalid_after_max = true\n}\n"
EVENTS = [
    *(line(app_id=kind, user_id=PERSON) for kind in ["fine", "throw", "loop", "raise", "crash", "jq", *ANSWERS][:-1]),
    line(user_id=PERSON, se_label=PERSON * 1000),
    line(user_id=PERSON, br_viewwidth=PERSON),
    line(user_id=PERSON, contexts=f'{{"{PERSON}'),
    line(user_id=PERSON, contexts=[entity(PERSON, {}, PERSON)]),
    PERSON.encode() + b"\xff",
]


def answer(request):
    status = next((status for kind, status in ANSWERS.items() if kind.encode() in request.body), 200)
    return status and (status, request.body + str(request.headers).encode())


def assert_nothing_leaks(log, receiver, statsd, *others):
    posts = [request.body.decode() for request in receiver.requests if "envelope" not in request.path]
    events = [json.dumps(event) for event in sentry_events(receiver)]
    assert (bool(posts), bool(events), bool(statsd.lines())) == (True, True, True)
    for text in [log, *posts, *events, *statsd.lines(), *others]:
        assert "zq-" not in text
    assert '"vars"' not in "".join(events)


@pytest.fixture
def reporters(receiver, statsd):
    url = receiver.url.replace("//", f"//ops:{SECRET}@") + f"/{SECRET}?key={SECRET}"
    return all_reporters(url, statsd.address, sentry_dsn(receiver, SECRET)) + 'log_level = "debug"\n'


@pytest.mark.slow
def test_errors_of_steps_and_of_the_target(daemon, receiver, statsd, reporters):
    (daemon.folder / "step.py").write_text(PYTHON)
    with Receiver() as sink:
        sink.answer = answer
        receiver.answer_in_turn(*[500] * 7)
        options = hcl(
            url=sink.url.replace("//", f"//user:{SECRET}@") + f"/in?key={SECRET}",
            headers={"X-Key": SECRET},
            batching={"max_batch_messages": 1, "max_message_bytes": 5000},
        )
        target = block("target", "http", options + f"response_rules {{\n{RULES}}}")
        retries = f"retry {{\n transient {GIVE_UP} throttle {GIVE_UP} setup {GIVE_UP}}}\n"
        process = daemon.start(STEPS + target + retries + FAILURE_FILE + reporters, env={"TOKEN": SECRET})
        process.stdin.write(b"\n".join([*EVENTS, b""]))
        process.stdin.flush()
        wait_until(lambda: len(read_lines(daemon.folder / "failed-events.jsonl")) == len(EVENTS) - 1, 60)
        probes = [probe(process, path)[1] for path in ("/metrics", "/ready", "/health")]
        done = daemon.finish(process, line(app_id="fatal", user_id=PERSON))
    assert "410 Gone" in done.cause
    assert sum(PERSON in json.dumps(record) for record in done.failures) == len(EVENTS) - 2  # one is base64
    assert_nothing_leaks(done.stderr, receiver, statsd, *probes)


@pytest.mark.parametrize("fault", ["bug in a plugin", "oauth2", "kafka"])
@pytest.mark.slow
def test_errors_that_stop_the_run(daemon, receiver, statsd, reporters, fault):
    nowhere = f"127.0.0.1:{free_port()}"
    tokens = {f"oauth2_{name}": SECRET for name in ("client_id", "client_secret", "refresh_token")}
    sasl = {"enable_sasl": True, "sasl_username": "user", "sasl_password": SECRET}
    target = {
        "bug in a plugin": block("target", "scripted", f'answers = {{ "{PERSON}" = ["raise", "raise"] }}'),
        "oauth2": block(
            "target", "http", hcl(url=f"http://{nowhere}", oauth2_token_url=f"http://{nowhere}?{SECRET}", **tokens)
        ),
        "kafka": block("target", "kafka", hcl(brokers=nowhere, topic_name="t", **sasl)),
    }[fault]
    retries = "retry {\n transient {\n delay_ms = 1\n max_attempts = 1\n }\n}\n"
    done = daemon.run(target + retries + reporters, f'"{PERSON}"'.encode())
    assert done.status == 1
    assert_nothing_leaks(done.stderr, receiver, statsd)
