"""Each config of docs/recipes.md runs as it is printed, but for its addresses."""

import gzip
import hashlib
import http.client
import json
import re
import shutil

import pyarrow.parquet as pq
import pytest

from snowbridge_py.privacy.pseudonyms import Pseudonyms
from tests.support.command import ROOT, free_port, read_lines, wait_until
from tests.support.events import CUBOT_PHONES, columns_of, entity, line, wrap
from tests.support.object_stores import all_lines_in
from tests.support.payloads import PAGE_VIEW, SP, body, put_schema, resolver_file

pytestmark = pytest.mark.slow

# Some recipes start at the newest event, which a test could only race.
FROM_THE_START = {"offsets_initial = -1": "offsets_initial = -2"}


def recipe(title, **changes):
    page = (ROOT / "docs" / "recipes.md").read_text()
    text = re.search(rf"^## {title}.*?```hcl\n(.*?)```", page, re.S | re.M)[1]
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    return text


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def stop(daemon, process):
    process.terminate()
    done = daemon.finish(process)
    assert done.status == 0, done.stderr
    return done


@pytest.fixture(autouse=True)
def examples(tmp_path, receiver):
    """With a registry on loopback in place of Iglu Central. It has no schema."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "examples/collector/resolver.json").write_text(resolver_file(receiver.url))
    receiver.answer = lambda request: 200 if request.method == "POST" else 404


@pytest.fixture
def topic(daemon, mock_kafka):
    daemon.environment["KAFKA_BROKERS"] = mock_kafka.address
    return mock_kafka.new_topic()


@pytest.fixture
def bucket(daemon, moto_bucket):
    daemon.environment |= {"AWS_ENDPOINT_URL": moto_bucket.endpoint}
    return moto_bucket


def track(process, port, *events):
    wait_until(lambda: "Listening" in process.log() or process.poll() is not None)
    connection = http.client.HTTPConnection("127.0.0.1", port)
    request = body(*(PAGE_VIEW | event for event in events))
    connection.request("POST", f"/{SP}/tp2", request, {"X-Forwarded-For": "203.0.113.9"})
    assert connection.getresponse().status == 200
    connection.close()


def listening_on(port):
    return {'":8080"': f'"127.0.0.1:{port}"', '"collector" {': '"collector" {\npre_termination_seconds = 0\n'}


def test_gtm(daemon, mock_kafka, topic, receiver):
    preview = entity("com.google.tag-manager.server-side/preview_mode", {"x-gtm-server-preview": "ZW52"})
    mock_kafka.put(
        topic, [line(app_id="a"), line(app_id="b", collector_tstamp="2200-01-01 00:00:00", contexts=[preview])]
    )
    changes = {'"enriched"': f'"{topic}"', "https://gtm.example": receiver.url} | FROM_THE_START
    process = daemon.start(recipe("Forward events to a GTM", **changes))
    wait_until(lambda: len(receiver.requests) == 2)
    stop(daemon, process)
    sent = {
        json.loads(one.body)["app_id"]: (one.path, one.headers["x-gtm-server-preview"]) for one in receiver.requests
    }
    assert sent == {"a": (f"/{SP}/enriched", None), "b": (f"/{SP}/enriched", "ZW52")}


def test_an_ad_platform(daemon, mock_kafka, topic, receiver):
    def event(*bases):
        entities = [entity(f"{SP}/gdpr", {"basisForProcessing": basis}) for basis in bases]
        entities.append(entity("com.acme/user", {"email": " Ann@Example.com"}))
        return line(
            event_id="e", event_name="buy", derived_tstamp="1970-01-01 00:01:00", user_id="7", contexts=entities
        )

    mock_kafka.put(topic, [event(), event("contract"), event("consent")], partition=0)
    changes = {'"enriched"': f'"{topic}"', "https://ads.example": receiver.url} | FROM_THE_START
    process = daemon.start(recipe("Send an ad platform", **changes), env={"ADS_TOKEN": "t"})
    wait_until(lambda: receiver.requests)
    assert stop(daemon, process).totals["filtered"] == 2
    (request,) = receiver.requests
    expected = {"event_id": "e", "event_name": "buy", "event_time": 60, "hashed_email": sha256("ann@example.com")}
    assert (json.loads(request.body), request.headers["Authorization"]) == ([expected], "Bearer t")


def test_a_lake_and_the_replay_of_a_day(daemon, receiver, tmp_path):
    port, user = free_port(), entity("com.acme/user", {"email": "ann@example.com"})
    daemon.environment["PII_SALT"] = secret = "sixteen bytes or more"
    pseudonym = Pseudonyms(secret).of
    texts = {key: {"type": "string", "format": "uuid"} for key in ("userId", "sessionId", "previousSessionId")}
    put_schema(tmp_path / "examples/collector/iglu", f"{SP}/client_session", {"properties": texts})
    process = daemon.start(config := recipe("Fill a lake", **listening_on(port)))
    ids = [f"5ec2e700-0000-4000-8000-00000000000{last}" for last in range(6)]
    session = entity(f"{SP}/client_session", dict(zip(("userId", "sessionId", "previousSessionId"), ids, strict=False)))
    url = f"https://shop.test/?to=bob@example.com&_sp={ids[3]}.1767323045678"
    good = {"uid": "cust-100417", "duid": ids[4], "sid": ids[5], "url": url, "co": wrap([user, session])}
    track(process, port, good, {"uid": "cust-100418", "co": wrap([entity("com.acme/cart", {"items": 2})])})
    wait_until(lambda: any("cart" in request.path for request in receiver.requests))  # so it has left the buffer
    stop(daemon, process)

    def rows():
        return [row for path in tmp_path.glob("lake/date=*/*.parquet") for row in pq.read_table(path).to_pylist()]

    (row,) = rows()
    assert (row["user_id"], row["user_ipaddress"]) == (pseudonym("cust-100417"), "203.0.x.x")
    assert row["contexts_com_acme_user_1"][0]["email"] == pseudonym("ann@example.com")
    assert row["refr_domain_userid"] == pseudonym(ids[3])
    assert not re.search("example.com|5ec2e700", str(row))

    (day,) = tmp_path.glob("failed/2*")
    assert len(all_lines_in(day)) == 1
    assert "failed/1999-01-01 does not exist" in daemon.run(config, b"", "replay", "failed/1999-01-01").stderr
    *_, advice, failed_again = daemon.run(config, b"", "replay", str(day.parent)).stderr.splitlines()
    assert advice.endswith("these files:")
    put_schema(tmp_path / "examples/collector/iglu", "com.acme/cart", {"properties": {"items": {"type": "integer"}}})
    assert daemon.run(config, b"", "replay", failed_again).status == 0
    assert len(rows()) == 2
    assert {row["user_id"] for row in rows()} == {pseudonym(f"cust-10041{last}") for last in "78"}


def test_a_backfill(daemon, bucket, receiver):
    for day in ("2025-12-31", "2026-01-31"):
        events = line(app_id=day, event_name="page_view") + b"\n" + line(event_name="page_ping")
        bucket.store.put(f"enriched/{day}/a.gz", gzip.compress(events))
    config = recipe("Backfill", **{"my-bucket": bucket.name, "https://api.example": receiver.url})
    assert [daemon.run(config).status for _ in range(2)] == [0, 0]
    assert [json.loads(one.body) for one in receiver.requests] == [
        [{"app_id": "2026-01-31", "event_name": "page_view"}]
    ]


def test_the_collector_and_enrich(daemon, mock_kafka, topic):
    port, bad = free_port(), mock_kafka.new_topic()
    changes = {'"enriched"': f'"{topic}"', '"bad"': f'"{bad}"'} | listening_on(port)
    process = daemon.start(recipe("Replace the collector", **changes))
    track(process, port, {"url": "https://shop.test/?utm_source=news"}, {"co": wrap([entity("no/such", {})])})
    (good,), (row,) = (wait_until(lambda name=name: list(mock_kafka.records(name))) for name in (topic, bad))
    stop(daemon, process)
    assert [columns_of(good.value())[name] for name in ("mkt_source", "user_ipaddress")] == ["news", "203.0.113.9"]
    assert "/schema_violations/" in json.loads(row.value())["schema"]


def test_order_for_each_visitor(daemon, mock_kafka, topic, tmp_path):
    events = [line(domain_userid="ab"[number % 2], txn_id=str(number)) for number in range(20)]
    session = [entity(f"{SP}/client_session", {"userId": "phone"})]
    mobile = [line(platform="mob", event_id=name, user_id="ann", contexts=session) for name in "12"]
    server, nobody = line(event_id="3", user_id="ann"), line(event_id="4")
    (tmp_path / "events.tsv").write_bytes(b"\n".join([*events, *mobile, server, nobody]))
    assert daemon.run(recipe("Keep each visitor", **{"by-visitor": topic})).status == 0
    by_key = {}
    for record in mock_kafka.records(topic):
        by_key.setdefault(record.key(), []).append(record.value())
    assert by_key == {b"a": events[::2], b"b": events[1::2], b"phone": mobile, b"ann": [server], b"4": [nobody]}


def test_bots(daemon, tmp_path):
    (tmp_path / "events").mkdir()
    agents = ["Googlebot", "bot", "Mozilla/5.0 (compatible; bingbot/2.0)", "AdsBot-Google", "Baiduspider", "YouBot/1.0"]
    bots, people = [line(useragent=agent) for agent in agents], ["Firefox", "Abbott/3.1 CFNetwork", *CUBOT_PHONES]
    events = [*bots, *(line(useragent=agent) for agent in people)]
    (tmp_path / "events/a.tsv.gz").write_bytes(gzip.compress(b"\n".join(events)))
    assert daemon.run(recipe("Set bots aside")).status == 0
    assert [json.loads(one) for one in read_lines(tmp_path / "people.jsonl")] == [{"useragent": one} for one in people]
    assert read_lines(tmp_path / "bots.tsv") == bots
