"""What is measured, and how each job's output is checked."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass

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
    # "http", "kafka" or "parquet", in place of stdout or of both pipes.
    peer: str = ""
    # In place of stdout. Only the daemon's count of what they took can be checked.
    silent_routes: int = 0
    # The module that writes its input, after `benchmarks.make_`.
    reads: str = "events"
    # For `enrich`: what the folder of enrichments holds, which is made for each run.
    enrichments: str = ""


def is_flat(line: bytes) -> bool:
    return json.loads(line)["contexts_org_w3_performance_timing_1"][0]["domComplete"] > 0


def is_row(line: bytes) -> bool:
    return json.loads(line)["contexts_org_w3_performance_timing_1"][0]["dom_complete"] > 0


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


ENRICHMENT = """
    function process(event) {
      const data = {app: event.getApp_id(), staff: event.getUser_ipaddress().startsWith("10.")};
      return [{schema: "iglu:com.acme/visitor/jsonschema/1-0-0", data}];
    }
"""


BASELINE = Job("Python SDK loop", is_flat, command=(sys.executable, "-m", "benchmarks.sdk_loop"))
TO_JSON = Job("opensnowcat json", is_flat, opensnowcat("json"))
NO_STEP = Job("no step", is_tsv)
MASKED = Job(
    "opensnowcat json, masked", lambda line: is_flat(line) and is_masked(line), opensnowcat("json", MASKING), is_human
)
WITHOUT_COPIES = Job(
    "opensnowcat json, masked, copies = false",
    MASKED.check,
    opensnowcat("json", MASKING + "copies = false"),
    is_human,
)
SCRUB = Job(
    "scrub, four detectors",
    lambda line: is_tsv(line) and is_masked(line),
    'use "scrub" {\n salt = "pepper"\n'
    ' detect = { email = "hash", ip = "anonymize_ip", card = "redact", phone = "redact" }\n}',
)
ONE_ROUTE = Job("opensnowcat json, one route to silent", is_flat, opensnowcat("json"), silent_routes=1)
THREE_ROUTES = Job("opensnowcat json, three routes to silent", is_flat, opensnowcat("json"), silent_routes=3)
ALL_BUT_JVM = Job(
    "enrich, all but lookups and the JVM", has_entities(*ENTITIES), reads="payloads", enrichments="no JVM"
)
ALL_ENRICHMENTS = Job(
    "enrich, all but lookups", has_entities(*ENTITIES, "yauaa_context"), reads="payloads", enrichments="all"
)
WITH_LOOKUP = Job(
    "enrich, an API that takes 20 ms, no cache", has_entities("profile"), reads="payloads", enrichments="api"
)
JOBS = [
    NO_STEP,
    TO_JSON,
    Job("opensnowcat json, to HTTP", is_flat, opensnowcat("json"), peer="http"),
    Job("opensnowcat json, Kafka to Kafka", is_flat, opensnowcat("json"), peer="kafka"),
    Job("to Parquet", is_row, peer="parquet"),
    Job("to Parquet, 200 partitions", is_row, peer="parquet", reads="partitioned_events"),
    ONE_ROUTE,
    THREE_ROUTES,
    MASKED,
    WITHOUT_COPIES,
    SCRUB,
    Job("opensnowcat enriched_json", is_nested, opensnowcat("enriched_json")),
    Job(
        "opensnowcat enriched_json, masked",
        lambda line: is_nested(line) and is_masked(line),
        opensnowcat("enriched_json", MASKING),
        is_human,
    ),
    Job("opensnowcat tsv", is_tsv, opensnowcat("tsv")),
    Job(
        "opensnowcat tsv, masked", lambda line: is_tsv(line) and is_masked(line), opensnowcat("tsv", MASKING), is_human
    ),
    Job(
        "spEnrichedFilter",
        is_tsv,
        step("spEnrichedFilter", atomic_field="event", regex="^page_view$", filter_action="keep"),
        lambda line: line.split(b"\t")[5] == b"page_view",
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
    Job("spEnrichedSetPk", is_tsv, step("spEnrichedSetPk", atomic_field="domain_userid")),
    Job("spEnrichedToJson", is_flat, step("spEnrichedToJson")),
    Job("spGtmssPreview", is_tsv, step("spGtmssPreview")),
    Job("base64Encode, base64Decode", is_tsv, step("base64Encode") + step("base64Decode")),
    Job(
        "jq, four fields",
        lambda line: list(json.loads(line)) == ["app", "event", "id", "url"],
        step("jq", snowplow_mode=True, jq_command="{app: .app_id, event, id: .event_id, url: .page_url}"),
    ),
    Job(
        "jqFilter",
        is_tsv,
        step("jqFilter", snowplow_mode=True, jq_command='.useragent | contains("Googlebot") | not'),
        is_human,
    ),
    Job(
        "js, one field changed",
        lambda line: is_flat(line) and json.loads(line)["app_id"] == "1",
        step("js", snowplow_mode=True, script='function main(input) { input.Data.app_id = "1"; return input; }'),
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
    Job(
        "enrich, three entities and ua_parser",
        lambda line: is_tsv(line) and line.count(b"iglu:com.acme/") == 3 and b"ua_parser_context" in line,
        step("base64Decode")
        + step("enrich", schemas_path=str(COLLECTOR / "iglu"), enrichments_path=str(COLLECTOR / "enrichments")),
        reads="payloads",
    ),
    ALL_BUT_JVM,
    ALL_ENRICHMENTS,
    WITH_LOOKUP,
]
