import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Raw

from snowbridge_py.snowplow.entities import Entity
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.warehouse.entity_columns import EntityColumn
from snowbridge_py.snowplow.warehouse.typed_decoding import shortcut_for
from snowbridge_py.snowplow.warehouse.types import type_of

PROPERTIES = {
    "text": {"type": "string"},
    "Flag": {"type": "boolean"},
    "é": {"type": "number"},
    "long": {"type": "integer"},
    "short": {"type": "integer", "minimum": 0, "maximum": 9},
    "price": {"type": "number", "minimum": 0, "maximum": 99, "multipleOf": 0.01},
    "day": {"type": "string", "format": "date"},
    "list": {"type": "array", "items": {"type": "number"}},
    "inner": {"type": "object", "properties": {"a": {"type": "number"}}},
    "any": {},
}
NUMBERS = ["0", "-0", "-0.0", "3.0", "1e2", "1.005", "1e400", "1e-400", "0.1000000000000000055", "9007199254740993"]
NUMBERS += [str(sign * 2**bits + step) for sign in (1, -1) for bits in (31, 63, 64) for step in (-1, 0)] + ["9" * 400]
OTHERS = ["null", "true", '""', '"1"', '"2026-01-02"', '"\\ud83d"', "[1.5,null]", '{"a":1}', '{"a":1,"b":0.10}']
KEYS = [*map(json.dumps, PROPERTIES), '"é"', '"\\u0074ext"', '"other"', '"\\ud83d"']


def read(column, text):
    try:
        return repr(column.value_of(Entity("", Raw(text.encode())), column))
    except BadEventError as error:
        return str(error)


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("names", [list(PROPERTIES), ["text", "é", "long", "inner"]], ids=["exact", "plain"])
def test_the_shortcut_changes_no_value_and_no_error(names, is_open):
    properties = {name: PROPERTIES[name] for name in names}
    kind = type_of({"type": "object", "properties": properties, "additionalProperties": is_open})
    quick, slow = (EntityColumn("c", "a/b", (1, 0, 0), kind, is_context=is_open) for _ in range(2))
    slow._shortcut = None
    assert "a" in shortcut_for(kind)(Raw(b'{"text":"a"}'))
    pairs = [f"{key}:{value}" for key in KEYS for value in NUMBERS + OTHERS]
    for text in [*(f"{{{pair}}}" for pair in pairs), *NUMBERS, *OTHERS]:
        assert read(quick, text) == read(slow, text), text

    @settings(max_examples=200)
    @given(st.lists(st.sampled_from(pairs), max_size=3).map(",".join))
    def with_several_keys(text):
        assert read(quick, f"{{{text}}}") == read(slow, f"{{{text}}}")

    with_several_keys()
