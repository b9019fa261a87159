import contextlib
import json
import random
import socket
import threading
import time
from types import SimpleNamespace

import pytest

from snowbridge_py.config.problems import InvalidConfigError
from snowbridge_py.plugin import Message, RetryLaterError
from snowbridge_py.snowplow.columns import JSON_COLUMNS
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.iglu import repositories
from snowbridge_py.snowplow.iglu.resolver import Resolver
from snowbridge_py.snowplow.iglu.settings import IgluSettings
from tests.support.command import step
from tests.support.events import entities_of, entity, line, shared, wrap
from tests.support.payloads import EXAMPLE_SCHEMAS, post, put_schema, resolver_file
from tests.support.receiver import Receiver


def having(name, data=None, version="1-0-0"):
    return post({"co": wrap([entity(name, data, version)])})


@pytest.fixture
def clock(monkeypatch):
    ahead, monotonic = [0], time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + sum(ahead))
    monkeypatch.setattr(repositories, "time", SimpleNamespace(monotonic=time.monotonic, sleep=ahead.append))
    return ahead.append


@pytest.fixture
def registry(enricher, receiver, tmp_path):
    def registry(*prefixes, **data):
        (tmp_path / "resolver.json").write_text(
            resolver_file(*(receiver.url + p for p in prefixes or ["/api/"]), **data)
        )
        return enricher(schemas_path="", resolver_path="resolver.json")

    receiver.answer = lambda request: (200, b"{}") if "/known/" in request.path else 404
    return registry


def test_every_entity_of_real_events_validates():
    resolver = Resolver(IgluSettings(schemas_path=str(shared("iglu"))))
    events = map(Event.parse, shared("corpus/real/media.tsv").read_bytes().splitlines())
    entities = [one for event in events for column in JSON_COLUMNS for one in event.entities(column)]
    checked = resolver.check(entities)
    assert (checked.problems, len(checked.valid), len(entities) > 100) == ([], len(entities), True)


def test_no_name_leaves_the_folder_or_the_registry(enricher, registry, receiver, tmp_path):
    put_schema(tmp_path / "repository", "a/b", {})
    (tmp_path / "repository" / "outside" / "jsonschema").mkdir(parents=True)
    (tmp_path / "repository" / "outside" / "jsonschema" / "1-0-0").write_text("{}")
    for enrich in (enricher(schemas_path="repository"), registry()):
        assert "NotFound" in json.dumps(enrich(having("../outside")))
    assert receiver.requests == []


def test_superseding_references_and_broken_schemas(enricher, tmp_path):
    put_schema(tmp_path, "a/old", {"$supersededBy": "1-0-2", "type": "null"})
    put_schema(tmp_path, "a/old", {"$supersededBy": "1-0-3", "type": "integer"}, "1-0-2")
    put_schema(tmp_path, "a/back", {"$supersededBy": "1-0-0"})
    put_schema(tmp_path, "a/broken", {"type": 5})
    local = {
        "definitions": {"n": {"type": "integer"}},
        "items": [{"$ref": "#/definitions/n"}, {"$ref": "http://x.invalid/#/a"}],
    }
    put_schema(tmp_path, "a/refs", local)
    enrich = enricher(schemas_path=".")
    (event,) = enrich(post({"e": "ue", "ue_pr": wrap(entity("a/old", 1)), "co": wrap([entity("a/old", 2)])}))
    assert (event["event_version"], json.loads(event["contexts"])["data"]) == ("1-0-2", [entity("a/old", 2, "1-0-2")])
    note = {"originalSchema": "iglu:a/old/jsonschema/1-0-0", "validatedWith": "1-0-2"}
    assert json.loads(event["derived_contexts"])["data"] == [entity("com.snowplowanalytics.iglu/validation_info", note)]
    assert enrich(having("a/old"))[0].messages[0]["error"]["supersededBy"] == "1-0-2"
    assert all("schemaIssues" in enrich(having(name))[0].messages[0]["error"] for name in ("a/back", "a/broken"))
    assert [enrich(having("a/refs", data))[0].get("kind") for data in ([1, "any"], ["1"])] == [
        None,
        "schema_violations",
    ]


@pytest.mark.parametrize("pattern", [r"^[\w-.]+$", "(?i)^A-B$", r"^\Qa-\Eb\Z", r"^(?!x)\w-b"])
def test_patterns_that_were_written_for_java(enricher, tmp_path, pattern):
    put_schema(tmp_path, "a/b", {"properties": {"pattern": {"pattern": pattern}}})
    enrich = enricher(schemas_path=".")
    assert "event_id" in enrich(having("a/b", {"pattern": "a-b"}))[0]
    assert enrich(having("a/b", {"pattern": "x y"}))[0].reports == [("$.pattern", "pattern")]


