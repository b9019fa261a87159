import contextlib
import gc
import re

import pytest
from hypothesis import HealthCheck, settings

from snowbridge_py.engine.workers.cpus import usable_cpus
from tests.support.aws import ENVIRONMENT, Aws, serve_kinesalite, serve_moto
from tests.support.clickhouse import serve_clickhouse
from tests.support.command import Command, chain
from tests.support.configs import first_step
from tests.support.eventhub import FakeEventHub
from tests.support.kafka import MockKafka
from tests.support.object_stores import S3_ENVIRONMENT, Bucket, serve_minio
from tests.support.pubsub import FakePubSub, Pstest
from tests.support.real_iceberg import serve_rest_catalog, serve_seaweedfs, serve_spark
from tests.support.real_kafka import RealKafka
from tests.support.receiver import Receiver
from tests.support.reporters import StatsdServer
from tests.support.tools import yauaa_jars

settings.register_profile("quick", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("quick")
gc.set_threshold(50_000)  # the SDKs' models are large, and each full collection walks them


@pytest.fixture
def daemon(tmp_path):
    command = Command(tmp_path)
    yield command
    command.kill_all()


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def statsd():
    with contextlib.closing(StatsdServer()) as server:
        yield server


@pytest.fixture(scope="session")
def mock_kafka():
    with MockKafka() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def real_kafka(tmp_path_factory):
    with RealKafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture(scope="session")
def clickhouse_engine():
    with serve_clickhouse() as server:
        yield server


@pytest.fixture
def clickhouse(clickhouse_engine):
    return clickhouse_engine.with_a_new_database()


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    with serve_spark(tmp_path_factory.mktemp("spark")) as session:
        yield session


@pytest.fixture(scope="session")
def rest_catalog(tmp_path_factory):
    with serve_rest_catalog(tmp_path_factory.mktemp("catalog")) as catalog:
        yield catalog


@pytest.fixture
def seaweedfs(daemon, tmp_path_factory):
    daemon.environment |= S3_ENVIRONMENT
    with serve_seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as catalog:
        yield catalog


@pytest.fixture(scope="session")
def postgresql_server():
    from tests.support.databases import serve_database  # Most runs need no driver.

    with serve_database("postgresql") as server:
        yield server


@pytest.fixture
def real_postgresql(postgresql_server):
    return postgresql_server.new_warehouse()


@pytest.fixture(scope="session")
def jars():
    return str(yauaa_jars())


@pytest.fixture(scope="session")
def moto_port():
    with serve_moto() as port:
        yield port


@pytest.fixture
def moto(daemon, moto_port):
    daemon.environment |= ENVIRONMENT
    with Aws(moto_port) as aws:
        yield aws


@pytest.fixture
def moto_bucket(daemon, moto_port):
    daemon.environment |= S3_ENVIRONMENT
    return Bucket(moto_port)


@pytest.fixture
def minio_bucket(daemon, tmp_path_factory):
    daemon.environment |= S3_ENVIRONMENT
    with serve_minio(tmp_path_factory.mktemp("minio")) as port:
        yield Bucket(port)


@pytest.fixture
def kinesalite(daemon, moto_port):
    daemon.environment |= ENVIRONMENT
    with serve_kinesalite() as port, Aws(moto_port, port) as aws:
        yield aws


@pytest.fixture
def fake_pubsub(daemon):
    with FakePubSub() as server:
        daemon.environment |= server.environment
        yield server


@pytest.fixture
def pstest(daemon):
    with Pstest() as server:
        daemon.environment |= server.environment
        yield server


@pytest.fixture
def fake_eventhub(daemon):
    with FakeEventHub() as server:
        daemon.environment |= server.environment()
        yield server


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Builds one step in this process, for tables too long to start a daemon for each row."""
    monkeypatch.chdir(tmp_path)

    def build(text, extra=""):
        (tmp_path / "config.hcl").write_text(chain(text) + extra)
        return first_step("config.hcl")

    return build


@pytest.fixture
def apply(build):
    return lambda text, *messages, extra="": build(text, extra).apply_batch(messages)[0]


def pytest_xdist_auto_num_workers():
    return min(2 * usable_cpus(), 12)  # many tests mostly wait


def pytest_itemcollected(item):
    """The servers that a test needs make it slow, or an integration test. Those on one broker share a process."""
    chosen = getattr(item, "callspec", None)
    names = " ".join([*item.fixturenames, chosen.id if chosen else ""])
    needs_iceberg = not {"spark", "rest_catalog"}.isdisjoint(item.fixturenames)
    if needs_iceberg or re.search(
        r"real_kafka|kinesalite|pstest|minio|seaweedfs|real_database|real_postgresql|clickhouse_engine|jars", names
    ):
        item.add_marker(pytest.mark.integration)
        item.add_marker(pytest.mark.timeout(600))  # the first one fetches or builds its server
    if re.search(r"mock_kafka|moto|fake_pubsub|fake_eventhub", names):
        item.add_marker(pytest.mark.slow)
    if "real_kafka" in names:
        item.add_marker(pytest.mark.xdist_group("kafka"))
    elif re.search("real_database|real_postgresql", names):
        item.add_marker(pytest.mark.xdist_group("databases"))
    elif "clickhouse_engine" in names:
        item.add_marker(pytest.mark.xdist_group("clickhouse"))
    elif needs_iceberg:
        item.add_marker(pytest.mark.xdist_group("iceberg"))
