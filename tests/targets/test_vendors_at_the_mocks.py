"""What each answer of a vendor does to the events, through the real command, counted at the vendor's mock."""

import base64
import json
import math
import subprocess
import time
import urllib.request

import pytest

from tests.support.command import FAILURE_FILE, free_port, read_lines, route, wait_until
from tests.support.vendors import VENDORS, Amplitude, Braze, Ga4, Meta, Mixpanel
from tests.support.vendors.events import (
    DEVICE,
    MILLIS,
    event_id,
    failed_ids,
    ids,
    page_view,
    page_views,
    purchase,
    send,
    start_sending,
    tstamp,
)
from tests.support.vendors.meta import error as meta_error
from tests.support.vendors.vendor import KEY, answer

pytestmark = pytest.mark.slow

ALL = list(VENDORS.values())
BAD = range(37, 1000, 100)
GOOD = [number for number in range(1000) if number not in BAD]
KEY_SPELLINGS = (KEY, base64.b64encode(f"{KEY}:".encode()).decode().rstrip("="))


@pytest.fixture
def mock(vendor):
    with vendor() as server:
        yield server


def each(*vendors):
    return pytest.mark.parametrize("vendor", vendors)


def dislike(mock, numbers):
    disliked = set(ids(numbers))
    mock.dislikes = lambda event: mock.id_of(event) in disliked


def outcome(mock, done):
    return sorted(mock.stored_ids), failed_ids(done)


def meta(code, status=400, **more):
    return answer(status, meta_error(code, f"Cannot use {KEY}", **more))


def coded(status, **more):
    return answer(status, {"code": status, "error": f"Cannot use {KEY}", **more})


def braze(status, **more):
    return answer(status, {"message": f"Cannot use {KEY}", **more})


def braze_error(index, array="events"):
    return {"type": f"Not valid for {KEY}", "input_array": array, "index": index}


@pytest.mark.parametrize(
    ("vendor", "manner"),
    [
        *[(vendor, None) for vendor in (Meta, Amplitude, Mixpanel, Braze)],
        (Amplitude, "names_only_the_first"),
        (Braze, "errors_are_fatal"),
    ],
)
def test_ten_refused_events_of_a_thousand_fail_alone_and_without_a_wait(daemon, mock, manner):
    if manner:
        setattr(mock, manner, True)
    dislike(mock, BAD)
    # Braze counts purchases apart from events, so both kinds are among the good and the bad.
    done = send(daemon, mock, [(page_view if number % 3 else purchase)(number) for number in range(1000)])
    assert outcome(mock, done) == (ids(GOOD), ids(BAD))


@each(Ga4)
def test_ten_events_of_a_thousand_that_google_would_alter_in_silence_fail_before_they_are_sent(daemon, mock):
    times = {number: tstamp(MILLIS - 72 * 3_600_000 * (number in BAD)) for number in range(1000)}
    lines = [page_view(number, derived_tstamp=at, user_id=f"user-{number % 7}") for number, at in times.items()]
    done = send(daemon, mock, lines)
    assert outcome(mock, done) == (ids(GOOD), ids(BAD))
    assert all(event["user_id"] == f"user-{int(mock.id_of(event)[-4:]) % 7}" for event in mock.stored)


@each(*ALL)
def test_a_bad_key_fails_no_event_and_shows_nowhere(daemon, mock):
    mock.key = "another"
    if isinstance(mock, Ga4):
        # Google takes any secret, so the refusal is that of a proxy, which quotes the whole URL.
        mock.judge = lambda request, body: (403, f"Forbidden: {request.path}".encode())
    port = free_port()
    rest = f'log_level = "debug"\nmonitoring {{\n server {{ address = "127.0.0.1:{port}" }}\n}}\n'
    process = start_sending(daemon, mock, page_views(20), retrying=["setup"], rest=rest)

    def page(path):
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}") as response:
                return response.read().decode()
        except urllib.error.HTTPError as refusal:
            return refusal.read().decode()

    wait_until(lambda: len(mock.requests) >= 3)
    wait_until(lambda: page("/ready").startswith("stuck"))
    shown = page("/ready") + page("/metrics")
    assert (mock.stored, read_lines(daemon.folder / "failed-events.jsonl")) == ([], [])

    mock.key = KEY
    vars(mock).pop("judge", None)
    done = daemon.finish(process)
    assert (done.status, *outcome(mock, done)) == (0, ids(range(20)), [])
    assert [spelling for spelling in KEY_SPELLINGS if spelling in f"{shown} {done.stderr} {done.stdout}"] == []


