import time
from datetime import datetime

from snowbridge_py.plugin import (
    ANY_EVENT,
    BadEventError,
    Effects,
    FailsAs,
    Failure,
    Message,
    Settings,
    StepOutcome,
    Transform,
    option,
)
from snowbridge_py.snowplow.columns import BY_NAME
from snowbridge_py.snowplow.entities import read_data
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.formats import entities_named

from .base64_steps import from_base64

_ENTITY = "contexts_com_google_tag-manager_server-side_preview_mode_1"
_HEADER = "x-gtm-server-preview"
_READING_HEADER = FailsAs("failed to extract HeaderValue from parsedEvent")
_READING_TIME = FailsAs("failed to get value of the [collector_tstamp] atomic field")


class GtmssPreviewSettings(Settings):
    expiry_seconds: int = option("A preview event older than this, by `collector_tstamp`, fails.", default=300)


class GtmssPreview(Transform[GtmssPreviewSettings]):
    """Copies Google Tag Manager's preview value from its entity into the `x-gtm-server-preview` header."""

    settings_class = GtmssPreviewSettings

    @classmethod
    def describe(cls, settings: GtmssPreviewSettings) -> Effects:
        return Effects(takes=ANY_EVENT)

    def apply(self, message: Message) -> StepOutcome:
        event = message.event()
        message = message.carrying(event)
        with _READING_HEADER:
            if (value := _preview_value(event)) is None:
                return message
        with _READING_TIME:
            if (collected := event.value(BY_NAME["collector_tstamp"])) is None:
                raise BadEventError("collector_tstamp is empty")
        if time.time() > datetime.fromisoformat(str(collected)).timestamp() + self.settings.expiry_seconds:
            return Failure.in_step("message has expired")
        return message.with_headers({**(message.headers or {}), _HEADER: value})


def _preview_value(event: Event) -> str | None:
    for column, entity in entities_named(event, _ENTITY):
        if isinstance(data := read_data(column, entity), dict) and _HEADER in data:
            if not isinstance(value := data[_HEADER], str) or from_base64(value.encode()) is None:
                raise BadEventError(f"{_HEADER} is not base64 text")
            return value
    return None
