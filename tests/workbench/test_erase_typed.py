"""The `erase` command on the stores whose columns come from schemas."""

import base64
import json
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from tests.support.command import FAILURE_FILE, chain, step, use
from tests.support.events import entity, wrap
from tests.support.lake_events import USER, event, lines_of, put_schemas
from tests.support.lakes import ICEBERG, Lake, parquet
from tests.support.payloads import EXAMPLE_SCHEMAS, post, put_schema
from tests.workbench.test_erase import ANN, BOB, PATH, erase, store, to_file

pytestmark = pytest.mark.slow

ID = {"type": "integer"}
FAILURE_SCHEMA = {
    "type": "object",
    "properties": {"schema": {"type": ["string", "null"]}, "data": {"type": ["object", "null"]}},
}


@pytest.fixture(params=["folder", "table", "real_postgresql", "clickhouse_engine"])
def typed(request, daemon):
    """A target's block, a function that lists its event ids, and one that prepares it for an erasure."""
    if request.param == "real_postgresql":
        database = request.getfixturevalue("real_postgresql")
        return database.target(), database.ids, lambda: None
    if request.param == "clickhouse_engine":
        database = request.getfixturevalue("clickhouse")
        return database.config(), database.ids, database.prepare_for_erasure
    lake = Lake(daemon, **(options := {"iceberg": ICEBERG} if request.param == "table" else {}))
    return parquet(**options), lambda: sorted(row["event_id"] for row in lake.rows("event_id")), lambda: None


def test_a_path_erases_only_by_its_own_key(daemon, typed):
    target, ids, prepare = typed
    for name, version, keys in [
        ("twins", "1-0-0", ["userId", "user_id"]),
        ("renamed", "1-0-0", ["userId"]),
        ("renamed", "1-0-1", ["user_id"]),
        ("models", "1-0-0", ["userId"]),
        ("models", "2-0-0", ["user_id"]),
        ("dots", "1-0-0", ["user_id", "größe", "grüße"]),
    ]:
        nested = {"user": {"type": "object", "properties": {"id": ID}}}
        schema = {"type": "object", "properties": dict.fromkeys(keys, ID) | nested}
        put_schema(daemon.folder / "iglu", f"com.acme/{name}", schema, version)
    kept = [
        entity("com.acme/twins", {"user_id": 5}),
        entity("com.acme/renamed", {"user_id": 5}, "1-0-1"),
        entity("com.acme/models", {"user_id": 5}, "2-0-0"),
        entity("com.acme/dots", {"user_id": 5, "größe": 5}),
    ]
    hers = [entity("com.acme/dots", {"user": {"id": 5}}), entity("com.acme/dots", {"grüße": 5})]
    hers.append(entity("com.acme/models", {"userId": 5}))
    some = [event(at).with_columns(contexts=[one]) for at, one in enumerate(kept + hers)]
    config = target + FAILURE_FILE
    assert daemon.run(config, lines_of(some)).status == 0
    prepare()

    def erased_by(*paths):
        receipt = erase(daemon, config, ["5"], "--apply", fields=[f"com.acme.{path}" for path in paths])
        left = [at for at, one in enumerate(some) if one.row["event_id"] in ids()]
        return left, receipt["stores"]["route default"]["undone"]

    refused = "twins.userId", "renamed.userId", "dots.usrId", "dot.user_id"
    left, undone = erased_by("dots.user.id", "dots.grüße", "models.userId", *refused)
    assert (left, len(undone)) == ([0, 1, 2, 3], len(refused))
    assert all(f"com.acme.{path}," in str(undone) for path in refused)
    shutil.rmtree(daemon.folder / "iglu/schemas/com.acme/renamed")
    put_schema(daemon.folder / "iglu", "com.acme/renamed", {}, "2-0-0")
    left, (problem,) = erased_by("twins.userId", "twins.user_id", "renamed")
    assert (left, "its schema version" in problem) == ([1, 2, 3], True)


