import contextlib

import pytest

from tests.contract import cloud_peers, peers

# `silent` keeps nothing that could be checked.
CONNECTORS = {
    "source": [
        *(peers.StdinSource, peers.FileSource, peers.HttpSource, peers.CollectorSource, peers.KafkaSource),
        *(cloud_peers.KinesisSource, cloud_peers.SqsSource, cloud_peers.PubSubSource),
    ],
    "target": [
        *(peers.StdoutTarget, peers.FileTarget, peers.HttpTarget, peers.KafkaTarget),
        *(cloud_peers.KinesisTarget, cloud_peers.SqsTarget, cloud_peers.PubSubTarget, cloud_peers.EventHubTarget),
    ],
}
# Google's server has no way to inject faults.
CANNOT = {"pstest": {"outage", "failing_in_part"}}


def pytest_generate_tests(metafunc):
    """A test runs for each peer that has what its `needs` mark names, on each of that peer's servers."""
    needed = {name for mark in metafunc.definition.iter_markers("needs") for name in mark.args}
    for kind in set(CONNECTORS) & set(metafunc.fixturenames):
        cases = [
            pytest.param((peer, server), id=f"{peer.__name__}-{server}".removesuffix("-"))
            for peer in CONNECTORS[kind]
            for server in peer.servers
            if all(hasattr(peer, name) for name in needed) and not needed & CANNOT.get(server, set())
        ]
        metafunc.parametrize(kind, cases, indirect=True)


def _peer(request, daemon):
    peer_class, server = request.param
    with contextlib.closing(peer_class(daemon, *map(request.getfixturevalue, filter(None, [server])))) as peer:
        yield peer


source = pytest.fixture(_peer, name="source")
target = pytest.fixture(_peer, name="target")
