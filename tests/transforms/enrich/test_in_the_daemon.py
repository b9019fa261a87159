import base64
import json

import botocore.session
import pytest
import snowplow_tracker as snowplow

from tests.support.aws import ENVIRONMENT
from tests.support.command import DATA_ONLY, FAILURE_FILE, block, chain, free_port, hcl, read_lines, step, wait_until
from tests.support.events import columns_of, entities_of, entity, wrap
from tests.support.journal import Journal, scripted
from tests.support.payloads import EXAMPLE_SCHEMAS, post, put_enrichment, resolver_file

PRODUCT = "iglu:com.acme/product/jsonschema/1-0-0"


def steps(**options):
    return step("base64Decode") + step("enrich", **{"schemas_path": EXAMPLE_SCHEMAS} | options)


@pytest.mark.parametrize(("method", "encode_base64"), [("post", True), ("get", False)])
def test_snowplows_python_tracker(daemon, method, encode_base64):
    port = free_port()
    source = block("source", "collector", hcl(url=f"127.0.0.1:{port}", pre_termination_seconds=0))
    process = daemon.start(source + chain(step("enrich", schemas_path=EXAMPLE_SCHEMAS)) + DATA_ONLY + FAILURE_FILE)
    wait_until(lambda: "Listening" in process.log())
    emitter = snowplow.Emitter("127.0.0.1", protocol="http", port=port, method=method, batch_size=10)
    subject = snowplow.Subject().set_user_id("ann").set_screen_resolution(800, 600)
    tracker = snowplow.Tracker("main", emitter, subject, app_id="shop", encode_base64=encode_base64)
    product = snowplow.SelfDescribingJson(PRODUCT, {"sku": "é", "price": 1.5})
    tracker.track(snowplow.PageView("https://shop.test/a?b=c", "Café\t🎉", context=[product]))
    tracker.track(snowplow.PageView("https://shop.test/", context=[snowplow.SelfDescribingJson(PRODUCT, {})]))
    tracker.track(snowplow.StructuredEvent("cart", "add", value=2.5))
    tracker.track(snowplow.SelfDescribing(product))
    tracker.flush()
    process.kill()  # the answers came after the writes
    done = daemon.finish(process)

    view, structured, described = events = list(map(columns_of, done.lines))
    assert {(e["app_id"], e["user_id"], e["dvce_screenwidth"], e["user_ipaddress"]) for e in events} == {
        ("shop", "ann", "800", "127.0.0.1")
    }
    assert (view["page_title"], view["page_urlquery"], entities_of(done.lines[0])) == (
        "Café    🎉",
        "b=c",
        [product.to_json()],
    )
    assert (structured["se_action"], structured["se_value"], described["event_name"]) == ("add", "2.5", "product")
    (row,) = done.failures
    assert "schema_violations" in row["schema"]


def test_a_message_is_acknowledged_when_all_its_events_and_rows_are_written(daemon):
    record = base64.b64encode(post({"aid": "first"}, {"p": "bad"}, {"aid": "last"})).decode()
    process = daemon.start(scripted([record], failure_target='gate = "open"') + chain(steps()))
    journal = Journal(daemon.folder)
    wait_until(lambda: len(journal["target"]) == 2 and journal["try failure target"])
    assert (journal["ack"], [text.split("\t")[0] for text in journal["target"]]) == ([], ["first", "last"])
    (daemon.folder / "open").touch()
    assert (daemon.finish(process).status, journal["ack"]) == (0, [record])


def test_a_bad_row_too_large_for_the_failure_target_becomes_a_size_violation(daemon):
    small = block("failure_target", "file", hcl(path="failed-events.jsonl", batching={"max_message_bytes": 1000}))
    parts = daemon.run(chain(steps()) + small, base64.b64encode(post({"p": "bad"}))).failures
    assert all("size_violation" in part["schema"] for part in parts)
    assert "schema_violations" in json.loads("".join(part["data"]["payload"] for part in parts))["schema"]


