import base64
import gzip
import json
import signal
import ssl
import time
from urllib.parse import parse_qsl

import pytest

from tests.support.certificates import Certificates
from tests.support.command import FAILURE_FILE, block, chain, free_port, hcl, step, wait_until
from tests.support.events import line
from tests.support.receiver import Receiver, Stall

RETRY = "retry = " + json.dumps(
    {name: {"delay_ms": 1, "max_attempts": 2} for name in ("transient", "throttle", "setup")}
)
GIVE_UP = "retry = { transient = { delay_ms = 1, max_attempts = 1, invalid_after_max = true } }\n"
FORWARDING = 'failure_parser { format = "event_forwarding" }\n'
ONE_BY_ONE = {"max_batch_messages": 1, "max_concurrent_batches": 1}


@pytest.fixture
def post(daemon, receiver):
    def post(lines=b"1", rest=RETRY, env=None, **options):
        (daemon.folder / "failed-events.jsonl").unlink(missing_ok=True)
        target = block("target", "http", hcl(**{"url": receiver.url} | options))
        # From a file, since a pipe may hand the lines over in several reads, and so as several batches.
        (daemon.folder / "in").write_bytes(lines + b"\n")
        with (daemon.folder / "in").open("rb") as file:
            return daemon.finish(daemon.start(target + FAILURE_FILE + rest, env=env, stdin=file))

    return post


def bodies(receiver):
    return [request.body for request in receiver.requests]


def basic(credentials):
    return "Basic " + base64.b64encode(credentials.encode()).decode()


def rules(*given):
    return {"rule": [{"type": kind, "http_codes": codes, "body": body} for kind, codes, body in given]}


def test_the_body_is_a_compact_array_of_the_valid_messages(post, receiver):
    done = post(b'{"b": 1.50, "a": "x y"}\n1,2\n"\xff"\n' + b"[" * 100_000 + b'\n"x"', FORWARDING)
    assert bodies(receiver) == [b'[{"b":1.50,"a":"x y"},"x"]']
    assert receiver.requests[0].headers["Content-Type"] == "application/json"
    assert [record["data"]["failure"]["errorType"] for record in done.failures] == ["template"] * 3


def test_no_request_without_a_valid_message(post, receiver):
    assert (len(post(b"{").failures), receiver.requests) == (1, [])


def test_the_default_message_limit_leaves_room_for_the_array(post, receiver):
    done = post(b"\n".join(b'"%b"' % (b"x" * (size - 2)) for size in (1048525, 1048526)))
    assert list(map(len, bodies(receiver))) == [1048527]
    assert done.failures[0]["data"]["failure"]["maximumAllowedSizeBytes"] == 1048525


def test_gzip_and_raw_bodies(post, receiver):
    post(b"not json", gzip=True, raw_body=True)
    (request,) = receiver.requests
    assert (gzip.decompress(request.body), request.headers["Content-Encoding"]) == (b"not json", "gzip")


def test_headers_have_one_value_each(post, receiver):
    script = """function main(input) {
        if (input.Data === "2") input.HTTPHeaders = {"x-a": "dynamic", "Content-Length": "1", Host: "other"};
        return input;
    }"""
    options = {"headers": {"X-A": "static", "content-type": "text/b"}, "content_type": "text/a"}
    post(b"1\n2\n3", chain(step("js", script=script)), dynamic_headers=True, **options)
    found = {r.body: [r.headers.get_all(name) for name in ("X-A", "Content-Type", "Host")] for r in receiver.requests}
    same = [["text/b"], [receiver.url.removeprefix("http://")]]
    assert found == {b"[1]": [["static"], *same], b"[2]": [["dynamic"], *same], b"[3]": [["static"], *same]}
    post(b"1\n2", chain(step("js", script=script)))
    assert (receiver.requests[-1].body, receiver.requests[-1].headers["X-A"]) == (b"[1,2]", None)


