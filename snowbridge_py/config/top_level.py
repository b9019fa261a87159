"""The options at the top of a config, beside the blocks that name plugins."""

from collections.abc import Iterable
from pathlib import Path

from snowbridge_py.config.monitoring import Metrics, MonitoringSettings, SentrySettings, StatsReceiver
from snowbridge_py.plugin.batching import MIB
from snowbridge_py.snowplow.failure_records import RecordFormat, RecordStyle
from snowbridge_py.snowplow.sizes import MAX_BATCH_BYTES, MAX_PAYLOAD_BYTES
from snowbridge_py.support.logs import LogFormat, LogLevel
from snowbridge_py.support.settings import ConfigError, ConfigWarning, Settings, option


class RetryRule(Settings):
    delay_ms: int | None = option(
        "First wait; later ones double, up to 5 minutes. Default: transient 1000, throttle 10000, setup 20000.",
        default=None,
        minimum=0,
    )
    max_attempts: int | None = option(
        "Retries (for setup: writes in all); 0 is for ever. Default: 5, but see Guarantees for listeners and buffers.",
        default=None,
        minimum=0,
    )
    invalid_after_max: bool = option(
        "When attempts run out, send the messages to the failure target instead of stopping.", default=False
    )


class RetrySettings(Settings):
    transient: RetryRule = option("Any write error that is not of the next two classes.", factory=RetryRule)
    throttle: RetryRule = option("The target asks for a slower pace.", factory=RetryRule)
    setup: RetryRule = option("The target is misconfigured, for example its credentials.", factory=RetryRule)


class FailureParser(Settings):
    format: RecordFormat = option("The shape of failure records.", default="snowplow")


class Forwarder(Settings):
    id: str = option("Written into the `processor` of each `event_forwarding_error`, unless empty.", default="")
    name: str = option("Written beside `id`, unless empty.", default="")

    @property
    def members(self) -> dict[str, str]:
        return {key: text for key, text in (("id", self.id), ("name", self.name)) if text}


class Decompression(Settings):
    max_bytes_single_payload: int = option(
        "The longest payload of a packed record. A longer one fails, and the others pass.",
        default=MAX_PAYLOAD_BYTES,
        minimum=1,
    )

    def check(self) -> Iterable[ConfigError]:
        if self.max_bytes_single_payload > MAX_BATCH_BYTES:
            text = f"a packed record still fails if it holds more than {MAX_BATCH_BYTES} bytes once decompressed"
            yield ConfigWarning(text, "max_bytes_single_payload")


class License(Settings):
    # Text, since the `env("X")` of an unset variable must not fail the commands that need no licence.
    accept: str = option("`true` passes the licence gate, as ACCEPT_LIMITED_USE_LICENSE=yes does.", default="false")


class EngineSettings(Settings):
    pipelines: int = option(
        "How many [whole pipelines](scaling.md) share the source.", default=1, minimum=1, maximum=256
    )
    shutdown_timeout_seconds: int = option("Time to drain after a signal or an error.", default=25, minimum=1)
    max_in_flight_messages: int = option(
        "Reading pauses while a route has this many unwritten.", default=20_000, minimum=1
    )
    max_in_flight_bytes: int = option("The same in bytes.", default=32 * MIB, minimum=1)
    max_worker_memory_mb: int = option("A worker that grows past this is replaced.", default=1024, minimum=128)
    start_timeout_seconds: int = option(
        "Time to build the plugins, scripts' imports included: at the start, and in each worker.", default=45, minimum=1
    )
    step_timeout_seconds: int = option("Time that a plugin's step may take for one message.", default=20, minimum=1)


class ChainSettings(Settings):
    worker_pool: int = option(
        "Most worker processes for the steps; 0 or less is one for each usable CPU. More start only while they add "
        "throughput. Each Parquet target has one more.",
        default=0,
        maximum=4096,
    )


class BufferSettings(Settings):
    path: str = option("A folder for this buffer alone. It is made if it does not exist.")
    max_bytes: int = option("The buffer is full when it holds this much.", default=10 * 1024 * MIB, minimum=1)

    @property
    def folder(self) -> Path:
        return Path(self.path).expanduser()

    def check(self) -> Iterable[ConfigError]:
        if not self.path:
            yield ConfigError("path must not be empty", "path")


class RouteSettings(Settings):
    buffer: BufferSettings | None = option("A queue on disk before the route's target.", default=None)
    retry: RetrySettings | None = option("In place of the top-level block, which has the same options.", default=None)


class TapSettings(Settings):
    enabled: bool = option("Open the socket through which `tap` and `erase` reach the daemon.", default=True)
    folder: str = option("Where the socket lies. Default: a private folder in TMPDIR.", default="")
    allow_unmasked: bool = option(
        "Let `tap` show messages before the steps, and the payloads of failures.", default=False
    )


class TopLevel(Settings):
    snowbridge_version: int | None = option(
        "5 or 6: the Snowbridge whose `hash` results the scripts need. Default: the variable `SNOWBRIDGE_VERSION`.",
        default=None,
        minimum=5,
        maximum=6,
    )
    log_level: LogLevel = option("Least severe level that is logged.", default="info")
    log_format: LogFormat = option("`key=value` pairs, or one JSON object a line.", default="text")
    license: License = option("The licence gate.", factory=License)
    failure_parser: FailureParser = option("Failure records.", factory=FailureParser)
    forwarder: Forwarder = option(
        "Names this pipeline in [failure records](failures.md#naming-the-pipeline).", factory=Forwarder
    )
    decompression: Decompression = option("[Packed records](backfills.md#packed-streams).", factory=Decompression)
    retry: RetrySettings = option(
        "Retries of the target, the filter target and the failure target.", factory=RetrySettings
    )
    buffer: BufferSettings | None = option("A [queue on disk](buffer.md) after the source.", default=None)
    engine: EngineSettings = option("Limits of the run.", factory=EngineSettings)
    stats_receiver: StatsReceiver = option('Reporting windows. It may hold `use "statsd"`.', factory=StatsReceiver)
    metrics: Metrics = option("Further metrics.", factory=Metrics)
    sentry: SentrySettings | None = option("Error reports.", default=None)
    monitoring: MonitoringSettings = option("Webhooks and probes.", factory=MonitoringSettings)
    tap: TapSettings = option("[Looking at what flows](live.md#tap).", factory=TapSettings)
    disable_telemetry: bool = option("Nothing to disable: no telemetry is ever sent.", default=False)
    user_provided_id: str = option("Snowbridge's telemetry label; never sent anywhere.", default="")

    @property
    def record_style(self) -> RecordStyle:
        members = self.forwarder.members
        return RecordStyle(self.failure_parser.format, members if members or self.snowbridge_version == 6 else None)

    def check(self) -> Iterable[ConfigError]:
        if self.forwarder.members and self.failure_parser.format != "event_forwarding":
            text = 'forwarder has no effect unless failure_parser has format = "event_forwarding"'
            yield ConfigWarning(text, "forwarder")
