"""Folders of enrichments with their data files, and a run of `enrich` through the real command."""

import base64
import json

from mmdb_writer import MMDBWriter
from netaddr import IPSet

from tests.support.command import DATA_ONLY, FAILURE_FILE, ROOT, chain, step
from tests.support.events import assert_matches_schema, columns_of
from tests.support.payloads import EXAMPLE_SCHEMAS, in_base64, put_enrichment

IAB_FILES = {
    "ipFile": ("ip_exclude_current_cidr.txt", "# see https://iab.example/\n198.51.100.77/24\n\n2001:db8::7\n"),
    "includeUseragentFile": ("include_current.txt", "mozilla/|1|1\nonce-fine|0|0|01/03/2026\n"),
    "excludeUseragentFile": (
        "exclude_current.txt",
        'shopbot|1|shopbotanist|0|2|0\nretiredcrawler|0||0|0|0|06/30/2021\n"Caf\xe9|bot" | 1 ||| 1\n',
    ),
}
REFERRERS = {"search": {"Finder": {"domains": ["search.example.org"], "parameters": ["q"]}}}
BY_USER = {"pojo": {"field": "user_id"}}
NO_CACHE = {"size": 0, "ttl": 0}


def put_iab(folder, **parameters):
    folder.mkdir(exist_ok=True)
    for name, text in IAB_FILES.values():
        (folder / name).write_bytes(text.encode("latin-1"))
    files = {key: {"uri": str(folder), "database": name} for key, (name, _) in IAB_FILES.items()}
    put_enrichment(folder, "iab_spiders_and_robots_enrichment", files | parameters, version="1-0-1")


def put_mmdb(path, records):
    writer = MMDBWriter()
    for network, record in records.items():
        writer.insert_network(IPSet([network]), record)
    writer.to_db_file(str(path))
    return {"uri": str(path.parent), "database": path.name}


def put_api(folder, uri, *, method="GET", inputs=({"key": "user"} | BY_USER,), timeout=2000, **parameters):
    authentication = {"httpBasic": {"username": "reader", "password": "s3cret"}}
    usual = {
        "inputs": inputs,
        "api": {"http": {"method": method, "uri": uri, "timeout": timeout, "authentication": authentication}},
        "outputs": [{"schema": "iglu:com.shop/profile/jsonschema/1-0-0", "json": {"jsonPath": "$.profile"}}],
        "cache": {"size": 1000, "ttl": 60},
    }
    put_enrichment(folder, "api_request_enrichment_config", usual | parameters, version="1-0-2")


def put_sql(folder, database, sql, rows="AT_MOST_ONE", describes="EVERY_ROW", names="CAMEL_CASE", **parameters):
    output = {"schema": "iglu:com.shop/account/jsonschema/1-0-0", "describes": describes, "propertyNames": names}
    usual = {
        "inputs": [{"placeholder": 1} | BY_USER],
        "database": database,
        "query": {"sql": sql},
        "output": {"expectedRows": rows, "json": output},
        "cache": {"size": 1000, "ttl": 60},
    }
    put_enrichment(folder, "sql_query_enrichment_config", usual | parameters, version="1-0-1")


def put_currency(folder, base="USD", account="DEVELOPER"):
    parameters = {"apiKey": "s3cret", "baseCurrency": base, "accountType": account, "rateAt": "EOD_PRIOR"}
    put_enrichment(folder, "currency_conversion_config", parameters)


def put_all_but_lookups(folder, *, with_jvm=True):
    put_iab(folder)
    (folder / "referers.json").write_text(json.dumps(REFERRERS))
    place = {"country": {"iso_code": "GB"}, "location": {"latitude": 51.5, "longitude": -0.1}}
    networks = ("127.0.0.0/8", "203.0.113.0/24")
    geo = put_mmdb(folder / "GeoLite2-City.mmdb", dict.fromkeys(networks, place))
    asn = put_mmdb(folder / "GeoLite2-ASN.mmdb", {one: {"autonomous_system_number": 64500} for one in networks})
    campaign = {f"mkt{name.title()}": [f"utm_{name}"] for name in ("medium", "source", "term", "content", "campaign")}
    switches = dict.fromkeys(["useIab", "useYauaa", "useAsnLookups", "useClientSideDetection"], True)
    hashing = {"pseudonymize": {"hashFunction": "SHA-256", "salt": "pepper"}}
    enrichments = {
        "ua_parser_config": {},
        "referer_parser": {"internalDomains": [], "uri": str(folder), "database": "referers.json"},
        "campaign_attribution": {"fields": campaign},
        "cross_navigation_config": {},
        "event_fingerprint_config": {"hashAlgorithm": "MD5", "excludeParameters": ["eid", "stm"]},
        "cookie_extractor_config": {"cookies": ["sp"]},
        "http_header_extractor_config": {"headersPattern": "Origin"},
        "ip_lookups": {"geo": geo, "asn": asn},
        "asn_lookups": {"botAsns": [{"asn": 64501}]},
        "bot_detection_enrichment_config": switches,
        "javascript_script_config": {"script": in_base64('function process(event) { event.setEtl_tags("seen"); }')},
        "anon_ip": {"anonOctets": 2},
        "pii_enrichment_config": {"pii": [{"pojo": {"field": "domain_userid"}}], "strategy": hashing},
    }
    jvm = {name: {} for name in ("yauaa_enrichment_config", "user_agent_utils_config") if with_jvm}
    for name, parameters in (enrichments | jvm).items():
        put_enrichment(folder, name, parameters)


def enrich_steps(folder, **options):
    usual = {"schemas_path": "iglu" if (folder / "iglu").exists() else EXAMPLE_SCHEMAS}
    usual |= {"enrichments_path": "enrichments"} if (folder / "enrichments").exists() else {}
    return step("base64Decode") + step("enrich", **usual | options)


def as_lines(*payloads):
    return [base64.b64encode(one) for one in payloads]


def run_enrich(daemon, *payloads, extra="", **options):
    """The result has `events`, and `rows` with each bad row's messages. All of Snowplow's schemas must be met."""
    done = daemon.transform(enrich_steps(daemon.folder, **options), as_lines(*payloads), extra)
    done.events = list(map(columns_of, done.lines))
    done.rows = [row["data"]["failure"]["messages"] for row in done.failures]
    for document in [*done.failures, *(one for event in done.events for one in derived_entities(event))]:
        if (ROOT.parent / "shared" / "iglu" / "schemas" / document["schema"][5:]).exists():
            assert_matches_schema(document)
    return done


def derived_entities(event):
    return json.loads(event["derived_contexts"])["data"] if "derived_contexts" in event else []


def derived(event, name):
    """The data of the one derived entity of that name, or None."""
    (data,) = [one["data"] for one in derived_entities(event) if one["schema"].split("/")[1] == name] or [None]
    return data


def start_enrich(daemon, *payloads, env=None, **options):
    """With one worker, and so one cache. Its stdin stays open for `send_payloads`."""
    steps = chain(enrich_steps(daemon.folder, **options), "worker_pool = 1")
    process = daemon.start(steps + DATA_ONLY + FAILURE_FILE, env=env)
    send_payloads(process, *payloads)
    return process


def send_payloads(process, *payloads):
    process.stdin.write(b"\n".join([*as_lines(*payloads), b""]))
    process.stdin.flush()