@each(*ALL)
def test_a_record_of_an_event_that_was_given_up_does_not_hold_the_key(daemon, mock):
    mock.answer = lambda request: (500, f"{request.path} {request.headers} {request.body}".encode())
    giving_up = "retry { transient = { delay_ms = 1, max_attempts = 1, invalid_after_max = true } }\n"
    done = daemon.run(mock.target_block() + FAILURE_FILE + giving_up, page_view(0))
    assert (failed_ids(done), mock.path in done.errors[0]) == (ids([0]), True)
    assert [spelling for spelling in KEY_SPELLINGS if spelling in f"{done.failures} {done.stderr}"] == []


@pytest.mark.parametrize(("vendor", "hours"), [(Meta, 7 * 24), (Ga4, 72)])
def test_an_event_that_grows_too_old_while_it_waits_is_not_sent_again(daemon, mock, hours):
    expiry = math.ceil(time.time()) + 3
    mock.answer_first(lambda request: wait_until(lambda: time.time() > expiry + 0.1) and 503)
    lines = [page_view(0), page_view(1, derived_tstamp=tstamp((expiry - hours * 3600) * 1000))]
    assert outcome(mock, send(daemon, mock, lines, retrying=["transient"])) == (ids([0]), ids([1]))


def time_of_each_request(mock):
    times, usual = [], mock.answer
    mock.answer = lambda request: times.append(time.time()) or usual(request)
    return times


@each(*ALL)
def test_a_429_is_waited_out(daemon, mock):
    times = time_of_each_request(mock)
    mock.answer_first(mock.throttled(Retry_After=1))
    done = send(daemon, mock, page_views(20), retrying=["throttle"])
    assert outcome(mock, done) == (ids(range(20)), [])
    assert times[1] - times[0] >= 0.99
    assert mock.requests[0].body == mock.requests[1].body


@each(Braze)
def test_braze_is_left_alone_until_its_limit_is_reset(daemon, mock):
    times = time_of_each_request(mock)
    mock.answer_first(lambda request: mock.throttled(X_RateLimit_Reset=math.ceil(times[0]) + 1))
    done = send(daemon, mock, page_views(2), retrying=["throttle"])
    assert outcome(mock, done) == (ids(range(2)), [])
    assert times[1] >= math.ceil(times[0]) + 0.99


# Amplitude asks for 30 s after a 429, unless this header says otherwise.
SOON = {"Retry_After": 1}
UNLISTED = [
    None,
    b"not HTTP\r\n\r\n",
    (302, b"", {"Location": "/login"}),
    500,
    (502, b"<html>Bad Gateway</html>"),
    503,
    504,
    418,
]
RETRIED = {
    (Meta, "setup"): [*map(meta, (190, 102, 104, 10, 200, 299)), meta(100, error_subcode=33)],
    (Meta, "throttle"): [*map(meta, (4, 17, 613, 80000, 80014, 32, 341)), 429],
    (Meta, "transient"): [meta(1), meta(2), meta(100, is_transient=True), meta(368), (400, b"<html>"), *UNLISTED],
    (Amplitude, "setup"): [
        coded(400, error=f"Invalid API key: {KEY}"),
        coded(400, missing_field="api_key"),
        coded(400, error="Invalid request path"),
    ],
    (Amplitude, "throttle"): [
        answer(429, {"code": 429, "throttled_devices": {DEVICE: 31}, "throttled_events": [0, 1]}, **SOON),
        answer(429, {"code": 429, "exceeded_daily_quota_users": {"somebody else": 500_001}}, **SOON),
    ],
    (Amplitude, "transient"): [
        coded(403, error="Forbidden"),
        coded(400, events_with_invalid_fields={"time": [0, 2]}),
        coded(400, silenced_events=[-1]),
        *UNLISTED,
    ],
    (Mixpanel, "setup"): [coded(401)],
    (Mixpanel, "throttle"): [coded(429)],
    (Mixpanel, "transient"): [coded(400, failed_records=[{"index": 2}]), *UNLISTED],
    (Braze, "setup"): [braze(401), braze(403), braze(404)],
    (Braze, "throttle"): [braze(429), answer(429, {}, X_RateLimit_Reset="soon"), answer(429, {}, X_RateLimit_Reset=1)],
    (Braze, "transient"): [
        braze(400, errors=[braze_error(2)]),
        braze(201, message="success", errors=[braze_error(0, "purchases")]),
        *UNLISTED,
    ],
    (Ga4, "setup"): [401, 403, 404],
    (Ga4, "throttle"): [429],
    (Ga4, "transient"): UNLISTED,
}


