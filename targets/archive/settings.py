import json
import re
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any, Literal

from snowbridge_py.connectors.object_stores.settings import Location, StoreSettings
from snowbridge_py.connectors.tables.settings import TableSettings
from snowbridge_py.plugin import MIB, ConfigError, ConfigWarning, Limits, Settings, option
from snowbridge_py.snowplow.columns import BY_NAME
from snowbridge_py.support.extras import missing_extra

from .partitions import Partitions, Template

TIME_OF_WRITING = "load_tstamp"

_NO_URL = Location("", "", "")
_NESTED_PROPERTIES = ("auth", "ssl")
_BY_SCHEMA = Template("{vendor}.{schema}")
_AS_THE_LAKE_LOADER = Template("data/load_tstamp_day={yyyy}-{MM}-{dd}/event_name={event_name}")
_ONLY_FOR_PARQUET = (
    "schemas_path",
    "resolver_path",
    "iceberg",
    "skip_schemas",
    "always_contexts",
    "always_unstruct_events",
)
_TIME_COLUMNS = [name for name, column in BY_NAME.items() if column.type == "timestamp"]


class IcebergSettings(Settings):
    table: str = option('The table, as in `"atomic.events"`. It is made if it does not exist.')
    catalog: dict[str, Any] = option(
        'PyIceberg\'s properties of the catalog, such as `{ type = "rest", uri = "…" }`.', secret=True
    )

    @property
    def properties(self) -> dict[str, Any]:
        """PyIceberg wants `auth` and `ssl` as objects, and all else as texts under dotted names."""
        properties: dict[str, Any] = {}
        for name, value in _dotted(self.catalog):
            *parents, last = name.split(".")
            if name.partition(".")[0] in _NESTED_PROPERTIES:
                inner = reduce(lambda outer, part: outer.setdefault(part, {}), parents, properties)
                inner[last] = value
            else:
                properties[name] = value if isinstance(value, str) else json.dumps(value)
        return properties

    def check(self) -> Iterable[ConfigError]:
        names = [name for name, _ in _dotted(self.catalog)]
        for name in names:
            is_nested = name.partition(".")[0] in _NESTED_PROPERTIES
            if names.count(name) > 1:
                yield ConfigError(f"the catalog has {name} twice", "catalog")
            elif name in _NESTED_PROPERTIES or (is_nested and any(one.startswith(f"{name}.") for one in names)):
                yield ConfigError(f"the catalog's {name} must be an object", "catalog")
        if any(name.startswith("auth.") for name in names) and "auth.type" not in names:
            yield ConfigError('the catalog\'s auth needs a type, such as "basic" or "oauth2"', "catalog")
        texts = {name: value.lower() for name, value in _dotted(self.catalog) if isinstance(value, str) and value}
        if "uri" in texts and not texts["uri"].startswith("https:") and any(name.startswith("ssl.") for name in texts):
            yield ConfigError("the catalog's ssl encrypts nothing unless its uri begins with https://", "catalog")
        if not re.fullmatch(r"[^.]+(\.[^.]+)+", self.table):
            yield ConfigError('write the table with its namespace, as in "atomic.events"', "table")
        if not (self.catalog.get("type") or self.catalog.get("uri")):
            yield ConfigError('the catalog needs a type, which is "rest", "glue" or "sql"', "catalog")


