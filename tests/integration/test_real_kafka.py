"""What only a real broker can show."""

import json
import re
import time
from base64 import b64encode, urlsafe_b64decode, urlsafe_b64encode
from collections import Counter
from urllib.parse import parse_qs, urlsplit

import psutil
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from snowbridge_py.connectors.kafka.settings import KafkaSettings
from snowbridge_py.connectors.kafka.tokens import BearerTokens
from tests.support import aws
from tests.support.command import DATA_ONLY, FAILURE_FILE, block, chain, hcl, read_lines, step, wait_until
from tests.support.events import shop_events
from tests.support.real_kafka import PASSWORD, USER
from tests.support.reporters import probe

FOR_EVER = "retry {\n transient {\n delay_ms = 100\n max_attempts = 0\n }\n}\n"
PROBES = 'monitoring {\n server { address = "127.0.0.1:0" }\n}\n'
NEW_PROTOCOL = {"group.protocol": "consumer"}


def sasl(kafka, **options):
    login = {"enable_sasl": True, "sasl_username": USER, "sasl_password": PASSWORD}
    return {"brokers": kafka.sasl_address, "ca_file": kafka.certificates.ca_file} | login | options


@pytest.mark.parametrize("way", ["sha512", "sha256", "plaintext", "client certificate", "unverified"])
def test_authentication_and_tls(daemon, real_kafka, way):
    files, topic = real_kafka.certificates, real_kafka.new_topic()
    options = {
        "client certificate": {"brokers": real_kafka.tls_address}
        | {name: getattr(files, name) for name in ("ca_file", "cert_file", "key_file")},
        "unverified": sasl(real_kafka, ca_file="", skip_verify_tls=True),
    }.get(way, sasl(real_kafka, sasl_algorithm=way))
    assert daemon.run(real_kafka.target(topic, **options), b"a").status == 0
    process = daemon.start(real_kafka.source(topic, **options) + DATA_ONLY)
    assert wait_until(lambda: read_lines(process.out)) == [b"a"]


@pytest.mark.parametrize("side", ["source", "target"])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sasl_password": "hunter2"}, "invalid credentials"),
        ({"ca_file": "", "enable_tls": True}, "certificate"),
        ({}, "absent"),
    ],
)
def test_a_mistake_is_one_clear_line(daemon, real_kafka, side, options, cause):
    done = daemon.run(getattr(real_kafka, side)("absent", **sasl(real_kafka, **options)))
    assert (done.status, done.stderr.count("\n")) == (1, 2)
    assert cause in done.stderr
    assert "hunter2" not in done.stderr


def token_service(receiver, seconds, scope="events", user=lambda: USER):
    """The broker takes tokens that are not signed, and checks their scope and their time."""

    def answer(request):
        if request.headers["Authorization"] != "Basic " + b64encode(f"{USER}:{PASSWORD}".encode()).decode():
            return 401, b'{"error": "invalid_client"}'
        claims = {"sub": user(), "iat": time.time() - 1, "exp": time.time() + seconds, "scope": scope}
        parts = [urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in ({"alg": "none"}, claims)]
        return 200, json.dumps({"access_token": b".".join([*parts, b""]).decode(), "expires_in": seconds}).encode()

    receiver.answer = answer
    return {"sasl_algorithm": "oauth", "oauth": {"token_url": receiver.url, "scope": "events"}}


def test_oauth_tokens_are_renewed_before_they_expire(daemon, real_kafka, receiver):
    options = sasl(real_kafka, **token_service(receiver, seconds=15))
    first, second = real_kafka.new_topic(1), real_kafka.new_topic(1)
    process = daemon.start(real_kafka.source(first, **options) + real_kafka.target(second, **options))
    wait_until(lambda: len(receiver.requests) == 2)
    sent, expired_at = [], time.monotonic() + 16
    while time.monotonic() < expired_at:
        sent.append(b"%d" % len(sent))
        real_kafka.put(first, sent[-1:])
        wait_until(lambda: len(list(real_kafka.records(second))) >= len(sent))
    assert [record.value() for record in real_kafka.records(second)] == sent
    assert [request.body for request in receiver.requests] == [b"grant_type=client_credentials&scope=events"] * 4
    assert process.poll() is None
    assert "AUTHENTICATION" not in process.log()


def test_a_refused_reauthentication_is_no_outage(daemon, real_kafka, receiver):
    """The broker refuses another user on an open connection, and accepts that user on a new one."""
    options = sasl(real_kafka, **token_service(receiver, seconds=4, user=lambda: f"user{len(receiver.requests)}"))
    topic = real_kafka.new_topic(1)
    awkward = {"client.id": 'a"b'}  # This name spoils the JSON of the client's statistics.
    process = daemon.start(real_kafka.source(topic, extra_config=awkward, **options) + DATA_ONLY + PROBES)
    wait_until(lambda: "AUTHENTICATION" in process.log())
    tokens, answers = len(receiver.requests), set()
    wait_until(lambda: answers.add(probe(process, "/ready")) or len(receiver.requests) > tokens + 5)
    assert {status for status, _ in answers} == {200}, answers
    real_kafka.put(topic, [b"a"])
    assert wait_until(lambda: read_lines(process.out)) == [b"a"]

    token_service(receiver, seconds=4, scope="other")
    wait_until(lambda: probe(process, "/ready")[1].endswith("accepts our credentials"), 60)


