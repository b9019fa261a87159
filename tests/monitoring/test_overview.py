import json
import threading

import pytest

from snowbridge_py.connectors.credentials import without_credentials
from snowbridge_py.monitoring import wording
from snowbridge_py.monitoring.history import Glance, LastHour
from snowbridge_py.monitoring.overview import overview_of
from snowbridge_py.monitoring.snapshot import CauseCount, Pending, Snapshot, Verdict, merged
from snowbridge_py.snowplow.causes import Cause
from tests.support.collector import TP2, Collector
from tests.support.command import FAILURE_FILE, block, chain, free_port, hcl, step, wait_until
from tests.support.reporters import probe

SERVER = 'monitoring {\n server { address = "127.0.0.1:0" }\n}\n'
DAY = 86_400


def after(seconds, totals, lengths=lambda _: {}):
    """The history and the present of a daemon whose figures are these functions of its age."""
    history = LastHour(Glance(0, totals(0), lengths(0)))
    for at in range(2, seconds + 1, 2):
        history.add(Glance(at, totals(at), lengths(at)))
    return history, Glance(seconds + 1, totals(seconds + 1), lengths(seconds + 1))


def test_the_charts_of_two_pipelines_add_up_and_forget_what_is_older_than_an_hour():
    history, now = after(7200, lambda at: {"read": 100 * min(at, 3000) + 5 * max(at - 5400, 0)})
    one = Snapshot(Verdict("flowing"), source="kafka", pipelines=1, started_at=0, series=history.series(now))
    overview = overview_of(merged(Snapshot, [one, one]), now.at)
    (source,) = overview.trunk
    assert (overview.span, source.rate, source.bars) == ("the last hour", "10/s", [0] * 30 + [10] * 30)
    assert (source.total, overview.level) == (2 * (300_000 + 5 * 1801), "good")


def test_a_count_that_a_reload_has_reset_gives_no_negative_rate():
    history, now = after(30, lambda at: {"step": at * 10 if at < 15 else at - 15})
    assert min((series := history.series(now)["step"]).bins) >= 0
    assert series.per_second > 0


@pytest.mark.parametrize(
    ("length", "said"),
    [
        (lambda at: 9000 - 10 * at, "At this pace the backlog drains in 13 min."),
        (lambda at: 50 * at, "The backlog grows by 50/s."),
        (lambda at: 7, "The backlog is not shrinking."),
        (lambda at: min(50 * at, 4000 - 20 * (at - 80)), "At this pace the backlog drains in 3 min."),
    ],
)
def test_time_to_drain(length, said):
    history, now = after(100, lambda _: {}, lambda at: {"ads": length(at)})
    assert wording.outlook(Pending(now.lengths["ads"], growth_per_second=history.growth_per_second("ads", now))) == said


def test_a_new_flood_comes_before_an_old_trickle_and_an_ended_one_is_no_problem():
    history, now = after(100, lambda at: {"failed": 3 * at})
    counts = {"trickle": (9000, 0, 30 * DAY), "ended": (10**6, 0, DAY), "flood": (208, 30 * DAY - 60, 30 * DAY)}
    failures = {name: CauseCount(Cause(step="enrich", kind=name), *figures) for name, figures in counts.items()}
    overview = overview_of(Snapshot(Verdict("flowing"), failures=failures, series=history.series(now)), 30 * DAY)
    assert [one.text for one in overview.failures] == ["flood", "trickle", "ended"]
    assert [(one.title, len(one.causes)) for one in overview.problems] == [
        ("303 messages failed in the last 15 min", 2)
    ]


def test_a_lag_from_before_the_read_is_named():
    snapshot = Snapshot(Verdict("flowing"), lag_seconds=600, at_the_source=Pending(9000, growth_per_second=-100))
    assert wording.readiness(snapshot) == "flowing: the daemon is 10 min behind its source"
    (problem,) = overview_of(snapshot, 0).problems
    assert problem.title == "The daemon is 10 min behind its source"
    assert problem.details[1:] == ["The source still holds 9,000 records.", "At this pace the backlog drains in 90 s."]


def test_credentials_are_hidden_in_any_spelling_and_before_the_cut():
    answer = 'a%2Fb+c "a\\/b c" FwoGZXIvYXdzEJr123456789 in_a_long_name_of_a_field'
    assert without_credentials(answer, ["a/b c"], 99) == '<hidden> "<hidden>" <hidden> in_a_long_name_of_a_field'
    assert without_credentials("my password", ["password"], 7) == "my <hid…"


@pytest.fixture
def status(daemon, tmp_path_factory):
    daemon.environment["TMPDIR"] = str(tmp_path_factory.mktemp("t"))
    return lambda *options: daemon.run(None, b"", "status", *options)