def test_a_registry_outage_is_waited_out(daemon, receiver):
    receiver.answer_in_turn(503, None, then=(200, b"{}"))
    (daemon.folder / "resolver.json").write_text(resolver_file(receiver.url))
    record = base64.b64encode(post({}, {"co": wrap([entity("a/b", {})])}))
    done = daemon.transform(steps(resolver_path="resolver.json"), [record])
    assert (len(done.lines), done.failures, "k3y" in done.stderr) == (2, [], False)
    assert 'repository \\"R0\\" cannot be read (status 503)' in done.stderr


def test_masking_keeps_bad_rows_off_stdout(daemon):
    put_enrichment(daemon.folder / "on", "anon_ip", {"anonOctets": 1})
    done = daemon.run(chain(steps(enrichments_path="on")), base64.b64encode(post({}, {"p": "bad"})))
    assert (b"192.0.2.x" in done.stdout, "192.0.2.7" in done.stdout.decode() + done.stderr) == (True, False)
    assert done.failures[0]["data"]["payload"]["raw"]["ipAddress"] == "192.0.2.7"


@pytest.mark.parametrize("scheme", ["http", "gs", "s3"])
def test_remote_data_files_are_fetched_at_the_start_and_not_by_validate(daemon, receiver, moto, moto_port, scheme):
    content = json.dumps({"search": {"Finder": {"domains": ["finder.test"]}}}).encode()
    receiver.answer = lambda request: (200, content) if request.path.startswith("/assets/list.json") else 404
    s3_url = f"http://127.0.0.1:{moto_port}"
    if scheme == "s3":
        keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
        s3 = botocore.session.get_session().create_client("s3", "us-east-1", endpoint_url=s3_url, **keys)
        s3.create_bucket(Bucket="assets")
        s3.put_object(Bucket="assets", Key="list.json", Body=content)
    (daemon.folder / "tmp").mkdir()
    daemon.environment |= {
        "STORAGE_EMULATOR_HOST": receiver.url,
        "AWS_ENDPOINT_URL": s3_url,
        "TMPDIR": str(daemon.folder / "tmp"),
    }
    uri = f"{receiver.url}/assets?sig=s3cret" if scheme == "http" else f"{scheme}://assets/"
    config = chain(steps(enrichments_path="on")) + DATA_ONLY

    def run(database, *arguments):
        put_enrichment(
            daemon.folder / "on", "referer_parser", {"internalDomains": [], "uri": uri, "database": database}
        )
        return daemon.run(config, base64.b64encode(post({"refr": "http://finder.test"})), *arguments)

    assert (run("list.json", "validate").status, receiver.requests) == (0, [])
    assert columns_of(run("list.json").lines[0])["refr_source"] == "Finder"
    failed = run("absent.json")
    assert ("cannot fetch" in failed.cause, "absent.json" in failed.cause, "s3cret" in failed.stderr) == (
        True,
        True,
        False,
    )
    left = [path for path in (daemon.folder / "tmp").rglob("*") if path.is_file()]
    assert left == read_lines(daemon.folder / "failed-events.jsonl") == []


@pytest.mark.parametrize(
    "env", [{"AWS_REGION": "cn-north-1", "AWS_DEFAULT_REGION": "eu-west-1"}, {"AWS_DEFAULT_REGION": "cn-north-1"}]
)
def test_a_data_file_in_s3_is_fetched_from_the_region_of_the_environment(daemon, receiver, env):
    receiver.answer_in_turn(then=403)
    parameters = {"internalDomains": [], "uri": "s3://assets", "database": "list.json"}
    put_enrichment(daemon.folder / "on", "referer_parser", parameters)
    config = chain(steps(enrichments_path="on")) + DATA_ONLY
    daemon.run(config, env=ENVIRONMENT | env | {"AWS_ENDPOINT_URL": receiver.url})
    assert "/cn-north-1/s3/" in receiver.requests[0].headers["Authorization"]
