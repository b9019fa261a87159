import contextlib

import pytest

from tests.contract import cloud_peers, peers

# Each peer, with what it can do for a test. `silent` keeps nothing that could be checked.
CONNECTORS = {
    "source": {
        peers.StdinSource: set(),
        peers.FileSource: set(),
        peers.ArchiveSource: {"acknowledged"},
        peers.HttpSource: {"acknowledged", "endless"},
        peers.CollectorSource: {"acknowledged", "endless"},
        peers.KafkaSource: {"acknowledged", "endless", "outage", "stream"},
        cloud_peers.KinesisSource: {"acknowledged", "endless", "outage", "stream"},
        cloud_peers.SqsSource: {"acknowledged", "endless", "outage"},
        cloud_peers.PubSubSource: {"acknowledged", "endless", "outage", "stream"},
    },
    "target": {
        peers.StdoutTarget: set(),
        peers.FileTarget: {"outage"},
        peers.ArchiveTarget: {"outage"},
        peers.HttpTarget: {"outage", "failing_in_part"},
        peers.KafkaTarget: {"outage", "failing_in_part"},
        peers.PostgreSqlTarget: {"outage"},
        peers.ClickHouseTarget: {"outage"},
        cloud_peers.KinesisTarget: {"outage", "failing_in_part"},
        cloud_peers.SqsTarget: {"outage", "failing_in_part"},
        cloud_peers.PubSubTarget: {"outage", "failing_in_part"},
        cloud_peers.EventHubTarget: {"outage", "failing_in_part"},
    },
}
# Google's server has no way to inject faults.
CANNOT = {"pstest": {"outage", "failing_in_part"}}


def _usual_abilities(peer):
    return set() if issubclass(peer, peers.TablePeer) else {"any_data"}


def pytest_generate_tests(metafunc):
    """A test runs for each peer that has what its `needs` mark names, on each of that peer's servers."""
    needed = {name for mark in metafunc.definition.iter_markers("needs") for name in mark.args}
    for kind in set(CONNECTORS) & set(metafunc.fixturenames):
        cases = [
            pytest.param((peer, server), id=f"{peer.__name__}-{server}".removesuffix("-"))
            for peer, abilities in CONNECTORS[kind].items()
            for server in peer.servers
            if needed <= (abilities | _usual_abilities(peer)) - CANNOT.get(server, set())
        ]
        assert cases, f"no {kind} has {needed}"
        metafunc.parametrize(kind, cases, indirect=True)


def _peer(request, daemon):
    peer_class, server = request.param
    with contextlib.closing(peer_class(daemon, *map(request.getfixturevalue, filter(None, [server])))) as peer:
        yield peer


source = pytest.fixture(_peer, name="source")
target = pytest.fixture(_peer, name="target")
