"""What `validate` and a bad row say about a schema's file."""

import json

from tests.support.command import chain
from tests.support.enrichments import enrich_steps, run_enrich
from tests.support.events import entity, wrap
from tests.support.payloads import post, put_schema

ACCENTED = '{\n  "description": "Café"\n}'
IN_1252 = 'the byte 0xE9 ("é" in Windows-1252) at line 2, column 22 is not UTF-8; save it as UTF-8'
CASES = {
    "western": (ACCENTED.encode("cp1252"), IN_1252),
    "wide": (ACCENTED.encode("utf-16"), "it is in UTF-16"),
    "unmarked": (ACCENTED.encode("utf-16-le"), "as UTF-16 does"),
    "broken": (b'{\n"type": "object"\n"a": 1}', "it is not JSON: Expecting ',' delimiter at line 3, column 1"),
    "deep": (b"[" * 100_000, "nested too deeply"),
    "listed": (b"[]", "at $, the schema is not an object"),
    "typo": (
        {"properties": {"sku": {"type": "strng"}}},
        "not a valid schema, so all its data fails: at $.properties.sku.type, it must be array, boolean",
    ),
    "draft3": ({"properties": {"sku": {"required": True}}}, "at $.properties.sku.required"),
    "pattern": ({"properties": {"sku": {"pattern": "("}}}, "not a valid schema"),
    "reference": ({"$ref": "#/definitions/absent"}, "/definitions/absent"),
    "backwards": ({"$supersededBy": "1-0-0"}, "at $.$supersededBy, it must be a higher version"),
}


def put_file(daemon, name, content):
    put_schema(daemon.folder / "iglu", f"com.shop/{name}", {})
    path = daemon.folder / "iglu/schemas/com.shop" / name / "jsonschema/1-0-0"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())


def test_validate_names_the_cause_and_the_place(daemon):
    for name, (content, _) in CASES.items():
        put_file(daemon, name, content)
    put_file(daemon, "marked", ACCENTED.encode("utf-8-sig"))
    done = daemon.run(chain(enrich_steps(daemon.folder)), b"", "validate")
    said = {line.split("com.shop/")[1].split("/")[0]: line for line in done.stderr.splitlines() if "com.shop/" in line}
    assert (done.status, said.keys()) == (0, CASES.keys()), done.stderr
    assert [said[name] for name, (_, expected) in CASES.items() if expected not in said[name]] == []


def test_the_bad_row_names_them_too(daemon):
    put_file(daemon, "western", ACCENTED.encode("cp1252"))
    ((problem,),) = run_enrich(daemon, post({"co": wrap([entity("com.shop/western", {})])})).rows
    assert IN_1252 in problem["error"]["lookupHistory"][0]["errors"][0]["message"]
