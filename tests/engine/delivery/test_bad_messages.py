"""A message that a receiver always answers with 500, through the real command and behind each kind of source."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.support.command import FAILURE_FILE, block, chain, free_port, hcl, read_lines, use, wait_until

QUICKLY = "retry {\n transient { delay_ms = 20 }\n}\n"


@pytest.fixture
def target(receiver):
    receiver.answer = lambda request: 500 if b"poison" in request.body else 200
    return block("target", "http", hcl(url=receiver.url)) + FAILURE_FILE


def delivered(receiver):
    return [one for request in receiver.requests if b"poison" not in request.body for one in json.loads(request.body)]


def failed(daemon):
    return [json.loads(line)["data"]["payload"] for line in read_lines(daemon.folder / "failed-events.jsonl")]


def listen(daemon, name, config, options=""):
    address = f"127.0.0.1:{free_port()}"
    process = daemon.start(block("source", name, f'url = "{address}"\n{options}') + config)
    wait_until(lambda: "Listening" in process.log())
    return process, f"http://{address}/"


def test_from_sqs_it_is_no_crash_loop(daemon, receiver, target, moto):
    queue = moto.new_queue()
    moto.send(queue, [b'"poison"', *(b"%d" % number for number in range(39))])
    process = daemon.start(moto.use("source", "sqs", queue_name=queue) + target + QUICKLY)
    wait_until(lambda: failed(daemon) and len(set(delivered(receiver))) == 39)
    process.terminate()
    assert (daemon.finish(process).status, failed(daemon), list(moto.receive(queue))) == (0, ['"poison"'], [])


def test_five_behind_a_listener_do_not_take_the_write_slots(daemon, receiver, target):
    _, url = listen(daemon, "http", target + QUICKLY)
    with ThreadPoolExecutor(5) as threads:
        bad = []
        for number in range(5):
            bad.append(threads.submit(requests.post, url, f'"poison {number}"'))
            wait_until(lambda number=number: any(b"poison %d" % number in one.body for one in receiver.requests))
        wait_until(lambda: requests.post(url, "1").status_code == 202 and len(failed(daemon)) == 5)
        assert [answer.result().status_code for answer in bad] == [202] * 5


def test_invalid_after_max_works_behind_a_listener(daemon, target):
    _, url = listen(
        daemon, "http", target + QUICKLY.replace("{ delay_ms = 20 }", "= { delay_ms = 5, invalid_after_max = true }")
    )
    assert (requests.post(url, '"poison"').status_code, failed(daemon)) == (202, ['"poison"'])


def test_a_stalled_chain_bounds_the_requests_that_a_collector_takes(daemon):
    steps = chain(use("python", 'script_path = "stall.py"'))
    script = "from snowbridge_py.plugin import RetryLaterError\ndef main(message):\n raise RetryLaterError"
    (daemon.folder / "stall.py").write_text(script)
    limits = "engine { max_in_flight_bytes = 100000 }\n"
    _, url = listen(daemon, "collector", steps + FAILURE_FILE + limits, "ack_timeout_ms = 10")
    with requests.Session() as session:
        answers = [session.get(f"{url}i?e=pv&page={'x' * 5000}").text for _ in range(60)]
    assert answers[25:] == ["too many messages are in flight"] * 35
