"""The Lake Loader's names, types and casts."""

import contextlib
import io
import itertools
import json
import re
from datetime import UTC, date, datetime
from decimal import Decimal

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snowbridge_py.lake.arrow import arrow_type
from snowbridge_py.plugin import BadEventError
from snowbridge_py.snowplow.entities import Entity
from snowbridge_py.snowplow.warehouse.entity_columns import EntityColumns
from snowbridge_py.snowplow.warehouse.names import column_name, field_name
from snowbridge_py.snowplow.warehouse.types import type_of
from tests.support.events import shared

PATTERNS = {"patternProperties": {".": {}}}


def having(**properties):
    return {"type": "object", "properties": properties, "additionalProperties": False}


def open_with(**properties):
    return {"type": "object", "properties": properties}


def of(name, **keywords):
    return {"type": name, **keywords}


def column(*schemas, version=None, is_context=False):
    versions = {f"a/b/jsonschema/1-0-{number}": schema for number, schema in enumerate(schemas)}
    last = len(schemas) - 1 if version is None else version
    return EntityColumns(versions.get).column_for(f"iglu:a/b/jsonschema/1-0-{last}", is_context)


def stored(schema, text):
    found = column(schema)
    value = found.value_of(Entity("iglu:a/b/jsonschema/1-0-0", msgspec.Raw(text)), found)
    return pa.array([value], arrow_type(found.type))[0].as_py()


def test_names():
    keys = ["targetUrl", "userID", "XMLHttpId", "utf8Name", "a.b-c", "3dModel", "größe"]
    assert " ".join(map(field_name, keys)) == "target_url user_id xml_http_id utf8_name a_b_c _3d_model gr__e"
    assert column_name("org.w3", "PerformanceTiming", 1, is_context=True) == "contexts_org_w3_performance_timing_1"
    assert column_name("com.my-shop", "ABTest", 2, is_context=False) == "unstruct_event_com_my_shop_abtest_2"


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (having(b=of("string"), A=of(["boolean", "null"])), "struct<a: bool, b: string>"),
        (having(userId=of("integer"), user_id=of("string")), "struct<user_id: int64, _other_keys: string>"),
        (open_with(_other_keys=of("boolean")), "struct<_other_keys: bool, _other_keys_b537c316: string>"),
        (having(a=of("boolean")) | PATTERNS, "struct<a: bool, _other_keys: string>"),
        (having(a=of("boolean"), b=of("array", items=having() | PATTERNS)), "struct<a: bool, _other_keys: string>"),
        (having(a=of("boolean"), b=having()), "struct<a: bool>"),
        (of("object", additionalProperties=False), None),
        (of("array", items=of("object", additionalProperties=False)), None),
        (of("array"), "list<element: string>"),
        (of("array", items=[of("integer"), of("number")]), "list<element: double>"),
        (of("string", format="date"), "date32[day]"),
        (of("string", format="date-time"), "timestamp[us, tz=UTC]"),
        (of("integer", minimum=0), "int64"),
        (of("integer", minimum=0, maximum=2**31 - 1), "int32"),
        (of("number", multipleOf=5, minimum=0, maximum=2**31), "int64"),
        (of("integer", minimum=0, maximum=2**63), "decimal128(38, 0)"),
        (of("integer", minimum=0, maximum=1e40), "double"),
        (of("number", multipleOf=0.01, minimum=0, maximum=99999), "decimal128(9, 2)"),
        (of(["number", "integer"], multipleOf=0.01, minimum=0), "double"),
        ({"enum": [1, -3e9, None]}, "int64"),
        ({"enum": [1.25, 100]}, "decimal128(9, 2)"),
        ({"oneOf": [of("integer", minimum=0, maximum=1), of("integer", minimum=-5, maximum=0), of("null")]}, "int32"),
        ({"anyOf": [of("string", format="date"), of("string")]}, "string"),
        (
            of("object", oneOf=[{"properties": {"a": of("boolean")}}, having(b=of("number"))]),
            "struct<a: bool, b: double, _other_keys: string>",
        ),
    ],
)
def test_types(schema, expected):
    assert ((kind := type_of(schema)) and str(arrow_type(kind))) == expected


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        (of("integer"), "3.0", 3),
        (of("number"), "9007199254740993", 9007199254740992.0),
        (of("number", multipleOf=0.01, minimum=0, maximum=9), "45.500", Decimal("45.50")),
        (of("string", format="date"), '"2026-01-02"', date(2026, 1, 2)),
        (
            of("string", format="date-time"),
            '"2026-01-02T03:04:05.123456789+01:00"',
            datetime(2026, 1, 2, 2, 4, 5, 123456, UTC),
        ),
        (of(["string", "integer"]), '"a"', '"a"'),
        ({"enum": ["a", None]}, '"a"', "a"),
        ({"properties": {"a": of("string")}}, '{"a": 1.10}', '{"a":1.10}'),
        (of("string"), r'"\ud83d"', "\ufffd"),
        (having(a=of("integer")), '{"a": 1, "forbidden": 1}', {"a": 1}),
        (having(aB=of("integer"), a_b=of("integer")), '{"a_b": 2, "aB": null}', {"a_b": 2, "_other_keys": None}),
        (having(aB=of("integer"), a_b=of("integer")), '{"a_b": 2, "aB": "x"}', {"a_b": 2, "_other_keys": '{"aB":"x"}'}),
        (open_with(a=of("number")), '{"a": 0.1, "b": [1e999]}', {"a": 0.1, "_other_keys": '{"b":[1E+999]}'}),
        (having() | PATTERNS, r'{"a": 1.10, "b": "\ud83d"}', {"_other_keys": '{"a":1.10,"b":"\ufffd"}'}),
    ],
)
def test_values_that_cast(schema, text, value):
    assert stored(schema, text) == value


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        *((of("integer"), text) for text in ("3.5", '"7"', "true", "1e30")),
        (of("integer", minimum=0, maximum=9), "2147483648"),
        (of("number"), "true"),
        (of("string"), "7"),
        (of("array"), '"abc"'),
        (of("number", multipleOf=0.01, minimum=0, maximum=9), "9999999.995"),
        (of("integer", minimum=0, maximum=2**63), "3.5"),
        (of("string", format="date"), '"20260102"'),
        *(
            (of("string", format="date-time"), text)
            for text in ("5", '"2026-01-02T03:04:05"', '"2026-01-02 03:04:05Z"')
        ),
    ],
)
def test_values_that_do_not(schema, text):
    with pytest.raises(BadEventError, match=r"^unstruct_event_a_b_1\.the_field is not a[\w ,()-]+$"):
        stored(having(theField=schema), f'{{"theField": {text}}}')


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)
SCHEMAS = st.recursive(
    st.sampled_from(["string", "integer", "boolean"]).map(of),
    lambda inner: inner.map(lambda item: of("array", items=item)) | st.builds(having, a=inner, b=inner),
    max_leaves=3,
)


