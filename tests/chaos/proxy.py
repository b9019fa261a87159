"""A TCP relay on loopback whose connections can be cut, stalled and refused."""

import contextlib
import socket
import socketserver
import struct
import threading


class _Relay(socketserver.BaseRequestHandler):
    _lost_answer = None

    def handle(self):
        proxy = self.server
        if proxy.refusing:
            return
        with socket.create_connection(("127.0.0.1", proxy.behind)) as onward:
            pair = (self.request, onward)
            for end in pair:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            proxy.pairs.add(pair)
            back = threading.Thread(target=self._pump, args=pair[::-1], daemon=True)
            back.start()
            self._pump(*pair)
            back.join()
            proxy.pairs.discard(pair)

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                self.server.flowing.wait()
                if source is self.request:
                    self._lost_answer = self._lost_answer or self.server.take_trap(data)
                elif self._lost_answer:
                    self._lost_answer()
                    break
                sink.sendall(data)
        _shut(source, sink)


def _shut(*ends):
    for end in ends:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, behind):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.behind, self.port = int(behind), self.server_address[1]
        self.address = f"127.0.0.1:{self.port}"
        self.pairs, self.refusing, self.flowing = set(), False, threading.Event()
        self.flowing.set()
        self._traps = {}
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def lose_the_answer_to(self, marker, then):
        """Passes on the next request that holds these bytes. In place of its answer, calls `then` and hangs up."""
        self._traps[marker] = then

    def take_trap(self, data):
        return next((self._traps.pop(marker, None) for marker in list(self._traps) if marker in data), None)

    def cut(self):
        for pair in self.pairs.copy():
            for end in pair:
                with contextlib.suppress(OSError):
                    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            _shut(*pair)

    @contextlib.contextmanager
    def stalled(self):
        self.flowing.clear()
        yield
        self.flowing.set()

    @contextlib.contextmanager
    def down(self):
        self.refusing = True
        self.cut()
        yield
        self.refusing = False

    def handle_error(self, *_):
        pass  # whatever is behind may be down too

    def __exit__(self, *_):
        self.shutdown()
        self.cut()
        self.server_close()
