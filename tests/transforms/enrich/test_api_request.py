import json
import random
import threading

import pytest

from tests.support.command import free_port, read_lines, wait_until
from tests.support.enrichments import (
    NO_CACHE,
    derived,
    put_api,
    run_enrich,
    send_payloads,
    start_enrich,
)
from tests.support.events import entity, wrap
from tests.support.payloads import post, put_schema

pytestmark = pytest.mark.slow

FOUND = (200, b'{"profile": {"tier": 2, "spent": 19.90}}')


@pytest.fixture(autouse=True)
def _schemas(daemon):
    put_schema(daemon.folder / "iglu", "com.shop/profile", {"properties": {"tier": {"type": "integer"}}})
    put_schema(daemon.folder / "iglu", "com.shop/basket", {})


def users(*names):
    return post(*({"uid": name} for name in names))


@pytest.mark.parametrize("ignore", [False, True])
def test_answers_and_errors(daemon, folder, receiver, ignore):
    put_api(folder, f"{receiver.url}/users/{{{{ user }}}}", ignoreOnError=ignore)
    answers = {"ann+lee": FOUND, "bob": (200, b"{}"), "eve": (200, b"<p>"), "odd": (200, b'{"profile": {"tier": "x"}}')}
    receiver.answer = lambda request: answers.get(request.path[7:], 404)
    done = run_enrich(daemon, users("ann lee", "bob", "cy", "eve", "odd", "", "ann lee"))

    found = [derived(event, "profile") for event in done.events]
    assert found == [{"tier": 2, "spent": 19.9}, *[None] * (4 if ignore else 1), {"tier": 2, "spent": 19.9}]
    assert b"19.90" in done.lines[0]
    errors = [row[0]["message"]["error"] for row in done.rows[:-1]]
    said = ["the answer has nothing at $.profile", "status 404", "the answer is not JSON of at most 50 levels"]
    assert (errors, done.rows[-1][0]["error"]["dataReports"][0]["path"]) == ([] if ignore else said, "$.tier")
    assert len(receiver.requests) == 5
    assert receiver.requests[0].headers["Authorization"] == "Basic cmVhZGVyOnMzY3JldA=="


def test_an_events_text_stays_text(daemon, folder, receiver):
    put_api(folder, f"{receiver.url}/users/{{{{user}}}}?q={{{{user}}}}")
    receiver.answer = lambda request: FOUND
    done = run_enrich(daemon, users("../a?b=c&d#{{user}}%2F é", "..", "."))
    encoded = "..%2Fa%3Fb%3Dc%26d%23%7B%7Buser%7D%7D%252F+%C3%A9"
    assert ([one.path for one in receiver.requests], len(done.events)) == ([f"/users/{encoded}?q={encoded}"], 3)


def test_inputs_from_entities_go_into_a_body(daemon, folder, receiver):
    basket = {"field": "contexts", "schemaCriterion": "iglu:com.shop/basket/jsonschema/1-*-*"}
    paths = {"skus": "$.items[*].sku", "total": "$.total", "first": "$.items[0]", "gift": "$.gift"}
    inputs = [{"key": key, "json": basket | {"jsonPath": path}} for key, path in paths.items()]
    put_api(
        folder, receiver.url, method="PUT", inputs=[*inputs, {"key": "visit", "pojo": {"field": "domain_sessionidx"}}]
    )
    receiver.answer = lambda request: FOUND
    data = {"items": [{"sku": "a"}, {"sku": "b"}], "total": 1.5, "gift": None}
    items = [{"vid": "3", "co": wrap([entity("com.shop/basket", one)])} for one in (data, {"total": 1})]
    assert [bool(derived(event, "profile")) for event in run_enrich(daemon, post(*items)).events] == [True, False]
    (request,) = receiver.requests
    assert json.loads(request.body) == {
        "skus": "a,b",
        "total": "1.5",
        "first": '{"sku":"a"}',
        "gift": "null",
        "visit": "3",
    }


def test_keys_are_asked_at_the_same_time_within_the_bound(daemon, folder, receiver):
    put_api(folder, f"{receiver.url}/{{{{user}}}}", timeout=30_000)
    together, open_at_once = threading.Barrier(8), []

    def answer(request):
        arrived = len(receiver.requests)
        together.wait(30)
        open_at_once.append(arrived - len(open_at_once))
        return FOUND

    receiver.answer = answer
    done = run_enrich(daemon, *(users(f"u{at}") for at in range(40)), max_api_requests=8)
    assert (len(done.events), len(receiver.requests), max(open_at_once)) == (40, 40, 8)


@pytest.mark.parametrize("outage", [500, 503, 429, None])
def test_an_outage_makes_no_bad_row(daemon, folder, receiver, outage):
    put_api(folder, f"{receiver.url}/{{{{user}}}}")
    receiver.answer = lambda request: outage
    process = start_enrich(daemon, users("ann", "bob"))
    wait_until(lambda: sum(one.path == "/ann" for one in receiver.requests) >= 5)
    receiver.answer = lambda request: FOUND
    done = daemon.finish(process)
    assert (done.stdout.count(b'"tier":2'), done.failures) == (2, [])
    assert "service is down, so its batch waits: api-request" in done.stderr
    assert "ann" not in done.stderr