@pytest.mark.slow
def test_two_pipelines_are_summed_and_only_answers_quotes_a_response(daemon, receiver, status):
    def answer(request):
        if request.path == "/token":
            return 200, b'{"access_token": "fresh"}'
        return 401, f"{request.headers['Authorization']} {request.path} planted".encode()

    receiver.answer = answer
    (daemon.folder / "in").mkdir()
    for name in "abcd":
        (daemon.folder / "in" / f"{name}.json").write_text("{}\n")
    oauth = hcl(client_id="id", client_secret="s3cret", refresh_token="again", token_url=f"{receiver.url}/token")
    options = hcl(url=f"{receiver.url}/?key=opensesame", metadata_safe_mode=False) + f"oauth_client {{\n{oauth}}}"
    source = block("source", "archive", hcl(url="in", glob="*.json"))
    engine = "engine { pipelines = 2 }\nretry {\n setup { max_attempts = 0 }\n}\n"
    process = daemon.start(
        SERVER + engine + source + block("target", "http", options) + block("failure_target", "silent")
    )
    wait_until(lambda: "name=monitoring" in process.log() or process.poll() is not None)
    assert process.poll() is None, process.log()
    wait_until(lambda: "4 messages wait" in (text := probe(process, "/status")[1]) and "keeps failing" in text)
    assert "planted" not in probe(process, "/status")[1]
    shown = status("--json", "--answers").stdout
    said = (overview := json.loads(shown)).pop("answers")["default"]["text"]
    assert said.endswith("<hidden> /?key=<hidden> planted")
    assert "planted" not in json.dumps(overview)
    assert (overview["trunk"][0]["total"], overview["problems"][0]["causes"]) == (4, ["HTTP 401 Unauthorized"])
    assert overview["about"].endswith("2 pipelines")


def test_a_key_in_the_path_of_a_url_is_shown_nowhere(daemon, status):
    process = daemon.start(SERVER + block("target", "http", hcl(url=f"http://127.0.0.1:{free_port()}/hook/opensesame")))
    process.stdin.write(b"{}\n")
    process.stdin.flush()
    wait_until(lambda: "connection refused" in process.log())
    shown = [probe(process, path)[1] for path in ("/status", "/metrics")] + [status("--answers").stdout.decode()]
    assert all("connection refused" in text and "opensesame" not in text for text in [*shown, process.log()])
    assert "Failures by cause" in shown[-1]


def test_the_path_of_a_token_url_is_shown_nowhere(daemon, receiver):
    receiver.answer = lambda _: 401
    login = hcl(oauth2_client_id="id", oauth2_client_secret="secret", oauth2_refresh_token="token")
    options = hcl(url=receiver.url, oauth2_token_url=f"{receiver.url}/opensesame/token") + login
    process = daemon.start(SERVER + block("target", "http", options))
    process.stdin.write(b"{}\n")
    process.stdin.flush()
    wait_until(lambda: "gave no token" in process.log())
    assert "opensesame" not in probe(process, "/status")[1] + probe(process, "/metrics")[1] + process.log()


def test_an_answer_that_quotes_only_the_key_in_a_path_is_shown_without_it(daemon, receiver, status):
    receiver.answer = lambda _: (404, b'The webhook "open-sesame" takes no events')
    process = daemon.start(block("target", "http", hcl(url=f"{receiver.url}/events/open-sesame")))
    process.stdin.write(b"{}\n")
    process.stdin.flush()
    wait_until(lambda: "HTTP 404" in process.log())
    assert 'The webhook "<hidden>" takes no events' in status("--answers").stdout.decode()


def test_requests_that_get_503_are_a_problem_that_names_the_slow_target(daemon, receiver, status):
    may_answer = threading.Event()
    receiver.answer = lambda _: (may_answer.wait(60), 200)[1]
    target = block("target", "http", hcl(url=receiver.url, request_timeout_in_millis=60_000))
    steps = chain(step("base64Encode"), step("js", script="function main(x) { return {Data: '{}'} }"))
    collector = Collector(daemon, SERVER + target, steps, ack_timeout_ms=200)
    assert collector.ask("POST", TP2, b"{}").status == 503
    wait_until(lambda: "The target is slow" in probe(collector.process, "/status")[1])
    overview = json.loads(status("--json").stdout)
    may_answer.set()
    assert (overview["level"], overview["problems"][0]["title"]) == ("bad", "1 of 1 request got 503 in the last 15 min")
    assert "1 request got 503." in overview["trunk"][0]["notes"]
    assert "Requests get 503, since their messages were not stored in time" in collector.process.log()


def test_a_few_503s_are_a_warning_that_ends_after_15_minutes():
    def level(seconds):
        history, now = after(seconds, lambda at: {"answered": 10 * at, "answered 503": min(at, 20)})
        return overview_of(Snapshot(Verdict("flowing"), series=history.series(now)), now.at).level

    assert [level(seconds) for seconds in (20, 800, 1000)] == ["warning", "warning", "good"]


def test_a_target_that_refuses_is_marked_and_erase_makes_the_daemon_forget_its_answer(daemon, receiver, status):
    receiver.answer = lambda request: (400, request.body)
    rules = 'response_rules {\n rule {\n type = "invalid"\n http_codes = [400]\n }\n}\n'
    process = daemon.start(SERVER + block("target", "http", hcl(url=receiver.url) + rules) + FAILURE_FILE)
    process.stdin.write(b'{"user_id": "zqann"}\n')
    process.stdin.flush()
    wait_until(lambda: "Refused messages" in process.log())
    before = json.loads(status("--json", "--answers").stdout)
    assert (before["branches"][0]["stops"][0]["level"], "zqann" in str(before["answers"])) == ("warning", True)
    (daemon.folder / "ids.txt").write_text("zqann\n")
    daemon.run(None, b"", "erase", "--config", "config.hcl", "--field", "user_id", "--list", "ids.txt", "--apply")
    answers = status("--answers").stdout.decode()
    assert ("zqann" in answers, "forgotten" in answers) == (False, True)
