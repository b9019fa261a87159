"""A table and a Parquet folder that the release fa19f92 wrote, on a clock set to 10 January 2026. Never change them.

Each got RELEASED in four runs. The table's first two runs were replicas that raced for its first commit, which left
the user's column out of its name mapping.
"""

import io
import tarfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog import load_catalog

from tests.support.aws import serve_moto
from tests.support.command import block, hcl
from tests.support.duck import folder_rows, table_rows
from tests.support.lake_events import USER, event, events, lines_of, put_schemas, rows_of, without
from tests.support.object_stores import S3_ENVIRONMENT, Bucket
from tests.support.real_iceberg import s3_properties, serve_rest_catalog

pytestmark = pytest.mark.slow

TABLE = "atomic.events"
REPEATED = event(6, "cart with coupon", "user")
ONCE_EACH = [
    *events([0, 1, 2], "cart"),
    *events([3, 4, 5], "user"),
    *events([6, 7, 8], "cart with coupon", "user"),
    event(9, "checkout", "cart"),
    *events([10, 11]),
]
RELEASED = [*ONCE_EACH, REPEATED]
NEW = [*events([12, 13, 14], "user", "page"), event(15, "checkout", "cart with coupon")]


def files_of(name):
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.gz")) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def succeed(daemon, config, some=(), *arguments):
    done = daemon.run(config, lines_of(some), *arguments)
    assert done.status == 0, done.stderr


def compact(daemon, config, *options):
    succeed(daemon, config, (), "compact", "--config", "config.hcl", *options)


@pytest.fixture(autouse=True)
def schemas(tmp_path):
    put_schemas(tmp_path / "iglu")


@pytest.fixture
def bucket(daemon):
    """The table's files name this bucket, so each test needs a server of its own."""
    daemon.environment |= S3_ENVIRONMENT
    with serve_moto() as port:
        bucket = Bucket(port, name="released-lake")
        for key, data in files_of("iceberg-table").items():
            bucket.store.put(key, data)
        yield bucket


class ReleasedTable:
    def __init__(self, bucket, catalog):
        self._bucket, self._client = bucket, load_catalog("default", **catalog | s3_properties(bucket.endpoint))
        newest = max(key for key in bucket.objects() if key.endswith(".metadata.json"))
        self._client.create_namespace("atomic")
        self._client.register_table(TABLE, f"s3://{bucket.name}/{newest}")
        iceberg = {"table": TABLE, "catalog": catalog}
        self.config = block("target", "archive", hcl(**bucket.options(), schemas_path="iglu", iceberg=iceberg))

    def rows(self):
        return table_rows(self._client.load_table(TABLE).metadata_location, s3_endpoint=self._bucket.endpoint)

    def rename(self, old, new):
        self._client.load_table(TABLE).update_schema().rename_column(old, new).commit()

    def files_have_ids(self):
        """One answer for each live file."""
        paths = [task.file.file_path for task in self._client.load_table(TABLE).scan().plan_files()]
        keys = [path.removeprefix(f"s3://{self._bucket.name}/") for path in paths]
        schemas = [pq.read_schema(io.BytesIO(self._bucket.store.get(key).bytes())) for key in keys]
        return [b"PARQUET:field_id" in (schema.field("event_id").metadata or {}) for schema in schemas]


@pytest.fixture
def table(bucket, tmp_path):
    return ReleasedTable(bucket, {"type": "sql", "uri": f"sqlite:///{tmp_path}/catalog.db"})


def test_a_table_is_mended_and_reads_whole_after_new_writes_and_after_compact(daemon, table):
    assert [row for row in table.rows() if USER in row] == []  # The release left this fault.

    succeed(daemon, table.config, NEW)
    before = table.rows()
    assert without(before, "load_tstamp") == rows_of(RELEASED + NEW)

    compact(daemon, table.config)
    before.remove(max((row for row in before if row["txn_id"] == 6), key=lambda row: row["load_tstamp"]))
    assert table.rows() == before
    assert table.files_have_ids() == [True] * 8  # Each of the two days has four event names.


def test_compact_loses_no_column_of_a_table_that_no_daemon_has_mended(daemon, table):
    compact(daemon, table.config)
    assert without(table.rows(), "load_tstamp") == rows_of(ONCE_EACH)
    assert table.files_have_ids() == [True] * 4


def test_compact_refuses_files_in_which_two_columns_have_come_to_share_an_id(daemon, table):
    table.rename("user_id", "login")
    table.rename("page_url", "user_id")
    done = daemon.run(table.config, b"", "compact")
    assert (done.status, "has user_id and page_url" in done.stderr, any(table.files_have_ids())) == (1, True, False)


def test_spark_reads_the_mended_table_whole(daemon, spark, bucket, tmp_path):
    with serve_rest_catalog(tmp_path, bucket.endpoint) as catalog:
        table = ReleasedTable(bucket, catalog.properties)
        spark.use(catalog)
        assert without(spark.table_rows(TABLE), "load_tstamp") == without(rows_of(RELEASED), USER)
        succeed(daemon, table.config, NEW)
        assert without(spark.table_rows(TABLE), "load_tstamp") == rows_of(RELEASED + NEW)
        compact(daemon, table.config)
        assert without(spark.table_rows(TABLE), "load_tstamp") == rows_of(ONCE_EACH + NEW)
        # Spark's vectorised reader refuses the encoding that the release gave to booleans.
        assert spark.sql(f"SELECT count_if(br_cookies) AS found FROM {TABLE}") == [{"found": len(ONCE_EACH + NEW)}]


@pytest.mark.parametrize(("partition", "files_left"), [("date={yyyy}-{MM}-{dd}", 2), ("date=2026-01-10", 1)])
def test_a_folder_reads_whole_after_new_writes_and_after_compact(daemon, partition, files_left):
    """The second partition puts the new file among the old ones, so that compaction unites their schemas."""
    for name, data in files_of("parquet-folder").items():
        (path := daemon.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    config = block("target", "archive", hcl(url="lake", format="parquet", schemas_path="iglu", partition=partition))
    lake = daemon.folder / "lake"

    succeed(daemon, config, NEW)
    assert without(folder_rows(lake), "load_tstamp") == rows_of(RELEASED + NEW)

    compact(daemon, config, "--include-open")
    assert without(folder_rows(lake), "load_tstamp") == rows_of(ONCE_EACH + NEW)
    assert len(list(lake.rglob("*.parquet"))) == files_left
