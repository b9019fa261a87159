import contextlib

import pytest

from tests.contract import peers

CONNECTORS = {
    "source": [peers.StdinSource, peers.FileSource, peers.HttpSource, peers.KafkaSource],
    # `silent` keeps nothing that could be checked.
    "target": [peers.StdoutTarget, peers.FileTarget, peers.HttpTarget, peers.KafkaTarget],
}
CLUSTERS = [("mock_kafka", ()), ("real_kafka", pytest.mark.integration)]


def pytest_generate_tests(metafunc):
    """A test runs for each peer that has what its `needs` mark names."""
    needed = [name for mark in metafunc.definition.iter_markers("needs") for name in mark.args]
    for kind in set(CONNECTORS) & set(metafunc.fixturenames):
        cases = [
            pytest.param((peer, cluster), id=f"{peer.__name__}-{cluster}".removesuffix("-"), marks=marks)
            for peer in CONNECTORS[kind]
            for cluster, marks in (CLUSTERS if issubclass(peer, peers.KafkaPeer) else [("", ())])
            if all(hasattr(peer, name) for name in needed)
        ]
        metafunc.parametrize(kind, cases, indirect=True)


def _peer(request, daemon):
    peer_class, cluster = request.param
    with contextlib.closing(peer_class(daemon, *map(request.getfixturevalue, filter(None, [cluster])))) as peer:
        yield peer


source = pytest.fixture(_peer, name="source")
target = pytest.fixture(_peer, name="target")
