"""A relay on loopback in front of one Kafka broker. It keeps the requests, and can close the connection on some."""

import contextlib
import re
import socket
import socketserver
import threading
import time
from typing import NamedTuple

PRODUCE, METADATA = 0, 3
# A record batch begins with its offset, length, leader epoch, version, checksum and attributes.
_BATCH = re.compile(rb"\0{8}.{8}\x02.{4}\0(.)", re.DOTALL)


class Request(NamedTuple):
    at: float
    frame: bytes

    @property
    def kind(self):
        return int.from_bytes(self.frame[4:6], "big")

    @property
    def codec(self):
        return ("none", "gzip", "snappy", "lz4", "zstd")[_BATCH.search(self.frame)[1][0] & 7]


def _frames(connection):
    with connection.makefile("rb") as stream:
        while length := stream.read(4):
            yield length + stream.read(int.from_bytes(length, "big"))


def _as_advertised(port):
    return b"127.0.0.1" + port.to_bytes(4, "big")


@contextlib.contextmanager
def _closing_both(*ends):
    with contextlib.suppress(OSError):
        yield
    for end in ends:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


class _KafkaRelay(socketserver.BaseRequestHandler):
    def handle(self):
        proxy = self.server
        with socket.create_connection(("127.0.0.1", proxy.behind)) as broker, _closing_both(self.request, broker):
            threading.Thread(target=self._answer, args=(broker,), daemon=True).start()
            for frame in _frames(self.request):
                proxy.requests.append(request := Request(time.monotonic(), frame))
                if proxy.closes_on(request):
                    break
                broker.sendall(frame)

    def _answer(self, broker):
        # The client would otherwise learn the broker's own port, and go round the proxy.
        theirs, ours = _as_advertised(self.server.behind), _as_advertised(self.server.port)
        with _closing_both(self.request, broker):
            for frame in _frames(broker):
                self.request.sendall(frame.replace(theirs, ours))


class KafkaProxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, kafka):
        super().__init__(("127.0.0.1", 0), _KafkaRelay)
        self.behind, self.port = int(kafka.address.rpartition(":")[2]), self.server_address[1]
        self.address = f"127.0.0.1:{self.port}"
        self.requests, self.closes_on = [], lambda request: False
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def seen(self, kind):
        return [request for request in self.requests if request.kind == kind]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
