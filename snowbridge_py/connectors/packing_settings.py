"""The `packing` block of the targets that write to a stream."""

from collections.abc import Iterable
from typing import Literal

from snowbridge_py.plugin import ConfigError, Settings, TargetSettings, option


class Packing(Settings):
    type: Literal["zstd", "gzip"] = option("The compression of a record.", default="zstd")
    level: int | None = option(
        "Up to 22 for `zstd` (default 9), and 9 for `gzip` (default 6).",
        default=None,
        minimum=1,
        maximum=22,
    )

    def check(self) -> Iterable[ConfigError]:
        if self.type == "gzip" and (self.level or 0) > 9:
            yield ConfigError("the level of gzip is at most 9", "level")


class StreamTargetSettings(TargetSettings):
    packing: Packing | None = option("Put many messages into one compressed record, as Enrich can.", default=None)