@pytest.mark.parametrize(("vendor", "retry_class"), RETRIED)
def test_these_answers_are_retried_in_their_class_and_fail_no_event(daemon, vendor, mock, retry_class):
    """Each answer meets a batch of its own, so that waits do not grow and no search for a bad message begins."""
    answers, usual, seen = list(RETRIED[vendor, retry_class]), mock.answer, []
    count = 2 * len(answers)

    def refuse_each_batch_once(request):
        if request.body in seen or not answers:
            return usual(request)
        seen.append(request.body)
        return answers.pop(0)

    mock.answer = refuse_each_batch_once
    in_pairs = {"max_batch_messages": 2, "max_concurrent_batches": 1}
    done = send(daemon, mock, page_views(count), retrying=[retry_class], batching=in_pairs)
    assert (answers, *outcome(mock, done)) == ([], ids(range(count)), [])
    assert [request.body for request in mock.requests] == [body for body in seen for _ in range(2)]


HALVED = {
    Meta: [meta(100), meta(100, error_subcode=2804003, is_transient=False)],
    Amplitude: [coded(400), coded(413, error="Payload too large")],
    Mixpanel: [coded(400), coded(413)],
    Braze: [braze(400), braze(400, errors=[{"type": "No index"}]), braze(413)],
    Ga4: [400, 413],
}


@each(*HALVED)
def test_an_answer_that_names_no_event_is_halved_down_to_the_bad_one(daemon, vendor, mock):
    refusals, usual = {5 + 8 * at: refusal for at, refusal in enumerate(HALVED[vendor])}, mock.answer

    def refuse_requests_with_a_bad_event(request):
        found = [refusal for number, refusal in refusals.items() if event_id(number).encode() in request.body]
        return found[0] if found else usual(request)

    mock.answer = refuse_requests_with_a_bad_event
    done = send(daemon, mock, page_views(24))
    assert outcome(mock, done) == (ids(set(range(24)) - set(refusals)), ids(refusals))


@each(Amplitude)
def test_amplitude_fails_the_events_that_any_list_names_but_not_the_throttled_ones(daemon, mock):
    mock.answer_first(
        coded(400, events_with_invalid_fields={"time": [0], "ip": [0, 1]}, events_with_missing_fields={"a": [2]}),
        coded(400, events_with_invalid_id_lengths={"user_id": [1]}, throttled_events=[0]),
        coded(400, silenced_events=[2], throttled_events=[0, 1]),
    )
    assert outcome(mock, send(daemon, mock, page_views(8))) == (ids([3, 5, 7]), ids([0, 1, 2, 4, 6]))


@each(Amplitude)
def test_amplitude_fails_the_events_of_those_who_are_past_their_daily_quota(daemon, mock):
    over = {"exceeded_daily_quota_users": {"user-1": 500_001}, "exceeded_daily_quota_devices": {"device-2": 500_001}}
    mock.answer_first(answer(429, {"code": 429, "throttled_events": [0, 1, 2, 3], **over}, **SOON))
    lines = [page_view(number, user_id=f"user-{number}", domain_userid=f"device-{number}") for number in range(4)]
    assert outcome(mock, send(daemon, mock, lines, retrying=["throttle"])) == (ids([0, 3]), ids([1, 2]))


@pytest.mark.parametrize(
    ("vendor", "told", "failed"),
    [
        (Mixpanel, coded(400, failed_records=[{"index": 1, "$insert_id": event_id(1), "message": KEY}]), [1]),
        (Braze, braze(200, message="success", errors=[braze_error(0, "purchases"), braze_error(1)]), [1, 2]),
        (Braze, answer(202, {"message": "queued"}), []),
    ],
)
def test_what_an_answer_says_was_stored_is_not_sent_again(daemon, mock, told, failed):
    mock.answer_first(told)
    done = send(daemon, mock, [page_view(0), purchase(1), page_view(2), purchase(3)])
    assert (len(mock.requests), failed_ids(done)) == (1, ids(failed))


