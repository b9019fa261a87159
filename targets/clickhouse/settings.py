import re
from collections.abc import Iterable
from dataclasses import replace
from urllib.parse import urlsplit

from snowbridge_py.connectors.tables.settings import TableSettings
from snowbridge_py.connectors.tls import TlsSettings
from snowbridge_py.plugin import MIB, ConfigError, Limits, option
from snowbridge_py.support.extras import missing_extra
from snowbridge_py.support.settings import HttpUrl

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class ClickHouseSettings(TlsSettings, TableSettings):
    default_limits = Limits(
        max_batch_messages=5000, max_batch_bytes=4 * MIB, max_message_bytes=4 * MIB, max_concurrent_batches=2
    )

    url: HttpUrl = option("The server's HTTP interface, as in `https://db.example.com:8443`.")
    database: str = option("It is made if it does not exist.", default="default")
    table: str = option("The view to query. The rows are stored in `<table>_raw`.", default="events")
    user: str = option("The ClickHouse user.", default="default", only_connects=True)
    password: str = option("That user's password.", default="", secret=True, only_connects=True)
    max_insert_seconds: int = option(
        "Longest time for which events wait to share an insert. With 0, each batch is inserted at once.",
        default=2,
        minimum=0,
        maximum=60,
    )

    def limits(self) -> Limits:
        if self.batching.linger_millis is not None:
            return super().limits()
        return replace(super().limits(), linger_millis=1000 * self.max_insert_seconds)

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        yield from self.check_schemas("ClickHouse")
        yield from self.check_tls_has_a_use(self.url.full)
        if advice := missing_extra("clickhouse", "pyarrow"):
            yield ConfigError(f"this {advice}")
        if "@" in (url := urlsplit(self.url.full)).netloc or url.query or url.fragment:
            yield ConfigError("the url takes no login and no query; use the options user, password and database", "url")
        for name in ("database", "table"):
            if not 0 < len(getattr(self, name)) <= 60 or _CONTROL.search(getattr(self, name)):
                yield ConfigError(f"{name} must have 1 to 60 characters, and no control character", name)
        for name in ("user", "password"):
            if _CONTROL.search(getattr(self, name)):
                yield ConfigError(f"{name} has a control character, such as a line break at its end", name)