@given(SCHEMAS, JSON)
def test_a_value_fails_or_is_stored_as_it_is(schema, value):
    def without_nulls(data):
        if isinstance(data, dict):
            return {key: without_nulls(item) for key, item in data.items() if item is not None}
        return list(map(without_nulls, data)) if isinstance(data, list) else (data, isinstance(data, bool))

    with contextlib.suppress(BadEventError):
        assert without_nulls(stored(schema, json.dumps(value))) == without_nulls(value)


KEYS = st.sampled_from(["aB", "a_b", "a.b", "名前", "住所", "__", "größe", "grüße", "_other_keys", "_schemaVersion"])


def objects_of(inner):
    kinds = st.sampled_from([{}, PATTERNS, {"additionalProperties": True}])
    return st.builds(
        lambda properties, kind: having(**properties) | kind, st.dictionaries(KEYS, inner, max_size=3), kinds
    )


OBJECTS = objects_of(
    st.recursive(
        st.just(of("integer")),
        lambda inner: objects_of(inner) | inner.map(lambda item: of("array", items=item)),
        max_leaves=3,
    )
)


def valid_data(draw, schema, numbers):
    """Each value is another number, so that a lost one shows."""
    if schema["type"] == "array":
        return [valid_data(draw, schema["items"], numbers)]
    if schema["type"] == "integer":
        return next(numbers)
    data = {key: valid_data(draw, inner, numbers) for key, inner in schema["properties"].items() if draw(st.booleans())}
    if schema["additionalProperties"] or "patternProperties" in schema:
        for key in sorted(draw(st.sets(KEYS, max_size=3)) - set(schema["properties"])):
            data[key] = next(numbers) if draw(st.booleans()) else {draw(KEYS): next(numbers)}
    return data


def without_null_fields(value):
    if isinstance(value, dict):
        return {key: without_null_fields(item) for key, item in value.items() if item is not None}
    return list(map(without_null_fields, value)) if isinstance(value, list) else value


@settings(max_examples=200)
@given(st.lists(OBJECTS, min_size=1, max_size=3), st.booleans(), st.data())
def test_no_value_is_lost_and_a_later_version_changes_nothing(versions, is_context, data):
    columns = [column(*versions, version=number, is_context=is_context) for number in range(len(versions))]
    for number, own in enumerate(columns):
        text = json.dumps(valid_data(data.draw, versions[number], itertools.count(7000)), ensure_ascii=False)
        entity, readings = Entity(f"iglu:a/b/jsonschema/1-0-{number}", msgspec.Raw(text)), []
        for later in (one for one in columns[number:] if own and one and one.name == own.name):
            kind = arrow_type(later.type.item if is_context else later.type)
            readings.append(without_null_fields(pa.array([later.value_of(entity, own)], kind)[0].as_py()))
        assert all(reading == readings[0] for reading in readings)
        assert sorted(re.findall(r"\b7\d{3}\b", str(readings[:1]))) == sorted(re.findall(r"7\d{3}", text))


