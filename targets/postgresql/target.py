import asyncio
import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from snowbridge_py.connectors.errors import ATTEMPTS_AT_START, persist
from snowbridge_py.connectors.tables.checks import check_table
from snowbridge_py.connectors.tables.effects import table_effects
from snowbridge_py.plugin import (
    MIB,
    AccessReport,
    BadEventError,
    ConfigError,
    Effects,
    EncodingTarget,
    Findings,
    Message,
    People,
    RetryLaterError,
    Role,
    Surroundings,
    WriteOutcome,
)
from snowbridge_py.support.logs import log

from .child_tables import ChildTables
from .layout import EVENTS, TableLayout
from .preview import shown_rows
from .rows import CopyBatch, ToCopyText
from .settings import PostgreSqlSettings

# Snowplow's dbt package reads these tables even if no event has their entities.
_FOR_DBT = (
    "iglu:com.snowplowanalytics.snowplow/web_page/jsonschema/1-0-0",
    "iglu:com.snowplowanalytics.snowplow/client_session/jsonschema/1-0-2",
    "iglu:com.snowplowanalytics.mobile/screen_view/jsonschema/1-0-0",
)


class PostgreSqlTarget(EncodingTarget[PostgreSqlSettings]):
    """Loads enriched events into typed tables, with one row for each event however often it is delivered."""

    settings_class = PostgreSqlSettings

    def __init__(self, settings: PostgreSqlSettings, role: Role) -> None:
        super().__init__(settings, role)
        if role == "failure target":
            raise ConfigError("failure records are not events, so this cannot be the failure target")
        if settings.batching.max_message_bytes is None:  # A longer one travels alone.
            self.limits = replace(self.limits, max_message_bytes=64 * MIB)

    @classmethod
    def describe(cls, settings: PostgreSqlSettings) -> Effects:
        return table_effects(settings, ToCopyText)

    @classmethod
    def check_in(cls, settings: PostgreSqlSettings, surroundings: Surroundings) -> Iterable[ConfigError]:
        yield from check_table(settings, surroundings, "PostgreSQL")
        if not surroundings.is_preview:
            from .connections import is_usable_url  # psycopg is an extra.

            if not is_usable_url(settings.url):
                example = "postgresql://user:password@host/database"
                yield ConfigError(f"expected a URL such as {example}, with signs in the password as %XX", "url")

    async def check_access(self, report: AccessReport) -> None:
        from .access import check_database

        await check_database(self.settings, report)

    async def open(self) -> None:
        from .errors import HOLDS_UP_ONE_TABLE, PostgreSqlError
        from .loading import BatchLoader

        self._loader = BatchLoader(self.settings.url, self.settings.schema)
        for layout in [EVENTS, *await asyncio.to_thread(self._tables_without_events)]:
            try:
                await persist(partial(self._loader.catalog.provide, layout), ATTEMPTS_AT_START)
            except PostgreSqlError as error:
                # Only the events that need this table have to wait for its owner, or for a long query.
                if error.code not in HOLDS_UP_ONE_TABLE:
                    raise

    async def write_encoded(self, messages: Sequence[Message], encoded: list[Any]) -> Sequence[WriteOutcome]:
        return await self._loader.load(CopyBatch.joined(encoded))

    async def close(self) -> None:
        await self._loader.transactions.close()

    @property
    def store_name(self) -> str:
        from .connections import database_name

        return f"PostgreSQL {database_name(self.settings.url)}, schema {self.settings.schema}"

    def search(self, people: People, findings: Findings) -> None:
        from .erasure import connected

        with connected(self.settings) as erasure:
            erasure.search(people, findings)

    def erase(self, people: People, findings: Findings) -> None:
        from .erasure import connected

        with connected(self.settings) as erasure:
            erasure.erase(people, findings)

    def preview(self, messages: Sequence[Message]) -> str | None:
        batch = self._encoder.encode(messages[:1]).data
        return shown_rows(self.settings.schema, batch) if batch else None

    @cached_property
    def _encoder(self) -> ToCopyText:
        return ToCopyText(self.settings)

    def _tables_without_events(self) -> list[TableLayout]:
        settings, tables, layouts = self.settings, ChildTables(self.settings), []
        try:
            for uri in [*(uri for uri, _ in settings.always), *(uri for uri in _FOR_DBT if not settings.skips(uri))]:
                with contextlib.suppress(BadEventError):
                    layouts.append(tables.table_for(uri).layout)
        except RetryLaterError as error:
            log.warning(f"Some tables will be made only for their first event, or at the next start: {error}")
        return layouts
