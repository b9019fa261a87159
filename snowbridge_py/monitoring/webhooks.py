"""Posts heartbeats and alerts to the webhook, and the figures of each period to the metadata endpoints."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

import msgspec

from snowbridge_py import PRODUCT, __version__
from snowbridge_py.config.monitoring import MetadataSettings, ReporterSettings, WebhookSettings
from snowbridge_py.connectors.http.post import post_json
from snowbridge_py.monitoring.periods import Period
from snowbridge_py.monitoring.status import Status
from snowbridge_py.plugin.outcomes import ErrorLabel
from snowbridge_py.support.clock import utc_text
from snowbridge_py.support.logs import log
from snowbridge_py.support.settings import HttpUrl

_SCHEMAS = {
    "heartbeat": "com.snowplowanalytics.monitoring.loader/heartbeat",
    "alert": "com.snowplowanalytics.monitoring.loader/alert",
    "metadata": "com.snowplowanalytics.snowplow/event_forwarding_metrics",
}
_ATTEMPTS = 6
_PAUSE_SECONDS = 0.1
_MESSAGE_CHARACTERS = 4096
_MOST_WAITING = 16


async def _post(settings: ReporterSettings, kind: str, **fields: Any) -> None:
    data = {"appName": PRODUCT, "appVersion": __version__, "tags": settings.tags, **fields}
    body = msgspec.json.encode({"schema": f"iglu:{_SCHEMAS[kind]}/jsonschema/1-0-0", "data": data}) + b"\n"
    seconds = settings.request_timeout_in_millis / 1000
    for _ in range(_ATTEMPTS):
        if not (cause := await post_json(HttpUrl(settings.endpoint), body, seconds)):
            return
        await asyncio.sleep(_PAUSE_SECONDS)
    log.warning(f"failed to send {kind} event", extra={"fields": {"error": cause}})


class Webhook:
    """Sends events one at a time, in order. An event is the text of an alert, or None for a heartbeat."""

    def __init__(
        self, settings: WebhookSettings, status: Status, news_of_failures: Callable[[bool], str | None]
    ) -> None:
        self._news_of_failures = news_of_failures if settings.alert_on_failures else lambda _: None
        self._settings = settings
        self._status = status
        self._alerted: set[str] = set()
        self._waiting: deque[str | None] = deque(maxlen=_MOST_WAITING)
        self._sending: asyncio.Task[None] | None = None

    async def beat(self) -> None:
        """Send an event at each interval, and look for new problems every second, until cancelled."""
        next_tick = time.monotonic()
        while True:
            if time.monotonic() >= next_tick:
                next_tick += self._settings.heartbeat_interval_seconds
                self._alerted = set(problems := self._problems())
                self.queue("; ".join(problems.values()) or None)
            else:
                self.alert_if_newly_unhealthy()
            if news := self._news_of_failures(False):
                self.queue(news)
            await asyncio.sleep(min(next_tick - time.monotonic(), 1))

    async def finish(self, write_error: str | None) -> None:
        """The daemon is about to exit, so the waiting events are all sent at once instead of in turn."""
        news = self._news_of_failures(True)
        alerts: list[str | None] = [alert for alert in (*self._waiting, news, write_error) if alert]
        last = alerts or list(self._waiting)
        self._waiting.clear()
        await asyncio.gather(*filter(None, [self._sending]), *map(self._send, last))

    def _problems(self) -> dict[str, str]:
        """The problems are keyed by the failing part, so that a second route's trouble raises another alert."""
        problems, now = self._status.buffer_problems(), time.monotonic()
        for target in self._status.targets:
            if target.needs_alert(now):
                text = f"response status: '{target.cause[0]}' with error details: '{target.cause[1]}'"
                problems[target.name] = text if target.name == "target" else f"the {target.name}: {text}"
        if not problems and (outage := self._status.lasting_outage(now)):
            return {"a service": outage}
        return problems

    def alert_if_newly_unhealthy(self) -> None:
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
    """Periods that wait for a slow endpoint are merged into one longer period."""

    def __init__(self, settings: MetadataSettings) -> None:
        self._settings = settings
        self._waiting: Period | None = None
        self._in_turn = asyncio.Lock()

    async def send(self, period: Period) -> None:
        if self._waiting:
            self._waiting = self._waiting.followed_by(period)
            return
        self._waiting = period
        async with self._in_turn:
            period, self._waiting = self._waiting, None
            await _post(self._settings, "metadata", **_report(period, self._settings.include_error_samples))


def _report(period: Period, with_samples: bool) -> dict[str, Any]:
    samples = period.samples if with_samples else {}
    lists = {"invalidErrors": _items(period.invalid_causes, samples), "failedErrors": _items(period.failed_causes, {})}
    return {
        "periodStart": utc_text(period.start),
        "periodEnd": utc_text(period.end),
        "successCount": period.counts["target_success"],
        "filteredCount": period.counts["message_filtered"],
        "failedCount": period.counts["target_failed"],
        "invalidCount": period.counts["failure_target_success"],
        **{name: items for name, items in lists.items() if items},
    }


def _items(causes: Counter[ErrorLabel], samples: dict[ErrorLabel, bytes]) -> list[dict[str, Any]]:
    return [
        {"code": cause[0], "description": cause[1], "count": count}
        | ({"sample": msgspec.Raw(samples[cause])} if cause in samples else {})
        for cause, count in causes.items()
    ]
