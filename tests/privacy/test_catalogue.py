"""The catalogue against the columns and the Iglu schemas that it describes."""

import json
import re
from collections import defaultdict
from typing import get_args

import jsonschema_rs
import pytest

from snowbridge_py.privacy.catalogue import Category, catalogued, entries, rows_of
from snowbridge_py.snowplow.columns import BY_NAME, COLUMNS
from snowbridge_py.snowplow.iglu.own_schemas import OWN_SCHEMAS
from tests.support.events import shared

ENTRIES = list(entries())

# Bad rows, configuration, meta-schemas and wrappers never occur as an event or an entity.
NOT_COVERED = re.compile(
    r"""com\.snowplowanalytics\.(
        self-desc\..* | iglu\.resolver-config | snowplow\.(
            badrows\..* | bad_raw_event
            | enrichments(\..*)? | .*_config | anon_ip | campaign_attribution | ip_lookups | referer_parser
            | atomic | contexts | payload_data | unstruct_event
        )
    )""",
    re.VERBOSE,
)

UUID = "6f1c2a9e-53b7-4d08-9c41-7e0a5b3d2f68"
HEX = "9b74c9897bac770ffc029102a200c5de"
ADDRESS = "ann@example.com"
FRACTION = 52.5163

# Each strategy has a value of every shape that it tells apart, with a result of the shape that it promises.
RESULTS = {
    "pseudonymize": [
        (UUID, UUID),
        (UUID.upper(), UUID),
        ("bc2e92ec6c204a14", UUID),
        ("48213907", "99999999"),
        (1, 9),
        (10_000, 2**15 - 1),
        (10**9, 2**31 - 1),
        (10**15, 2**53 - 1),
        (10**18, 2**63 - 1),
        (ADDRESS, f"{HEX}@pseudonym.invalid"),
        ("text", HEX),
        (FRACTION, None),
        (True, None),
    ],
    "anonymize_ip": [("203.0.113.7", "203.0.x.x"), ("2001:db8:85a3::7334", "2001:db8:85a3:x:x:x:x:x")],
    "round": [(FRACTION, 52.5), (-89.99, -90.0), (179.99, 180.0), (52, 52), ("52.5163", "52.5")],
}
# `redact` treats all texts alike, so these only have to satisfy the formats, patterns and lengths of the schemas.
TEXTS = ["text", UUID, ADDRESS, "203.0.113.7", "1984-02-29", "https://example.com/", "t" * 50, "sp_" + "b" * 26]

# These schemas allow a value whose pseudonym they refuse. No sender writes such a value, and redacting would end joins.
EXCEPTIONS = {
    # A device id has at most 36 characters, and the pseudonym of an e-mail address has 50.
    "com.parrable.decrypted_payload.deviceid": ADDRESS,
    # The user id is declared as a number that cannot be null, and a fraction becomes null.
    **{
        f"com.mandrill.{event}.msg.metadata.user_id": FRACTION
        for event in (
            "message_bounced",
            "message_clicked",
            "message_delayed",
            "message_delivered",
            "message_marked_as_spam",
            "message_opened",
            "message_rejected",
            "message_sent",
            "message_soft_bounced",
            "recipient_unsubscribed",
        )
    },
}


def declared(schema, root, name):
    """Yields the dotted name and the sub-schema of every leaf. The items of an array share the array's name."""
    if "$ref" in schema:
        keys, schema = schema["$ref"].split("/")[1:], root
        for key in keys:
            schema = schema[key]
    children = [(f"{name}.{key}", child) for key, child in schema.get("properties", {}).items()]
    children += [(f"{name}.*", child) for child in schema.get("patternProperties", {}).values()]
    items = schema.get("items", [])
    children += [(name, child) for child in (items if isinstance(items, list) else [items])]
    if not children and schema is not root:
        yield name, schema
    for child_name, child in children:
        yield from declared(child, root, child_name)


@pytest.fixture(scope="module")
def leaves():
    """Maps the name of each leaf to its sub-schemas, one for each version that declares the leaf."""
    found = defaultdict(list)
    for path in sorted(shared("iglu/schemas").glob("*/*/jsonschema/*")):
        schema_name = ".".join(path.parts[-4:-2])
        if not NOT_COVERED.fullmatch(schema_name):
            root = json.loads(path.read_text(encoding="utf-8"))
            for name, leaf in declared(root, root, schema_name):
                found[name].append(leaf)
    for key, root in OWN_SCHEMAS.items():
        for name, leaf in declared(root, root, ".".join(key.split("/")[:2])):
            found[name].append(leaf)
    assert len(found) > 2000
    return dict(found)


