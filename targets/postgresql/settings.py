from collections.abc import Iterable

from snowbridge_py.connectors.tables.settings import TableSettings
from snowbridge_py.plugin import MIB, ConfigError, Limits, option
from snowbridge_py.support.extras import missing_extra

from .layout import LONGEST_NAME


class PostgreSqlSettings(TableSettings):
    default_limits = Limits(
        max_batch_messages=2000, max_batch_bytes=2 * MIB, max_message_bytes=2 * MIB, max_concurrent_batches=4
    )

    url: str = option(
        "As in `postgresql://user:password@host/database?sslmode=verify-full`, with any of libpq's parameters.",
        secret=True,
        refuse_unset_env=True,
    )
    schema: str = option("The database's schema for the tables. It is made if it does not exist.", default="atomic")

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        if advice := missing_extra("postgresql", "psycopg"):
            yield ConfigError(f"this {advice}")
        if not (self.schema.isprintable() and 0 < len(self.schema.encode()) <= LONGEST_NAME):
            yield ConfigError(f"schema must be a name of 1 to {LONGEST_NAME} bytes", "schema")
        elif self.schema.startswith("pg_"):
            yield ConfigError('PostgreSQL keeps names that start with "pg_" for itself', "schema")
        yield from self.check_schemas("PostgreSQL")
