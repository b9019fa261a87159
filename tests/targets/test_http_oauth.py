import base64
import json
import signal
import time
from urllib.parse import parse_qsl

import pytest
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from google.auth import jwt

from snowbridge_py.config.problems import InvalidConfigError
from snowbridge_py.plan.loading import load_config
from tests.support.certificates import Certificates
from tests.support.command import FAILURE_FILE, block, hcl, route, wait_until
from tests.support.receiver import Receiver

KEY, OTHER_KEY = (rsa.generate_private_key(65537, 2048) for _ in range(2))
ONE_BY_ONE = {"max_batch_messages": 1, "max_concurrent_batches": 1}
NOWHERE = "http://127.0.0.1:1"


def private(key=KEY, form=pem.PrivateFormat.PKCS8, encryption=None):
    return key.private_bytes(pem.Encoding.PEM, form, encryption or pem.NoEncryption()).decode()


def claims_in(request, key=KEY):
    """Another library checks the signature and the times."""
    form = dict(parse_qsl(request.body.decode()))
    assert form.keys() == {"grant_type", "assertion"}
    assert form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
    assert base64.urlsafe_b64decode(form["assertion"].split(".")[0]) == b'{"alg":"RS256","typ":"JWT"}'
    assert (request.headers["Authorization"], "=" in form["assertion"]) == (None, False)
    return jwt.decode(form["assertion"], key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.PKCS1))


def token(name, **more):
    return 200, json.dumps({"access_token": name, **more}).encode()


def target(url=NOWHERE, **options):
    return block("target", "http", hcl(url=url, batching=ONE_BY_ONE, **options)) + FAILURE_FILE


def signing(**options):
    return {"oauth_jwt": {"issuer": "me", "token_url": NOWHERE} | options}


def test_oauth_client_is_the_refresh_token_grant_with_the_targets_tls(daemon, receiver, tmp_path):
    files = Certificates(tmp_path)
    with Receiver(tls=files.server_context()) as server:
        server.answer_in_turn(token("a"))
        client = hcl(client_id="id", client_secret="s", refresh_token="r", token_url=server.url)
        options = hcl(url=receiver.url, ca_file=files.ca_file, basic_auth_username="ignored")
        options += hcl(http2_send_ping_timeout_in_millis=0, http2_ping_timeout_in_millis=3000)
        assert daemon.run(block("target", "http", f"{options}oauth_client {{\n{client}}}"), b"1").status == 0
    (asked,), (sent,) = server.requests, receiver.requests
    assert (asked.body, asked.headers["Authorization"]) == (
        b"grant_type=refresh_token&refresh_token=r",
        "Basic aWQ6cw==",
    )
    assert sent.headers["Authorization"] == "Bearer a"


def test_a_replaced_refresh_token_outlives_a_reload(daemon, receiver):
    with Receiver() as server:
        server.answer_in_turn(token("a", refresh_token="second", expires_in=1), token("b"))
        client = f"oauth_client {{\n{hcl(client_id='id', refresh_token='first', token_url=server.url)}}}"
        process = daemon.start(block("target", "http", hcl(url=f"{receiver.url}/old") + client))
        process.stdin.write(b"1\n")
        process.stdin.flush()
        wait_until(lambda: receiver.requests)
        (daemon.folder / "config.hcl").write_text(block("target", "http", hcl(url=f"{receiver.url}/new") + client))
        process.send_signal(signal.SIGHUP)
        wait_until(lambda: "Reloaded" in process.log())
        process.stdin.write(b"2\n")
        assert daemon.finish(process).status == 0
    assert [dict(parse_qsl(one.body.decode()))["refresh_token"] for one in server.requests] == ["first", "second"]


def test_routes_with_one_client_share_its_access_token(daemon, receiver):
    with Receiver() as server:
        server.answer_in_turn(token("a"), token("b"))
        client = f"oauth_client {{\n{hcl(client_id='id', refresh_token='r', token_url=server.url)}}}"
        routes = [route(name, block("target", "http", hcl(url=receiver.url) + client)) for name in ("one", "two")]
        assert daemon.run("".join(routes), b"1").status == 0
    assert [request.headers["Authorization"] for request in receiver.requests] == ["Bearer a"] * 2


