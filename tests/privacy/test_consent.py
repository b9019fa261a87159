import base64

import pytest

from tests.support.command import FAILURE_FILE, chain, read_lines, step
from tests.support.events import columns_of, entity, line, wrap
from tests.support.payloads import SP, post, put_enrichment, put_schema

MARKETING = step("consent", field="com.acme.consent.scopes", require=["marketing", "ads"])


def gdpr(basis):
    return entity(f"{SP}/gdpr", {"basisForProcessing": basis})


def scopes(value):
    return entity("com.acme/consent", {"scopes": value})


def header(name, value):
    return entity("org.ietf/http_header", {"name": name, "value": value})


def passing(daemon, steps, cases):
    done = daemon.transform(steps, [line(app_id=name, contexts=entities) for name, entities in cases.items()])
    assert done.totals["filtered"] == len(cases) - len(done.lines)
    return [columns_of(one)["app_id"] for one in done.lines]


def test_by_default_the_gdpr_basis_must_be_consent(daemon):
    cases = {
        "yes": [gdpr("consent")],
        "other": [gdpr("contract")],
        "none": [],
        "both": [gdpr("consent"), gdpr("contract")],
    }
    assert passing(daemon, step("consent"), cases) == ["yes"]


def test_each_entity_must_hold_every_value(daemon):
    cases = {
        "all": [scopes(["ads", "analytics", "marketing"])],
        "one": [scopes(["marketing"])],
        "divided": [scopes(["marketing"]), scopes(["ads"])],
        "withdrawn": [scopes(["marketing", "ads"]), scopes(None)],
        "negated": [scopes(["no marketing", "ads"])],
    }
    assert passing(daemon, MARKETING, cases) == ["all"]


@pytest.mark.parametrize("honor_gpc", [True, False])
def test_global_privacy_control(daemon, honor_gpc):
    headers = {
        "on": [header("Accept", ""), header("sec-gpc", " 1")],
        "off": [header("Sec-GPC", "0"), header("DNT", "1")],
    }
    cases = {name: [gdpr("consent"), *entities] for name, entities in headers.items()}
    assert passing(daemon, step("consent", honor_gpc=honor_gpc), cases) == ["on", "off"][honor_gpc:]


@pytest.mark.parametrize(
    ("pattern", "options", "kept"),
    [("Sec-GPC", {}, 1), (".*", {}, 1), ("Accept", {}, None), (None, {}, None), (None, {"honor_gpc": False}, 2)],
)
def test_the_configs_own_enrich_must_extract_the_header(daemon, pattern, options, kept):
    put_schema(daemon.folder / "iglu", f"{SP}/gdpr", {})
    put_enrichment(
        daemon.folder / "e", "http_header_extractor_config", {"headersPattern": pattern or ""}, enabled=bool(pattern)
    )
    steps = step("base64Decode"), step("enrich", schemas_path="iglu", enrichments_path="e"), step("consent", **options)
    requests = [post({"co": wrap([gdpr("consent")])}, headers=headers) for headers in (["sec-gpc: 1"], [])]
    done = daemon.run(chain(*steps) + FAILURE_FILE, b"\n".join(map(base64.b64encode, requests)))
    assert (len(done.lines), "honor_gpc = false" in done.stderr) == (kept or 0, not kept)


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        (step("keep", fields=["com.acme.consent"]) + MARKETING, "removes org.ietf.http_header.name"),
        (step("keep", fields=["org.ietf.http_header"]) + MARKETING, "removes com.acme.consent.scopes"),
        (step("consent", field="com.acme.consent.scopes"), "require needs the values"),
        (step("consent", require=["marketing"]), "require needs the field"),
    ],
)
def test_mistakes(daemon, steps, said):
    assert said in daemon.run(chain(steps), b"", "validate").stderr


def test_an_invalid_consent_entity_beside_a_valid_one_is_no_consent(daemon):
    put_schema(daemon.folder / "iglu", f"{SP}/gdpr", {"properties": {"basisForProcessing": {"enum": ["consent"]}}})
    invalid = {"withdrawn": gdpr("withdrawn"), "unrelated": entity("com.acme/unknown", {})}
    request = post(*({"aid": name, "co": wrap([gdpr("consent"), one])} for name, one in invalid.items()))
    own = chain(step("consent", honor_gpc=False))
    target = f'failed_events_target {{\n use "file" {{ path = "failed.tsv" }}\n{own}}}\n'
    daemon.transform(step("base64Decode") + step("enrich", schemas_path="iglu"), [base64.b64encode(request)], target)
    assert [columns_of(one)["app_id"] for one in read_lines(daemon.folder / "failed.tsv")] == ["unrelated"]
