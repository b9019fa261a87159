"""ClickHouse's own engine, chdb, behind an imitation of the server's HTTP interface. Run it with a port and a folder.

It imitates logins, rights and statuses. A POST to /faults sets the rules by which it spoils later requests.
"""

import json
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from chdb.session import Session

PASSWORD = "s3cret-pass"
# For each user, the statements that it may run.
RIGHTS = {"default": "", "writer": "SELECT|INSERT"}
STATUSES = {194: 401, 516: 403, 60: 404, 81: 404, 115: 404, 159: 408, 209: 503, 6: 400, 53: 400, 117: 400, 321: 400}


class Engine:
    def __init__(self, folder):
        self._session, self._file, self._lock = Session(str(folder / "data")), folder / "body", threading.Lock()
        self.faults, self.statements = [], []

    def run(self, query, rows, settings):
        """Returns a code and a body."""
        if rows is not None:
            query = query.replace(" FORMAT ArrowStream", f" FROM INFILE '{self._file}' FORMAT ArrowStream")
        with self._lock:
            self._file.write_bytes(rows or b"")
            try:
                for name, value in settings.items():
                    self._session.query(f"SET {name} = {value}")
                return 0, self._session.query(query, "JSONCompact" if query.endswith("JSONCompact") else "TSV").bytes()
            except RuntimeError as error:
                return int(re.search(r"Code: (\d+)", str(error))[1]), str(error).encode()
            finally:
                for name in settings:
                    self._session.query(f"SET {name} = DEFAULT")

    def fault_for(self, query, size):
        """A fault has `on`, a pattern, and may have `times` and `above_bytes`."""
        with self._lock:
            self.statements.append(query[:300])
            for fault in self.faults:
                if fault.get("times", 1) and re.match(fault["on"], query) and size > fault.get("above_bytes", -1):
                    fault["times"] = fault.get("times", 0) - 1
                    return fault
        return {}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body, engine = self.rfile.read(length := int(self.headers["Content-Length"])), self.server.engine
        if len(body) < length:
            return self._hang_up()
        if self.path == "/faults":
            engine.faults, seen, engine.statements = json.loads(body), engine.statements, []
            return self._answer(0, json.dumps(seen).encode())
        settings = dict(parse_qsl(urlsplit(self.path).query))
        settings.pop("wait_end_of_query", None)  # Only the HTTP interface knows it.
        query, rows = (settings.pop("query"), body) if "query" in settings else (body.decode(), None)
        user = self.headers["X-ClickHouse-User"]
        if user not in RIGHTS or self.headers["X-ClickHouse-Key"] != PASSWORD:
            return self._answer(516, b"Code: 516. DB::Exception: Authentication failed")
        if not re.match(RIGHTS[user], query):
            return self._answer(497, b"Code: 497. DB::Exception: Not enough privileges")
        fault = {} if self.headers["X-Test"] else engine.fault_for(query, len(body))
        if code := fault.get("code"):
            return self._answer(code, f"Code: {code}. DB::Exception: it quotes a-private-value".encode())
        if page := fault.get("page"):
            return self._answer(0, page.encode())
        for statement in fault.get("first", ()):
            engine.run(statement, None, {})
        result = engine.run(query, rows, settings)
        return self._hang_up() if fault.get("loses_the_answer") else self._answer(*result)

    def _hang_up(self):
        self.close_connection = True

    def _answer(self, code, body):
        self.send_response(STATUSES.get(code, 500) if code else 200)
        if code:
            self.send_header("X-ClickHouse-Exception-Code", str(code))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    engine = Engine(Path(sys.argv[2]))
    with ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler) as server:
        server.engine = engine
        server.serve_forever()
