"""Each log entry of level error or above becomes a Sentry event. Nothing else is sent."""

import logging
import traceback
from typing import Any

import sentry_sdk

from snowbridge_py import PRODUCT, __version__
from snowbridge_py.config.monitoring import SentrySettings
from snowbridge_py.support.logs import level_name

_FLUSH_SECONDS = 2


class SentryHandler(logging.Handler):
    def __init__(self, settings: SentrySettings) -> None:
        super().__init__(logging.ERROR)
        self._tags = settings.tags.tags if settings.tags else {}
        sentry_sdk.init(
            settings.dsn,
            debug=settings.debug,
            release=f"{PRODUCT}@{__version__}",
            # The SDK's defaults would send local variables, arguments, breadcrumbs of requests and its own reports.
            default_integrations=False,
            auto_enabling_integrations=False,
            attach_stacktrace=False,
            auto_session_tracking=False,
            send_client_reports=False,
            enable_backpressure_handling=False,
            spotlight=False,
        )

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        fields = {name: str(value) for name, value in getattr(record, "fields", {}).items()}
        event: Any = {"message": text, "level": level_name(record), "extra": fields, "tags": dict(self._tags)}
        if record.exc_info and (error := record.exc_info[1]):
            text = fields.get("error", text)
            exception = {"type": text.partition(":")[0], "value": text, "stacktrace": {"frames": _frames(error)}}
            event["exception"] = {"values": [exception]}
        sentry_sdk.capture_event(event)

    def flush(self) -> None:
        sentry_sdk.flush(_FLUSH_SECONDS)


def _frames(error: BaseException) -> list[dict[str, Any]]:
    """The frames hold no variables and no source text, since those may show a message or a user's script."""
    if isinstance(error, BaseExceptionGroup):
        return _frames(error.exceptions[0])
    frames = [
        {"filename": frame.f_code.co_filename, "function": frame.f_code.co_name, "lineno": line}
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    return frames + (_frames(error.__cause__) if error.__cause__ else [])
