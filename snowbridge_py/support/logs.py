"""Snowbridge's log lines, on stderr. Pass further fields as `extra={"fields": {...}}`."""

import asyncio
import json
import logging
import re
import time
from collections import Counter
from typing import Literal

from snowbridge_py.support.clock import utc_text
from snowbridge_py.support.share import share

LogLevel = Literal["debug", "info", "warning", "error", "fatal", "panic"]
LogFormat = Literal["text", "json"]

log = logging.getLogger("snowbridge_py")

_QUIET_SECONDS = 10
_LEVELS = {"fatal": "CRITICAL", "panic": "CRITICAL"}
_BARE = re.compile(r"[\w./@^+-]+", re.ASCII)


def level_name(record: logging.LogRecord) -> str:
    return record.levelname.lower().replace("critical", "fatal")


class _Formatter(logging.Formatter):
    """The formatter leaves out `exc_info`, since an exception's text may quote a message."""

    def __init__(self, log_format: LogFormat) -> None:
        self._as_json = log_format == "json"

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": utc_text(record.created),
            "level": level_name(record),
            "msg": record.getMessage(),
            **({"pipeline": share.index} if share.count > 1 else {}),
            **dict(sorted(getattr(record, "fields", {}).items())),
        }
        if self._as_json:
            return json.dumps(fields, default=str)
        return " ".join(f"{key}={_quoted(str(value))}" for key, value in fields.items())


def _quoted(text: str) -> str:
    return text if _BARE.fullmatch(text) else json.dumps(text, ensure_ascii=False)


def start_logging(level: LogLevel, log_format: LogFormat) -> None:
    log.handlers = [logging.StreamHandler()]
    restyle_logs(level, log_format)
    log.propagate = False
    # Libraries log URLs, headers and payloads. What matters of their errors reaches us as exceptions.
    logging.getLogger().addHandler(logging.NullHandler())


def restyle_logs(level: LogLevel, log_format: LogFormat) -> None:
    handler = log.handlers[0]
    handler.setFormatter(_Formatter(log_format))
    handler.setLevel(_LEVELS.get(level, level.upper()))
    log.setLevel(min(handler.level, logging.ERROR))  # Sentry gets errors at any level.


class RareWarnings:
    """Logs each warning at most once a period, with the number of times that it occurred."""

    def __init__(self) -> None:
        self._quiet_until: dict[str, float] = {}
        self._unlogged: Counter[str] = Counter()
        self._fields: dict[str, dict[str, object]] = {}

    def warn(self, text: str, **fields: object) -> None:
        """`text` must come from a small fixed set; what varies goes in `fields`."""
        self._unlogged[text] += 1
        self._fields[text] = fields
        if time.monotonic() >= self._quiet_until.get(text, 0):
            self._log(text)

    async def keep_up(self) -> None:
        """Log the rest of a burst when its period ends, and forget the texts that have stopped, until cancelled."""
        while True:
            await asyncio.sleep(1)
            now = time.monotonic()
            for text in [text for text, until in self._quiet_until.items() if now >= until]:
                del self._quiet_until[text]
                if text in self._unlogged:
                    self._log(text)

    def flush(self) -> None:
        for text in list(self._unlogged):
            self._log(text)

    def _log(self, text: str) -> None:
        self._quiet_until[text] = time.monotonic() + _QUIET_SECONDS
        log.warning(text, extra={"fields": {"count": self._unlogged.pop(text, 0), **self._fields.pop(text, {})}})
