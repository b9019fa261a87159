"""What is measured, and how each job's output is checked."""

import base64
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from tests.support.command import ROOT, step


@dataclass(frozen=True)
class Job:
    name: str
    # Whether a line of output is what it should be.
    check: Callable[[bytes], bool]
    steps: str = ""
    # For a filter: whether an input line should come out.
    keeps: Callable[[bytes], bool] | None = None
    command: tuple[str, ...] = ()
    # "http", "kafka", "parquet", a database or a vendor's target, in place of stdout or of both pipes.
    peer: str = ""
    # In place of stdout. The daemon's count of what they took is checked, and a short run shows the steps' output.
    silent_routes: int = 0
    # The module that writes its input, after `benchmarks.make_`.
    reads: str = "events"
    # For `enrich`: what the folder of enrichments holds, which is made for each run.
    enrichments: str = ""
    # Its input is so many times the usual length, so that a quick job is not mostly start-up and a slow one ends.
    length: float = 1
    prints_keys: bool = False
    is_in_the_release: bool = True


def is_flat(line: bytes) -> bool:
    return line.startswith(b"{") and json.loads(line)["contexts_org_w3_performance_timing_1"][0]["domComplete"] > 0


def is_row(line: bytes) -> bool:
    return json.loads(line)["contexts_org_w3_performance_timing_1"][0]["dom_complete"] > 0


def is_mapped(line: bytes) -> bool:
    return line.startswith(b"{") and b"https://shop.example.com/products/" in line and b"contexts" not in line


def is_tsv(line: bytes) -> bool:
    return line.count(b"\t") == 130


def is_masked(line: bytes) -> bool:
    return b"@example.com" not in line and (b".x.x" in line or b":x:x:x:x" in line)


def is_nested(line: bytes) -> bool:
    return json.loads(line)["contexts"]["org_w3_PerformanceTiming"]["data"][0]["domComplete"] > 0


def has_entities(*names: str) -> Callable[[bytes], bool]:
    return lambda line: is_tsv(line) and all(f"/{name}/jsonschema".encode() in line for name in names)


def opensnowcat(output_format: str, filters: str = "") -> str:
    return f'use "opensnowcat" {{\n output_format = "{output_format}"\n {filters}\n}}'


COLLECTOR = ROOT / "examples" / "collector"
ENTITIES = ("spiders_and_robots", "ua_parser_context", "http_cookie", "http_header", "asn", "bot_detection")
MASKING = """
    filters {
      drop = { useragent = { contains = ["Googlebot"] } }
      transform {
        salt = "pepper"
        fields = {
          user_id               = { strategy = "hash" }
          user_ipaddress        = { strategy = "anonymize_ip" }
          "com.acme.user.email" = { strategy = "hash" }
        }
      }
    }
"""


def is_human(line: bytes) -> bool:
    return b"Googlebot" not in line


def is_page_view(line: bytes) -> bool:
    return line.split(b"\t")[5] == b"page_view"


def is_keyed_by_visitor(line: bytes) -> bool:
    return line.startswith(b"PartitionKey:%b," % line.split(b"\t")[15])


PAGE_VIEWS = step("spEnrichedFilter", atomic_field="event", regex="^page_view$", filter_action="keep")
ENRICHMENT = """
    function process(event) {
      const data = {app: event.getApp_id(), staff: event.getUser_ipaddress().startsWith("10.")};
      return [{schema: "iglu:com.acme/visitor/jsonschema/1-0-0", data}];
    }
"""


