"""What the receiver's answers do to each message, counted at the receiver."""

import asyncio
import json

import pytest

from snowbridge_py.plugin import ACCEPTED, Failure, FatalError, HttpUrl, Message, Refused, Retry
from snowbridge_py.targets.http.rules import Items, ResponseRule, ResponseRules
from snowbridge_py.targets.http.settings import HttpTargetSettings
from snowbridge_py.targets.http.target import HttpTarget
from tests.support.command import FAILURE_FILE, block, chain, hcl, step
from tests.support.receiver import Receiver

# A test that waits even once runs out of time.
NO_WAITS = "retry { transient = { delay_ms = 1000000, max_attempts = 1 } }\n"
THOUSAND_AT_ONCE = {"max_batch_messages": 1000}
BAD = range(37, 1000, 100)
GOOD = [number for number in range(1000) if number not in BAD]
NAMING = {"type": "invalid", "http_codes": [201, 400], "items": ".errors[]?", "others": "delivered"}


@pytest.fixture
def post(daemon, receiver):
    def post(lines, *rules, rest=NO_WAITS, **options):
        target = block("target", "http", hcl(url=receiver.url, response_rules={"rule": rules}, **options))
        (daemon.folder / "in").write_text("".join(f"{one}\n" for one in lines))
        with (daemon.folder / "in").open("rb") as file:
            return daemon.finish(daemon.start(target + FAILURE_FILE + rest, stdin=file))

    return post


@pytest.fixture
def write(receiver):
    """The outcomes of one write, in words."""

    async def outcomes(messages, rules, **options):
        rules = [ResponseRule(**rule | {"items": Items.from_text(rule.get("items", ""))}) for rule in rules]
        settings = HttpTargetSettings(url=HttpUrl(receiver.url), response_rules=ResponseRules(rule=rules), **options)
        target = HttpTarget(settings, "target")
        await target.open()
        try:
            return await target.write(messages)
        finally:
            await target.close()

    def write(answer, *rules, keys=(None, None), **options):
        receiver.answer = answer if callable(answer) else lambda request: answer
        messages = [Message(b"%d" % number, key=key) for number, key in enumerate(keys)]
        return list(map(in_words, asyncio.run(outcomes(messages, rules, **options))))

    return write


def in_words(outcome):
    match outcome:
        case Retry(answered=True):
            return "answered"
        case Retry():
            return outcome.retry_class
        case Refused():
            return "invalid" if outcome.is_certain else "refused"
        case Failure():
            return "failed"
    assert outcome is ACCEPTED
    return "stored"


def failed(done):
    return sorted(int(record["data"]["payload"]) for record in done.failures)


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        *[(status, "refused") for status in (400, 413, 422)],
        *[(status, "answered") for status in (302, 403, 404, 500, 502)],
        *[(status, "transient") for status in (None, 408, 503, 504)],
        *[((status, b"", {"Retry-After": "1"}), "transient") for status in (413, 500)],
        (429, "throttle"),
        (401, "setup"),
    ],
)
def test_the_defaults(write, answer, outcome):
    assert write(answer) == [outcome] * 2


def test_an_error_of_the_token_server_says_nothing_of_the_messages(write, receiver):
    assert write(400, oauth2_client_id="a", oauth2_token_url=receiver.url) == ["transient"] * 2


@pytest.mark.parametrize(
    ("answer", "rule", "outcome"),
    [
        (500, {"type": "invalid"}, "invalid"),
        (500, {"type": "invalid", "halve": False}, "failed"),
        ((200, b"no"), {"type": "invalid", "body": "no"}, "failed"),
        (None, {"type": "invalid"}, "failed"),
        (500, {"type": "setup"}, "setup"),
    ],
)
def test_a_rule_halves_only_if_nothing_was_stored(write, answer, rule, outcome):
    assert write(answer, {"http_codes": [0, 200, 500]} | rule) == [outcome] * 2


