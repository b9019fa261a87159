"""A daemon with a collector, and a client for it."""

import base64
import contextlib
import http.client
import socket
from http.cookies import SimpleCookie

import psutil

from snowbridge_py.snowplow.payload import decode_payload
from tests.support.command import DATA_ONLY, FAILURE_FILE, block, chain, free_port, hcl, read_lines, step, wait_until

TP2 = "/com.snowplowanalytics.snowplow/tp2"
IN_BASE64 = chain(step("base64Encode"))


class Collector:
    def __init__(self, daemon, rest=DATA_ONLY, steps=IN_BASE64, port=None, start=None, **options):
        self.port = port or free_port()
        source = block("source", "collector", hcl(url=f"127.0.0.1:{self.port}", **options))
        self.process = daemon.start(source + steps + FAILURE_FILE + rest, **start or {})
        wait_until(lambda: "Listening name=source" in self.process.log() or self.process.poll() is not None)
        assert self.process.poll() is None, self.process.log()

    def ask(self, method, path, body=None, **headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
            response = connection.getresponse()
            response.body = response.read()
            response.cookie = SimpleCookie(response.headers["Set-Cookie"] or "").get("sp")
            return response

    def send(self, data):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        with contextlib.suppress(ConnectionError):
            connection.sendall(data)
        return connection

    def peak_mb(self):
        """The sum of each process's own peak, which is at least the peak of their sum."""
        main, total = psutil.Process(self.process.pid), 0
        for process in [main, *main.children()]:
            with open(f"/proc/{process.pid}/status") as status:
                total += next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
        return total / 1000

    @property
    def payloads(self):
        return [decode_payload(base64.b64decode(line)) for line in read_lines(self.process.out)]
