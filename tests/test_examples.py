import json

from tests.support.aws import REGION
from tests.support.command import ROOT, block, hcl, step, wait_until
from tests.support.events import CUBOT_PHONES, columns_of, entities_of, entity, line
from tests.support.reporters import sentry_dsn, sentry_events


def script(name, **params):
    return step("jsEnrichment", script_path=str(ROOT / "examples" / "scripts" / name), params=params)


def test_label_internal_traffic(daemon):
    events = [line(app_id="a", user_ipaddress=address) for address in ("10.1.2.3", "203.0.113.10", "")]
    done = daemon.transform(script("label_internal_traffic.js", prefixes=["10."]), events)
    labels = [entities_of(found, "derived_contexts") for found in done.lines]
    assert labels == [[entity("com.acme/traffic_source", {"internal": flag})] for flag in (True, False, False)]


def test_fail_bots(daemon):
    def listed(flag):
        return line(derived_contexts=[entity("com.iab.snowplow/spiders_and_robots", {"spiderOrRobot": flag})])

    people = [listed(False), *(line(useragent=agent) for agent in ("Firefox", *CUBOT_PHONES))]
    done = daemon.transform(script("fail_bots.js"), [*people, listed(True), line(useragent="Googlebot/2.1")])
    assert done.lines == people
    assert [error.split(": ")[1] for error in done.errors] == ["a bot, by the IAB list", "a bot, by its user agent"]


def test_clear_coordinates(daemon):
    events = [line(geo_country=country, geo_latitude="1.50", geo_longitude="2") for country in ("DE", "US")]
    assert daemon.transform(script("clear_coordinates.js", country="DE"), events).lines == [
        line(geo_country="DE"),
        events[1],
    ]


def test_check_server_secret(daemon):
    events = [line(platform="srv", app_id="s3cret"), line(platform="web"), line(platform="srv", app_id="guess")]
    done = daemon.transform(script("check_server_secret.js", secret="s3cret"), events)
    assert entities_of(done.lines[0], "derived_contexts") == [entity("com.acme/verified", {"platform": "srv"})]
    assert (b"s3cret" not in done.stdout, done.lines[1:], len(done.failures)) == (True, [events[1]], 1)


def test_split_products(daemon):
    products = [entity("com.acme/product", {"sku": sku}) for sku in "AB"]
    config = step("python", script_path=str(ROOT / "examples" / "scripts" / "split_products.py"))
    done = daemon.transform(config, [line(contexts=[entity("a/b", {}), *products]), line(app_id="none")])
    assert [(columns_of(found)["ti_sku"], entities_of(found)) for found in done.lines] == [
        ("A", products[:1]),
        ("B", products[1:]),
    ]
    assert done.totals["filtered"] == 1


def test_body_template(daemon, receiver):
    target = block("target", "http", hcl(url=receiver.url, template_file=str(ROOT / "examples" / "body.tmpl")))
    daemon.run(target, b'{"a": 1}\n2\n', env={"SINK_KEY": 'k"'})
    assert receiver.requests[0].body == b'{"key":"k\\"","events":[{"a":1},2]}\n'


def test_kinesis_to_pubsub(daemon, moto, fake_pubsub, statsd, receiver):
    moto.kinesis.create_stream(StreamName="enriched", ShardCount=2)
    moto.sqs.create_queue(QueueName="failed-events")
    events = [line(app_id="shop", event_name=name, event_id=str(n)) for n, name in enumerate(["page_view", "ping"] * 3)]
    moto.put("enriched", [*events, b"not an event"], key=lambda value: str(hash(value)))
    environment = {"AWS_REGION": REGION, "AWS_ENDPOINT_URL": moto.url, "GOOGLE_CLOUD_PROJECT": "shop"}
    environment |= {"STATSD_ADDRESS": statsd.address, "SENTRY_DSN": sentry_dsn(receiver)}
    config = (ROOT / "examples" / "kinesis-to-pubsub.hcl").read_text()
    process = daemon.start(config, env=environment)
    (failed,) = wait_until(lambda: list(moto.receive("failed-events")))
    wait_until(lambda: len(fake_pubsub.messages()) == 3)
    process.terminate()
    done = daemon.finish(process)
    published = [json.loads(message.data) for message in fake_pubsub.messages()]
    assert sorted((event["event_id"], event["app_id"]) for event in published) == [("0", "1"), ("2", "1"), ("4", "1")]
    assert (done.status, done.totals["filtered"]) == (0, 3)
    assert json.loads(failed["Body"])["data"]["payload"] == "not an event"
    assert statsd.counts() == {"target_success": 3, "message_filtered": 3, "failure_target_success": 1} | {
        "target_request_count": len([name for name, _, _ in fake_pubsub.calls if name == "Publish"])
    }
    assert all("|#pipeline:page-views,host:" in line for line in statsd.lines())
    assert not receiver.requests

    moto.kinesis.delete_stream(StreamName="enriched")
    cause = daemon.run(config, env=environment).cause
    (event,) = sentry_events(receiver)
    assert (event["message"], event["level"], event["tags"]) == (cause, "fatal", {"pipeline": "page-views"})
    (exception,) = event["exception"]["values"]
    assert exception["type"] == "Failed to open source"
    assert {tuple(frame) for frame in exception["stacktrace"]["frames"]} == {("filename", "function", "lineno")}