@pytest.mark.parametrize("pattern", [r"^(?:(?=a)a+)+$", r"^(a+)+\1$", "^(a+)+$"])
def test_values_that_make_a_pattern_backtrack_are_a_bad_row(enricher, tmp_path, pattern):
    put_schema(tmp_path, "a/b", {"items": {"pattern": pattern}})
    enrich = enricher(schemas_path=".")
    assert "event_id" in enrich(having("a/b", ["aa", "a" * 1000]))[0]
    assert enrich(having("a/b", ["a" * 28 + "!"] * 480))[0].reports[:1] == [("$[0]", "pattern")]


@pytest.mark.parametrize(("pattern", "is_valid"), [("^(?!b)a*$", True), ("^(?:(?!.*b).)*$", False)])
def test_a_long_value_is_matched_only_in_linear_time(enricher, tmp_path, pattern, is_valid):
    put_schema(tmp_path, "a/b", {"pattern": pattern})
    assert ("event_id" in enricher(schemas_path=".")(having("a/b", "a" * 60_000))[0]) == is_valid


def test_names_for_which_the_registry_always_fails_stall_nothing(registry, receiver, clock):
    receiver.answer = lambda request: 500 if "/odd" in request.path else 404
    enrich, payload = registry(cacheTtl=0), post({"co": wrap([entity(f"a/odd{at}", {}) for at in range(6)])})
    assert json.dumps(enrich(payload)[0].messages).count("status 500") == 6
    receiver.requests.clear()
    assert (json.dumps(enrich(payload)[0].messages).count("status 500"), len(receiver.requests)) == (6, 12)


def test_explaining_an_invalid_entity_is_bounded(enricher, tmp_path):
    put_schema(tmp_path, "a/wide", {"items": {"required": list("abc")}})
    put_schema(
        tmp_path, "a/deep", {"anyOf": [{"type": "array", "items": {"$ref": "#"}, "maxItems": n} for n in (1, 2)]}
    )
    enrich = enricher(schemas_path=".")
    assert enrich(having("a/wide", [{}] * 300_000))[0].reports == [("$[0]", "required")]
    assert "too large to say why" in json.dumps(
        enrich(having("a/deep", json.loads("[" * 16 + "1" + "]" * 16)))[0].messages
    )


def test_unknown_names_cost_few_requests(registry, receiver):
    enrich, names = registry(), [entity(f"a/n{number}", 0) for number in range(1000)]
    assert (len(enrich(post({"co": wrap(names)}))[0].messages), len(receiver.requests)) == (10, 10)
    (row,) = enrich(post(*({"co": wrap([name])} for name in names)))
    assert (row["kind"], len(receiver.requests) < 120) == ("size_violation", True)


def test_repositories_are_tried_in_order_and_answers_are_cached(registry, receiver, clock):
    enrich = registry("/first", "/second/")
    for _ in range(2):
        (row,) = enrich(having("a/late"))
    assert [item["repository"] for item in row.messages[0]["error"]["lookupHistory"]] == ["R0", "R1"]
    assert [(r.path, r.headers["apikey"]) for r in receiver.requests] == [
        (f"/{name}/schemas/a/late/jsonschema/1-0-0", "k3y") for name in ("first", "second")
    ]
    receiver.answer = lambda request: 503 if "first" in request.path else (200, b"{}")
    clock(61)
    assert "event_id" in enrich(having("a/late"))[0]
    clock(10**6)
    assert ("event_id" in enrich(having("a/late"))[0], len(receiver.requests)) == (True, 4)


@pytest.mark.parametrize("settings", [{"cacheSize": 0}, {"cacheTtl": 0}])
def test_the_cache_can_be_off(registry, receiver, settings):
    enrich = registry(**settings)
    assert (len(enrich(having("a/known")) + enrich(having("a/known"))), len(receiver.requests)) == (2, 2)


@pytest.mark.parametrize(
    "answer",
    [None, 500, 429, 400, 401, 403, 405, (200, b"<html>"), (200, b"{", {"Content-Length": 9, "Connection": "close"})],
)
@pytest.mark.slow
def test_an_outage_makes_no_bad_row_and_keeps_old_schemas(registry, receiver, clock, answer):
    enrich = registry(cacheTtl=5)
    enrich(having("a/known"))
    receiver.answer = lambda _: answer
    clock(6)
    assert "event_id" in enrich(having("a/known"))[0]
    clock(6)
    with pytest.raises(RetryLaterError, match='repository "R0"'):
        enrich(having("a/other"))


def test_a_static_site_that_refuses_only_unknown_names_stalls_nothing(registry, receiver):
    receiver.answer = lambda request: (200, b"{}") if "/known/" in request.path else 403
    enrich = registry()
    enrich(having("a/known"))
    assert "ClientFailure" in json.dumps(enrich(having("a/made_up"))[0].messages)


def test_a_400_for_every_request_is_an_outage_from_the_start(registry, receiver):
    receiver.answer = lambda _: (400, b'{"message": "Error parsing apikey HTTP header"}')
    with pytest.raises(RetryLaterError, match="status 400"):
        registry()(having("a/known"))


@pytest.mark.parametrize("status", [400, 414])
def test_a_400_for_one_name_stalls_nothing(registry, receiver, status):
    receiver.answer = lambda request: status if "/odd/" in request.path else 404
    assert f"status {status}" in json.dumps(registry()(having("a/odd"))[0].messages)


