"""What every event gets, whatever enrichments are configured."""

import contextlib
from collections import Counter
from collections.abc import Mapping, Sequence

from snowbridge_py import PRODUCT, __version__
from snowbridge_py.snowplow.columns import BY_NAME, COLUMNS
from snowbridge_py.snowplow.iglu.resolver import Checked, Resolver
from snowbridge_py.snowplow.iglu.validator import invalid, report
from snowbridge_py.snowplow.requests import UUID

from . import conversions as to
from .adapters.base import TRACKER_VENDOR, Parameters
from .adapters.fitting import fitted_event
from .draft import Draft, Fault, TrackerRequest
from .parameters import fill_columns
from .tracker_json import SNOWPLOW, InputError, context_entities, from_base64, unstruct_entities
from .urls import Url, split_url

# For each column: its parameter in base64, its plain one, and its reader.
_JSON_PARAMETERS = {"unstruct_event": ("ue_px", "ue_pr", unstruct_entities), "contexts": ("cx", "co", context_entities)}
_NAMED_BY_TYPE = ("page_view", "page_ping", "transaction", "transaction_item")
_MOST_LINK_PARTS = 7
_FIRST_MS, _LAST_MS = -62_135_596_800_000, 253_402_300_799_999  # the years 1 to 9999
_BLANK = [f"{PRODUCT}-{__version__}" if column.name == "v_etl" else "" for column in COLUMNS]
_ETL_TIME, _COLLECTOR_TIME, _COLLECTOR, _AGENT, _PAGE, _ADDRESS, _NETWORK_USER = (
    BY_NAME[name].index
    for name in (
        "etl_tstamp",
        "collector_tstamp",
        "v_collector",
        "useragent",
        "page_url",
        "user_ipaddress",
        "network_userid",
    )
)


def atomic_violation(keyword: str, problems: Sequence[tuple[str, str]], values: Mapping[str, str] | Draft) -> Fault:
    reports = [report(name, keyword, why) for name, why in problems]
    problem = {"schemaKey": f"{SNOWPLOW}/atomic/jsonschema/1-0-0", "error": invalid(reports)}
    return Fault(problem, "atomic_field", {name: values[name] for name, _ in problems})


def entity_violations(checked: Checked, column: str) -> list[Fault]:
    pairs = zip(checked.problems, checked.invalid, strict=True)
    return [Fault(problem, column.removesuffix("_event"), entity.data) for problem, entity in pairs]


def request_columns(request: TrackerRequest) -> list[str]:
    """What its events start from."""
    payload, texts = request.payload, _BLANK.copy()
    texts[_ETL_TIME] = to.time_text(request.etl_ms)
    if payload.timestamp is not None and _FIRST_MS <= payload.timestamp <= _LAST_MS:
        texts[_COLLECTOR_TIME] = to.time_text(payload.timestamp)
    texts[_COLLECTOR] = to.clean(payload.collector or "")
    texts[_AGENT] = to.clean(payload.user_agent or "")
    texts[_PAGE] = to.clean(payload.referer_uri or "")
    texts[_ADDRESS] = request.forwarded_address() or to.address(payload.ip_address or "")
    if payload.network_user_id and UUID.fullmatch(payload.network_user_id):
        texts[_NETWORK_USER] = payload.network_user_id.lower()
    return texts


def map_event(request: TrackerRequest, shared: list[str], parameters: Parameters, resolver: Resolver) -> Draft:
    """The first phase: parameters become columns, and the tracker's JSON is validated."""
    event = Draft(request, parameters, shared.copy())
    problems = fill_columns(event.texts, parameters)
    if not event["collector_tstamp"]:
        problems.append(("collector_tstamp", "is missing, or not in the years 1 to 9999"))
    if problems:
        event.early_violations.append(
            atomic_violation("atomic_field_parse_error", problems, {"collector_tstamp": ""} | parameters)
        )
    for column, (encoded, plain, read) in _JSON_PARAMETERS.items():
        text = from_base64(parameters[encoded]) if encoded in parameters else parameters.get(plain)
        if text is not None:
            event.as_sent[column] = text
            try:
                checked = resolver.check(sent := read(text))
            except InputError as error:
                event.early_violations.append(Fault(error.args[0], column.removesuffix("_event"), text))
                event.has_unreadable_json = True
                continue
            may_fit = checked.problems and column == "unstruct_event"
            if may_fit and (fitted := fitted_event(parameters.get("tv"), sent[0], resolver)):
                checked, event.was_fitted = fitted, not fitted.problems
            event.entities[column] = checked.valid
            event.notes += checked.notes
            event.renamed |= checked.renamed
            if checked.problems:
                event.unsorted += sent
                event.early_violations += entity_violations(checked, column)
    return event