@pytest.mark.parametrize(
    ("scope", "password", "cause"), [("events", "hunter2", "answered 401"), ("other", PASSWORD, "insufficient_scope")]
)
def test_a_token_that_is_not_given_or_not_taken_is_one_clear_line(daemon, real_kafka, receiver, scope, password, cause):
    options = sasl(real_kafka, sasl_password=password, **token_service(receiver, 60, scope))
    done = daemon.run(real_kafka.target(real_kafka.new_topic(1), **options))
    assert (done.status, done.stderr.count("\n")) == (1, 2)
    assert cause in done.stderr
    assert password not in done.stderr


def test_a_token_for_msk_is_a_signed_request_to_connect(monkeypatch):
    for name, value in (aws.ENVIRONMENT | {"AWS_REGION": "eu-west-1"}).items():
        monkeypatch.setenv(name, value)
    token, expires, *_ = BearerTokens(
        KafkaSettings(brokers="b", enable_sasl=True, sasl_algorithm="aws_msk_iam")
    ).for_librdkafka("")
    url = urlsplit(urlsafe_b64decode(token + "==").decode())
    query = {name: value for name, (value,) in parse_qs(url.query).items()}
    assert (url.netloc, query["Action"]) == ("kafka.eu-west-1.amazonaws.com", "kafka-cluster:Connect")
    assert re.fullmatch(r"dummy/\d{8}/eu-west-1/kafka-cluster/aws4_request", query["X-Amz-Credential"])
    assert 0 < expires - time.time() < int(query["X-Amz-Expires"])


def test_a_token_for_msk_is_offered_to_the_broker(daemon, real_kafka):
    """This broker takes only JSON web tokens."""
    options = sasl(real_kafka, sasl_algorithm="aws_msk_iam", aws={"region": "eu-west-1"})
    done = daemon.run(real_kafka.target("absent", **options), env=aws.ENVIRONMENT)
    assert "invalid_token" in done.cause


@pytest.mark.parametrize("batching", [{}, {"max_batch_messages": 1}], ids=["large writes", "writes that get mixed"])
def test_only_what_the_topic_refuses_alone_is_oversized(daemon, real_kafka, batching):
    topic = real_kafka.new_topic(1, **{"max.message.bytes": "2000"})
    messages = [b"%500d" % number for number in range(300)]
    config = real_kafka.target(topic, batching=batching) + FAILURE_FILE
    done = daemon.run(config, b"\n".join([*messages, b"x" * 2000, b""]))
    assert [record["data"]["failure"]["actualSizeBytes"] for record in done.failures] == [2000]
    assert sorted(record.value() for record in real_kafka.records(topic)) == messages


def in_transaction(kafka, topic, value):
    producer = kafka.client(Producer, **{"transactional.id": topic})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(topic, value)
    assert producer.flush(60) == 0
    return producer


def test_aborted_transactions_are_skipped(daemon, real_kafka):
    topic = real_kafka.new_topic(1)
    in_transaction(real_kafka, topic, b"aborted").abort_transaction(60)
    in_transaction(real_kafka, topic, b"committed").commit_transaction(60)
    process = daemon.start(real_kafka.source(topic) + DATA_ONLY)
    wait_until(lambda: real_kafka.committed(topic) == 3)  # The abort's marker takes an offset too.
    assert read_lines(process.out) == [b"committed"]


@pytest.mark.parametrize("extra_config", [{}, NEW_PROTOCOL])
def test_a_group_that_starts_at_the_newest_record_gets_an_open_transaction(daemon, real_kafka, extra_config):
    topic = real_kafka.new_topic(1)
    real_kafka.put(topic, [b"old"])
    producer = in_transaction(real_kafka, topic, b"open")
    process = daemon.start(real_kafka.source(topic, offsets_initial=-1, extra_config=extra_config) + DATA_ONLY)
    assert wait_until(lambda: real_kafka.committed(topic)) == 1
    producer.commit_transaction(60)
    assert wait_until(lambda: read_lines(process.out)) == [b"open"]


