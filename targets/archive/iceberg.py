"""Commits files to an Iceberg table, with calls that block."""

import contextlib
import random
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyiceberg import exceptions
from pyiceberg.catalog import Catalog, load_catalog, rest
from pyiceberg.table import Table
from pyiceberg.transforms import DayTransform
from requests import Session

from snowbridge_py import PRODUCT
from snowbridge_py.connectors.errors import ServiceError
from snowbridge_py.lake.arrow import PLAIN_FIELDS, TIMESTAMP
from snowbridge_py.plugin import FatalError
from snowbridge_py.snowplow.warehouse.plain_columns import LOAD_TSTAMP
from snowbridge_py.support.folders import sync_folder

from .settings import ArchiveSettings, IcebergSettings

_WINDOW_PROPERTY = f"{PRODUCT}.window"
# A race that another replica wins is no outage, so it uses up none of the engine's attempts.
_ATTEMPTS_IN_A_RACE = 20
_REQUEST_SECONDS = 60
_RACES = (exceptions.CommitFailedException, exceptions.TableAlreadyExistsError)
_REFUSALS = (exceptions.UnauthorizedError, exceptions.ForbiddenError, exceptions.OAuthError, PermissionError)
# Each commit writes a file of metadata, and statistics of hundreds of columns would be most of each manifest.
_TABLE_PROPERTIES = {
    "write.metadata.delete-after-commit.enabled": "true",
    "write.metadata.metrics.default": "counts",
    **{
        f"write.metadata.metrics.column.{name}": "full"
        for name in (LOAD_TSTAMP, "event_name", "collector_tstamp", "derived_tstamp")
    },
}


class _ImpatientSession(Session):
    def request(self, *arguments: Any, **options: Any) -> Any:
        options.setdefault("timeout", _REQUEST_SECONDS)
        return super().request(*arguments, **options)


# PyIceberg gives its requests no timeout, and makes the first one in the catalog's constructor.
rest.Session = _ImpatientSession  # type: ignore[attr-defined]


class IcebergTable:
    """The methods raise ServiceError."""

    def __init__(self, settings: ArchiveSettings, iceberg: IcebergSettings) -> None:
        self._settings, self._iceberg = settings, iceberg
        self._name = f"the Iceberg table {iceberg.table}"
        self._aws: Any = None
        if settings.uses_aws:
            from snowbridge_py.connectors.aws.credentials import AwsCredentials

            self._aws = AwsCredentials(settings, self._name)

    def make(self) -> None:
        for _ in self._attempts():
            with self._explained(), contextlib.suppress(*_RACES), self._catalog() as catalog:
                self._check_partitions(self._table(catalog))
                return

    def commit(self, window: str, urls: list[str], schemas: list[Any]) -> None:
        """A commit whose outcome was unknown may have gone through, so each attempt first looks for the window."""
        began = time.time() - 1
        for _ in self._attempts():
            with self._explained(), contextlib.suppress(*_RACES), self._catalog() as catalog:
                table = self._table(catalog)
                if not any(one.summary and one.summary[_WINDOW_PROPERTY] == window for one in table.snapshots()):
                    self._add_columns(table, schemas)
                    table.add_files(urls, {_WINDOW_PROPERTY: window}, check_duplicate_files=False)
                _sync_new_metadata(table, began)
                return

    def _attempts(self) -> Iterator[None]:
        for attempt in range(1, _ATTEMPTS_IN_A_RACE + 1):
            yield
            time.sleep(random.uniform(0, 0.1 * attempt))
        raise ServiceError(f"other writers keep changing {self._name}", "CommitFailed", may_pass=True)

    def _table(self, catalog: Catalog) -> Table:
        name = self._iceberg.table
        with contextlib.suppress(exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
            return catalog.load_table(name)
        catalog.create_namespace_if_not_exists(name.rpartition(".")[0])
        schema = pa.schema([*PLAIN_FIELDS, pa.field(LOAD_TSTAMP, TIMESTAMP, nullable=False)])
        place = self._settings.url.absolute
        with (
            catalog.create_table_transaction(name, schema, place, properties=_TABLE_PROPERTIES) as making,
            making.update_spec() as spec,
        ):
            spec.add_field(LOAD_TSTAMP, DayTransform(), f"{LOAD_TSTAMP}_day").add_identity("event_name")
        return catalog.load_table(name)

    def _check_partitions(self, table: Table) -> None:
        """Each file has one load_tstamp and one event_name."""
        sources = [(field, table.schema().find_column_name(field.source_id)) for field in table.spec().fields]
        if others := [str(name) for _, name in sources if name not in (LOAD_TSTAMP, "event_name")]:
            raise FatalError(f"{self._name} is partitioned by {min(others)}; only load_tstamp and event_name can be")
        # PyIceberg takes a file's partition from its least and greatest values, and else makes it null.
        prefix = "write.metadata.metrics"
        for field, name in sources:
            mode = table.properties.get(f"{prefix}.column.{name}") or table.properties.get(f"{prefix}.default")
            if str(mode).strip().lower() in ("counts", "none"):
                raise FatalError(f'{self._name} needs the property {prefix}.column.{name} set to "full"')
            if not field.transform.preserves_order:
                raise FatalError(f"{self._name} is partitioned by {field.transform} of {name}, which cannot be written")

    def _add_columns(self, table: Table, schemas: list[Any]) -> None:
        for schema in schemas:
            update = table.update_schema()
            try:
                update.union_by_name(schema)
            except (exceptions.ValidationError, exceptions.ResolveError, ValueError) as error:
                raise FatalError(f"the events' schemas do not fit {self._name}: {error}") from None
            update.commit()

    def _catalog(self) -> Catalog:
        """Each call makes a new catalog, so that its credentials have not expired."""
        properties: dict[str, Any] = {}
        if self._aws:
            from snowbridge_py.connectors.object_stores.cloud import aws_endpoint

            keys = self._aws.current()
            properties = {
                "client.region": self._settings.chosen_region,
                "client.access-key-id": keys.access_key,
                "client.secret-access-key": keys.secret_key,
                "client.session-token": keys.token,
                "s3.endpoint": aws_endpoint(self._settings),
                "glue.endpoint": self._settings.custom_aws_endpoint,
            }
        given = {name: value for name, value in properties.items() if value} | self._iceberg.catalog
        return load_catalog(given.pop("name", "default"), **given)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        """An error's own text may hold the catalog's credentials, or an event's name."""
        try:
            yield
        except FatalError:
            raise
        except (exceptions.NotInstalledError, exceptions.NoSuchPropertyException) as error:
            raise FatalError(f"the catalog of {self._name} cannot be used: {error}") from None
        except Exception as error:
            code, may_pass = type(error).__name__, not isinstance(error, _REFUSALS)
            raise ServiceError(f"{self._name} cannot be changed ({code})", code, may_pass=may_pass) from None


def _sync_new_metadata(table: Table, since: float) -> None:
    """PyIceberg syncs nothing that it writes to a local disk."""
    if (folder := Path(table.metadata_location.removeprefix("file://")).parent).is_absolute():
        for path in [*folder.iterdir(), folder]:
            with contextlib.suppress(FileNotFoundError):  # Another writer may have cleaned up.
                if path.stat().st_mtime >= since:
                    sync_folder(path)
