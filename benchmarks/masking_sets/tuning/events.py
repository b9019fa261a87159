"""Builds enriched events, and finds the values that a set has marked in them.

`<<kind|text>>` marks a value anywhere in a column or in an entity's string. A whole string `<<#kind|12.5>>` marks a
JSON number. The marks are left out of the event.
"""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from random import Random
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit
from uuid import UUID

from snowbridge_py.snowplow.columns import BY_NAME, COLUMNS

SNOWPLOW = "com.snowplowanalytics.snowplow"
ECOMMERCE = "com.snowplowanalytics.snowplow.ecommerce"
MOBILE = "com.snowplowanalytics.mobile"

_MARK = re.compile(r"<<(#?)(\w+)\|(.+?)>>", re.DOTALL)
_CLICK_NETWORKS = {"gclid": "Google", "msclkid": "Microsoft", "dclid": "DoubleClick"}
_CLASSIC_EVENTS = {"se_category": "struct", "tr_orderid": "transaction", "ti_orderid": "transaction_item"}
_BROWSERS = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36",
    "Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0",
)
_TRACKERS = {"web": "js-4.3.1", "mob": "andr-6.1.0", "srv": "py-1.0.4"}


class Entity(NamedTuple):
    vendor: str
    name: str
    data: dict[str, Any]
    version: str = "1-0-0"


class Draft(NamedTuple):
    """The parts of an event that differ from an ordinary page view, with their marks still in."""

    columns: dict[str, str]
    event: Entity | None = None
    contexts: Sequence[Entity] = ()
    derived: Sequence[Entity] = ()


class Marked(NamedTuple):
    field: str
    written: str
    kind: str


def uuid(random: Random) -> str:
    return str(UUID(int=random.getrandbits(128), version=4))


def build(draft: Draft, random: Random) -> tuple[bytes, list[Marked]]:
    """Return the TSV line and its marked values. A copy that Enrich derives from a URL is not marked again."""
    marked: list[Marked] = []
    given = {name: _unmark(text, name, marked) for name, text in draft.columns.items()}
    columns = _ordinary_columns(given.get("platform", "web"), random) | _event_columns(draft) | given
    columns = _url_columns(columns.get("page_url", ""), columns.get("page_referrer", "")) | columns
    contexts = list(draft.contexts)
    if columns["platform"] == "web":
        contexts.insert(0, Entity(SNOWPLOW, "web_page", {"id": uuid(random)}))
    if draft.event:
        columns["unstruct_event"] = _envelope("unstruct_event", _described(draft.event, marked))
    for name, entities in (("contexts", contexts), ("derived_contexts", draft.derived)):
        if entities:
            columns[name] = _envelope("contexts", [_described(entity, marked) for entity in entities])
    values = [""] * len(COLUMNS)
    for name, text in columns.items():
        values[BY_NAME[name].index] = text
    return "\t".join(values).encode(), marked


def _unmark(value: Any, field: str, marked: list[Marked]) -> Any:
    if isinstance(value, dict):
        return {key: _unmark(item, f"{field}.{key}", marked) for key, item in value.items()}
    if isinstance(value, list):
        return [_unmark(item, field, marked) for item in value]
    if not isinstance(value, str):
        return value
    for is_number, kind, text in _MARK.findall(value):
        if is_number:
            number = json.loads(text)
            marked.append(Marked(field, json.dumps(number), kind))
            return number
        marked.append(Marked(field, text, kind))
    return _MARK.sub(r"\3", value)


def _described(entity: Entity, marked: list[Marked]) -> dict[str, Any]:
    data = _unmark(entity.data, f"{entity.vendor}.{entity.name}", marked)
    return {"schema": f"iglu:{entity.vendor}/{entity.name}/jsonschema/{entity.version}", "data": data}


def _envelope(name: str, data: Any) -> str:
    envelope = {"schema": f"iglu:{SNOWPLOW}/{name}/jsonschema/1-0-0", "data": data}
    return json.dumps(envelope, ensure_ascii=False, separators=(",", ":"))


def _timestamp(milliseconds: int) -> str:
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=milliseconds)
    return moment.strftime("%Y-%m-%d %H:%M:%S.%f")[:-3]


def _ordinary_columns(platform: str, random: Random) -> dict[str, str]:
    now = 1_741_000_000_000 + random.randrange(10**9)
    columns = dict.fromkeys(("collector_tstamp", "dvce_created_tstamp", "derived_tstamp"), _timestamp(now))
    columns |= {"app_id": f"fernhollow-{platform}", "platform": platform, "etl_tstamp": _timestamp(now + 850)}
    columns |= {"event_id": uuid(random), "network_userid": uuid(random), "v_tracker": _TRACKERS[platform]}
    columns |= {"v_collector": "ssc-3.3.0-kinesis", "v_etl": "snowplow-enrich-kinesis-5.2.0"}
    columns["user_ipaddress"] = f"{random.choice(('192.0.2', '198.51.100', '203.0.113'))}.{random.randint(1, 254)}"
    if platform == "web":
        columns |= {"domain_userid": uuid(random), "domain_sessionid": uuid(random), "domain_sessionidx": "3"}
        columns |= {"page_url": "https://www.fernhollow.example/", "useragent": random.choice(_BROWSERS)}
    return columns


def _event_columns(draft: Draft) -> dict[str, str]:
    event = next((event for column, event in _CLASSIC_EVENTS.items() if column in draft.columns), "page_view")
    vendor, name, version = SNOWPLOW, event, "1-0-0"
    if draft.event:
        event, vendor, name, version = "unstruct", draft.event.vendor, draft.event.name, draft.event.version
    elif event == "struct":
        vendor, name = "com.google.analytics", "event"
    columns = {"event": event, "event_vendor": vendor, "event_name": name}
    return columns | {"event_format": "jsonschema", "event_version": version}


def _url_columns(page_url: str, referrer: str) -> dict[str, str]:
    """Return what Enrich derives from the two URLs. Only campaign fields and search terms are percent-decoded."""
    columns: dict[str, str] = {}
    page, source = urlsplit(page_url), urlsplit(referrer)
    for prefix, url in (("page", page), ("refr", source)):
        if url.scheme:
            port = url.port or (443 if url.scheme == "https" else 80)
            parts = {"scheme": url.scheme, "host": url.hostname or "", "port": str(port), "path": url.path}
            parts |= {"query": url.query, "fragment": url.fragment}
            columns |= {f"{prefix}_url{part}": text for part, text in parts.items()}
    query = dict(parse_qsl(page.query))
    for part in ("medium", "source", "term", "content", "campaign"):
        columns[f"mkt_{part}"] = query.get(f"utm_{part}", "")
    for parameter, network in _CLICK_NETWORKS.items():
        if parameter in query:
            columns |= {"mkt_clickid": query[parameter], "mkt_network": network}
    if "_sp" in query:
        visitor, milliseconds, *_ = query["_sp"].split(".")
        columns |= {"refr_domain_userid": visitor, "refr_device_tstamp": _timestamp(int(milliseconds))}
    if source.hostname == "www.bing.com":
        columns |= {"refr_medium": "search", "refr_source": "Bing"}
        columns["refr_term"] = dict(parse_qsl(source.query)).get("q", "")
    elif referrer:
        columns["refr_medium"] = "internal" if source.hostname == page.hostname else "unknown"
    return columns
