"""Enriched events that are recent enough for every vendor, and a run of the command that sends them to a mock."""

import hashlib
import time
from datetime import UTC, datetime

from tests.support.command import FAILURE_FILE
from tests.support.events import entity, line

SP = "com.snowplowanalytics.snowplow"
# An hour ago, with a fraction that a float cannot hold exactly.
MILLIS = (int(time.time()) - 3600) * 1000 + 123
DEVICE = "7c1f0a52-93be-4d6a-8f10-5e2b7d9c4a36"
AGENT = "Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0"
ADDRESS = "198.51.100.7"
PAGE = "https://shop.example/socks"


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def client_id_of(device):
    digest = sha256(device)
    return f"{int(digest[:8], 16) + 1}.{int(digest[8:16], 16) + 1}"


def tstamp(millis):
    return f"{datetime.fromtimestamp(millis // 1000, UTC):%Y-%m-%d %H:%M:%S}.{millis % 1000:03}"


def event_id(number):
    return f"e0000000-0000-4000-8000-{number:012}"


def ids(numbers):
    return sorted(map(event_id, numbers))


def page_view(number, **columns):
    usual = {
        "event_id": event_id(number),
        "app_id": "shop",
        "platform": "web",
        "event": "page_view",
        "event_name": "page_view",
        "collector_tstamp": tstamp(MILLIS + 5000),
        "derived_tstamp": tstamp(MILLIS),
        "user_id": "ann",
        "domain_userid": DEVICE,
        "user_ipaddress": ADDRESS,
        "useragent": AGENT,
        "page_url": PAGE,
    }
    return line(**usual | columns)


def page_views(count):
    return [page_view(number) for number in range(count)]


def structured(number, action, **columns):
    return page_view(number, event="struct", event_name="event", se_action=action, **columns)


def described(number, schema, data, **columns):
    vendor, name = schema.split("/")
    named = {"event": "unstruct", "event_vendor": vendor, "event_name": name}
    return page_view(number, **named, unstruct_event=entity(schema, data), **columns)


def shop_entity(kind, **data):
    return entity(f"{SP}.ecommerce/{kind}", data)


def purchase(number, *more_entities, **columns):
    order = shop_entity("transaction", transaction_id="T-1", revenue=19.5, currency="EUR", payment_method="card")
    action = {"type": "transaction"}
    entities = [order, *more_entities]
    return described(number, f"{SP}.ecommerce/snowplow_ecommerce_action", action, contexts=entities, **columns)


def retries(*endless):
    """The named classes retry at once and for ever. A wait in any other class makes the test run out of time."""
    rules = [
        f"{name} {{\n delay_ms = {1 if name in endless else 1_000_000}\n max_attempts = 0\n}}\n"
        for name in ("transient", "throttle", "setup")
    ]
    return "retry {\n" + "".join(rules) + "}\n"


def start_sending(daemon, mock, lines, *, retrying=(), rest="", extra="", **options):
    """The lines come from a file, so that they are read at once and make full batches."""
    (daemon.folder / "in").write_bytes(b"".join(one + b"\n" for one in lines))
    config = mock.target_block(extra, **options) + FAILURE_FILE + retries(*retrying) + rest
    with (daemon.folder / "in").open("rb") as file:
        return daemon.start(config, stdin=file)


def send(daemon, mock, lines, **options):
    """The run must succeed, show its key nowhere, and send nothing that the vendor's known rules forbid."""
    done = daemon.finish(start_sending(daemon, mock, lines, **options), seconds=60)
    assert (done.status, mock.mistakes) == (0, []), done.stderr
    assert mock.options[mock.key_option] not in f"{done.stderr} {done.stdout} {done.failures}"
    return done


def failed_ids(done):
    return sorted(record["data"]["payload"].split("\t")[6] for record in done.failures)
