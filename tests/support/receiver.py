"""An HTTP server on loopback that records requests and answers as a test tells it."""

import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes


class Stall(bytes):
    """The start of a response whose rest never comes."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_request(self):
        request = Request(self.command, self.path, self.headers, b"".join(self._pieces()))
        self.server.requests.append(request)
        answer = self.server.answer(request)
        if answer is None or isinstance(answer, bytes):
            self.wfile.write(answer or b"")
            if isinstance(answer, Stall):
                self.rfile.read()
            self.close_connection = True
            return
        status, body, headers = (*answer, {})[:3] if isinstance(answer, tuple) else (answer, b"", {})
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _pieces(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
            return
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size + 2)[:-2]
        self.rfile.readline()

    do_CONNECT = do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = handle_request  # noqa: N815

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """`answer` returns a status, (status, body), (status, body, headers), None to hang up, or bytes to send first."""

    request_queue_size = 512

    def __init__(self, port=0, tls=None):
        super().__init__(("127.0.0.1", port), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.requests = []
        self.answer = lambda request: 200
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"

    def answer_in_turn(self, *answers, then=200):
        remaining = iter(answers)
        self.answer = lambda request: next(remaining, then)

    def handle_error(self, *_):
        pass  # tests make clients hang up

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