@pytest.mark.parametrize("rules", [[], [{"type": "invalid", "http_codes": [400], "body": "bad event"}]])
def test_ten_bad_messages_in_a_batch_of_a_thousand_fail_alone(post, receiver, rules):
    stored = []

    def answer(request):
        numbers = json.loads(request.body)
        if bad := [number for number in numbers if number in BAD]:
            return 400, b"bad event %d" % bad[0]
        stored.extend(numbers)
        return 200

    receiver.answer = answer
    done = post(range(1000), *rules, batching=THOUSAND_AT_ONCE)
    assert (done.status, sorted(stored), failed(done)) == (0, GOOD, list(BAD))
    assert all(r["data"]["failure"]["errors"][0].endswith(f"event {r['data']['payload']}") for r in done.failures)
    assert len(receiver.requests) < 300  # Halving takes about 150, and the number of retests depends on timing.


def naming(stored, status, most=None):
    """A receiver that lists the bad messages. With 400, it then stores nothing."""

    def answer(request):
        numbers = json.loads(request.body)
        errors = [{"index": at, "why": f"private {n}."} for at, n in enumerate(numbers) if n in BAD][:most]
        if not errors or status == 201:
            stored.extend(number for number in numbers if number not in BAD)
        return (status, json.dumps({"errors": errors}).encode()) if errors else (201, b"{}")

    return answer


def test_a_201_that_lists_the_refused_items_gives_each_its_own_outcome(post, receiver):
    receiver.answer = naming(stored := [], 201)
    done = post(range(1000), NAMING, batching=THOUSAND_AT_ONCE)
    assert (done.status, stored, failed(done), len(receiver.requests)) == (0, GOOD, list(BAD), 1)
    for record, error in zip(done.failures, done.errors, strict=True):
        assert (error.count("private"), f"private {record['data']['payload']}." in error) == (1, True)
    assert "private" not in done.stderr


@pytest.mark.parametrize(("most", "requests"), [(None, 2), (1, 11)])
def test_the_others_are_sent_again_whole_without_waits_or_attempts(post, receiver, most, requests):
    receiver.answer = naming(stored := [], 400, most)
    done = post(range(1000), NAMING | {"items": ".errors[]?.index", "others": "retry"}, batching=THOUSAND_AT_ONCE)
    assert (done.status, stored, failed(done), len(receiver.requests)) == (0, GOOD, list(BAD), requests)
    assert "private" not in done.stderr + "".join(done.errors)


def test_the_only_other_message_does_not_fail(post, receiver):
    receiver.answer = naming(stored := [], 400)
    done = post([BAD[0], 1], NAMING | {"others": "retry"})
    assert (done.status, stored, failed(done)) == (0, [1], [BAD[0]])


@pytest.mark.parametrize(
    ("status", "errors", "changes", "outcomes"),
    [
        (201, [1, 1.0, {"index": 1}], {}, ["stored", "failed"]),
        (201, [], {}, ["stored"] * 2),
        (400, [], {}, ["refused"] * 2),
        (400, [0], {}, ["failed", "stored"]),
        (201, [0], {"type": "throttle"}, ["throttle", "stored"]),
        (400, [0], {"type": "setup", "others": "retry"}, ["setup"] * 2),
        (201, [], {"type": "fatal"}, ["stored"] * 2),
        *[(201, [0, index], {}, ["transient"] * 2) for index in (2, -1, 0.5, "1", True, None, {}, [1], 10**30)],
        (400, [2], {}, ["answered"] * 2),
        (400, [2], {"halve": False}, ["transient"] * 2),
        *[(201, [], {"items": text}, ["transient"] * 2) for text in ("0, error", "nan", "0, last(repeat(1))")],
        (201, ["A"], {"items": 'def at: 1; .errors[] | select(test("a"; "i")) | at # why'}, ["stored", "failed"]),
    ],
)
def test_items(write, status, errors, changes, outcomes):
    assert write((status, json.dumps({"errors": errors}).encode()), NAMING | changes) == outcomes


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        (b"", "transient"),
        (b"<html>", "transient"),
        (b"[" * 100_000, "transient"),
        (b'{"errors": [0], "more": "%b"}' % (b"x" * 2**20), "transient"),
        (b'{"errors": [0], "deep": %b}' % (b"[" * 400 + b"]" * 400), "failed"),
        (b'\xef\xbb\xbf{"errors": [0], "echo": "\xff \\ud83d"}', "failed"),
    ],
    ids=["empty", "html", "too deep", "too long", "deep", "odd text"],
)
def test_items_needs_json(write, body, outcome):
    assert write((201, body), NAMING)[0] == outcome


