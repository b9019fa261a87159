"""The receiving ends of monitoring."""

import contextlib
import gzip
import json
import re
import socket
import urllib.error
import urllib.request
from collections import Counter

from tests.support.command import wait_until


class StatsdServer:
    def __init__(self):
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self._socket.setblocking(False)
        self._datagrams = []
        self.address = f"127.0.0.1:{self._socket.getsockname()[1]}"
        self.close = self._socket.close

    def datagrams(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                self._datagrams.append(self._socket.recv(65536))
        return self._datagrams

    def lines(self):
        return [line for datagram in self.datagrams() for line in datagram.decode().split("\n")]

    def values(self, kind):
        found = [
            re.fullmatch(r"(?:.*?\.)??((?:route\.\w+\.)?\w+):(\d+(?:\.\d*[1-9])?)\|(c|ms|g)\|#.*", line)
            for line in self.lines()
        ]
        return [(metric[1], float(metric[2])) for metric in found if metric[3] == kind]

    def counts(self):
        return sum((Counter({name: value}) for name, value in self.values("c")), Counter())


def sentry_dsn(receiver, key="public"):
    return receiver.url.replace("//", f"//{key}@") + "/1"


def sentry_events(receiver):
    requests = [request for request in receiver.requests if request.path == "/api/1/envelope/"]
    return [json.loads(gzip.decompress(request.body).splitlines()[2]) for request in requests]


def all_reporters(url, statsd_address, dsn, seconds=1):
    return f"""
        stats_receiver {{
          use "statsd" {{ address = "{statsd_address}" }}
          buffer_sec = {seconds}
        }}
        metrics {{
          enable_e2e_latency             = true
          enable_kinsumer_memory_metrics = true
        }}
        sentry {{ dsn = "{dsn}" }}
        monitoring {{
          webhook {{
            endpoint                   = "{url}"
            heartbeat_interval_seconds = {seconds}
          }}
          metadata_reporter {{ endpoint = "{url}" }}
          server {{ address = "127.0.0.1:0" }}
        }}
    """


def probe(process, path):
    """The status and text with which the daemon's monitoring server answers."""
    port = wait_until(lambda: re.search(r"name=monitoring port=(\d+)", process.log()))[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = opener.open(f"http://127.0.0.1:{port}{path}", timeout=30)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode().strip()