def test_basic_authentication_wins_over_a_header_which_wins_over_the_url(post, receiver):
    url = receiver.url.replace("//", "//a:b%40@") + "/in?sig=a%2Fb"
    post(url=url)
    post(url=url, headers={"Authorization": "mine"})
    post(url=url, headers={"Authorization": "mine"}, basic_auth_password="é")
    assert [request.headers["Authorization"] for request in receiver.requests] == [basic("a:b@"), "mine", basic(":é")]
    assert receiver.requests[0].path == "/in?sig=a%2Fb"


def test_the_timing_header(post, receiver):
    before = time.time() * 1000
    post(include_timing_headers=True, request_timeout_in_millis=9_000_000, rejection_threshold_in_millis=1_000_000)
    assert before - 1 <= int(receiver.requests[0].headers["Rejection-Timestamp"]) - 8_000_000 <= time.time() * 1000


@pytest.mark.parametrize(
    ("answer", "requests", "status", "logged"),
    [
        ((400, b"an unknown field, private"), 1, 0, "unknown field"),
        ((200, b"error: private"), 1, 0, "error:"),
        ((200, b"fine"), 1, 0, "kept=1"),
        ((400, b"private"), 2, 1, "Setup target write error."),
        ((429, b"private"), 3, 1, "Throttle target write error."),
        ((410, b"private"), 1, 1, "Fatal write error detected"),
        ((401, b"private"), 2, 1, "401 Unauthorized Setup error"),
        ((503, b"private"), 3, 1, "503 Service Unavailable Transient error"),
        ((302, b"", {"Location": "/other"}), 3, 1, "302 Found"),
    ],
)
def test_response_rules(post, receiver, answer, requests, status, logged):
    receiver.answer = lambda request: answer
    given = [("invalid", [400], "unknown field"), ("invalid", [200], "error:"), ("setup", [400, 403], "")]
    done = post(response_rules=rules(*given, ("throttle", [429], ""), ("fatal", [410], "")))
    assert (len(receiver.requests), done.status) == (requests, status)
    assert logged in done.stderr
    assert "private" not in done.stderr


@pytest.mark.parametrize("safe_mode", [True, False])
def test_a_response_body_goes_to_the_record_and_is_logged_only_without_safe_mode(post, receiver, safe_mode):
    receiver.answer = lambda request: (400, b"private" + b"." * 5_000_000)
    done = post(rest=FORWARDING, response_rules=rules(("invalid", [400], "")), metadata_safe_mode=safe_mode)
    failure = done.failures[0]["data"]["failure"]
    assert (failure["errorType"], failure["errorCode"]) == ("api", "400 Bad Request")
    assert failure["errorMessage"].startswith("HTTP Status Code: 400 Bad Request Body: private")
    assert ("private" in done.stderr) != safe_mode


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("slow", "context deadline exceeded (Client.Timeout exceeded while awaiting headers)"),
        ("hang up", "EOF"),
        ("closed", "connection refused"),
        ("misspelt", "no such host"),
    ],
)
def test_rules_match_the_clients_error_in_gos_words(post, receiver, fault, words):
    receiver.answer = lambda request: time.sleep(5 * (fault == "slow"))
    # A name with an empty label fails before any name server is asked.
    host = {"closed": f"127.0.0.1:{free_port()}", "misspelt": "a..invalid"}.get(
        fault, f"127.0.0.1:{receiver.server_port}"
    )
    done = post(
        url=f"http://me:hunter2@{host}/in?key=hunter2",
        request_timeout_in_millis=300 if fault == "slow" else 0,
        response_rules=rules(("invalid", [0], words)),
    )
    assert done.errors[0].startswith(
        f'HTTP Status Code: Client failed to complete request Body: Post "http://{host}": '
    )
    assert words in done.stderr
    assert "hunter2" not in done.stderr + done.errors[0]


def test_only_redirects_that_keep_body_and_origin_are_followed(post, receiver):
    with Receiver() as other:
        receiver.answer_in_turn((307, b"", {"Location": "/moved"}), then=(308, b"", {"Location": other.url}))
        assert post().status == 1
    assert (receiver.requests[1].path, receiver.requests[1].body, other.requests) == ("/moved", b"[1]", [])


