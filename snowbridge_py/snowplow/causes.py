"""Why messages fail or wait, in words that hold nothing of a message. Logs, metrics, pages and alerts may show them."""

import hashlib
import re
from http import HTTPStatus

from msgspec import Struct, structs

from snowbridge_py.snowplow.failure_records import Stop

# The kind of a bad row's cause is the name of the row's schema, such as `schema_violations`.
STEP_ERROR, TARGET_ERROR, TOO_LARGE, OTHER = "step_error", "target_error", "size_violation", "other"
SOURCE, ENRICH, TARGET, FILTER_TARGET = "source", "enrich", "target", "filter target"
HIDDEN_NAME = "(hidden)"

_LONGEST_FIELD = 200
_HTTP_STATUS = re.compile(r"HTTP Status Code: ([1-9][0-9]{2})\b")
_PHRASES = {str(status.value): status.phrase for status in HTTPStatus}


class Cause(Struct, frozen=True, kw_only=True):
    """A field that does not apply is empty. The source, the shared steps and bad rows have no route."""

    route: str = ""
    step: str
    kind: str
    reason: str = ""
    schema: str = ""
    path: str = ""
    rule: str = ""
    app_id: str = ""

    @classmethod
    def of(cls, **fields: str) -> "Cause":
        """Make each field one short line that any terminal and any format can take."""
        return cls(**{name: _short_line(text) for name, text in fields.items()})

    @property
    def id(self) -> str:
        """The id is the same in every process and for stored records, so a user can choose a cause by it."""
        return hashlib.sha256("\0".join(structs.astuple(self)).encode()).hexdigest()[:8]

    @property
    def place(self) -> str:
        return f"{self.step} of route {self.route}" if self.route else self.step

    @property
    def text(self) -> str:
        """What went wrong, without the place."""
        broken = f"{self.path} breaks the rule {self.rule}" if self.rule else self.path
        details = [self.reason, " of ".join(filter(None, [broken, self.schema]))]
        said = ", ".join(filter(None, [*details, self.app_id and f"app_id {self.app_id}"]))
        if self.step == ENRICH:
            return f"{self.kind}: {said}" if said else self.kind
        return said or self.kind

    def as_fields(self) -> dict[str, str]:
        """Return the id and the fields that apply."""
        return {"cause": self.id} | {name: text for name, text in structs.asdict(self).items() if text}

    def without_app_id(self) -> "Cause":
        return structs.replace(self, app_id=HIDDEN_NAME) if self.app_id else self


def cause_at(route: str | None, stop: Stop | None, *, at_filter_target: bool, error: str | None) -> Cause:
    """Return the cause of a failure that is no bad row. `error` is its record's text, or None if it was too large."""
    step = FILTER_TARGET if at_filter_target else TARGET if stop and stop.name == TARGET else str(stop or SOURCE)
    if error is None:
        return Cause.of(route=route or "", step=step, kind=TOO_LARGE, reason="the message is too large")
    kind = TARGET_ERROR if step in (TARGET, FILTER_TARGET) else STEP_ERROR
    # An error starts with a fixed description, and what follows the colon may quote the message.
    reason = http_status_in(error) or error.partition(": ")[0].replace("HTTP Status Code", "no answer")
    return Cause.of(route=route or "", step=step, kind=kind, reason=reason)


def http_status_in(error: str) -> str:
    """The phrase is the standard's, since a receiver can write anything after its status."""
    found = _HTTP_STATUS.match(error)
    return f"HTTP {found[1]} {_PHRASES.get(found[1], '')}".rstrip() if found else ""


def _short_line(text: str) -> str:
    text = text[:_LONGEST_FIELD]
    return text if text.isprintable() else "".join(one if one.isprintable() else " " for one in text)
