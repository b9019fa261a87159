"""Events for tests, and the data of others that some tests read where it is present."""

import json
import os
import random
from datetime import datetime

import jsonschema_rs
import pytest

from benchmarks.make_events import make_event
from snowbridge_py.snowplow.columns import COLUMNS
from tests.support.command import ROOT

NAMES = [column.name for column in COLUMNS]
CUBOT_PHONES = [
    f"Mozilla/5.0 (Linux; Android 10; {model}) AppleWebKit/537.36 Chrome/120.0.0.0 Mobile Safari/537.36"
    for model in ("CUBOT P20", "CUBOT_X30", "Cubot")
]


def entity(name, data, version="1-0-0"):
    return {"schema": f"iglu:{name}/jsonschema/{version}", "data": data}


def wrap(data):
    name = "contexts" if isinstance(data, list) else "unstruct_event"
    return json.dumps(entity(f"com.snowplowanalytics.snowplow/{name}", data), separators=(",", ":"), ensure_ascii=False)


def line(**columns):
    """Lists and dicts are wrapped as their JSON column needs."""
    assert set(columns) <= set(NAMES)
    texts = {name: wrap(value) if isinstance(value, list | dict) else value for name, value in columns.items()}
    return "\t".join(texts.get(name, "") for name in NAMES).encode()


def columns_of(tsv):
    return {name: text for name, text in zip(NAMES, tsv.decode().split("\t"), strict=True) if text}


def entities_of(tsv, column="contexts"):
    return json.loads(columns_of(tsv)[column])["data"]


def shop_events(count, seed=1):
    rng = random.Random(seed)
    return [make_event(rng, datetime(2026, 1, 15, 9)).encode() for _ in range(count)]


def shared(path):
    found = ROOT.parent / "shared" / path
    if not found.exists():
        assert not os.environ.get("CI"), f"{found} is missing, and CI must not skip a test"
        pytest.skip(f"{path} is other people's data, which is not part of this project")
    return found


def assert_matches_schema(document):
    schema = json.loads(shared("iglu/schemas/" + document["schema"].removeprefix("iglu:")).read_text())
    jsonschema_rs.Draft4Validator(schema, validate_formats=True).validate(document["data"])