@given(st.lists(st.sets(KEYS | st.text(max_size=3), min_size=1), min_size=1, max_size=3))
def test_names_are_valid_and_distinct_and_a_key_keeps_its_name(keys_by_version):
    versions = [having(**dict.fromkeys(keys, of("string"))) for keys in keys_by_version]
    names = {}
    for number in range(len(versions)):
        fields = column(*versions, version=number).type.fields
        assert len({field.name for field in fields if re.fullmatch("[a-z_][a-z0-9_]*", field.name)}) == len(fields)
        assert all(names.setdefault(key, field.name) == field.name for field in fields for key in field.keys)
    assert set(map(field_name, names)) <= {field.name for field in fields}


@given(st.integers(-(10**12), 10**12), st.integers(1, 50))
def test_the_noise_of_binary_arithmetic_never_changes_an_amount(cents, count):
    price = of("number", multipleOf=0.01, minimum=-1e13, maximum=1e13)
    assert stored(price, repr(cents / 100 * count)) == Decimal(cents * count) / 100


def test_a_breaking_version_gets_a_column_of_its_own():
    versions = having(size=of("integer")), having(size=of("string")), having(size=of("integer"), coupon=of("string"))
    main, breaking = (column(*versions, version=number, is_context=True) for number in (2, 1))
    assert [field.name for field in main.type.item.fields] == ["_schema_version", "size", "coupon"]
    assert (main.name, bool(re.fullmatch("contexts_a_b_1_recovered_1_0_1_[0-9a-f]{8}", breaking.name))) == (
        "contexts_a_b_1",
        True,
    )
    with pytest.raises(BadEventError, match="iglu:a/b/jsonschema/1-0-1 cannot be found"):
        column(versions[0], None)


@pytest.mark.parametrize(
    ("version", "is_in_the_main_column", "most_look_ups"),
    [
        ("1-0-20", True, 21),
        ("1-0-21", False, 22),
        ("1-0-999999", False, 22),
        ("1-10-0", True, 211),
        ("1-11-0", False, 232),
        ("1-999999-999999", False, 232),
    ],
)
def test_the_search_for_earlier_versions_is_short(version, is_in_the_main_column, most_look_ups):
    asked, key = [], f"a/b/jsonschema/{version}"

    def find(wanted):
        asked.append(wanted)
        return having(a=of("string")) if wanted == key else None

    columns = EntityColumns(find)
    names = [columns.column_for(f"iglu:{key}", is_context).name for is_context in (True, False)]
    assert (names[0] == "contexts_a_b_1", len(asked)) == (is_in_the_main_column, most_look_ups)


@given(st.sets(st.tuples(st.sampled_from([0, 1, 2, 12, 14]), st.integers(0, 45)), min_size=1, max_size=8))
def test_a_column_has_the_fields_of_all_its_earlier_versions_whatever_the_gaps(numbers):
    keys = [f"a/b/jsonschema/1-{revision}-{addition}" for revision, addition in sorted(numbers)]
    columns = EntityColumns({key: having(**{key: of("string")}) for key in keys}.get)
    by_column = {}
    for key in keys:
        found = columns.column_for(f"iglu:{key}", False)
        by_column.setdefault(found.name, []).append(key)
        assert [field.keys[0] for field in found.type.fields] == by_column[found.name]


def test_every_schema_of_iglu_central_gives_a_type_that_can_be_written():
    root = shared("iglu/schemas")
    schemas = {str(path.relative_to(root)): json.loads(path.read_text()) for path in root.glob("*/*/jsonschema/*")}
    kinds = {key: arrow_type(kind) for key, schema in schemas.items() if (kind := type_of(schema))}
    pq.write_table(pa.table({key: pa.nulls(1, kind) for key, kind in kinds.items()}), file := io.BytesIO())
    assert (len(kinds) > 0.9 * len(schemas), pq.read_schema(file).types) == (True, list(kinds.values()))
    columns = EntityColumns(schemas.get)
    names = {key: getattr(columns.column_for(f"iglu:{key}", True), "name", None) for key in schemas}
    assert "_recovered_1_0_1_" in names["com.snowplowanalytics.mobile/remote_config/jsonschema/1-0-1"]
    assert names["com.snowplowanalytics.mobile/screen_end/jsonschema/1-0-0"] is None
