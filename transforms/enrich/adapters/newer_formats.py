"""Turns the formats that vendors send today into the older ones that their schemas describe."""

from typing import Any

from .reshaping import Data

PAGERDUTY_TYPES = {
    "incident.triggered": "incident.trigger",
    "incident.acknowledged": "incident.acknowledge",
    "incident.unacknowledged": "incident.unacknowledge",
    "incident.resolved": "incident.resolve",
    "incident.reassigned": "incident.assign",
    "incident.escalated": "incident.escalate",
    "incident.delegated": "incident.delegate",
}


def at(value: Any, *keys: str) -> Any:
    """Returns None if a key is missing, or is asked of something that is no object."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _present(**values: Any) -> Data:
    return {key: value for key, value in values.items() if value not in (None, "", {}, [])}


def mailgun_type(event: Data) -> Any:
    """Mailgun tries again after a temporary failure, so only a permanent one is a bounce."""
    kind, severity = event.get("event"), event.get("severity")
    return f"failed.{severity}" if kind == "failed" and isinstance(severity, str) else kind


def mailgun_event(event: Data) -> Data:
    """The event's keys are in camel case already."""
    texts = _present(domain=at(event, "domain", "name"), mailingList=at(event, "mailingList", "address"))
    if event.get("event") != "failed":
        return event | texts
    status, tags = event.get("deliveryStatus"), event.get("tags")
    bounce = _present(
        code=str(at(status, "code") or ""),
        error=at(status, "message") or at(status, "description"),
        notification=at(status, "description"),
        messageId=at(event, "message", "headers", "messageId"),
        tag=tags[0] if tags and isinstance(tags, list) else None,
    )
    return bounce | event | texts


def pagerduty_message(event: Data) -> Data:
    """From an event of version 3, whose type is one of PAGERDUTY_TYPES."""
    data, agent = event.get("data"), event.get("agent")
    assignees = at(data, "assignees")
    people = [_reference(one) for one in assignees] if isinstance(assignees, list) else []
    incident = _present(
        id=at(data, "id"),
        incident_number=at(data, "number"),
        created_on=at(data, "created_at"),
        status=at(data, "status"),
        html_url=at(data, "html_url"),
        incident_key=at(data, "incident_key"),
        service=_reference(at(data, "service")),
        escalation_policy=_present(
            id=at(data, "escalation_policy", "id"), name=at(data, "escalation_policy", "summary")
        ),
        trigger_summary_data=_present(subject=at(data, "title")),
        assigned_to_user=people[0] if people else None,
        assigned_to=[{"object": person} for person in people],
        last_status_change_by=_reference(agent) if at(agent, "type") == "user_reference" else None,
    )
    kind = PAGERDUTY_TYPES[event["event_type"]]
    return _present(type=kind, id=event.get("id"), created_on=event.get("occurred_at"), data={"incident": incident})


def _reference(value: Any) -> Data:
    return _present(id=at(value, "id"), name=at(value, "summary"), html_url=at(value, "html_url"))


def pingdom_incident(change: Data) -> Data:
    """From a change of a check's state."""
    return _present(
        check=str(change.get("check_id") or ""),
        checkname=change.get("check_name"),
        host=at(change, "check_params", "hostname"),
        description=change.get("description"),
    )
