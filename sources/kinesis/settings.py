import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from snowbridge_py.connectors.aws.settings import AwsSettings, check_name
from snowbridge_py.plugin import ConfigError, option


@dataclass(frozen=True)
class UtcTime:
    time: datetime

    @classmethod
    def from_text(cls, text: str) -> "UtcTime | None":
        if not text:
            return None
        if not re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?", text, re.ASCII):
            raise ValueError('expected a UTC time such as "2026-03-04 05:06:07"')
        return cls(datetime.fromisoformat(text).replace(tzinfo=UTC))


class KinesisSourceSettings(AwsSettings):
    stream_name: str = option("The stream's name, not its ARN.")
    app_name: str = option("Prefix of the three DynamoDB tables; one value for each stream and deployment.")
    create_tables: bool = option("Make the tables that are missing, billed per request.", default=False)
    start_timestamp: UtcTime | None = option(
        "Where a shard without a checkpoint starts, in UTC: `2026-03-04 05:06:07`. Default: its oldest record.",
        default=None,
    )
    read_throttle_delay_ms: int = option("Least time between two reads of a shard.", default=250, minimum=200)
    shard_check_freq_seconds: int = option(
        "Time between looks at who reads which shard. All replicas need the same value.", default=10, minimum=1
    )
    leader_action_freq_seconds: int = option("Time between looks for new shards.", default=60, minimum=1)
    client_name: str = option("This replica's id, which no other may have. Default: a random one.", default="")
    get_records_limit: int = option("Most records in one read.", default=10_000, minimum=1, maximum=10_000)
    max_concurrent_shards: int = option(
        "Most shards fetching at once, each up to 10 MiB; 0 is no limit.", default=0, minimum=0
    )
    preserve_key: bool = option("Keep the record's key as the partition key, in place of a random one.", default=False)

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        yield from check_name(self, "stream_name", 128)
        yield from check_name(self, "app_name", 243)
        if self.leader_action_freq_seconds < self.shard_check_freq_seconds:
            yield ConfigError(
                "leader_action_freq_seconds must be at least shard_check_freq_seconds", "leader_action_freq_seconds"
            )