PYTHON_SDK = Job(
    "a loop over the Python SDK", is_flat, command=(sys.executable, "-m", "benchmarks.sdk_loop"), length=0.2
)
GO_SDK = Job("a loop over the Go SDK", is_flat, length=0.2)  # its command is known once it is built
TO_JSON = Job("opensnowcat json", is_flat, opensnowcat("json"), length=2)
NO_STEP = Job("no step", is_tsv, length=10)
MASKED = Job(
    "opensnowcat json, masked", lambda line: is_flat(line) and is_masked(line), opensnowcat("json", MASKING), is_human
)
WITHOUT_COPIES = Job(
    "opensnowcat json, masked, copies = false",
    MASKED.check,
    opensnowcat("json", MASKING + "copies = false"),
    is_human,
    is_in_the_release=False,
)
SCRUB = Job(
    "scrub, four detectors",
    lambda line: is_tsv(line) and is_masked(line),
    'use "scrub" {\n salt = "pepper"\n'
    ' detect = { email = "hash", ip = "anonymize_ip", card = "redact", phone = "redact" }\n}',
    length=0.5,
    is_in_the_release=False,
)
ONE_ROUTE = Job(
    "a filter and json, one route to silent",
    is_flat,
    PAGE_VIEWS + opensnowcat("json"),
    is_page_view,
    silent_routes=1,
    length=2,
    is_in_the_release=False,
)
THREE_ROUTES = replace(ONE_ROUTE, name="a filter and json, three routes to silent", silent_routes=3)
_ENRICHING = partial(Job, reads="payloads", length=0.4, is_in_the_release=False)
ALL_ENRICHMENTS = _ENRICHING("enrich, all but lookups", has_entities(*ENTITIES, "yauaa_context"), enrichments="all")
_TO_A_VENDOR = partial(Job, check=is_mapped, reads="recent_visits", is_in_the_release=False)
JQ = Job(
    "jq, four fields",
    lambda line: list(json.loads(line)) == ["app", "event", "id", "url"],
    step("jq", snowplow_mode=True, jq_command="{app: .app_id, event, id: .event_id, url: .page_url}"),
)
# These run in every round, and the others only in the first.
MAIN_JOBS = [
    NO_STEP,
    Job("spEnrichedFilter", is_tsv, PAGE_VIEWS, is_page_view, length=3),
    TO_JSON,
    MASKED,
    SCRUB,
    JQ,
    Job(
        "js, one field changed",
        lambda line: is_flat(line) and json.loads(line)["app_id"] == "1",
        step("js", snowplow_mode=True, script='function main(input) { input.Data.app_id = "1"; return input; }'),
    ),
    Job(
        "enrich, three entities and ua_parser",
        lambda line: is_tsv(line) and line.count(b"iglu:com.acme/") == 3 and b"ua_parser_context" in line,
        step("base64Decode")
        + step("enrich", schemas_path=str(COLLECTOR / "iglu"), enrichments_path=str(COLLECTOR / "enrichments")),
        reads="payloads",
    ),
    Job("opensnowcat json, Kafka to Kafka", is_flat, opensnowcat("json"), peer="kafka"),
]
OTHER_JOBS = [
    Job("opensnowcat json, to HTTP", is_flat, opensnowcat("json"), peer="http"),
    Job("to Parquet", is_row, peer="parquet", is_in_the_release=False),
    Job("to Parquet, 200 partitions", is_row, peer="parquet", reads="partitioned_events", is_in_the_release=False),
    *(_TO_A_VENDOR(f"to {name}", peer=name) for name in ("meta_conversions", "amplitude", "mixpanel", "braze", "ga4")),
    _TO_A_VENDOR("to ga4, a request for each event", peer="ga4", reads="recent_strangers", length=0.3),
    Job("to PostgreSQL", is_row, peer="postgresql", is_in_the_release=False),
    Job("to ClickHouse", is_row, peer="clickhouse", is_in_the_release=False),
    THREE_ROUTES,
    WITHOUT_COPIES,
    Job("opensnowcat enriched_json", is_nested, opensnowcat("enriched_json")),
    Job(
        "opensnowcat tsv, masked", lambda line: is_tsv(line) and is_masked(line), opensnowcat("tsv", MASKING), is_human
    ),
    Job(
        "spEnrichedFilterContext",
        is_tsv,
        step(
            "spEnrichedFilterContext",
            context_full_name="contexts_nl_basjes_yauaa_context_1",
            custom_field_path="deviceClass",
            regex="^Robot$",
            filter_action="drop",
        ),
        is_human,
    ),
    Job(
        "spEnrichedFilterUnstructEvent",
        is_tsv,
        step(
            "spEnrichedFilterUnstructEvent",
            unstruct_event_name="link_click",
            custom_field_path="elementId",
            regex="^help$",
            filter_action="drop",
        ),
        lambda line: b'"elementId":"help"' not in line,
    ),
    Job(
        "spEnrichedSetPk, with keys and times printed",
        is_keyed_by_visitor,
        step("spEnrichedSetPk", atomic_field="domain_userid"),
        prints_keys=True,
    ),
    Job("base64Encode", lambda line: is_tsv(base64.b64decode(line, validate=True)), step("base64Encode")),
    Job(
        "jqFilter",
        is_tsv,
        step("jqFilter", snowplow_mode=True, jq_command='.useragent | contains("Googlebot") | not'),
        is_human,
    ),
    Job(
        "jsEnrichment, one entity added",
        lambda line: is_tsv(line) and b'"data":{"app":"%b","staff":false}' % line.partition(b"\t")[0] in line,
        step("jsEnrichment", script=ENRICHMENT),
    ),
    Job(
        "python, one column changed",
        lambda line: is_tsv(line) and line.partition(b"\t")[0].isupper(),
        step("python", module="benchmarks.steps", function="shout_app_id"),
    ),
    _ENRICHING("enrich, all but lookups and the JVM", has_entities(*ENTITIES), enrichments="no JVM"),
    ALL_ENRICHMENTS,
    _ENRICHING("enrich, an API that takes 20 ms, no cache", has_entities("profile"), enrichments="api", length=0.2),
]
JOBS = MAIN_JOBS + OTHER_JOBS