def test_rows_from_before_a_schema_was_closed_go_too(daemon, typed):
    def put(name, version="1-0-0", *, is_open=False, **properties):
        schema = {"type": "object", "properties": properties, "additionalProperties": is_open}
        put_schema(daemon.folder / "iglu", f"com.acme/{name}", schema, version)

    target, ids, prepare = typed
    put("edited", is_open=True, a=ID)
    put("pruned", is_open=True, a=ID)
    put("pruned", "1-0-1", a=ID, userId=ID)
    put("free", is_open=True)
    put("wrapper", userId=ID)
    put("wrapper", "1-0-1", userId=ID, data={})
    kept = [entity("com.acme/free", {"user_id": 5}), entity("com.acme/wrapper", {"data": {"userId": 5}}, "1-0-1")]
    hers = [entity(f"com.acme/{name}", {"userId": 5}) for name in ("edited", "pruned", "free")]
    some = [event(at).with_columns(contexts=[one]) for at, one in enumerate(kept + hers)]
    assert daemon.run(target + FAILURE_FILE, lines_of(some)).status == 0
    prepare()
    put("edited", a=ID, userId=ID)
    put("free", userId=ID)
    (daemon.folder / "iglu/schemas/com.acme/pruned/jsonschema/1-0-0").unlink()
    fields = [f"com.acme.{name}.userId" for name in ("edited", "pruned", "free", "wrapper")]
    receipt = erase(daemon, target + FAILURE_FILE, ["5"], "--apply", fields=fields)
    assert (ids(), receipt["complete"]) == ([one.row["event_id"] for one in some[:2]], True)


def test_a_field_that_its_schema_has_lost_is_not_passed_over(daemon, typed):
    def put(name, version="1-0-0", **properties):
        put_schema(daemon.folder / "iglu", f"com.acme/{name}", {"type": "object", "properties": properties}, version)

    target, ids, _ = typed
    user = {"type": "object", "properties": {"id": ID}}
    put("stale", a=ID)
    put("stale", "1-0-1", a=ID, userId=ID)
    put("stale", "2-0-0", userId=ID)
    put("loosened", user=user)
    put("unrelated", userId=ID, user_id_type=ID, user=user)
    sent = [entity("com.acme/stale", {"userId": 5}, "1-0-1"), entity("com.acme/loosened", {"user": {"id": 5}})]
    sent.append(entity("com.acme/unrelated", {"user_id_type": 5, "user": {"id": 5}}))
    some = [event(at).with_columns(contexts=[one]) for at, one in enumerate(sent)]
    assert daemon.run(target + FAILURE_FILE, lines_of(some)).status == 0
    (daemon.folder / "iglu/schemas/com.acme/stale/jsonschema/1-0-1").unlink()
    put("loosened", user=user | {"type": ["object", "string"]})
    put("unrelated", userId=ID, user=user)
    fields = ["com.acme.stale.userId", "com.acme.loosened.user.id", "com.acme.unrelated.userId"]
    receipt = erase(daemon, target + FAILURE_FILE, ["5"], "--apply", fields=fields)
    undone = str(receipt["stores"]["route default"]["undone"])
    assert ([field in undone for field in fields], len(ids())) == ([True, True, False], 3), undone


def test_postgresql_does_not_take_a_lost_key_data_for_the_whole_entity(daemon, real_postgresql):
    for version, more in [("1-0-0", {}), ("1-0-1", {"data": {}})]:
        schema = {"type": "object", "properties": {"userId": ID} | more}
        put_schema(daemon.folder / "iglu", "com.acme/gift", schema, version)
    sent = [entity("com.acme/gift", data, "1-0-1") for data in ({"userId": 6, "data": {"userId": 5}}, {"userId": 5})]
    some, config = [event(at).with_columns(contexts=[one]) for at, one in enumerate(sent)], real_postgresql.target()
    assert daemon.run(config + FAILURE_FILE, lines_of(some)).status == 0
    (daemon.folder / "iglu/schemas/com.acme/gift/jsonschema/1-0-1").unlink()
    receipt = erase(daemon, config + FAILURE_FILE, ["5"], "--apply", fields=["com.acme.gift.userId"])
    assert (real_postgresql.ids(), receipt["complete"]) == ([some[0].row["event_id"]], False)


def test_an_undeclared_key_stays_proven_when_its_last_row_is_erased(daemon):
    (lake := Lake(daemon)).load([event(0).with_columns(contexts=[entity("com.acme/user", {"card": ANN})]), event(1)])
    receipt = erase(daemon, parquet(), [ANN], "--apply", fields=["com.acme.user.card"])
    assert (lake.rows("txn_id"), receipt["complete"]) == ([{"txn_id": 1}], True)


