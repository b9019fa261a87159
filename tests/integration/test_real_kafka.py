"""What only a real broker can show."""

import re
from collections import Counter

import psutil
import pytest

from tests.support.command import DATA_ONLY, FAILURE_FILE, block, chain, hcl, read_lines, step, wait_until
from tests.support.events import shop_events
from tests.support.real_kafka import PASSWORD, USER

FOR_EVER = "retry {\n transient {\n delay_ms = 100\n max_attempts = 0\n }\n}\n"


def sasl(kafka, **options):
    login = {"enable_sasl": True, "sasl_username": USER, "sasl_password": PASSWORD}
    return {"brokers": kafka.sasl_address, "enable_tls": True, "ca_file": kafka.certificates.ca_file} | login | options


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
    [({"sasl_password": "hunter2"}, "invalid credentials"), ({"ca_file": ""}, "certificate"), ({}, "absent")],
)
def test_a_mistake_is_one_clear_line(daemon, real_kafka, side, options, cause):
    done = daemon.run(getattr(real_kafka, side)("absent", **sasl(real_kafka, **options)))
    assert (done.status, done.stderr.count("\n")) == (1, 1)
    assert cause in done.stderr
    assert "hunter2" not in done.stderr


def test_only_what_the_topic_refuses_alone_is_oversized(daemon, real_kafka):
    topic = real_kafka.new_topic(1, **{"max.message.bytes": "2000"})
    messages = [b"%500d" % number for number in range(300)]
    done = daemon.run(real_kafka.target(topic) + FAILURE_FILE, b"\n".join([*messages, b"x" * 2000, b""]))
    assert [record["data"]["failure"]["actualSizeBytes"] for record in done.failures] == [2000]
    assert sorted(record.value() for record in real_kafka.records(topic)) == messages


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

    wait_until(lambda: watching(process.log().count("Retry failed") >= 5 * 7), 120)
    assert real_kafka.committed(topic) == 0
    receiver.answer = lambda request: receiver.requests.clear() or 200
    wait_until(lambda: watching(real_kafka.committed(topic) == count), 400)
    process.terminate()
    assert daemon.finish(process).totals["kept"] == count
    print("peak MB:", peak // 10**6)
    assert peak < 400e6
