"""A ClickHouse for tests, on loopback. `clickhouse_front.py` says what is real in it."""

import contextlib
import http.client
import json
import sys
import tempfile
import uuid
from pathlib import Path

from tests.support.command import block, bytes_under, free_port, hcl
from tests.support.tools import cached, listening

PASSWORD = "s3cret-pass"
_ENGINE = "chdb-core==26.12.0"


class ClickHouse:
    def __init__(self, port, database="default", crash=None):
        """`crash` kills the server and starts it again."""
        self.crash = crash
        self.port, self.database, self.url = port, database, f"http://127.0.0.1:{port}"

    def with_a_new_database(self):
        """The daemon has yet to make it."""
        self.spoil()
        return ClickHouse(self.port, f"shop_{uuid.uuid4().hex[:8]}")

    def config(self, role="target", **options):
        usual = {"url": self.url, "database": self.database, "password": PASSWORD, "schemas_path": "iglu"}
        return block(role, "clickhouse", hcl(**usual | options))

    def execute(self, statement):
        """`$db` stands for the database."""
        return self._post("/?output_format_json_quote_64bit_integers=0", statement.replace("$db", self.database))

    def select(self, query):
        return json.loads(self.execute(f"{query} FORMAT JSONCompact"))["data"]

    def rows(self, table="$db.events", order="event_id"):
        answer = json.loads(self.execute(f"SELECT * FROM {table} ORDER BY {order} FORMAT JSONCompact"))
        return [dict(zip([one["name"] for one in answer["meta"]], row, strict=True)) for row in answer["data"]]

    def count(self, table="events"):
        """It is 0 while there is no such table."""
        if not self.select(f"SELECT 1 FROM system.tables WHERE database = '$db' AND name = '{table}'"):
            return 0
        return self.select(f"SELECT count() FROM $db.{table}")[0][0]

    def ids(self):
        """Hidden rows and repeats count too."""
        return sorted(
            one for (one,) in self.select("SELECT event_id FROM $db.events_raw SETTINGS apply_deleted_mask = 0")
        )

    def prepare_for_erasure(self):
        """Old parts then go soon, and a search of the files can see each `user_id` that is inserted later."""
        times = "old_parts_lifetime = 1, merge_tree_clear_old_parts_interval_seconds = 1, cleanup_delay_period = 1"
        self.execute(f"ALTER TABLE $db.events_raw MODIFY SETTING {times}, max_cleanup_delay_period = 1")
        self.execute("ALTER TABLE $db.events_raw MODIFY COLUMN user_id CODEC(NONE)")
        self.execute("DETACH TABLE $db.events_raw SYNC; ATTACH TABLE $db.events_raw")

    def stored_bytes(self):
        query = "SELECT data_paths[1] FROM system.tables WHERE database = '$db' AND name = 'events_raw'"
        return bytes_under(Path(self.select(query)[0][0]))

    def spoil(self, *faults):
        """Replaces the faults, and returns how the daemons' statements began since the last call."""
        return json.loads(self._post("/faults", json.dumps(faults)))

    def _post(self, path, body):
        headers = {"X-ClickHouse-User": "default", "X-ClickHouse-Key": PASSWORD, "X-Test": "1"}
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("POST", path, body.encode(), headers)
            response = connection.getresponse()
            answer = response.read()
        assert response.status == 200, answer
        return answer


@contextlib.contextmanager
def serve_clickhouse():
    # The engine takes half a gigabyte, so it is no dev dependency.
    install = [Path(sys.executable).with_name("uv"), "pip", "install", "--quiet", "--python", sys.executable]
    library = cached("chdb", _ENGINE.encode(), lambda folder: [*install, "--no-deps", "--target", folder, _ENGINE])
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        command = [sys.executable, "-P", Path(__file__).with_name("clickhouse_front.py"), str(port := free_port())]

        def start_anew():
            running.close()
            running.enter_context(listening([*command, folder], port, PYTHONPATH=str(library), TZ="Asia/Kolkata"))

        start_anew()
        yield ClickHouse(port, crash=start_anew)
