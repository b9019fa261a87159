"""The blocks that configure monitoring."""

from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from snowbridge_py.support.settings import Address, ConfigError, ConfigWarning, HttpUrl, Settings, option


@dataclass(frozen=True)
class JsonTags:
    tags: dict[str, str]

    @classmethod
    def from_text(cls, text: str) -> "JsonTags":
        try:
            return cls(msgspec.json.decode(text, type=dict[str, str]))
        except msgspec.DecodeError:
            raise ValueError(
                'expected the JSON text of an object of strings, such as "{\\"team\\":\\"web\\"}"'
            ) from None


class StatsdSettings(Settings):
    address: str = option("`host:port`, UDP.", default="")
    prefix: str = option("Joined to each name with a dot.", default="snowplow.snowbridge")
    tags: JsonTags | None = option("A JSON object of strings, added to each metric.", default=None)

    def check(self) -> Iterable[ConfigError]:
        try:
            Address.from_text(self.address)
        except ValueError as error:
            yield ConfigError(f"address: {error}", "address") if self.address else _NO_ADDRESS


_NO_ADDRESS = ConfigWarning("statsd has no address, so no metrics are sent")


class StatsReceiver(Settings):
    buffer_sec: int = option("Length of a reporting window.", default=60, minimum=1, maximum=10**9)
    timeout_sec: int = option("Has no effect, as in Snowbridge 5.", default=0)

    def check(self) -> Iterable[ConfigError]:
        if self.timeout_sec:
            yield ConfigWarning("timeout_sec is deprecated and has no effect", "timeout_sec")


class Metrics(Settings):
    enable_e2e_latency: bool = option("Time each event from its `collector_tstamp`.", default=False)
    enable_kinsumer_memory_metrics: bool = option("Send two gauges of the Kinesis source's buffer.", default=False)


class SentrySettings(Settings):
    dsn: str = option('`""` turns Sentry off.', secret=True)
    tags: JsonTags | None = option("A JSON object of strings, set on each event.", default=None)
    debug: bool = option("The Sentry client prints its own diagnostics.", default=False)

    def check(self) -> Iterable[ConfigError]:
        if self.dsn:
            from sentry_sdk.utils import Dsn  # slow to import

            try:
                Dsn(self.dsn)
            except ValueError:
                yield ConfigError("dsn: expected https://<key>@<host>/<project>", "dsn")


class ReporterSettings(Settings):
    endpoint: str = option('The URL to post to; `""` turns it off.', secret=True)
    tags: dict[str, str] = option("Copied into each payload.", factory=dict)
    request_timeout_in_millis: int = option("Time for each try; 0 is no limit.", default=5000, minimum=0, maximum=10**9)

    def check(self) -> Iterable[ConfigError]:
        try:
            if self.endpoint:
                HttpUrl.from_text(self.endpoint)
        except ValueError as error:
            yield ConfigError(f"endpoint: {error}", "endpoint")


class WebhookSettings(ReporterSettings):
    heartbeat_interval_seconds: int = option("Time between heartbeats.", default=300, minimum=1, maximum=10**9)
    alert_on_failures: bool = option("Alert when a cause of failed messages is new or jumps.", default=True)


class MetadataSettings(ReporterSettings):
    include_error_samples: bool = option(
        "Give the first 10 errors of each window a failure record, without the message.", default=False
    )


class ServerSettings(Settings):
    address: Address = option("Where to listen: `localhost:9090`, or `:9090` for every interface.")


class MonitoringSettings(Settings):
    webhook: WebhookSettings | None = option("Heartbeats and alerts.", default=None)
    metadata_reporter: list[MetadataSettings] = option("Counts and errors of each window.", factory=list)
    server: ServerSettings | None = option("Serves `/health`, `/ready` and `/metrics`.", default=None)
