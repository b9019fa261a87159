import socket

import psutil
import pytest
import requests

from tests.monitoring.test_probes import SERVER, metrics, send
from tests.support.command import DATA_ONLY, block, chain, free_port, hcl, step, wait_until
from tests.support.journal import GATED


def test_the_collector_counts_each_answer_but_those_to_probes(daemon, receiver):
    receiver.answer = lambda request: wait_until((daemon.folder / "open").exists) and 200
    target = block("target", "http", hcl(url=receiver.url, raw_body=True))
    options = hcl(url=f"127.0.0.1:{(port := free_port())}", ack_timeout_ms=1100, max_body_bytes=1000)
    process, url = daemon.start(SERVER + block("source", "collector", options) + target), f"http://127.0.0.1:{port}"
    wait_until(lambda: "name=source port=" in process.log())
    assert metrics(process)["collector_requests_total 503"] == 0
    assert requests.get(f"{url}/i?e=pv").status_code == 503
    (daemon.folder / "open").touch()
    tp2 = f"{url}/com.snowplowanalytics.snowplow/tp2"
    wait_until(lambda: metrics(process)["messages_total kept"] == 1)
    answers = [
        requests.get(f"{url}/i?e=pv"),
        requests.post(tp2, iter([b"{}"])),
        requests.post(tp2, b"x" * 2000),
        requests.get(f"{url}/i?e={'x' * 200_000}"),
        requests.get(f"{url}/a/b/c"),
    ]
    assert [answer.status_code for answer in answers] == [200, 200, 413, 400, 404]
    assert (requests.get(f"{url}/health").ok, requests.options(tp2).ok) == (True, True)
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(b"no request\r\n\r\n")
        assert b" 400 " in client.recv(100)
    found = metrics(process)
    counts = {name.split()[1]: count for name, count in found.items() if name.startswith("collector_requests_total")}
    assert counts == {"200": 2, "400": 2, "404": 1, "413": 1, "503": 1}
    assert found["collector_request_seconds_count"] == 7 > found["collector_request_seconds_bucket 1.0"]


def test_the_workers_memory_is_theirs(daemon):
    (daemon.folder / "main.py").write_text("BALLAST = b'x' * 10**8\ndef main(m):\n    return m")
    process = daemon.start(SERVER + chain(step("python", script_path="main.py")) + DATA_ONLY)
    send(process, b"{}")
    wait_until(lambda: metrics(process)["messages_total kept"])
    (worker,) = psutil.Process(process.pid).children()
    assert 10**8 < metrics(process)["workers_resident_memory_bytes"] == pytest.approx(worker.memory_info().rss, 0.05)


@pytest.mark.slow
def test_the_offset_lag_grows_while_the_target_holds_up_the_source(daemon, mock_kafka):
    def lag():
        return sum(count for name, count in metrics(process).items() if name.startswith("kafka_offset_lag"))

    mock_kafka.put(topic := mock_kafka.new_topic(), [b"x"] * 1000)
    process = daemon.start(SERVER + mock_kafka.source(topic) + GATED + "engine { max_in_flight_messages = 10 }")
    wait_until(lambda: lag() == 1000)
    mock_kafka.put(topic, [b"x"] * 500)
    wait_until(lambda: lag() == 1500)
    assert metrics(process)["messages_read_total"] < 1000
    (daemon.folder / "open").touch()
    wait_until(lambda: (metrics(process)["messages_total kept"], lag()) == (1500, 0))
