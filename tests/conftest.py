import pytest
from hypothesis import HealthCheck, settings

from tests.support.command import Command
from tests.support.kafka import MockKafka
from tests.support.real_kafka import RealKafka
from tests.support.receiver import Receiver

settings.register_profile("quick", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("quick")


@pytest.fixture
def daemon(tmp_path):
    command = Command(tmp_path)
    yield command
    command.kill_all()


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture(scope="session")
def mock_kafka():
    with MockKafka() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def real_kafka(tmp_path_factory):
    with RealKafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker
