"""The way to one table through its catalog."""

import contextlib
import random
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pyiceberg import exceptions
from pyiceberg.catalog import Catalog, load_catalog, rest
from pyiceberg.table import Table
from pyiceberg.table.update import AssertTableUUID, TableRequirement, TableUpdate
from pyiceberg.utils.properties import property_as_bool
from requests import PreparedRequest, Request, Session

from snowbridge_py.connectors.errors import ServiceError
from snowbridge_py.plugin import FatalError
from snowbridge_py.support.folders import sync_folder
from snowbridge_py.support.logs import RareWarnings

DELETES_OLD_METADATA = "write.metadata.delete-after-commit.enabled"

# A race that another writer wins is no outage, so it uses up none of the engine's attempts.
_ATTEMPTS_IN_A_RACE = 20
_REQUEST_SECONDS = 60
# A catalog keeps the tokens that it was given, so it is made anew before they can expire.
_CATALOG_SECONDS = 300
_DELETIONS_AT_ONCE = 16
_LONGEST_REASON = 500
_REFUSALS = (
    exceptions.UnauthorizedError,
    exceptions.ForbiddenError,
    exceptions.OAuthError,
    exceptions.BadRequestError,
    PermissionError,
)
_SECRET_NAME = re.compile("secret|token|credential|password|key|header", re.IGNORECASE)
_SECRET_IN_URL = re.compile(r"(?<=://)[^/\s]*(?=@)|(?<=\?)[^\s'\"]+")
_warnings = RareWarnings()


class _RestSession(Session):
    def request(self, *arguments: Any, **options: Any) -> Any:
        options.setdefault("timeout", _REQUEST_SECONDS)
        return super().request(*arguments, **options)

    def prepare_request(self, request: Request) -> PreparedRequest:
        prepared = super().prepare_request(request)
        if prepared.headers.get("Authorization") == "Bearer None":  # PyIceberg sends this when it has no token.
            del prepared.headers["Authorization"]
        return prepared


# PyIceberg gives its requests no timeout, and makes the first one in the catalog's constructor.
rest.Session = _RestSession  # type: ignore[attr-defined]


class TableAccess:
    def __init__(self, identifier: str, properties: Callable[[], dict[str, Any]]) -> None:
        """`properties` gives those of the catalog, with credentials that last for some minutes yet."""
        self.identifier, self.name = identifier, f"the Iceberg table {identifier}"
        self._properties = properties
        self._catalog: Catalog | None = None
        self._made_from: dict[str, Any] = {}
        self._made_at = 0.0

    def catalog(self) -> Catalog:
        properties = self._properties()
        if not self._catalog or properties != self._made_from or time.monotonic() > self._made_at + _CATALOG_SECONDS:
            self._made_from, self._made_at = dict(properties), time.monotonic()
            self._catalog = load_catalog(properties.pop("name", "default"), **properties)
        return self._catalog

    @property
    def is_in_s3_tables(self) -> bool:
        """That service chooses the table's place, lists no files, and deletes the unused ones itself."""
        return self._properties().get("rest.signing-name") == "s3tables"

    @property
    def is_behind_a_service(self) -> bool:
        """The client of an SQL or DynamoDB catalog makes that catalog's own tables when it connects."""
        properties = self._properties()
        kind = properties.get("type") or str(properties.get("uri", "")).partition(":")[0]
        return "py-catalog-impl" not in properties and kind.lower() in (
            "rest",
            "glue",
            "hive",
            "http",
            "https",
            "thrift",
        )

    def load(self) -> Table:
        return self.catalog().load_table(self.identifier)

    def attempts(self) -> Iterator[int]:
        """Goes on, after a short wait, for as long as the caller loses races."""
        for attempt in range(_ATTEMPTS_IN_A_RACE):
            yield attempt
            time.sleep(random.uniform(0, 0.1 * (attempt + 1)))
        raise ServiceError(f"other writers keep changing {self.name}", "CommitFailed", may_pass=True)

    def commit(
        self, table: Table, requirements: Sequence[TableRequirement], updates: Sequence[TableUpdate]
    ) -> Table | None:
        """Gives the changed table, or None if another writer came first. After an error, the outcome is unknown."""
        same_table = AssertTableUUID(uuid=table.metadata.table_uuid)
        try:
            answer = self.catalog().commit_table(table, (same_table, *requirements), tuple(updates))
        except exceptions.CommitFailedException:
            return None
        except (ValueError, exceptions.BadRequestError):
            # Catalogs answer so when another writer has expired the same snapshot, or used the sequence number.
            if self.load().metadata_location == table.metadata_location:
                raise
            return None
        sync_files([answer.metadata_location])
        if property_as_bool(answer.metadata.properties, DELETES_OLD_METADATA, False):
            before, after = ({one.metadata_file for one in each.metadata.metadata_log} for each in (table, answer))
            delete_files(table, before - after)
        return Table(table.name(), answer.metadata, answer.metadata_location, table.io, table.catalog, table.config)

    @contextlib.contextmanager
    def explained(self, *, with_reason: bool = False) -> Iterator[None]:
        """Raises only FatalError. A reason may quote an event's name, so a running daemon's log does not get it."""
        try:
            yield
        except FatalError:
            raise
        except (exceptions.NotInstalledError, exceptions.NoSuchPropertyException) as error:
            raise FatalError(f"the catalog of {self.name} cannot be used: {error}") from None
        except Exception as error:
            self._catalog = None
            code, reason = type(error).__name__, _without_secrets(str(error), self._made_from)
            text = f"{self.name} cannot be used ({code}{f': {reason}' if with_reason and reason else ''})"
            raise ServiceError(text, code, reason, may_pass=not isinstance(error, _REFUSALS)) from None


def sync_files(locations: Iterable[str]) -> None:
    """PyIceberg syncs nothing that it writes to a local disk."""
    paths = [path for one in locations if (path := Path(one.removeprefix("file:"))).is_absolute()]
    for path in (*paths, *{path.parent for path in paths}):
        with contextlib.suppress(FileNotFoundError):  # A catalog on another machine may have written it.
            sync_folder(path)


def delete_files(table: Table, locations: Iterable[str]) -> None:
    """Nothing needs these files, so one that stays is no reason to fail."""

    def delete(location: str) -> None:
        try:
            table.io.delete(location)
        except FileNotFoundError:
            pass
        except Exception as error:
            _warnings.warn("A file that an Iceberg table no longer needs was not deleted", error=type(error).__name__)

    with ThreadPoolExecutor(_DELETIONS_AT_ONCE) as threads:
        list((threads.map if re.match(r"(?!file)\w+://", table.location()) else map)(delete, locations))


def _without_secrets(text: str, properties: Mapping[str, Any]) -> str:
    for secret in sorted(filter(None, _secrets(properties)), key=len, reverse=True):
        text = text.replace(secret, "…")
    return " ".join(_SECRET_IN_URL.sub("…", text).split())[:_LONGEST_REASON]


def _secrets(properties: Mapping[str, Any]) -> Iterator[str]:
    for name, value in properties.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif _SECRET_NAME.search(name):
            yield from (str(value), re.split("[: ]", str(value))[-1])
