"""The heartbeat and alert webhook, and the metadata reporter."""

import asyncio
import time
from collections import Counter, deque
from dataclasses import replace
from typing import Any

import msgspec

from snowbridge_py import PRODUCT, __version__
from snowbridge_py.config.monitoring import ReporterSettings, WebhookSettings
from snowbridge_py.connectors.http.post import post_json
from snowbridge_py.monitoring.counters import count_causes
from snowbridge_py.monitoring.periods import Period
from snowbridge_py.monitoring.status import Status
from snowbridge_py.plugin.outcomes import Cause
from snowbridge_py.support.clock import utc_text
from snowbridge_py.support.logs import log
from snowbridge_py.support.settings import HttpUrl

_SCHEMAS = {
    "heartbeat": "com.snowplowanalytics.monitoring.loader/heartbeat",
    "alert": "com.snowplowanalytics.monitoring.loader/alert",
    "metadata": "com.snowplowanalytics.snowplow/event_forwarding_metrics",
}
_ATTEMPTS = 6
_REQUEST_SECONDS = 1
_PAUSE_SECONDS = 0.1
_MESSAGE_CHARACTERS = 4096
_MOST_WAITING = 16


async def _post(settings: ReporterSettings, kind: str, **fields: Any) -> None:
    data = {"appName": PRODUCT, "appVersion": __version__, "tags": settings.tags, **fields}
    body = msgspec.json.encode({"schema": f"iglu:{_SCHEMAS[kind]}/jsonschema/1-0-0", "data": data}) + b"\n"
    for _ in range(_ATTEMPTS):
        if not (cause := await post_json(HttpUrl(settings.endpoint), body, _REQUEST_SECONDS)):
            return
        await asyncio.sleep(_PAUSE_SECONDS)
    log.warning(f"failed to send {kind} event", extra={"fields": {"error": cause}})


class Webhook:
    """Events leave one at a time, in order."""

    def __init__(self, settings: WebhookSettings, status: Status) -> None:
        self._settings = settings
        self._status = status
        self._alerted: set[str] = set()
        self._waiting: deque[str | None] = deque(maxlen=_MOST_WAITING)  # an alert's message; None is a heartbeat
        self._sending: asyncio.Task[None] | None = None
        status.on_setup_error = self._alert_if_newly_unhealthy

    async def beat(self) -> None:
        """Until cancelled."""
        next_tick = time.monotonic()
        while True:
            if time.monotonic() >= next_tick:
                next_tick += self._settings.heartbeat_interval_seconds
                self._alerted = set(problems := self._problems())
                self.queue("; ".join(problems.values()) or None)
            else:
                self._alert_if_newly_unhealthy()
            await asyncio.sleep(min(next_tick - time.monotonic(), 1))

    async def finish(self, write_error: str | None) -> None:
        """Time is short, so what is waiting goes at once, beside what is being sent."""
        alerts: list[str | None] = [alert for alert in (*self._waiting, write_error) if alert]
        last = alerts or list(self._waiting)
        self._waiting.clear()
        await asyncio.gather(*filter(None, [self._sending]), *map(self._send, last))

    def _problems(self) -> dict[str, str]:
        """By what is failing, so that a second route's trouble is news too."""
        problems, now = self._status.buffer_problems(), time.monotonic()
        for target in self._status.targets:
            if target.needs_alert(now):
                text = f"response status: '{target.cause[0]}' with error details: '{target.cause[1]}'"
                problems[target.name] = text if target.name == "target" else f"the {target.name}: {text}"
        return problems or ({"a service": outage} if (outage := self._status.lasting_outage(now)) else {})

    def _alert_if_newly_unhealthy(self) -> None:
        if (problems := self._problems()).keys() - self._alerted:
            self.queue("; ".join(problems.values()))
        self._alerted = set(problems)

    def queue(self, event: str | None) -> None:
        if not self._waiting or self._waiting[-1] != event:
            self._waiting.append(event)
        if not self._sending or self._sending.done():
            self._sending = asyncio.create_task(self._send_waiting())

    async def _send_waiting(self) -> None:
        while self._waiting:
            await self._send(self._waiting.popleft())

    async def _send(self, alert: str | None) -> None:
        log.info("Sending an alert" if alert else "Sending heartbeat", extra={"fields": {"name": "WebhookMonitoring"}})
        if alert:
            await _post(self._settings, "alert", message=alert[:_MESSAGE_CHARACTERS])
        else:
            await _post(self._settings, "heartbeat")


class MetadataReporter:
    """Windows that wait for a slow endpoint are merged into one longer period."""

    def __init__(self, settings: ReporterSettings) -> None:
        self._settings = settings
        self._waiting: Period | None = None
        self._in_turn = asyncio.Lock()

    async def send(self, window: Period) -> None:
        if earlier := self._waiting:
            count_causes(earlier.failed_causes, window.failed_causes.items())
            count_causes(earlier.invalid_causes, window.invalid_causes.items())
            self._waiting = replace(earlier, end=window.end, counts=earlier.counts + window.counts)
            return
        self._waiting = window
        async with self._in_turn:
            window, self._waiting = self._waiting, None
            await _post(self._settings, "metadata", **_report(window))


def _report(window: Period) -> dict[str, Any]:
    lists = {"invalidErrors": _items(window.invalid_causes), "failedErrors": _items(window.failed_causes)}
    return {
        "periodStart": utc_text(window.start),
        "periodEnd": utc_text(window.end),
        "successCount": window.counts["target_success"],
        "filteredCount": window.counts["message_filtered"],
        "failedCount": window.counts["target_failed"],
        "invalidCount": window.counts["failure_target_success"],
        **{name: items for name, items in lists.items() if items},
    }


def _items(causes: Counter[Cause]) -> list[dict[str, Any]]:
    return [{"code": code, "description": description, "count": n} for (code, description), n in causes.items()]