def test_the_versions_after_a_gap_in_a_registry_count_too(daemon):
    for name, version, key in [("renamed", "1-0-0", "userId"), ("renamed", "1-0-2", "user_id"), ("late", "1-0-1", "a")]:
        put_schema(daemon.folder / "remote", f"com.acme/{name}", {"type": "object", "properties": {key: ID}}, version)
    put_schema(daemon.folder / "remote", "com.acme/late", {"type": "object", "properties": {"id": ID}}, "1-2-1")
    sent = [entity("com.acme/renamed", {"user_id": 5}, "1-0-2"), entity("com.acme/late", {"id": 5}, "1-2-1")]
    lake, handler = Lake(daemon), partial(SimpleHTTPRequestHandler, directory=daemon.folder / "remote")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        connection = {"http": {"uri": f"http://127.0.0.1:{server.server_port}"}}
        repositories = [{"name": "ours", "priority": 0, "vendorPrefixes": [], "connection": connection}]
        data = {"cacheSize": 500, "repositories": repositories}
        resolver = entity("com.snowplowanalytics.iglu/resolver-config", data, "1-0-3")
        (daemon.folder / "resolver.json").write_text(json.dumps(resolver))
        try:
            some = [event(at).with_columns(contexts=[one]) for at, one in enumerate(sent)]
            lake.load(some, resolver_path="resolver.json")
            fields = ["com.acme.renamed.userId", "com.acme.late.id"]
            receipt = erase(daemon, parquet(resolver_path="resolver.json"), ["5"], "--apply", fields=fields)
        finally:
            server.shutdown()
    (problem,) = receipt["stores"]["route default"]["undone"]
    assert (lake.rows("txn_id"), "shares a column" in problem) == ([{"txn_id": 0}], True)


def test_an_id_that_a_float_rounds_erases_no_neighbour(daemon):
    put_schema(daemon.folder / "iglu", "com.acme/long", {"type": "object", "properties": {"id": {"type": "number"}}})
    (lake := Lake(daemon)).load([event(0).with_columns(contexts=[entity("com.acme/long", {"id": 2**53 + 1})])])
    receipt = erase(daemon, parquet(), [str(2**53)], "--apply", fields=["com.acme.long.id"])
    assert (len(lake.rows()), receipt["complete"]) == (1, False)


def test_clickhouse_searches_a_column_whose_comment_was_replaced(daemon, clickhouse):
    put_schemas(daemon.folder / "iglu")
    assert daemon.run(clickhouse.config(), lines_of([event(0, "user"), event(1, "user")])).status == 0
    clickhouse.execute(f"ALTER TABLE $db.events_raw COMMENT COLUMN {USER} 'Who is signed in'")
    receipt = erase(daemon, clickhouse.config(), ["1@example.com"], fields=[PATH])
    assert (receipt["stores"]["route default"]["matches"], receipt["complete"]) == (1, True)


def test_parquet_does_not_mix_up_two_schemas_that_give_one_column(daemon):
    lake, fields = Lake(daemon), []
    for at, name in enumerate(["userInfo", "user_info"]):
        put_schema(daemon.folder / "iglu", f"com.acme/{name}", {"type": "object", "properties": {"id": ID}})
        lake.load([event(at).with_columns(contexts=[entity(f"com.acme/{name}", {"id": 5})])])
        fields.append(f"com.acme.{name}.id")
    one, both = (
        erase(daemon, parquet(), ["5"], fields=some)["stores"]["route default"] for some in (fields[:1], fields)
    )
    assert (one["matches"], fields[1] in one["undone"][0], both["matches"], both["undone"]) == (0, True, 2, [])


def test_a_failed_event_goes_by_what_enrich_has_removed(daemon, typed):
    def items(one):
        user = entity("com.acme/user", {"email": one})
        readable = [{"co": json.dumps([user])}, {"e": "ue", "ue_pr": json.dumps(user)}, {"sid": one}, {"duid": one}]
        readable.append({"co": wrap([entity("com.acme/user", {"email": [one]})])})
        return [*readable, {"co": wrap([user])[:-4]}]

    target, ids, prepare = typed
    shutil.copytree(EXAMPLE_SCHEMAS, daemon.folder / "iglu", dirs_exist_ok=True)
    put_schema(daemon.folder / "iglu", "com.snowplowanalytics.snowplow/failure", FAILURE_SCHEMA)
    enrich = step("enrich", schemas_path=EXAMPLE_SCHEMAS, atomic_fields_limits={"domain_userid": 5})
    config = chain(use("base64Decode"), enrich) + to_file("good") + "failed_events_" + target.lstrip() + FAILURE_FILE
    store(daemon, config, [base64.b64encode(post(*items(one))) for one in (ANN, BOB)])
    prepare()
    assert len(ids()) == 12
    receipt = erase(daemon, config, [ANN], "--apply", fields=(PATH, "domain_sessionid", "domain_userid"))
    found = receipt["stores"]["route failed_events"]
    assert (len(ids()), found["erased"], found["unreadable"]) == (7, 5, 1), found
    assert erase(daemon, config, [BOB], fields=[PATH])["stores"]["route failed_events"]["matches"] == 3
