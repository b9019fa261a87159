"""Receivers that refuse some messages, through the real command and behind each kind of source."""

import json
import random
import time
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
    wait_until(lambda: len(set(delivered(receiver))) == 39)
    for number in range(39, 42):
        moto.send(queue, [b"%d" % number])
        wait_until(lambda number=number: number in delivered(receiver))
    wait_until(lambda: failed(daemon))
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


class Api:
    """It stores the numbers of a request, unless `status_for` them is not 200."""

    def __init__(self, receiver, status_for):
        self.stored, self.requests, self.target = [], receiver.requests, block("target", "http", hcl(url=receiver.url))

        def answer(request):
            if (status := status_for(numbers := json.loads(request.body))) == 200:
                self.stored += numbers
            return status

        receiver.answer = answer


def refusing(bad, status=400):
    return lambda numbers: 200 if bad.isdisjoint(numbers) else status


def lines(numbers):
    return b"".join(b"%d\n" % number for number in numbers)


def failed_numbers(daemon):
    return sorted(map(int, failed(daemon)))


def post_all(url, count):
    with requests.Session() as session:
        for start in range(0, count, 50):
            assert session.post(url, lines(range(start, start + 50))).status_code == 202


BUFFER = 'buffer { path = "spool" }\n'


def test_a_run_of_bad_messages_behind_a_buffer_holds_up_none_of_the_rest(daemon, receiver):
    api = Api(receiver, refusing(bad := set(range(500, 1000))))
    process, url = listen(daemon, "http", BUFFER + api.target + FAILURE_FILE)
    post_all(url, 3000)
    wait_until(lambda: len(api.stored) + len(failed(daemon)) == 3000, 60)
    process.terminate()
    assert (daemon.finish(process).totals["buffered"], failed_numbers(daemon)) == (0, sorted(bad))
    assert sorted(api.stored) == sorted(set(range(3000)) - bad)


@pytest.mark.slow
def test_two_bad_messages_in_a_hundred_cost_few_requests(daemon, receiver):
    api = Api(receiver, refusing(bad := set(random.Random(0).sample(range(20_000), 400))))
    done = daemon.run(api.target + FAILURE_FILE, lines(range(20_000)))
    assert (done.status, failed_numbers(daemon)) == (0, sorted(bad))
    assert sorted(api.stored) == sorted(set(range(20_000)) - bad)
    assert len(api.requests) <= 15 * 20_000 / 50


def test_the_size_that_a_receiver_takes_is_learnt(daemon, receiver):
    api = Api(receiver, lambda numbers: 413 if len(numbers) > 20 else 200)
    done = daemon.run(api.target + FAILURE_FILE, lines(range(20_000)))
    assert (done.status, done.failures, sorted(api.stored)) == (0, [], list(range(20_000)))
    assert len(api.requests) < 1.35 * 20_000 / 20


@pytest.mark.slow
def test_a_shard_that_restarts_fails_nothing(daemon, receiver):
    is_down, back_at = refusing(set(range(7, 5000, 50)), 500), time.monotonic() + 20
    api = Api(receiver, lambda numbers: is_down(numbers) if time.monotonic() < back_at else 200)
    _, url = listen(daemon, "http", BUFFER + api.target + FAILURE_FILE)
    post_all(url, 5000)
    wait_until(lambda: len(api.stored) + len(failed(daemon)) == 5000, 90)
    assert (failed(daemon), sorted(api.stored)) == ([], list(range(5000)))


@pytest.mark.parametrize("count", [2, 50, 51, 1001])
def test_a_job_behind_a_buffer_ends_well_if_its_last_message_is_refused(daemon, receiver, count):
    api = Api(receiver, refusing({count - 1}))
    done = daemon.run(BUFFER + api.target + FAILURE_FILE, lines(range(count)))
    assert (done.status, failed_numbers(daemon), sorted(api.stored)) == (0, [count - 1], list(range(count - 1)))


def test_a_job_behind_a_buffer_ends_if_all_is_refused_and_the_next_run_delivers_it(daemon, receiver):
    config = BUFFER + Api(receiver, lambda numbers: 400).target + FAILURE_FILE + QUICKLY
    done = daemon.run(config, lines(range(300)))
    assert ('a response rule of type "invalid"' in done.cause, done.failures) == (True, [])
    api = Api(receiver, lambda numbers: 200)
    assert (daemon.run(config).status, sorted(api.stored)) == (0, list(range(300)))


def test_a_key_that_expires_during_a_halving_fails_no_good_message(daemon, receiver):
    usual, is_mended = refusing(bad := set(range(7, 3000, 50))), False
    api = Api(receiver, lambda numbers: usual(numbers) if len(receiver.requests) < 60 or is_mended else 400)
    process, url = listen(daemon, "http", BUFFER + api.target + FAILURE_FILE + QUICKLY)
    post_all(url, 3000)
    wait_until(lambda: "accepts nothing" in process.log())
    is_mended = True
    wait_until(lambda: requests.post(url, "-1") and len(set(api.stored) - {-1}) + len(failed(daemon)) == 3000)
    assert failed_numbers(daemon) == sorted(bad)


@pytest.mark.parametrize("batching", [{}, {"max_batch_messages": 1, "max_concurrent_batches": 1}])
def test_a_request_with_a_bad_message_succeeds_before_its_sender_gives_up(daemon, receiver, batching):
    api = Api(receiver, refusing({2}, 500))
    target = block("target", "http", hcl(url=receiver.url, batching=batching))
    _, url = listen(daemon, "http", target + FAILURE_FILE, "ack_timeout_ms = 4000")
    assert requests.post(url, lines(range(3))).status_code == 202
    assert (sorted(api.stored), failed_numbers(daemon)) == ([0, 1], [2])