OK = b"HTTP/1.1 200 OK\r\n"
EMPTY = b"Content-Length: 0\r\n\r\n"
TROUBLE_AFTER_SUCCESS = {
    "long header": OK + b"A: %b\r\n" % (b"x" * 12_000) + EMPTY,
    "huge header": OK + b"A: %b\r\n" % (b"x" * 2_000_000) + EMPTY,
    "many headers": OK + b"A: b\r\n" * 5000 + EMPTY,
    "malformed header": OK + b"no colon\0\r\n" + EMPTY,
    "malformed length": OK + b"Content-Length: many\r\n\r\n",
    "cut headers": b"HTTP/1.1 204 No Content\r\nA:",
    "interim response": b"HTTP/1.1 103 Early Hints\r\nLink: a\r\n\r\n" + OK + b"no colon\r\n\r\n",
    "cut body": OK + b"Content-Length: 9\r\n\r\nx",
    "malformed chunk": OK + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n",
    "false gzip": OK + b"Content-Encoding: gzip\r\nContent-Length: 4\r\n\r\nnope",
    "unknown encoding": OK + b"Content-Encoding: br\r\nContent-Length: 4\r\n\r\nnope",
}


def test_a_2xx_status_is_delivery_whatever_follows(post, receiver):
    receiver.answer = lambda request: TROUBLE_AFTER_SUCCESS.get(json.loads(request.body)[0], 200)
    names = [name for trouble in TROUBLE_AFTER_SUCCESS for name in ("opens the connection", trouble)]
    done = post("\n".join(map(json.dumps, names)).encode(), batching=ONE_BY_ONE)
    assert ([json.loads(body)[0] for body in bodies(receiver)], done.status) == (names, 0)
    assert (done.totals["kept"], done.failures) == (len(names), [])


@pytest.mark.parametrize("start", [OK, OK + b"Content-Length: 9\r\n\r\nx"], ids=["headers", "body"])
@pytest.mark.parametrize("timeout", [1500, pytest.param(0, marks=pytest.mark.slow)])
def test_a_2xx_response_that_stalls_is_delivery(post, tmp_path, start, timeout):
    files = Certificates(tmp_path)
    with Receiver(tls=files.server_context()) as server:
        server.answer = lambda request: Stall(start)
        done = post(url=server.url, ca_file=files.ca_file, request_timeout_in_millis=timeout)
    assert (done.status, bodies(server)) == (0, [b"[1]"])


@pytest.mark.parametrize(
    "answer",
    [
        b"HTTP/1.1 500 Oops\r\nno colon\r\n\r\n" + OK + EMPTY,
        b"HTTP/1.1 100 Continue\r\n\r\n",
        b"HTTP/1.1 2000 OK\r\n" + EMPTY,
        b"220 mail.invalid ready\r\n",
    ],
)
def test_other_broken_responses_are_no_delivery(post, receiver, answer):
    receiver.answer_in_turn(200, answer)
    assert (post(b"1\n2", batching=ONE_BY_ONE).status, bodies(receiver)) == (0, [b"[1]", b"[2]", b"[2]"])


def test_a_rule_for_a_2xx_status_must_see_the_body(post, receiver):
    receiver.answer_in_turn(TROUBLE_AFTER_SUCCESS["cut body"], (200, b"error: no", {"A": "x" * 12_000}))
    done = post(response_rules=rules(("invalid", [200], "error:")))
    assert (len(receiver.requests), done.errors) == (2, ["HTTP Status Code: 200 OK Body: error: no"])


def arrival_times(receiver, *answers):
    times, remaining = [], iter(answers)
    receiver.answer = lambda request: times.append(time.monotonic()) or next(remaining, 200)
    return times


def test_retry_after(post, receiver):
    times = arrival_times(receiver, (503, b"", {"Retry-After": "1"}), (503, b"", {"Retry-After": "soon"}))
    assert post().status == 0
    assert times[1] - times[0] >= 1


def test_the_request_rate_is_limited(post, receiver):
    times, start = arrival_times(receiver), time.monotonic()
    post(b"\n".join([b"1"] * 9), max_requests_per_second=4, batching={"max_batch_messages": 1})
    assert (len(times), max(times) - start >= 2) == (9, True)