@pytest.mark.parametrize("failure", [500, None])
def test_a_key_that_always_fails_stalls_no_other_even_if_it_comes_first(daemon, folder, receiver, failure):
    put_api(folder, f"{receiver.url}/{{{{user}}}}")
    receiver.answer = lambda request: {"/bad": failure, "/worse": failure, "/ann": FOUND}.get(request.path, 404)
    process = start_enrich(daemon, users("bad"))
    wait_until(lambda: read_lines(daemon.folder / "failed-events.jsonl"))
    send_payloads(process, users("worse", "ann", "bad"))
    done = daemon.finish(process)
    assert (done.stdout.count(b'"tier":2'), len(done.failures)) == (1, 3)
    assert "while other keys are answered" in json.dumps(done.failures[0])


def test_a_key_that_is_always_throttled_fails_alone_and_a_limit_on_all_fails_none(daemon, folder, receiver):
    put_api(folder, f"{receiver.url}/{{{{user}}}}")
    receiver.answer = lambda request: 429 if request.path == "/bad" else FOUND
    done = run_enrich(daemon, users("ann", "bad", "bob"))
    assert (len(done.events), len(done.rows)) == (2, 1)
    receiver.answer = lambda request: 429 if len(receiver.requests) % 2 else FOUND
    assert len(run_enrich(daemon, users("ann", "bob", "cy"), max_api_requests=1).events) == 3


def test_a_proxy_does_not_get_the_password(daemon, folder, receiver):
    put_api(folder, "https://api.test/{{user}}", ignoreOnError=True)
    receiver.answer = lambda request: 502
    daemon.environment["HTTPS_PROXY"] = receiver.url
    run_enrich(daemon, users("ann"))
    assert (receiver.requests[0].method, "Basic" in str(receiver.requests[0].headers)) == ("CONNECT", False)


def test_no_key_is_made_up_for_a_request_that_may_write(daemon, folder, receiver):
    put_api(folder, f"{receiver.url}/{{{{user}}}}", method="PUT")
    receiver.answer_in_turn(500, 500, then=FOUND)
    assert len(run_enrich(daemon, users("ann")).events) == 1
    assert {request.path for request in receiver.requests} == {"/ann"}


def test_a_service_that_fails_at_random_fails_no_event(daemon, folder, receiver):
    put_api(folder, f"{receiver.url}/{{{{user}}}}")
    dice = random.Random(1)
    receiver.answer = lambda request: 500 if dice.random() < 0.3 else FOUND
    done = run_enrich(daemon, users(*map(str, range(150))))
    assert (len(done.events), done.rows) == (150, [])


def test_a_key_that_is_refused_nine_times_while_others_pass_gets_its_result(daemon, folder, receiver):
    put_api(folder, f"{receiver.url}/{{{{user}}}}")
    unlucky = iter([500] * 9)
    receiver.answer = lambda request: next(unlucky, FOUND) if request.path == "/bob" else FOUND
    done = run_enrich(daemon, users("ann", "bob"))
    assert (len(done.events), done.rows, list(unlucky)) == (2, [], [])


def test_a_service_that_fails_every_second_request_fails_no_event(daemon, folder, receiver):
    put_api(folder, f"{receiver.url}/{{{{user}}}}")
    receiver.answer = lambda request: 502 if len(receiver.requests) % 2 else FOUND
    done = run_enrich(daemon, users("ann"))
    assert (len(done.events), done.rows) == (1, [])


def test_a_bad_key_fails_at_a_service_that_also_fails_at_random(daemon, folder, receiver):
    put_api(folder, f"{receiver.url}/{{{{user}}}}")
    dice = random.Random(1)
    receiver.answer = lambda request: 500 if request.path == "/bad" or dice.random() < 0.4 else FOUND
    done = run_enrich(daemon, users("bad", *map(str, range(20))), max_api_requests=1)
    assert (len(done.events), len(done.rows)) == (20, 1)


@pytest.mark.parametrize(("status", "enriched"), [(503, 2), (404, 1)])
def test_the_last_good_result_outlasts_an_outage_but_not_a_deletion(daemon, folder, receiver, status, enriched):
    put_api(folder, f"{receiver.url}/{{{{user}}}}", cache={"size": 5, "ttl": 0})
    receiver.answer_in_turn(FOUND, then=status)
    process = start_enrich(daemon, users("ann"))
    wait_until(lambda: read_lines(process.out))
    send_payloads(process, users("ann"))
    done = daemon.finish(process)
    assert (done.stdout.count(b'"tier":2'), len(done.failures), len(receiver.requests)) == (enriched, 2 - enriched, 2)


def test_a_first_key_that_fails_for_its_emoji_stalls_nothing(daemon, folder, receiver):
    put_api(folder, f"{receiver.url}/{{{{user}}}}")
    receiver.answer = lambda request: 500 if "%" in request.path else FOUND
    assert len(run_enrich(daemon, users("bob😀")).rows) == 1


def test_ignore_on_error_never_waits(daemon, folder, receiver):
    put_api(folder, f"http://127.0.0.1:{free_port()}/{{{{user}}}}", ignoreOnError=True)
    assert len(run_enrich(daemon, users("ann")).events) == 1
    put_api(folder, f"{receiver.url}/{{{{user}}}}", timeout=50, ignoreOnError=True, cache=NO_CACHE)
    never = threading.Event()
    receiver.answer = lambda request: never.wait(5) and None
    done = run_enrich(daemon, users(*map(str, range(500))), max_api_requests=8)
    assert (len(done.events), len(receiver.requests) < 100) == (500, True)
