import pytest

from tests.support.journal import Journal
from tests.support.simulation import SERVICES_DOWN, Simulation


@pytest.fixture
def journal(tmp_path):
    journal = Journal(tmp_path)
    yield journal
    journal.assert_acks_follow_writes()


@pytest.fixture
def simulate():
    """Starts simulations that have opened their plugins, and closes them after the test."""
    simulations = []

    def start(*arguments, **settings):
        simulations.append(simulation := Simulation(*arguments, **settings))
        simulation.wait(1)
        return simulation

    yield start
    SERVICES_DOWN.clear()
    for simulation in simulations:
        simulation.close()