@each(Ga4)
def test_a_refusal_of_one_visitors_request_does_not_repeat_those_of_the_others(daemon, mock):
    mock.answer_first(lambda request: mock.judge(request, json.loads(request.body)), 503)
    lines = [page_view(number, domain_userid=f"device-{number % 3}") for number in range(90)]
    assert outcome(mock, send(daemon, mock, lines, retrying=["transient"])) == (ids(range(90)), [])


@each(*ALL)
def test_large_events_make_requests_that_the_vendor_takes(daemon, mock):
    """Each event grows in the mapping, so the size of the input says nothing about that of a request."""
    group = {Meta: "custom_data", Amplitude: "event_properties", Ga4: "params"}.get(type(mock), "properties")
    fields = {f"{group}.text_{number}": '"\\ud83c\\udf89" * 100' for number in range(15)}
    assert outcome(mock, send(daemon, mock, page_views(400), fields=fields)) == (ids(range(400)), [])


@each(Braze)
def test_braze_gets_no_repeat_after_a_success_whose_error_names_no_event(daemon, mock):
    def without_indexes(request):
        status, body, _ = mock.judge(request, json.loads(request.body))
        return answer(status, json.loads(body) | {"errors": [{"type": "Not valid"}]})

    dislike(mock, [5])
    mock.answer_first(without_indexes)
    send(daemon, mock, page_views(20), retrying=["transient"])
    assert sorted(mock.stored_ids) == ids(set(range(20)) - {5})


def visitors(count):
    return [page_view(number, domain_userid=f"device-{number}") for number in range(count)]


def giving_up_after(attempts):
    rule = f"{{ delay_ms = 1, max_attempts = {attempts}, invalid_after_max = true }}"
    return f"{FAILURE_FILE}retry {{\n transient = {rule}\n throttle = {rule}\n}}\n"


@each(Ga4)
@pytest.mark.parametrize("status", [503, 500, 429])
def test_a_refused_request_uses_no_attempt_of_the_events_that_were_held_back(daemon, mock, status):
    """No event is refused twice, so none may run out of attempts."""
    once, usual = set(ids(range(0, 400, 15))), mock.answer

    def refuse_some_once(request):
        if (first := mock.id_of(json.loads(request.body)["events"][0])) not in once:
            return usual(request)
        once.remove(first)
        return status

    mock.answer = refuse_some_once
    done = daemon.run(mock.target_block() + giving_up_after(2), b"\n".join(visitors(400)))
    assert (done.status, once, *outcome(mock, done)) == (0, set(), ids(range(400)), [])


@each(Ga4)
@pytest.mark.parametrize("status", [503, 500])
def test_an_outage_gets_few_requests_however_many_visitors_wait(daemon, mock, status):
    mock.answer = lambda request: status
    config = mock.target_block() + FAILURE_FILE + "retry { transient = { delay_ms = 20 } }\n"
    done = daemon.run(config, b"\n".join(visitors(2000)))
    assert (done.status, done.failures) == (1, [])
    assert len(mock.requests) < 400


@each(Ga4)
@pytest.mark.parametrize(("option", "answer_seconds"), [("max_requests_per_second = 20", 0), ("", 1)])
def test_a_clean_stop_repeats_no_event_of_a_batch_with_many_requests(daemon, mock, option, answer_seconds):
    def config(extra):
        return route("ga4", 'buffer { path = "waiting" }\n' + mock.target_block(extra)) + FAILURE_FILE

    usual = mock.answer
    mock.answer = lambda request: time.sleep(answer_seconds) or usual(request)
    process = daemon.start(config(option), stdin=subprocess.PIPE)
    process.stdin.write(b"".join(one + b"\n" for one in visitors(1000)))
    process.stdin.flush()
    wait_until(lambda: len(mock.stored) >= 60)
    process.terminate()
    stopped = daemon.finish(process, seconds=60)
    assert (stopped.status, "Retrying" in str(stopped.stderr), len(mock.stored) < 1000) == (0, False, True)
    mock.answer = usual
    assert outcome(mock, daemon.run(config(""), b"")) == (ids(range(1000)), [])