def oauth2(server):
    return {
        "oauth2_client_id": "my id",
        "oauth2_client_secret": "hunter2&",
        "oauth2_refresh_token": "r0",
        "oauth2_token_url": f"{server.url}/token?hunter2",
        "basic_auth_username": "ignored",
    }


def test_oauth2_renews_an_expiring_or_refused_token(post, receiver):
    replies = [{"access_token": "a", "expires_in": 5, "refresh_token": "r1"}, {"access_token": "b"}]
    receiver.answer_in_turn(200, 200, 401)
    with Receiver() as server:
        server.answer_in_turn(*[(200, json.dumps(reply).encode()) for reply in replies], (200, b"access_token=c"))
        assert post(b"1\n2\n3", batching=ONE_BY_ONE, **oauth2(server)).status == 0
    assert [request.headers["Authorization"] for request in receiver.requests] == [f"Bearer {t}" for t in "abbc"]
    assert bodies(server) == [b"grant_type=refresh_token&refresh_token=r%d" % number for number in (0, 1, 1)]
    assert server.requests[0].headers["Authorization"] == basic("my+id:hunter2%26")


def test_oauth2_remembers_that_the_form_works(post):
    with Receiver() as server:
        server.answer = lambda request: (
            401 if request.headers["Authorization"] else (200, b"access_token=a&expires_in=1")
        )
        assert post(b"1\n2", batching=ONE_BY_ONE, **oauth2(server)).status == 0
    assert [dict(parse_qsl(body.decode())).get("client_secret") for body in bodies(server)] == [None, *["hunter2&"] * 2]


def test_a_wrong_oauth2_secret_is_status_0_and_quotes_no_reply(post, receiver):
    with Receiver() as server:
        server.answer = lambda request: (400, b"bad secret hunter2")
        done = post(response_rules=rules(("setup", [0], "oauth2:")), **oauth2(server))
    assert (done.status, receiver.requests) == (1, [])
    assert "oauth2: cannot fetch token" in done.stderr.splitlines()[-1]
    assert "hunter2" not in done.stderr


@pytest.mark.parametrize(
    ("names", "options", "client_check", "error"),
    [
        ([], {}, ssl.CERT_NONE, "x509: "),
        (["ca_file"], {}, ssl.CERT_NONE, None),
        (["ca_file"], {"enable_tls": False}, ssl.CERT_NONE, "x509: "),
        ([], {"skip_verify_tls": True}, ssl.CERT_NONE, None),
        (["ca_file"], {}, ssl.CERT_REQUIRED, "Client failed to complete request"),
        (["ca_file", "cert_file", "key_file"], {}, ssl.CERT_REQUIRED, None),
    ],
)
def test_tls(post, tmp_path, names, options, client_check, error):
    files = Certificates(tmp_path)
    with Receiver(tls=files.server_context(client_check)) as server:
        done = post(rest=GIVE_UP, url=server.url, **options, **{name: getattr(files, name) for name in names})
    assert error in done.errors[0] if error else bodies(server) == [b"[1]"]


@pytest.mark.parametrize("names", [["ca_file"], ["cert_file", "key_file"], ["enable_tls"]])
def test_tls_options_beside_a_plain_url_send_nothing_until_tls_is_turned_off(post, receiver, tmp_path, names):
    files = Certificates(tmp_path)
    options = {name: getattr(files, name, True) for name in names}
    done = post(**options)
    assert (done.status, receiver.requests) == (1, [])
    assert f"{names[0]} is set, but an http:// url is not encrypted" in done.stderr
    post(**options | {"enable_tls": False})
    assert bodies(receiver) == [b"[1]"]


