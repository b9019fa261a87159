"""Vendors' webhooks. Each is a row that says where its items are, what names their schema, and how they change."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

import msgspec

from snowbridge_py.snowplow.payload import Payload
from snowbridge_py.snowplow.requests import parse_query

from ..tracker_json import MAX_DEPTH, InputError, parse_json
from .base import (
    FORM,
    JSON,
    BadItem,
    Events,
    Parameters,
    body_of,
    query_as_data,
    self_describing_event,
    unknown_type,
    webhook_columns,
)
from .newer_formats import PAGERDUTY_TYPES, mailgun_event, mailgun_type, pagerduty_message, pingdom_incident
from .reshaping import (
    Data,
    as_boolean,
    as_integer,
    camel,
    converted,
    everywhere,
    from_milliseconds,
    from_plain_time,
    from_seconds,
    iso_as_milliseconds,
    with_converted,
    without,
)

_MARKETO_TIMES = """
    acquisition_date created_at updated_at datetime email_suspended_at last_referred_enrollment last_referred_visit
    last_interesting_moment_date
""".split()  # noqa: SIM905
_UNBOUNCE_FIELDS = ("page_id", "page_name", "page_url", "variant", "data.json")


def _json_text(value: Any) -> str:
    return msgspec.json.encode(value).decode()


@dataclass(frozen=True)
class Vendor:
    name: str
    items: Callable[[Payload], list[Any]]  # raises InputError
    # Written as type=schema@version. A schema that is left out is the type, and the version is 1-0-0.
    schemas: str
    reshape: Callable[[Data], Data] = dict
    # The key that holds an item's type, or what finds it. Without one there is only one schema.
    type_in: str | Callable[[Data], Any] | None = None
    version: str = "v1"
    # For a body of several items: one that holds only this.
    body_of_one: Callable[[Any], str] | None = None
    parameters: Callable[[Data, Payload], Parameters] = lambda item, payload: {}
    # The dotted paths of values that are left out if their schema refuses them, since the event is of use without them.
    dispensable: tuple[str, ...] = ()

    @property
    def tracker(self) -> str:
        return f"{self.name}-{self.version}"

    @cached_property
    def uris(self) -> dict[str, str]:
        return {
            kind: f"iglu:{self.name}/{schema or kind}/jsonschema/{version or '1-0-0'}"
            for kind, schema, version in re.findall(r"([\w.]+)=?(\w*)@?(\S*)", self.schemas)
        }

    def read(self, payload: Payload) -> Events:
        events: list[Parameters | BadItem] = []
        for item in self.items(payload):
            try:
                events.append(self._event(item) | self.parameters(item, payload))
            except InputError as error:
                events.append(BadItem(error.args[0], self.body_of_one(item) if self.body_of_one else payload.body))
        return events, webhook_columns(payload, self.tracker)

    def _event(self, item: Any) -> Parameters:
        if not isinstance(item, dict):
            raise InputError.of("body", _json_text(item), "expected a JSON object")
        find, uris = self.type_in, self.uris
        kind = item.get(find) if isinstance(find, str) else find(item) if find else next(iter(uris))
        if not isinstance(kind, str) or kind not in uris:
            raise unknown_type(kind, uris)
        return self_describing_event(uris[kind], self.reshape(item))


def _object(expected_type: str | None) -> Callable[[Payload], list[Any]]:
    return lambda payload: [parse_json("body", body_of(payload, expected_type))]


def _some(items: Any, payload: Payload) -> list[Any]:
    if not (items and isinstance(items, list)):
        raise InputError.of("body", payload.body, "expected a non-empty JSON array of events")
    return items


def _array(payload: Payload) -> list[Any]:
    return _some(parse_json("body", body_of(payload, JSON)), payload)


def _form(payload: Payload, *required: str) -> dict[str, str]:
    fields = parse_query(body_of(payload, FORM).replace(";", "%3B"))
    if missing := [name for name in required if not fields.get(name)]:
        raise InputError.of("body", payload.body, f"the form lacks {missing[0]}")
    return fields


def _json_in_form(payload: Payload, name: str) -> Any:
    return parse_json("body", _form(payload, name)[name])


def _sendgrid_items(payload: Payload) -> list[Any]:
    items = _array(payload)
    ids = [item.get("sg_event_id") if isinstance(item, dict) else None for item in items]
    last: dict[object, int] = {one: at for at, one in enumerate(ids) if isinstance(one, str)}
    return [item for at, item in enumerate(items) if not isinstance(ids[at], str) or last[ids[at]] == at]


def _mailchimp_items(payload: Payload) -> list[Any]:
    data: Data = {}
    for name, value in (query_as_data(payload) | _form(payload)).items():
        *parents, last = re.findall(r"[^\[\]]+", name) or [name]
        place = data
        for parent in parents[:MAX_DEPTH]:
            place = place.setdefault(parent, {}) if isinstance(place, dict) else place
        if len(parents) > MAX_DEPTH or not isinstance(place, dict) or isinstance(place.get(last), dict):
            raise InputError.of("body", payload.body, "a field is nested too deeply, or inside one that has a value")
        place[last] = value
    return [without(data, "p", "aid", "nuid", "cv")]


def _mailgun_items(payload: Payload) -> list[Any]:
    body = parse_json("body", body_of(payload, JSON))
    event, signature = (body.get(key) if isinstance(body, dict) else None for key in ("event-data", "signature"))
    if not (
        isinstance(event, dict)
        and isinstance(signature, dict)
        and signature.keys() >= {"timestamp", "token", "signature"}
    ):
        raise InputError.of("body", payload.body, "expected event-data, and a signature with its timestamp and token")
    return [event | signature]


def _vero(item: Data) -> Any:
    data = converted(without(item, "type"), (f"{item['type']}_at", "triggered_at"), from_seconds)
    return everywhere(data, lambda key, value: ("tags" if key == "_tags" else key, value))


def _pagerduty_items(payload: Payload) -> list[Any]:
    body = parse_json("body", body_of(payload, JSON))
    if _is_pagerduty_3(body):
        return [body]
    return _some(body.get("messages") if isinstance(body, dict) else None, payload)


def _is_pagerduty_3(body: Any) -> bool:
    return isinstance(body, dict) and isinstance(body.get("event"), dict)


def _pagerduty_type(item: Data) -> Any:
    if not _is_pagerduty_3(item):
        return item.get("type")
    kind = item["event"].get("event_type")
    return PAGERDUTY_TYPES.get(kind, f"version 3: {kind}") if isinstance(kind, str) else None


def _pagerduty(item: Data) -> Any:
    def change(key: str, value: Any) -> tuple[str, Any]:
        if key in ("created_on", "last_status_change_on") and isinstance(value, str) and value.endswith(" 00:00"):
            return key, f"{value[:-6]}+00:00"
        return key, None if value == "null" else value

    message = pagerduty_message(item["event"]) if _is_pagerduty_3(item) else item
    return everywhere(message | {"type": message["type"].removeprefix("incident.")}, change)


def _pingdom_items(payload: Payload) -> list[Any]:
    if message := parse_query(payload.querystring).get("message"):
        return [parse_json("message", message)]
    if not payload.body:
        raise InputError.of("querystring", payload.querystring, "the query lacks message, and there is no body")
    return [parse_json("body", payload.body)]


def _callrail_items(payload: Payload) -> list[Any]:
    if payload.body and "id" not in parse_query(payload.querystring):
        call = parse_json("body", payload.body)
        return [{"datetime": call["start_time"]} | call if isinstance(call, dict) and "start_time" in call else call]
    if not payload.querystring:
        raise InputError.of("querystring", None, "empty querystring: not a valid event")
    return [query_as_data(payload)]


def _olark(item: Data) -> Any:
    data = camel(item)
    return data | {key: converted(data[key], ("timestamp",), from_seconds) for key in data.keys() & {"items"}}


def _unbounce_items(payload: Payload) -> list[Any]:
    fields = _form(payload, *_UNBOUNCE_FIELDS)
    return [without(fields, "data.xml") | {"data.json": parse_json("data.json", fields["data.json"])}]


def _airship_parameters(item: Data, payload: Payload) -> Parameters:
    """It also gives the request the time at which Airship processed the event."""
    occurred, processed = iso_as_milliseconds(item.get("occurred")), iso_as_milliseconds(item.get("processed"))
    if not isinstance(item.get("id"), str) or occurred is None or processed is None:
        raise InputError.of("body", payload.body, "expected an id, and the times occurred and processed")
    payload.timestamp = processed
    return {"eid": item["id"], "ttm": str(occurred)}


def _in_an_array(item: Any) -> str:
    return _json_text([item])


VENDORS = [
    Vendor(
        "com.sendgrid",
        _sendgrid_items,
        """
        processed@3-0-0 dropped@3-0-0 delivered@3-0-0 deferred@3-0-0 bounce@3-0-0 open@3-0-0 click@3-0-0
        spamreport@3-0-0 unsubscribe@3-0-0 group_unsubscribe@3-0-0 group_resubscribe@3-0-0
        """,
        lambda item: with_converted(without(item, "event"), timestamp=from_seconds),
        type_in="event",
        version="v3",
        body_of_one=_in_an_array,
    ),
    Vendor(
        "com.mailchimp",
        _mailchimp_items,
        """
        subscribe unsubscribe campaign=campaign_sending_status cleaned=cleaned_email upemail=email_address_change
        profile=profile_update
        """,
        lambda item: with_converted(item, fired_at=from_plain_time),
        type_in="type",
    ),
    Vendor(
        "com.mandrill",
        lambda payload: _some(_json_in_form(payload, "mandrill_events"), payload),
        """
        send=message_sent@1-0-1 reject=message_rejected@1-0-1 delivered=message_delivered open=message_opened@1-0-3
        click=message_clicked@1-0-2 deferral=message_delayed@1-0-2 spam=message_marked_as_spam@1-0-2
        hard_bounce=message_bounced@1-0-2 soft_bounce=message_soft_bounced@1-0-2 unsub=recipient_unsubscribed@1-0-2
        """,
        lambda item: converted(without(item, "event"), ("ts",), from_seconds),
        type_in="event",
        body_of_one=lambda item: urlencode({"mandrill_events": _in_an_array(item)}),
    ),
    Vendor(
        "com.mailgun",
        _mailgun_items,
        """
        bounced=message_bounced clicked=message_clicked complained=message_complained delivered=message_delivered
        dropped=message_dropped opened=message_opened unsubscribed=recipient_unsubscribed
        failed.permanent=message_bounced
        """,
        lambda item: with_converted(
            without(mailgun_event(camel(item)), "event", "bodyPlain"),
            timestamp=from_seconds,
            attachmentCount=as_integer,
        ),
        type_in=mailgun_type,
        dispensable=("ip",),  # The schemas take only IPv4.
    ),
    Vendor(
        "com.hubspot",
        _array,
        " ".join(
            f"{kind}.creation={kind}_creation {kind}.deletion={kind}_deletion {kind}.propertyChange={kind}_change"
            for kind in ("contact", "company", "deal")
        ),
        lambda item: with_converted(without(item, "subscriptionType"), occurredAt=from_milliseconds),
        type_in="subscriptionType",
        body_of_one=_in_an_array,
        dispensable=("eventId",),  # It has outgrown the schemas' 31 bits.
    ),
    Vendor("com.marketo", _object(None), "event@2-0-0", lambda item: converted(item, _MARKETO_TIMES, from_plain_time)),
    Vendor(
        "com.getvero",
        _object(None),
        "sent delivered opened clicked bounced unsubscribed user_created=created user_updated=updated",
        _vero,
        type_in="type",
    ),
    Vendor(
        "com.pagerduty",
        _pagerduty_items,
        " ".join(
            f"incident.{kind}=incident"
            for kind in ("trigger", "acknowledge", "unacknowledge", "resolve", "assign", "escalate", "delegate")
        ),
        _pagerduty,
        type_in=_pagerduty_type,
        body_of_one=lambda item: _json_text(item if _is_pagerduty_3(item) else {"messages": [item]}),
    ),
    Vendor(
        "com.pingdom",
        _pingdom_items,
        """
        assign=incident_assign notify_user=incident_notify_user notify_of_close=incident_notify_of_close
        DOWN=incident_assign FAILING=incident_assign UP=incident_notify_of_close SUCCESS=incident_notify_of_close
        """,
        lambda item: without(item, "action") if "action" in item else pingdom_incident(item),
        type_in=lambda item: item.get("action", item.get("current_state")),
    ),
    Vendor(
        "com.callrail",
        _callrail_items,
        "call_complete@1-0-2",
        lambda item: with_converted(
            item, first_call=as_boolean, answered=as_boolean, duration=as_integer, datetime=from_plain_time
        ),
    ),
    Vendor(
        "com.olark",
        lambda payload: [_json_in_form(payload, "data")],
        "transcript offline_message",
        _olark,
        type_in=lambda item: "transcript" if "operators" in item else "offline_message",
        dispensable=("visitor.ip",),  # The schemas take only IPv4.
    ),
    Vendor("com.unbounce", _unbounce_items, "form_post", camel),
    Vendor("com.statusgator", lambda payload: [_form(payload)], "status_change", camel),
    Vendor(
        "com.urbanairship.connect",
        _object(None),
        """
        CLOSE CUSTOM FIRST_OPEN IN_APP_MESSAGE_DISPLAY IN_APP_MESSAGE_EXPIRATION IN_APP_MESSAGE_RESOLUTION LOCATION OPEN
        PUSH_BODY REGION RICH_DELETE RICH_DELIVERY SEND TAG_CHANGE UNINSTALL
        """,
        type_in="type",
        parameters=_airship_parameters,
    ),
]
