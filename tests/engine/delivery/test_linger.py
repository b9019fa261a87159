import contextlib
import json

import pytest
import requests

from snowbridge_py.config.top_level import EngineSettings
from tests.support.command import block, free_port, hcl, wait_until
from tests.support.simulation import ListTarget, Simulation


@contextlib.contextmanager
def lingering(**settings):
    target = ListTarget(linger_millis=5000, max_batch_messages=10)
    with contextlib.closing(Simulation({"only": ([], target)}, **settings)) as simulation:
        yield simulation, target


def test_a_trickle_gathers_until_its_first_message_has_lingered():
    with lingering() as (simulation, target):
        for number in range(9):
            simulation.source.put([str(number)])
            simulation.wait(1.5)
        assert list(map(len, target.writes)) == [4, 4]


@pytest.mark.parametrize("event", ["a full batch", "a full budget", "the end", "a stop", "a source that waits"])
def test_what_makes_a_lingering_batch_leave_at_once(event, monkeypatch):
    budget = EngineSettings(max_in_flight_messages=3 if event == "a full budget" else 100)
    with lingering(engine=budget) as (simulation, target):
        simulation.source.put(["a"])
        simulation.wait(1)
        assert target.writes == []
        if event == "a stop":
            simulation.pipeline.stop()
        elif event == "a source that waits":
            monkeypatch.setattr(type(simulation.source), "awaits_acknowledgements", True)
        else:
            simulation.source.put({"a full batch": ["b"] * 9, "a full budget": ["b"] * 2, "the end": None}[event])
        simulation.wait(0.1)
        assert len(target.writes) == 1


def test_the_most_impatient_sender_decides():
    with lingering() as (simulation, target):
        simulation.source.deadline = {"large": 60, "small": 2}.get
        simulation.source.put(["large", "small", "large"])
        simulation.wait(1.1)
        assert len(target.writes) == 1


def test_a_sender_is_answered_in_time_however_long_batches_linger(daemon, receiver):
    source = block("source", "http", hcl(url=(address := f"127.0.0.1:{free_port()}"), ack_timeout_ms=3000))
    process = daemon.start(source + block("target", "http", hcl(url=receiver.url, batching={"linger_millis": 60_000})))
    wait_until(lambda: "Listening" in process.log())
    assert requests.post(f"http://{address}/", "1").status_code == 202
    assert [json.loads(request.body) for request in receiver.requests] == [[1]]
