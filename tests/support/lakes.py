"""A lake in the daemon's own folder: a Parquet folder, or a table with a SQLite catalog."""

import os
import time

from pyiceberg.catalog import load_catalog

from snowbridge_py.connectors.object_stores.settings import Location
from snowbridge_py.lake.iceberg.catalog import TableAccess
from snowbridge_py.lake.iceberg.table import EventsTable
from tests.support import duck
from tests.support.command import block, hcl
from tests.support.lake_events import lines_of, put_schemas

TABLE = "atomic.events"
ICEBERG = {"table": TABLE, "catalog": {"type": "sql", "uri": "sqlite:///catalog.db"}}


def parquet(**options):
    given = {"url": "lake", "format": "parquet", "schemas_path": "iglu"} | options
    return block("target", "archive", hcl(**{name: value for name, value in given.items() if value is not None}))


def catalog_in(folder, **properties):
    return load_catalog("default", type="sql", uri=f"sqlite:///{folder}/catalog.db", **properties)


def table_in(folder, **properties):
    return catalog_in(folder, **properties).load_table(TABLE)


def events_table_in(folder):
    access = TableAccess(TABLE, lambda: {"type": "sql", "uri": f"sqlite:///{folder}/catalog.db"})
    return EventsTable(access, Location.from_text(str(folder / "lake")))


def make_old(paths, days):
    for path in paths:
        os.utime(path, (then := time.time() - days * 86400, then))


class Lake:
    def __init__(self, daemon, **options):
        self.daemon, self.folder, self.options = daemon, daemon.folder / "lake", options
        put_schemas(daemon.folder / "iglu")

    @property
    def table(self):
        return table_in(self.daemon.folder)

    def load(self, events, **options):
        """`events` are those of `lake_events`, or their lines."""
        lines = events if isinstance(events, bytes) else lines_of(events)
        done = self.daemon.run(parquet(**self.options | options), lines)
        assert (done.status, done.totals["failed"]) == (0, 0), done.stderr
        return done

    def load_in_windows(self, events, size=3):
        self.load(events, max_file_bytes=1, batching={"max_batch_messages": size, "max_concurrent_batches": 1})

    def compact(self, *arguments, status=0):
        done = self.daemon.run(parquet(**self.options), b"", "compact", *arguments)
        assert done.status == status, done.stderr
        return done.stdout.decode() + done.stderr

    def rows(self, columns="* EXCLUDE (load_tstamp)"):
        if "iceberg" in self.options:
            return duck.table_rows(self.table.metadata_location, columns=columns)
        return duck.folder_rows(self.folder, columns=columns)

    def files(self):
        return sorted(self.folder.rglob("*.parquet"))