def test_a_proxy(post, receiver):
    post(url="http://sink.invalid/in", env={"HTTP_PROXY": receiver.url.replace("http://", "me:pw@")})
    (request,) = receiver.requests
    assert (request.path, request.headers["Proxy-Authorization"]) == ("http://sink.invalid/in", basic("me:pw"))


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"url": "sink/in?hunter2"}, "expected a URL"),
        ({"headers": {"Key": "hunter2\n"}}, 'cannot carry the header "Key"'),
        ({"response_rules": rules(("invalid", [200], ""))}, "needs a body"),
        ({"url": "https://127.0.0.1:1", "cert_file": "a"}, "go together"),
        ({"url": "https://127.0.0.1:1", "ca_file": "absent"}, "cannot load ca_file: No such file"),
        ({"url": "https://127.0.0.1:1", "ca_file": "config.hcl"}, "not usable PEM"),
        ({"oauth2_client_id": "a"}, "oauth2_token_url: expected a URL"),
        ({"template_file": "config.hcl", "batching": {"max_batch_bytes": 60}}, "no room"),
        ({"template": "{{ . }}", "template_file": "config.hcl"}, "template and template_file exclude each other"),
        ({"template": "{{ . }}", "raw_body": True}, "raw_body and template exclude each other"),
        ({"template": " "}, "template: it is empty"),
        ({"template": "hunter2\n{{ nope }}"}, "template:2"),
    ],
)
def test_config_errors(post, options, error):
    done = post(**options)
    assert (done.status, done.stderr.count("\n")) == (1, 1)
    assert error in done.stderr
    assert "hunter2" not in done.stderr


def test_a_template_that_reads_one_message_gets_one_a_request(daemon, post, receiver):
    (daemon.folder / "t").write_text('{{ env "KEY" }}{{ prettyPrint (index . 0) }}', "utf-8-sig")
    assert "only the first message" in post(b"1\n2", template_file="t", env={"KEY": "k"}).stderr
    assert sorted(bodies(receiver)) == [b"k1", b"k2"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_an_inline_template(daemon, receiver, line_end):
    options = f'''url = "{receiver.url}"
      template = <<-BODY
        {{"key": "${{env.KEY}}",
         "events": {{{{ prettyPrint . }}}}}}
      BODY'''
    config = block("target", "http", options).replace("\n", line_end)
    assert daemon.run(config, b"1", env={"KEY": "k"}).status == 0
    assert bodies(receiver) == [b'{"key": "k",\n "events": [1]}\n']


def test_a_message_that_breaks_or_overfills_the_template_fails_alone(daemon, post, receiver):
    (daemon.folder / "t").write_text("{{ range . }}{{ .a.b }}{{ .a.b }};{{ end }}")
    lines = b'{"a":{"b":1}}\n{"a":null}\n{"a":{"b":"%b"}}\n{"a":{"b":2}}' % (b"x" * 600)
    done = post(lines, template_file="t", batching={"max_batch_bytes": 1000})
    assert b"".join(bodies(receiver)) == b"11;22;"
    assert [record["schema"].split("/")[1] for record in done.failures] == ["generic_error", "size_violation"]


def test_only_json_that_a_step_wrote_goes_unchecked(post, receiver):
    script = 'const main = (input) => ({Data: input.Data.includes("bad") ? "{" : input.Data})'
    post(line(app_id="a"), chain(step("spEnrichedToJson")))
    done = post(line(app_id="bad"), chain(step("spEnrichedToJson"), step("js", script=script)))
    assert (bodies(receiver), len(done.failures)) == ([b'[{"app_id":"a"}]'], 1)


def test_half_a_surrogate_pair_is_sent(post, receiver):
    post(rb'"cut \ud83d"')
    assert bodies(receiver) == [rb'["cut \ufffd"]']


def test_a_reload_takes_an_edited_inline_template(daemon, receiver):
    config = block("target", "http", hcl(url=receiver.url, template="old {{ prettyPrint . }}"))
    process = daemon.start(config, bufsize=0)
    process.stdin.write(b"1\n")
    wait_until(lambda: receiver.requests)
    (daemon.folder / "config.hcl").write_text(config.replace("old", "new"))
    process.send_signal(signal.SIGHUP)
    wait_until(lambda: "Reloaded" in process.log())
    assert (daemon.finish(process, b"2").status, bodies(receiver)) == (0, [b"old [1]", b"new [2]"])
