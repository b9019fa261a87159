"""DuckDB, as a reader of tables and Parquet folders that shares no code with the daemon. It needs no Java."""

from datetime import UTC, datetime
from decimal import Decimal
from importlib.metadata import files

import duckdb

from tests.support.aws import REGION
from tests.support.object_stores import KEY


def table_rows(metadata_location, *, columns="*", s3_endpoint=None):
    """The rows of an Iceberg table, as `plain` gives them, in the order of `event_id`."""
    return _rows(f"SELECT {columns} FROM iceberg_scan('{metadata_location}')", s3_endpoint)


def folder_rows(folder, *, columns="*", s3_endpoint=None):
    """The rows of all Parquet files below a folder, as `plain` gives them, in the order of `event_id`."""
    found = f"read_parquet('{folder}/**/*.parquet', union_by_name = true, hive_partitioning = false)"
    return _rows(f"SELECT {columns} FROM {found}", s3_endpoint)


def avro_rows(path):
    """The records of a manifest or a list of manifests."""
    return _answer(f"SELECT * FROM read_avro('{path}')", None)


def plain(value):
    """The form in which readers are compared: no nulls in a struct, floats for decimals, and times as text."""
    match value:
        case dict():
            return {name: plain(item) for name, item in value.items() if item is not None}
        case list():
            return [plain(item) for item in value]
        case datetime():
            return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f}"
        case Decimal():
            return float(value)
    return value


def _rows(query, s3_endpoint):
    return _answer(f"{query} ORDER BY event_id", s3_endpoint)


def _answer(query, s3_endpoint):
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as connection:
        # DuckDB checks its makers' signature on each extension that it loads.
        for name in ("avro", "iceberg", "httpfs") if s3_endpoint else ("avro", "iceberg"):
            (path,) = (
                file.locate() for file in files(f"duckdb-extension-{name}") if file.suffix == ".duckdb_extension"
            )
            connection.execute(f"LOAD '{path}'")
        if s3_endpoint:
            connection.execute(
                f"CREATE SECRET (TYPE s3, KEY_ID '{KEY}', SECRET '{KEY}', REGION '{REGION}', URL_STYLE 'path',"
                f" ENDPOINT '{s3_endpoint.removeprefix('http://')}', USE_SSL false)"
            )
        return plain(connection.sql(query).to_arrow_table().to_pylist())
