"""A masking path is checked against the chain's schemas at the start."""

import json

import pytest

from snowbridge_py.snowplow.iglu.paths import Fit, Shape
from tests.support.command import chain, free_port, route, step
from tests.support.events import entity, line, shared
from tests.support.payloads import put_enrichment, put_schema, resolver_file


def closed(**properties):
    return {"type": "object", "properties": properties, "additionalProperties": False}


TEXT = {"type": "string"}
USER = {"1-0-0": closed(email=TEXT), "1-0-1": closed(email=TEXT), "2-0-0": closed(phone=TEXT)}


def masking(name, rule=None, **options):
    fields = {name: {"strategy": "redact"} | (rule or {})}
    return step("opensnowcat", filters={"transform": {"fields": fields}}, **options)


@pytest.fixture(autouse=True)
def schemas(tmp_path):
    for version, schema in USER.items():
        put_schema(tmp_path / "iglu", "com.acme/user", schema, version)
    put_schema(tmp_path / "iglu", "com.acme/openForm", {"type": "object", "properties": {"email": TEXT}})


@pytest.mark.parametrize(
    ("name", "status", "said"),
    [
        ("com.acme.user.email", 0, ""),
        ("COM_ACME_USER.Phone", 0, ""),
        ("com_acme_open_form.email", 0, ""),
        ("com.acme.user", 0, ""),
        ("com.acme.user.emial", 1, 'can hold com.acme.user.emial; did you mean "com.acme.user.email"?'),
        ("com.acme.user.email.address", 1, "no version of its schema can hold"),
        ("com.acme.user.data.email", 1, "no version of its schema can hold"),
        ("com.acem.user.email", 1, 'did you mean "com.acme.user.email"?'),
        ("com.acme.usr.phone", 1, 'did you mean "com.acme.user.phone"?'),
        ("com.acme.openForm.emial", 0, "is not among the properties that its schema names; did you mean"),
        ("org.other.thing.email", 0, "names no known schema"),
    ],
)
def test_a_path_against_a_folder(daemon, name, status, said):
    done = daemon.run(chain(masking(name, schemas_path="iglu")), b"", "validate")
    assert (done.status, said in done.stderr, bool(done.stderr)) == (status, True, bool(said))


def test_the_start_is_refused_unless_the_rule_is_optional(daemon):
    event = line(contexts=[entity("com.acme/user", {"email": "ann@example.com"})])
    refused = daemon.run(chain(masking("com.acme.user.emial", schemas_path="iglu")), event)
    assert (refused.status, refused.stdout, refused.stderr.startswith("config.hcl:3:")) == (1, b"", True)
    done = daemon.transform(masking("com.acme.user.fax", {"optional": True}, schemas_path="iglu"), [event])
    assert (done.lines, "warning" in done.stderr) == ([event], False)


def test_a_route_uses_the_registry_of_a_shared_enrich_step_whose_outage_stops_nothing(daemon, receiver):
    def answer(request):
        schema = USER.get(request.path.removeprefix("/schemas/com.acme/user/jsonschema/"))
        return (200, json.dumps(schema).encode()) if schema else 404

    def start(name, url, *arguments):
        (daemon.folder / "resolver.json").write_text(resolver_file(url))
        config = chain(step("enrich", resolver_path="resolver.json"))
        return daemon.run(config + route("ads", 'target {\n use "silent" {}\n}\n', masking(name)), b"", *arguments)

    receiver.answer = answer
    assert (start("com.acme.user.emial", receiver.url, "validate").status, receiver.requests) == (0, [])
    assert start("com.acme.user.emial", receiver.url).status == 1
    assert "warning" not in start("com.acme.user.phone", receiver.url).stderr
    down = start("com.acme.user.emial", f"http://127.0.0.1:{free_port()}")
    assert (down.status, "com.acme.user.emial was not checked" in down.stderr) == (0, True)


