import re
import uuid

import pytest

from tests.support.command import DATA_ONLY, block, free_port, hcl, route
from tests.support.receiver import Receiver, Stall

TEST = {"request_body": '{ "é": {{ . }}', "expected_status_code": 400}


def target(url, **options):
    return block("target", "http", hcl(url=url, connection_test=TEST, **options))


def result(daemon, config):
    done = daemon.run(config, b"1\n", "--connection-test")
    assert (done.status, done.stderr) == (0, "")
    (report,) = done.objects
    return report


def test_a_refusal_is_reported_in_one_line_without_secrets(daemon, receiver):
    receiver.answer = lambda request: (403, b"hunter2")
    report = result(daemon, target(receiver.url.replace("//", "//me:hunter2@") + "/in?key=hunter2"))
    assert uuid.UUID(report.pop("id")).version == 4
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", report.pop("timestamp"))
    data = {"host": f"{receiver.url}/in", "complete": False, "messages": ["status 403 Forbidden"]}
    assert report == {
        "name": "snowbridge:http-target-connection-check",
        "version": 1,
        "emittedBy": "snowbridge",
        "data": data | {"tags": {}, "attempts": 1},
    }
    (request,) = receiver.requests
    assert (request.path, request.headers["Authorization"]) == ("/in?key=hunter2", "Basic bWU6aHVudGVyMg==")


def test_the_body_goes_as_it_is_and_only_the_status_is_read(daemon, receiver):
    receiver.answer = lambda request: Stall(b"HTTP/1.1 400 Bad Request\r\nContent-Length: 9\r\n\r\n")
    rules = {"rule": [{"type": "fatal", "http_codes": [400]}]}
    config = target(receiver.url, gzip=True, template="x{{ . }}", headers={"X-Key": "k"}, response_rules=rules)
    # The source's port is taken, so opening it would fail.
    config += block("source", "http", hcl(url=receiver.url.removeprefix("http://")))
    data = result(daemon, config + route("other", target(f"{receiver.url}/other")))["data"]
    (request,) = receiver.requests
    assert (data["complete"], data["messages"], request.path) == (True, [], "/")
    assert request.body.decode() == TEST["request_body"]
    sent = [request.headers[name] for name in ("X-Key", "Content-Type", "Content-Encoding")]
    assert sent == ["k", "application/json", None]


@pytest.mark.parametrize(("status", "message"), [(200, "status 200 OK"), (401, "status 401 Unauthorized")])
def test_any_other_status_fails_and_is_not_tried_again(daemon, receiver, status, message):
    receiver.answer = lambda request: status
    with Receiver() as server:
        server.answer = lambda request: (200, b"access_token=a")
        data = result(daemon, target(receiver.url, oauth_client={"client_id": "id", "token_url": server.url}))["data"]
    assert (data["complete"], data["messages"]) == (False, [message])
    assert [request.headers["Authorization"] for request in receiver.requests] == ["Bearer a"]


def test_no_answer_and_no_token(daemon, receiver):
    closed = f"http://127.0.0.1:{free_port()}"
    assert result(daemon, target(closed))["data"]["messages"] == [
        f'request failed: Post "{closed}": connection refused'
    ]
    data = result(daemon, target(receiver.url, oauth_client={"client_id": "id", "token_url": closed}))["data"]
    assert re.fullmatch("request failed: .*oauth2: cannot fetch token.*", *data["messages"])
    assert (data["complete"], receiver.requests) == (False, [])


@pytest.mark.parametrize(
    ("config", "error"),
    [
        (target("nowhere"), "expected a URL"),
        (target("http://127.0.0.1:1").replace("request_body", "x"), '"request_body" is required'),
        (block("target", "http", hcl(url="http://127.0.0.1:1")), "has no block connection_test"),
        (DATA_ONLY, 'this one is "stdout"'),
        (route("only", target("http://127.0.0.1:1")), "top-level target"),
    ],
)
def test_what_cannot_be_tested(daemon, config, error):
    done = daemon.run(config, b"", "--connection-test")
    assert (done.status, done.stdout, error in done.stderr) == (1, b"", True)


def test_a_run_ignores_the_block(daemon, receiver):
    assert daemon.run(target(receiver.url), b"1").status == 0
    assert [request.body for request in receiver.requests] == [b"[1]"]