def derive_columns(event: Draft, counters: Counter[str]) -> None:
    event["derived_tstamp"] = _derived_time(event)
    if not event["v_collector"]:
        _fail(event, "v_collector", None, "should be set")
    _name_event(event)
    if event.was_fitted:
        counters["fitted a webhook's event to its schema"] += 1
    event.page = _split(event, "page_url", "page_urlscheme", counters)
    event.referrer = _split(event, "page_referrer", "refr_urlscheme", counters)
    if event.page:
        event["page_url"] = event.page.text
        if "_sp" in event.page.query and "_sp" in event.page_query:
            _read_link(event, counters)


def link_parts(event: Draft) -> list[str]:
    """The seven parts of `_sp`, which a tracker adds to links between domains."""
    parts = event.page_query.get("_sp", "").split(".")
    return parts + [""] * (_MOST_LINK_PARTS - len(parts))


def _read_link(event: Draft, counters: Counter[str]) -> None:
    parts = link_parts(event)
    user = to.clean(parts[0])
    with contextlib.suppress(ValueError):
        if len(parts) == _MOST_LINK_PARTS and BY_NAME["refr_domain_userid"].holds(user):
            event["refr_domain_userid"], event["refr_device_tstamp"] = user, parts[1] and to.timestamp(parts[1])
            return
    counters["ignored a mangled _sp"] += 1  # any outside link can cause it


def _fail(event: Draft, field: str, value: str | None, expectation: str) -> None:
    event.fail(InputError.of(field, value, expectation).args[0])


def _derived_time(event: Draft) -> str:
    if event["true_tstamp"]:
        return event["true_tstamp"]
    if event["dvce_created_tstamp"] and event["dvce_sent_tstamp"] and event["collector_tstamp"]:
        delay = to.whole_number(event.parameters["stm"]) - to.whole_number(event.parameters["dtm"])
        if (milliseconds := (event.request.payload.timestamp or 0) - max(delay, 0)) >= _FIRST_MS:
            return to.time_text(milliseconds)
    return event["collector_tstamp"]


def _name_event(event: Draft) -> None:
    kind = event["event"]
    if kind == "unstruct":
        entities = event.entities["unstruct_event"]
        parts = entities[0].schema.removeprefix("iglu:").split("/") if entities else [""] * 4
    elif kind == "struct":
        parts = ["com.google.analytics", "event", "jsonschema", "1-0-0"]
    elif kind in _NAMED_BY_TYPE:
        parts = [TRACKER_VENDOR, kind, "jsonschema", "1-0-0"]
    else:
        _fail(
            event,
            "event",
            kind or None,
            "trying to extract the schema of the enriched event but event type doesn't match",
        )
        return
    event["event_vendor"], event["event_name"], event["event_format"], event["event_version"] = parts


def name_invalid_event(event: Draft) -> None:
    """It follows the enrichments, so that no script meets the name of a self-describing event without its data."""
    for fault in event.early_violations:
        uri, verdict = fault.problem.get("schemaKey", ""), fault.problem.get("error")
        broke_its_schema = fault.source == "unstruct" and isinstance(verdict, dict) and "dataReports" in verdict
        if broke_its_schema and event["event"] == "unstruct" and not uri.startswith(f"{SNOWPLOW}/unstruct_event/"):
            parts = uri.removeprefix("iglu:").split("/")
            event["event_vendor"], event["event_name"], event["event_format"], event["event_version"] = parts


def _split(event: Draft, column: str, first_part: str, counters: Counter[str]) -> Url | None:
    if not event[column]:
        return None
    if url := split_url(event[column]):
        start = BY_NAME[first_part].index
        event.texts[start : start + len(url) - 1] = url[1:]
    else:
        counters[f"could not split {column}"] += 1
    return url