def test_only_a_refusal_waits_for_a_search_past_the_gaps_of_a_registry(daemon, receiver):
    versions = {"1-0-0": closed(email=TEXT), "1-0-2": closed(phone=TEXT), "2-0-1": closed(fax=TEXT)}

    def answer(request):
        schema = versions.get(request.path.removeprefix("/schemas/com.acme/user/jsonschema/"))
        return (200, json.dumps(schema).encode()) if schema else 404

    def start(*steps):
        done = daemon.run(chain(step("enrich", resolver_path="resolver.json", **options), *steps), b"")
        return done.status, "warning" in done.stderr

    receiver.answer, options = answer, {}
    (daemon.folder / "resolver.json").write_text(resolver_file(receiver.url))
    assert (start(masking("com.acme.user.email")), len(receiver.requests) < 10) == ((0, False), True)
    assert start(masking("com.acme.user.fax")) == (0, False)
    rule = {"field": "contexts", "schemaCriterion": "iglu:com.acme/user/jsonschema/1-*-*", "jsonPath": "$.phone"}
    parameters = {"pii": [{"json": rule}], "strategy": {"pseudonymize": {"hashFunction": "MD5", "salt": "s"}}}
    put_enrichment(daemon.folder / "enrichments", "pii_enrichment_config", parameters)
    options["enrichments_path"] = "enrichments"
    assert start() == (0, False)


@pytest.mark.parametrize(
    ("path", "more", "status"),
    [("$.email", {}, 0), ("$..emial", {}, 0), ("$.['email', 'phone']", {}, 1), ("$.emial", {"optional": True}, 0)],
)
def test_the_paths_of_the_pii_enrichment(daemon, path, more, status):
    rule = {"field": "contexts", "schemaCriterion": "iglu:com.acme/user/jsonschema/1-*-*", "jsonPath": path}
    strategy = {"pseudonymize": {"hashFunction": "MD5", "salt": "s"}}
    parameters = {"pii": [{"json": rule} | more], "strategy": strategy}
    put_enrichment(daemon.folder / "enrichments", "pii_enrichment_config", parameters)
    done = daemon.run(chain(step("enrich", schemas_path="iglu", enrichments_path="enrichments")), b"", "validate")
    assert (done.status, "can hold $.phone" in done.stderr) == (status, bool(status)), done.stderr


@pytest.mark.parametrize(
    ("schema", "fit"),
    [
        (closed(a={"type": ["array", "null"], "items": closed(b=TEXT)}), Fit.DECLARED),
        (closed(**{"a.b": TEXT}), Fit.DECLARED),
        (closed(a={"$ref": "#/definitions/x"}) | {"definitions": {"x": closed(b=TEXT)}}, Fit.DECLARED),
        ({"oneOf": [closed(c=TEXT), closed(a=closed(b=TEXT))]}, Fit.DECLARED),
        ({"oneOf": [closed(c=TEXT), closed(d=TEXT)]}, Fit.IMPOSSIBLE),
        ({"oneOf": [closed(c=TEXT), {}]}, Fit.UNDECLARED),
        ({"properties": {"a": TEXT}}, Fit.IMPOSSIBLE),
        (closed(a={"enum": ["x"]}), Fit.IMPOSSIBLE),
        (closed(a={"$ref": "http://elsewhere.invalid/"}), Fit.UNDECLARED),
        (closed() | {"patternProperties": {".*": {}}}, Fit.UNDECLARED),
        (closed() | {"anyOf": [{"$ref": "#"}]}, Fit.IMPOSSIBLE),
    ],
)
def test_shapes(schema, fit):
    assert Shape(schema).fit("a.b") is fit


def test_every_property_of_iglu_central_fits_its_schema():
    shapes = [Shape(json.loads(path.read_text())) for path in shared("iglu/schemas").glob("*/*/jsonschema/*")]
    fits = [shape.fit(name) for shape in shapes for name in shape.names()]
    assert (len(fits) > 1000, Fit.IMPOSSIBLE in fits) == (True, False)
