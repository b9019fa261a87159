"""Requests a second under wrk: the collector with a buffer, and a bare aiohttp handler."""

import json
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import ENVIRONMENT
from tests.support.command import EXECUTABLE, block, free_port, hcl
from tests.support.payloads import PAGE_VIEW, SP, body

_SECONDS, _CONNECTIONS = 5, 64
_HEADERS = {
    "Content-Type": "application/json; charset=UTF-8",
    "Origin": "https://shop.example.com",
    "User-Agent": "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/131.0.0.0 Safari/537.36",
}


def bare_rate(cache: Path) -> float:
    port = free_port()
    return _load([sys.executable, "-m", "benchmarks.bare_server", str(port)], port, cache)[0]


def collector_rate(cache: Path) -> float:
    with tempfile.TemporaryDirectory(dir=cache) as folder:  # a temporary folder elsewhere may be in memory
        source = block("source", "collector", hcl(url=f"127.0.0.1:{(port := free_port())}"))
        config = Path(folder, "config.hcl")
        config.write_text(source + block("target", "silent") + f"buffer {{\n{hcl(path=f'{folder}/spool')}}}")
        rate, answered, log = _load([EXECUTABLE, "--config", str(config)], port, cache)
    totals = {name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", log.splitlines()[-2])}
    if totals["kept"] + totals["buffered"] < answered or totals["kept"] < 0.9 * answered:
        raise SystemExit(f"the collector answered {answered} requests, but ended with {totals}")
    return rate


def _load(command: list[str], port: int, cache: Path) -> tuple[float, int, str]:
    """The rate and number of answers, and the server's log."""
    lines = [f"wrk.headers[{json.dumps(name)}] = {json.dumps(value)}" for name, value in _HEADERS.items()]
    event = body(PAGE_VIEW | {"url": "https://shop.example.com/" + "x" * 850})
    (script := cache / "post.lua").write_text(
        "\n".join(['wrk.method = "POST"', f"wrk.body = {json.dumps(event)}", *lines])
    )
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=ENVIRONMENT, text=True) as server:
        while "Listening" not in server.stderr.readline():
            assert server.poll() is None
        try:
            options = ["-t1", f"-c{_CONNECTIONS}", f"-d{_SECONDS}s", "-s", script]
            report = subprocess.check_output(["wrk", *options, f"http://127.0.0.1:{port}/{SP}/tp2"], text=True)
        finally:
            server.send_signal(signal.SIGINT)
        log = server.stderr.read()
    if "Non-2xx" in report or "Socket errors" in report:
        raise SystemExit(f"some requests failed:\n{report}")
    return float(re.search(r"Requests/sec:\s*(\S+)", report)[1]), int(re.search(r"(\d+) requests in", report)[1]), log