def after_retries(enrich, payload, clock):
    """The event, or the messages of its bad row, as text."""
    for _ in range(20):
        with contextlib.suppress(RetryLaterError):
            (result,) = enrich(payload)
            return json.dumps(getattr(result, "messages", result))
        clock(60)
    return "stalled"


@pytest.mark.parametrize(("errors", "expected"), [(16, "event_id"), (17, "status 500")])
def test_a_500_for_one_name_fails_its_event_only_if_it_lasts(registry, receiver, clock, errors, expected):
    answers = iter([500] * errors)
    receiver.answer = lambda request: next(answers, (200, b"{}")) if "/odd/" in request.path else 404
    assert expected in after_retries(registry(), having("a/odd"), clock)


def test_a_registry_that_fails_every_second_request_fails_no_event(registry, receiver, clock):
    usual = receiver.answer
    receiver.answer = lambda request: 502 if len(receiver.requests) % 2 else usual(request)
    assert "event_id" in after_retries(registry(), having("a/known"), clock)


@pytest.mark.parametrize("share", [0, 0.4])
def test_a_name_that_always_gets_500_fails_among_uncached_names_and_random_errors(registry, receiver, clock, share):
    usual, dice = receiver.answer, random.Random(1)
    receiver.answer = lambda request: 500 if "/odd/" in request.path or dice.random() < share else usual(request)
    payload = post({"co": wrap([entity("a/known", {}), entity("a/odd", {})])})
    assert "status 500" in after_retries(registry(cacheTtl=0), payload, clock)


@pytest.mark.parametrize(("absent", "status", "served"), [(404, 400, ["last"]), (403, 403, ["known", "last"])])
def test_a_schema_that_was_deleted_makes_no_outage(registry, receiver, clock, absent, status, served):
    receiver.answer = lambda _: (200, b"{}")
    enrich = registry()
    for name in served:
        enrich(having(f"a/{name}"))
    receiver.answer = lambda request: {"known": (200, b"{}"), "odd": status}.get(request.path.split("/")[4], absent)
    assert f"status {status}" in after_retries(enrich, having("a/odd"), clock)


def test_a_registry_that_drips_is_down(enricher, tmp_path, clock):
    def drip():
        with server.accept()[0] as connection, contextlib.suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n")
            for _ in range(9998):
                connection.sendall(b" ")
                clock(3)
                time.sleep(0.01)

    with socket.create_server(("127.0.0.1", 0)) as server:
        (tmp_path / "resolver.json").write_text(resolver_file(f"http://127.0.0.1:{server.getsockname()[1]}"))
        enrich = enricher(schemas_path="", resolver_path="resolver.json")
        threading.Thread(target=drip, daemon=True).start()
        with pytest.raises(RetryLaterError, match="takes more than 30 s"):
            enrich(having("a/known"))


def test_the_api_key_follows_no_redirect_to_another_site(registry, receiver):
    with Receiver() as other:
        other.answer = lambda _: (200, b"{}")
        receiver.answer_in_turn((302, b"", {"Location": "/moved"}), (302, b"", {"Location": other.url}))
        assert "event_id" in registry()(having("a/known"))[0]
    assert [request.headers["apikey"] for request in receiver.requests + other.requests] == ["k3y", "k3y", None]


def test_enrich_without_a_repository_shows_a_file_that_works(build, tmp_path):
    with pytest.raises(InvalidConfigError, match="Iglu Central") as caught:
        build(step("enrich"))
    (tmp_path / "resolver.json").write_text(str(caught.value)[str(caught.value).index("{") :])
    assert build(step("enrich", resolver_path="resolver.json")).settings.repositories[0].name == "Iglu Central"
    with pytest.raises(InvalidConfigError, match="has no folder schemas/"):
        build(step("enrich", schemas_path=EXAMPLE_SCHEMAS + "/schemas"))


def test_js_enrichment_validates_only_what_the_script_made(build):
    script = """function process(e) {
        if (e.getUser_id()) e.setContexts(e.getContexts().replace("[", `[{"schema":"iglu:a/b/c/1-0-0","data":1},`));
        return [{schema: "iglu:com.acme/product/jsonschema/1-0-0", data: {sku: e.getApp_id()}}];
    }"""
    unknown = {"contexts": [entity("a/unknown", {})], "derived_contexts": [entity("a/unknown", {})]}
    events = [line(app_id="A", **unknown), line(**unknown), line(app_id="A", user_id="u", **unknown)]
    built = build(step("jsEnrichment", script=script, schemas_path=EXAMPLE_SCHEMAS))
    good, bad_result, bad_setter = built.apply_batch(list(map(Message, events)))
    assert entities_of(good.data, "derived_contexts")[0] == entity("com.acme/product", {"sku": "A"})
    assert ("$.sku" in bad_result.text, "iglu:a/b/c/1-0-0" in bad_setter.text, "a/unknown" in bad_setter.text) == (
        True,
        True,
        False,
    )