def test_an_assertion_is_signed_for_each_token_that_expires_or_is_refused(daemon, receiver, tmp_path):
    files, start = Certificates(tmp_path), int(time.time())
    receiver.answer_in_turn(200, 200, 401)
    with Receiver(tls=files.server_context()) as server:
        server.answer_in_turn(token("a", expires_in=5), token("b", expires_in=3600), token("c"))
        options = signing(key=private(), token_url=server.url, audience="api", subject="kim", scopes=["read", "write"])
        assert daemon.run(target(receiver.url, ca_file=files.ca_file, **options), b"1\n2\n3").status == 0
    assert [request.headers["Authorization"] for request in receiver.requests] == [f"Bearer {t}" for t in "abbc"]
    assert len(server.requests) == 3
    for claims in map(claims_in, server.requests):
        issued = claims.pop("iat")
        assert start - 10 <= issued <= time.time() - 10
        assert claims.pop("exp") == issued + 3600
        assert claims == {"iss": "me", "aud": "api", "sub": "kim", "prn": "kim", "scope": "read write"}


def test_the_default_claims_and_a_key_file_that_a_reload_reads_again(daemon, receiver):
    (daemon.folder / "key.pem").write_text(private(form=pem.PrivateFormat.TraditionalOpenSSL))
    with Receiver() as server:
        server.answer = lambda request: token("a")
        url = f"{server.url}/token?tenant=1"
        process = daemon.start(target(receiver.url, **signing(key_file="key.pem", token_url=url)), bufsize=0)
        process.stdin.write(b"1\n")
        wait_until(lambda: receiver.requests)
        (daemon.folder / "key.pem").write_text(private(OTHER_KEY), "utf-8-sig", newline="\r\n")
        process.send_signal(signal.SIGHUP)
        wait_until(lambda: "Reloaded" in process.log())
        assert daemon.finish(process, b"2").status == 0
    for claims in (claims_in(server.requests[0]), claims_in(server.requests[1], OTHER_KEY)):
        assert (claims.keys(), claims["aud"]) == ({"iss", "aud", "iat", "exp"}, url)


def test_a_refused_assertion_sends_nothing_and_is_not_quoted(daemon, receiver):
    with Receiver() as server:
        server.answer = lambda request: (400, request.body)
        config = target(receiver.url, **signing(key=private(), token_url=server.url))
        done = daemon.run(config + "retry = { transient = { delay_ms = 1, max_attempts = 1 } }", b"1")
    assert "oauth2: cannot fetch token" in done.cause
    assert (receiver.requests, done.failures, "assertion" in done.stderr) == ([], [], False)


CLIENT = {"oauth_client": {"client_id": "id", "token_url": NOWHERE}}
MISTAKES = [
    (CLIENT | signing(key=private()), "oauth_client and oauth_jwt exclude each other"),
    (CLIENT | {"oauth2_refresh_token": "r"}, "oauth2_refresh_token and oauth_client exclude each other"),
    (signing(key=private()) | {"oauth2_client_id": "a"}, "oauth2_client_id and oauth_jwt exclude each other"),
    ({"oauth_client": {"client_id": "id"}}, '"token_url" is required'),
    ({"oauth_client": {"client_id": "", "token_url": NOWHERE}}, "client_id is empty"),
    (signing(key=private(), issuer=""), "issuer is empty"),
    (signing(key=private(), token_url="login"), "token_url: expected a URL"),
    (signing(key=""), "needs a key or a key_file"),
    (signing(key=private(), key_file="key.pem"), "key and key_file exclude each other"),
    (signing(key_file="absent"), "cannot read absent"),
    (signing(key_file=private()), 'set "key" to give the key itself'),
    (signing(key=private()[:900]), "expected a private key in PEM"),
    (signing(key=json.dumps({"private_key": private()})), "in place of its line breaks"),
    (signing(key=private(ec.generate_private_key(ec.SECP256R1()))), "not an RSA key"),
    (signing(key=private(encryption=pem.BestAvailableEncryption(b"pw"))), "the key is encrypted"),
]


@pytest.mark.parametrize(("options", "error"), MISTAKES, ids=[error for _, error in MISTAKES])
def test_config_errors_quote_no_key(tmp_path, monkeypatch, options, error):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "key.pem").write_text(private())
    (tmp_path / "config.hcl").write_text(target(**options))
    with pytest.raises(InvalidConfigError) as raised:
        load_config("config.hcl", {})
    (line,) = str(raised.value).splitlines()
    assert error in line
    assert "MII" not in line


def test_validate_refuses_a_bad_key_and_try_needs_none(daemon):
    (daemon.folder / "in").write_text("1\n")
    config = target(**signing(key_file="in"))
    assert "key_file: expected a private key" in daemon.run(config, b"", "validate").stderr
    assert b"Authorization: <hidden>" in daemon.run(config, b"", "try", "in", "--show", "1").stdout