def _dotted(nested: dict[str, Any], start: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in nested.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{start}{name}.")
        elif value is not None:
            yield start + name, value


class ArchiveSettings(StoreSettings, TableSettings):
    default_limits = Limits(
        max_batch_messages=2000,
        max_batch_bytes=2 * MIB,
        max_message_bytes=2 * MIB,
        max_concurrent_batches=4,
        flush_period_millis=500,
    )

    url: Location = option(
        "A local folder, `s3://bucket/folder`, `gs://bucket/folder` or `az://container/folder`. "
        "It is required, unless the catalog of an Iceberg table is to choose.",
        default=_NO_URL,
    )
    format: Literal["lines", "parquet"] | None = option(
        'Default: `"lines"`, and `"parquet"` with `iceberg`.', default=None
    )
    compression: Literal["gzip", "zstd", "none"] | None = option(
        "Default: gzip for lines, and zstd for Parquet.", default=None
    )
    partition: Template | None = option(
        "Folders, with columns and times in braces. Default: none; for a failure target, `{vendor}.{schema}`.",
        default=None,
    )
    partition_time: str = option(
        "The time in `partition`: that of writing, or a column such as `collector_tstamp`.", default=TIME_OF_WRITING
    )
    filename_prefix: str = option("It stands before the time in each file's name.", default="")
    max_file_bytes: int = option(
        "The open files are finished when together they have about this size.",
        default=64 * MIB,
        minimum=1,
        maximum=1024 * MIB,
    )
    max_file_seconds: int = option(
        "They are also finished this long after their first message.", default=120, minimum=1, maximum=3600
    )
    max_open_partitions: int | None = option(
        "They are also finished when there are this many. Default: 256 for lines, and 2048 for Parquet.",
        default=None,
        minimum=1,
    )
    iceberg: IcebergSettings | None = option("Commit the files to an Iceberg table.", default=None)

    @property
    def has_url(self) -> bool:
        return self.url != _NO_URL

    @property
    def locations(self) -> list[Location]:
        """Where the catalog chooses, the options that are set say in which cloud the table is."""
        in_s3 = self.region or self.role_arn or self.custom_aws_endpoint or self._has_a_catalog_in_aws
        return [self.url] if self.has_url else [Location("s3" if in_s3 else "gs", "", "")]

    @property
    def _has_a_catalog_in_aws(self) -> bool:
        catalog = dict(_dotted(self.iceberg.catalog)) if self.iceberg else {}
        return catalog.get("type") == "glue" or "rest.sigv4-enabled" in catalog

    @property
    def is_parquet(self) -> bool:
        return self.format == "parquet" or bool(self.iceberg and not self.format)

    def partitions(self, *, of_bad_rows: bool = False) -> Partitions:
        usual = _AS_THE_LAKE_LOADER if self.iceberg else _BY_SCHEMA if of_bad_rows else Template("")
        return Partitions(self.partition or usual, BY_NAME.get(self.partition_time) if self.partition else None)

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        if not (self.has_url or self.iceberg):
            yield ConfigError('the option "url" is required')
        if self.partition_time not in (choices := [TIME_OF_WRITING, *_TIME_COLUMNS]):
            yield ConfigError(f"partition_time must be one of {', '.join(choices)}", "partition_time")
        elif self.partition_time != TIME_OF_WRITING and not (self.partition and self.partition.uses_time):
            yield ConfigWarning("partition_time has no effect unless partition holds a time", "partition_time")
        if not re.fullmatch(r"([A-Za-z0-9][\w.-]{0,99})?", self.filename_prefix, re.ASCII):
            yield ConfigError("filename_prefix has letters, digits and _.-, and starts with no sign", "filename_prefix")
        if self.is_parquet:
            yield from self._check_parquet()
            return
        for name in _ONLY_FOR_PARQUET:
            if getattr(self, name):
                yield ConfigError(f'{name} needs format = "parquet"', name)

    def _check_parquet(self) -> Iterable[ConfigError]:
        library, extra = ("pyiceberg", "iceberg") if self.iceberg else ("pyarrow", "parquet")
        if advice := missing_extra(extra, library, "pyarrow"):
            yield ConfigError(f"this {advice}", "format")
        yield from self.check_schemas("Parquet")
        if self.iceberg and self.url.scheme == "az":
            yield ConfigError("an Iceberg table cannot be on Azure; plain Parquet files can", "url")
        if self.iceberg and self.partition:
            yield ConfigError(
                "an Iceberg table is partitioned by the day of load_tstamp and by event_name", "partition"
            )
        if self.partition and self.partition.uses_schema:
            yield ConfigError("the parts of a schema are for bad rows; an event has {event_name}", "partition")
