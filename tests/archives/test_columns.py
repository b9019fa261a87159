"""What DuckDB finds in the columns that the command has written."""

from decimal import Decimal

import duckdb
import pytest

from tests.support.command import FAILURE_FILE, block, hcl
from tests.support.events import entity, line
from tests.support.payloads import put_schema

pytestmark = pytest.mark.slow

REQUIRED = {"collector_tstamp": "2026-01-02 03:04:05", "v_collector": "c", "v_etl": "e"}
USER = "unstruct_event_com_acme_user_1"


def having(properties, **keywords):
    return {"type": "object", "properties": properties, **keywords}


def user(data, version="1-0-0"):
    return {"unstruct_event": entity("com.acme/user", data, version)}


def publish(daemon, versions):
    for version, schema in versions.items():
        put_schema(daemon.folder / "iglu", "com.acme/user", schema, version)


def load(daemon, events, select, steps="", **options):
    """Returns a row for each event, in their order."""
    target = block("target", "archive", hcl(url="lake", format="parquet", schemas_path="iglu", **options))
    lines = [line(**REQUIRED, event_id=f"{at:03}", **columns) + b"\n" for at, columns in enumerate(events)]
    done = daemon.run(steps + target + FAILURE_FILE, b"".join(lines))
    assert (done.status, done.errors) == (0, [])
    files = f"read_parquet('{daemon.folder}/lake/**/*.parquet', union_by_name = true)"
    return duckdb.sql(f"SELECT {select} FROM {files} ORDER BY event_id").fetchall()


def test_decimals_are_rounded_to_their_scale(daemon):
    publish(daemon, {"1-0-0": having({"paid": {"type": "number", "multipleOf": 0.01, "minimum": -99, "maximum": 99}})})
    amounts = {
        "29.990000000000002": "29.99",
        "29.989999999999995": "29.99",
        "45.505": "45.51",
        "-45.505": "-45.51",
        "-5.551115123125783e-17": "0",
    }
    events = [{"tr_total": text, "ti_price_base": text, **user({"paid": float(text)})} for text in amounts]
    rows = load(daemon, events, f"tr_total, ti_price_base, {USER}.paid")
    assert rows == [(Decimal(text),) * 3 for text in amounts.values()]
