"""Collector payloads, Iglu folders and enrichment files for tests."""

import base64
import json

from snowbridge_py.snowplow.payload import SCHEMA, Payload, encode_payload
from tests.support.command import ROOT
from tests.support.events import entity

SP = "com.snowplowanalytics.snowplow"
EXAMPLE_SCHEMAS = str(ROOT / "examples" / "collector" / "iglu")
PAGE_VIEW = {"e": "pv", "p": "web", "tv": "1"}


def payload(**fields):
    usual = {"timestamp": 1767323045678, "encoding": "UTF-8", "collector": "demo-1.0.0", "path": "/i", "schema": SCHEMA}
    return encode_payload(Payload(**usual | {"ip_address": "192.0.2.7"} | fields))


def body(*items):
    return json.dumps(entity(f"{SP}/payload_data", list(items), "1-0-4"))


def post(*items, **fields):
    """Each item is a page view unless it says otherwise."""
    return payload(path=f"/{SP}/tp2", body=body(*(PAGE_VIEW | item for item in items)), **fields)


def in_base64(text):
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def put_schema(folder, name, schema, version="1-0-0"):
    path = folder / "schemas" / name / "jsonschema" / version
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(schema))


def put_enrichment(folder, name, parameters, file_name=None, version=None, **data):
    version = version or ("2-0-1" if name in ("referer_parser", "ip_lookups", "pii_enrichment_config") else "1-0-0")
    folder.mkdir(exist_ok=True)
    content = entity(f"{SP}/{name}", {"enabled": True, "parameters": parameters} | data, version)
    (folder / f"{file_name or name}.json").write_text(json.dumps(content))


def resolver_file(*uris, **data):
    repositories = [
        {"name": f"R{at}", "priority": at, "vendorPrefixes": [], "connection": {"http": {"uri": uri, "apikey": "k3y"}}}
        for at, uri in enumerate(uris)
    ]
    config = {"cacheSize": 500, "repositories": repositories} | data
    return json.dumps(entity("com.snowplowanalytics.iglu/resolver-config", config, "1-0-3"))
