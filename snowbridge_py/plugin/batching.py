"""The `batching` block that every target has."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar

from snowbridge_py.support.settings import ConfigError, Settings, option

MIB = 1024 * 1024
UNLIMITED = 100_000_000_000


@dataclass(frozen=True, kw_only=True)
class Limits:
    max_batch_messages: int
    max_batch_bytes: int = MIB
    max_message_bytes: int = MIB
    max_concurrent_batches: int = 5
    flush_period_millis: int = 200
    linger_millis: int = 0


class Batching(Settings):
    max_batch_messages: int | None = option("Most messages in a batch.", default=None, minimum=1)
    max_batch_bytes: int | None = option("Most bytes of data in a batch.", default=None, minimum=1)
    max_message_bytes: int | None = option(
        "Longest message. A longer one becomes a size violation.", default=None, minimum=1
    )
    max_concurrent_batches: int | None = option(
        "Batches being written at once. With 1, they are written in order.", default=None, minimum=1
    )
    flush_period_millis: int | None = option(
        "Longest wait of a partial batch while a slot is free. An idle target does not wait.", default=None, minimum=1
    )
    linger_millis: int | None = option(
        "Time for which a partial batch waits to become fuller, even if the target is idle.", default=None, minimum=0
    )
    allow_larger_messages: bool = option(
        "Let `max_message_bytes` be above `max_batch_bytes`. A larger message then travels alone.", default=False
    )


class TargetSettings(Settings):
    default_limits: ClassVar[Limits] = Limits(max_batch_messages=100)
    # What the service allows in one request. Counts and sizes above it are lowered.
    service_limits: ClassVar[Limits | None] = None

    batching: Batching = option("Batch sizes and concurrency.", factory=Batching)
    max_requests_per_second: int = option(
        "Most writes that the daemon starts in a second, retries included; 0 is no limit.", default=0, minimum=0
    )

    def limits(self) -> Limits:
        written = {
            name: value for name in vars(self.default_limits) if (value := getattr(self.batching, name)) is not None
        }
        if self.service_limits:
            for name in ("max_batch_messages", "max_batch_bytes", "max_message_bytes"):
                asked = written.get(name, getattr(self.default_limits, name))
                written[name] = min(asked, getattr(self.service_limits, name))
        return replace(self.default_limits, **written)

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        limits = self.limits()
        if limits.max_message_bytes > limits.max_batch_bytes and not self.batching.allow_larger_messages:
            yield ConfigError(
                f"max_message_bytes ({limits.max_message_bytes}) is above max_batch_bytes ({limits.max_batch_bytes}); "
                "set both",
                "batching",
            )