@pytest.mark.parametrize(("assignor", "at_broker"), [("range", "range"), ("sticky", "uniform")])
def test_members_of_the_new_group_protocol_hand_over_without_repeats(daemon, real_kafka, assignor, at_broker):
    topic, sent = real_kafka.new_topic(), []
    config = real_kafka.source(topic, assignor=assignor, extra_config=NEW_PROTOCOL) + DATA_ONLY

    def send():
        sent.extend(more := [b"%d" % (len(sent) + number) for number in range(20)])
        real_kafka.put(topic, more, partition=len(sent) // 20 % 4)

    first = daemon.start(config)
    wait_until(lambda: send() or read_lines(first.out))
    second = daemon.start(config)
    wait_until(lambda: send() or read_lines(second.out))
    admin = real_kafka.client(AdminClient)
    (group,) = (answer.result(30) for answer in admin.describe_consumer_groups([f"app-{topic}"]).values())
    assert (group.type.name, group.partition_assignor) == ("CONSUMER", at_broker)
    first.terminate()
    wait_until(lambda: send() or first.poll() is not None)
    wait_until(lambda: real_kafka.committed(topic) == len(sent))
    assert daemon.finish(first).status == 0
    assert sorted(read_lines(first.out) + read_lines(second.out)) == sorted(sent)


def fill(kafka, count):
    """A topic of events whose app_id is their number."""
    topic, tails = kafka.new_topic(6), [event[event.index(b"\t") :] for event in shop_events(1000)]
    for start in range(0, count, 50_000):
        kafka.put(topic, (b"%d" % number + tails[number % 1000] for number in range(start, min(start + 50_000, count))))
    return topic


class Replicas:
    COUNT = 200_000

    def __init__(self, daemon, kafka, **source_options):
        self._daemon, self._kafka = daemon, kafka
        self._in, self._out = fill(kafka, self.COUNT), kafka.new_topic(6)
        steps = chain(step("opensnowcat", output_format="json"), "worker_pool = 1")
        self._config = kafka.source(self._in, **source_options) + steps + kafka.target(self._out)

    def start(self):
        process = self._daemon.start(self._config)
        wait_until(lambda: re.search("partitions=[1-9]", process.log()), 120)
        return process

    def progress(self):
        """Returns once more has been written, while there is still work left."""
        before = self._written()
        wait_until(lambda: self._written() > before + 5000, 120)
        assert self._kafka.committed(self._in) < self.COUNT

    def duplicates(self, *processes):
        wait_until(lambda: self._kafka.committed(self._in) == self.COUNT, 300)
        for process in processes:
            process.terminate()
            assert self._daemon.finish(process).status == 0, process.log()
        seen = Counter(int(record.value().split(b'"', 4)[3]) for record in self._kafka.records(self._out))
        assert seen.keys() == set(range(self.COUNT))
        return seen.total() - self.COUNT

    def _written(self):
        return sum(high for _, high in self._kafka.ends(self._out).values())


def test_nothing_is_lost_when_a_replica_is_killed_one_joins_and_the_broker_restarts(daemon, real_kafka):
    replicas = Replicas(daemon, real_kafka)
    killed, survivor = replicas.start(), replicas.start()
    replicas.progress()
    killed.kill()
    newcomer = replicas.start()
    replicas.progress()
    with real_kafka.outage():
        pass
    print("duplicates:", replicas.duplicates(survivor, newcomer))


def test_sigterm_and_rebalances_alone_make_no_duplicates(daemon, real_kafka):
    replicas = Replicas(daemon, real_kafka)
    leaving, staying = replicas.start(), replicas.start()
    replicas.progress()
    leaving.terminate()
    newcomer = replicas.start()
    replicas.progress()
    assert replicas.duplicates(leaving, staying, newcomer) == 0


def test_sticky_members_share_the_work_and_lose_nothing(daemon, real_kafka):
    replicas = Replicas(daemon, real_kafka, assignor="sticky")
    first, second = replicas.start(), replicas.start()
    print("duplicates:", replicas.duplicates(first, second))


def test_memory_levels_off_behind_a_backlog_and_the_flow_resumes(daemon, real_kafka, receiver):
    count = 350_000  # 1 GB
    topic = fill(real_kafka, count)
    receiver.answer = lambda request: receiver.requests.clear() or 503
    rest = chain(step("opensnowcat", output_format="json"), "worker_pool = 2") + block(
        "target", "http", hcl(url=receiver.url)
    )
    process = daemon.start(real_kafka.source(topic) + rest + FOR_EVER)
    main, peak = psutil.Process(process.pid), 0

    def watching(condition):
        nonlocal peak
        peak = max(peak, sum(member.memory_info().rss for member in [main, *main.children()]))
        return condition

    wait_until(lambda: watching(process.log().count("Retry failed") >= 5 * 3 + 4), 120)
    assert real_kafka.committed(topic) == 0
    receiver.answer = lambda request: receiver.requests.clear() or 200
    wait_until(lambda: watching(real_kafka.committed(topic) == count), 400)
    process.terminate()
    assert daemon.finish(process).totals["kept"] == count
    print("peak MB:", peak // 10**6)
    assert peak < 400e6