def results_of(verdict):
    if verdict.strategy != "redact":
        return RESULTS[verdict.strategy]
    texts = [(text, verdict.redact_value or "[REDACTED]") for text in TEXTS]
    return [*texts, (7, None), (FRACTION, None), (True, None)]


def test_every_column_has_a_verdict():
    assert [column.name for column in COLUMNS if catalogued(column.name) is None] == []


def test_every_leaf_of_every_version_has_a_verdict(leaves):
    assert [name for name in leaves if catalogued(name) is None] == []


def test_every_entry_without_a_schema_names_a_column():
    assert [entry.path for entry in ENTRIES if not entry.schema and entry.path not in BY_NAME] == []


def test_every_entry_with_a_schema_names_a_declared_path(leaves):
    objects = {name[: dot.start()] for name in leaves for dot in re.finditer(r"\.", name)}
    paths = objects | set(leaves)
    assert [entry.name for entry in ENTRIES if entry.schema and entry.name not in paths] == []


def test_entries_that_are_one_name_to_the_reader_agree():
    assert [entry.name for entry in ENTRIES if catalogued(entry.name) != entry.verdict] == []


def test_each_spelling_of_a_personal_leaf_is_one_that_a_rule_would_match(leaves):
    starts = tuple(f"{entry.name.casefold()}." for entry in ENTRIES if entry.verdict.is_personal)
    personal = [name for name in leaves if catalogued(name).is_personal]
    assert [name for name in personal if not f"{name.casefold()}.".startswith(starts)] == []


def test_the_rows_are_sorted():
    rows = list(rows_of("catalogue.tsv"))
    assert rows == sorted(rows)


def test_each_rule_suits_its_category():
    allowed = {
        "identifier": {"pseudonymize", "anonymize_ip", "redact"},
        "contact": {"pseudonymize", "redact"},
        "location": {"round", "pseudonymize", "redact"},
        "secret": {"redact"},
        "free text": {"redact", ""},
        "safe": {""},
    }
    assert set(allowed) == set(get_args(Category))
    for entry in ENTRIES:
        assert entry.verdict.strategy in allowed[entry.verdict.category], entry
        assert entry.verdict.strategy == "redact" or not entry.verdict.redact_value, entry


def test_the_json_columns_have_no_rule():
    assert {catalogued(column.name) for column in COLUMNS if column.holds_json} == {("free text", "", "")}


def test_no_open_object_or_untyped_array_is_called_safe(leaves):
    for name, versions in leaves.items():
        for leaf in versions:
            validator = jsonschema_rs.Draft4Validator(leaf)
            if validator.is_valid({"key": "text"}) or validator.is_valid(["text"]):
                assert catalogued(name).category != "safe", name


def test_each_rule_keeps_its_column_loadable():
    for column in COLUMNS:
        verdict = catalogued(column.name)
        if verdict.is_personal and column.type == "string":
            texts = [result for _, result in results_of(verdict) if isinstance(result, str)]
            assert all(map(column.holds, texts)), column.name
        elif verdict.is_personal:
            assert (column.type, verdict.strategy) == ("float", "round"), column.name


def test_each_rule_keeps_a_valid_leaf_valid_in_every_version(leaves):
    broken = set()
    for name, versions in leaves.items():
        verdict = catalogued(name)
        if not verdict.is_personal:
            continue
        for leaf in versions:
            if leaf.get("type") == "object":
                # An open object is masked value by value, and takes any result.
                assert leaf.get("additionalProperties", True) is True, name
                continue
            # Iglu checks the format "uuid", which the validator for draft 4 ignores.
            is_valid = jsonschema_rs.Draft202012Validator(leaf, validate_formats=True).is_valid
            possible = [(value, result) for value, result in results_of(verdict) if is_valid(value)]
            assert possible, f"{name} accepts none of the sample values"
            broken |= {(name, value) for value, result in possible if not is_valid(result)}
    assert broken == set(EXCEPTIONS.items())