@pytest.mark.parametrize("status", [401, 429, 503])
def test_an_unreadable_response_of_an_outage_says_nothing_of_the_messages(write, status):
    assert write((status, b"<html>"), NAMING | {"http_codes": [status]}) == ["transient"] * 2


def test_a_rule_whose_items_name_nothing_leaves_the_response_to_the_next(write):
    rules = [NAMING | {"type": "throttle", "items": ".busy[]?"}, NAMING]
    assert write((201, b'{"errors": [1]}'), *rules) == ["stored", "failed"]


def test_a_fatal_rule_stops_for_one_item(write):
    with pytest.raises(FatalError):
        write((201, b'{"errors": [1]}'), NAMING | {"type": "fatal"})


def test_an_error_of_the_program_is_logged_without_the_response(post, receiver):
    receiver.answer = lambda request: (201, b'{"errors": "private"}')
    done = post([1], NAMING | {"items": ".errors[]"}, rest="retry { transient = { delay_ms = 1, max_attempts = 1 } }")
    assert "items ended with an error" in done.cause
    assert "private" not in done.stderr


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"items": '"hunter2" | nope'}, "items: nope/0 is not defined"),
        ({"others": ""}, "items needs others"),
        ({"items": "", "body": "no"}, "others needs items"),
        ({"http_codes": [0]}, "status 0 stands for none"),
        ({"halve": True}, "never for a 2xx"),
    ],
)
def test_mistakes_in_a_rule(post, changes, error):
    done = post([], {name: value for name, value in (NAMING | changes).items() if value})
    assert (done.status, done.stderr.count("\n")) == (1, 1)
    assert error in done.stderr
    assert "hunter2" not in done.stderr


def test_a_request_has_one_key_and_a_message_without_one_goes_alone(post, receiver):
    users = ["a", "b", "", "a", "", "b", "a"]
    script = "function main({Data}) { const [n, key] = JSON.parse(Data); return {Data: `${n}`, PartitionKey: key} }"
    done = post(map(json.dumps, enumerate(users)), rest=chain(step("js", script=script)), group_by_key=True)
    assert done.status == 0, done.stderr
    assert sorted(json.loads(request.body) for request in receiver.requests) == [[0, 3, 6], [1, 5], [2], [4]]


def test_each_key_has_its_own_attempts_and_its_own_answer(post, receiver):
    receiver.answer = lambda request: (429, b"quota of 3") if request.body == b"[3]" else 200
    spent = "retry {\n throttle {\n delay_ms = 1\n invalid_after_max = true\n }\n}\n"
    done = post(map(str, range(50)), rest=spent, group_by_key=True)
    assert ([record["data"]["payload"] for record in done.failures], done.totals["kept"]) == (["3"], 49)


@pytest.fixture
def tokens():
    with Receiver() as server:
        server.answer = lambda request: (200, b"access_token=t%d" % len(server.requests))
        server.options = {"oauth2_client_id": "a", "oauth2_token_url": server.url}
        yield server


def test_each_revoked_token_is_replaced_at_once_for_all_its_requests(post, receiver, tokens):
    def answer(request):
        return 401 if int(request.headers["Authorization"][-1]) <= json.loads(request.body)[0] // 20 else 200

    receiver.answer = answer
    setup = "retry { setup = { delay_ms = 1000000 } }"
    done = post(range(60), rest=setup, batching={"max_batch_messages": 1}, **tokens.options)
    assert (done.status, done.totals["kept"], len(tokens.requests)) == (0, 60, 3)


def test_a_receiver_that_refuses_every_token_causes_one_renewal(post, receiver, tokens):
    receiver.answer = lambda request: 401
    setup = "retry { setup = { delay_ms = 1, max_attempts = 6 } }"
    done = post(range(20), rest=setup, batching={"max_batch_messages": 1}, **tokens.options)
    assert "401 Unauthorized Setup error" in done.cause
    assert (len(tokens.requests), done.failures) == (2, [])
