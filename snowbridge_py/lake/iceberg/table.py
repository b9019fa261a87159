"""The table of events: making it, giving it new columns, and appending a window's files."""

import contextlib
import threading
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pyiceberg import exceptions
from pyiceberg.manifest import DataFile, ManifestContent
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.table import Table
from pyiceberg.table.update import (
    AddSchemaUpdate,
    AssertCurrentSchemaId,
    AssertLastAssignedFieldId,
    SetCurrentSchemaUpdate,
    SetPropertiesUpdate,
    TableUpdate,
)
from pyiceberg.transforms import DayTransform, IdentityTransform, UnknownTransform, VoidTransform
from pyiceberg.typedef import Record

from snowbridge_py.connectors.object_stores.settings import Location
from snowbridge_py.lake.arrow import FIELDS_OF_EVERY_FILE
from snowbridge_py.lake.iceberg import retention
from snowbridge_py.lake.iceberg.catalog import DELETES_OLD_METADATA, TableAccess
from snowbridge_py.lake.iceberg.data_files import FileDescriber
from snowbridge_py.lake.iceberg.evolution import Evolution, first_schema
from snowbridge_py.lake.iceberg.expiry import expire_backlog, manifests_of
from snowbridge_py.lake.iceberg.field_names import NAME_MAPPING, mended_mapping
from snowbridge_py.lake.iceberg.holders import present_columns
from snowbridge_py.lake.iceberg.locations import location_of, spelled_as_in
from snowbridge_py.lake.iceberg.own_names import OWN_NAMES
from snowbridge_py.lake.iceberg.snapshots import NewSnapshot
from snowbridge_py.lake.projection import Projection
from snowbridge_py.lake.writing import FinishedFile
from snowbridge_py.plugin import FatalError
from snowbridge_py.snowplow.warehouse.plain_columns import LOAD_TSTAMP
from snowbridge_py.support.logs import log

EVENT_NAME = "event_name"

# A commit reads and writes every snapshot, and statistics of hundreds of columns would be most of each manifest.
_PROPERTIES = {
    retention.MAX_AGE: str(24 * retention.HOUR_MS),
    retention.MIN_SNAPSHOTS: "10",
    retention.MAX_SNAPSHOTS: "1000",
    DELETES_OLD_METADATA: "true",
    "write.metadata.previous-versions-max": "20",
    "write.metadata.metrics.default": "none",
    **{
        f"write.metadata.metrics.column.{name}": "full"
        for name in (LOAD_TSTAMP, EVENT_NAME, "collector_tstamp", "derived_tstamp")
    },
}
_MANY_SNAPSHOTS = 5000
# What is left of a backlog after this time goes with the next commits.
_BACKLOG_SECONDS = 20
# Upkeep may take an upload for an orphan, so one that is older than this is looked for before its commit.
_FRESH_SECONDS = 600


class TableFit:
    """How a window's columns go into the table as it was when they were fitted."""

    def __init__(self, table: Table, projection: Projection, root: str) -> None:
        metadata = table.metadata
        self.projection = projection
        self.table_id, self.sequence_number = metadata.table_uuid, metadata.next_sequence_number()
        self._root, self._describer = root, FileDescriber(metadata)
        self._schema, self.spec = metadata.schema(), metadata.spec()
        self._sources = {
            one.field_id: name for name, one in present_columns(metadata, (LOAD_TSTAMP, EVENT_NAME)).items()
        }

    def unwritable_partition(self) -> str | None:
        """A file has one load_tstamp and one event_name, and any number of other values."""
        for one in self.spec.fields:
            is_known = one.source_id in self._sources and not isinstance(one.transform, UnknownTransform)
            if not (is_known or isinstance(one.transform, VoidTransform)):
                return f"{self._schema.find_column_name(one.source_id)} ({one.transform})"
        return None

    def data_file(self, key: str, file: FinishedFile, values: Mapping[str, Any]) -> DataFile:
        """`values` has the file's event_name, and its load_tstamp in microseconds."""
        partition = [
            one.transform.transform(self._schema.find_type(one.source_id))(values[self._sources[one.source_id]])
            if one.source_id in self._sources
            else None
            for one in self.spec.fields
        ]
        return self._describer.data_file(f"{self._root}/{key}", file, self.spec.spec_id, Record(*partition))


@dataclass
class Append:
    """A window's files, through all attempts to commit them."""

    first_fit: TableFit
    files: list[DataFile] = field(default_factory=list)
    window: str = field(default_factory=lambda: str(uuid.uuid4()))
    made_at: float = field(default_factory=time.time)
    is_in_doubt: bool = False


class EventsTable:
    """Its methods raise FatalError. Without a `url`, the catalog chooses where the table is."""

    def __init__(self, access: TableAccess, url: Location | None) -> None:
        self.access, self._given_url = access, url
        self._turn = threading.Lock()
        self._said: set[str] = set()

    def open(self) -> None:
        """Makes the table if it does not exist, and brings it up to date."""
        with self.access.explained(with_reason=True):
            self._settle_in(self._load_or_create())
            self._fit(FIELDS_OF_EVERY_FILE)
            expire_backlog(self.access, self.access.load(), _BACKLOG_SECONDS)

    def open_for_reading(self) -> Table:
        """The table must exist, and stays as it is."""
        self._settle_in(table := self.access.load())
        return table

    def open_for_upkeep(self) -> Table:
        """The table must exist. Only its name mapping is mended, since old files are read through that."""
        for _ in self.access.attempts():
            if mended := self._evolve(table := self.open_for_reading(), None):
                break
        return mended or table

    def fit(self, fields: Sequence[Any]) -> TableFit:
        """New columns are committed first, since a file must carry the ids that the table has given them."""
        with self._turn, self.access.explained():
            return self._fit(fields)

    def append(self, append: Append) -> None:
        with self._turn, self.access.explained():
            snapshot = None
            is_unsure, append.is_in_doubt = append.is_in_doubt or time.time() > append.made_at + _FRESH_SECONDS, True
            for _ in self.access.attempts():
                table = self.access.load()
                if table.metadata.table_uuid != append.first_fit.table_id:
                    raise FatalError(f"{self.access.name} was replaced while files were written for it")
                if any(retention.mark(one, retention.WINDOW) == append.window for one in table.snapshots()):
                    return
                if not snapshot:
                    if not (files := self._uncommitted(table, append) if is_unsure else append.files):
                        return
                    snapshot = NewSnapshot(self.access, {retention.WINDOW: append.window}, files)
                if snapshot.commit_on(table):
                    return

    def _uncommitted(self, table: Table, append: Append) -> list[DataFile]:
        """The snapshot that a lost answer was about may have expired since."""
        files = {file.file_path: file for file in append.files}
        for manifest in manifests_of(table, table.current_snapshot()):
            is_newer = manifest.sequence_number >= append.first_fit.sequence_number
            if is_newer and manifest.content == ManifestContent.DATA:
                for entry in manifest.fetch_manifest_entry(table.io, discard_deleted=False):
                    files.pop(entry.data_file.file_path, None)
        if not all(table.io.new_input(path).exists() for path in files):
            raise FatalError(f"a file for {self.access.name} was deleted before it could be committed")
        return list(files.values())

    def _settle_in(self, table: Table) -> None:
        self.url = self._given_url or location_of(table.location())
        self.root = self._checked_root(table)
        # The catalog may say where S3 is, and PyIceberg then keeps the table's metadata there.
        self.s3_endpoint: str | None = table.io.properties.get("s3.endpoint") if self.url.scheme == "s3" else None

    def _evolve(self, table: Table, evolution: Evolution | None) -> Table | None:
        """Gives the table with the new schema and a whole name mapping, or None if another writer came first."""
        metadata, updates = table.metadata, list[TableUpdate]()
        if new_schema := evolution.new_schema if evolution else None:
            updates += [AddSchemaUpdate(schema_=new_schema), SetCurrentSchemaUpdate(schema_id=-1)]
        if mapping := mended_mapping(metadata, new_schema):
            updates.append(SetPropertiesUpdate(updates={NAME_MAPPING: mapping}))
        if evolution and evolution.new_own_names:
            updates.append(SetPropertiesUpdate(updates={OWN_NAMES: evolution.new_own_names.as_property()}))
        requirements = (
            AssertCurrentSchemaId(current_schema_id=metadata.current_schema_id),
            AssertLastAssignedFieldId(last_assigned_field_id=metadata.last_column_id),
        )
        return self.access.commit(table, requirements, updates) if updates else table

    def _fit(self, fields: Sequence[Any]) -> TableFit:
        for _ in self.access.attempts():
            root = self._checked_root(table := self._load_or_create())
            evolution = Evolution(table.metadata, fields)
            if evolution.unfilled:
                raise FatalError(f"{self.access.name} requires the column {evolution.unfilled[0]}, which events lack")
            if evolved := self._evolve(table, evolution):
                # The catalog's answer has the last word on the ids.
                table, evolution = evolved, evolution if evolved is table else Evolution(evolved.metadata, fields)
                if not evolution.new_schema:
                    break
        fit = TableFit(table, evolution.projection(), root)
        if column := fit.unwritable_partition():
            raise FatalError(f"{self.access.name} is partitioned by {column}; only load_tstamp and event_name can be")
        self._tell_of(table, evolution)
        return fit

    def _tell_of(self, table: Table, evolution: Evolution) -> None:
        name = self.access.name
        texts = [f"{path} was dropped from {name}, so its values are not written" for path in evolution.dropped]
        texts += [
            f"{path} has another type or meaning in {name} than in its schema, so its values go to {recovered}"
            for path, recovered in evolution.recovered.items()
        ]
        if len(table.snapshots()) > _MANY_SNAPSHOTS and not retention.may_delete(table.metadata):
            texts.append(f"gc.enabled is false in {name}, so no snapshot expires and each commit is slower")
        for text in texts:
            if text not in self._said:
                self._said.add(text)
                log.warning(text)

    def _checked_root(self, table: Table) -> str:
        if table.format_version > 2:
            raise FatalError(f"{self.access.name} has format version {table.format_version}; we can write 1 and 2")
        if not (root := spelled_as_in(table, self.url)):
            raise FatalError(
                f"url is {self.url}, but {self.access.name} is at {table.location()}; name that, or leave url out"
            )
        return root

    def _load_or_create(self) -> Table:
        with contextlib.suppress(exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
            return self.access.load()
        catalog, namespace = self.access.catalog(), self.access.identifier.rpartition(".")[0]
        try:
            # Making a namespace needs a further right, and so may looking for one.
            with contextlib.suppress(exceptions.ForbiddenError):
                catalog.load_namespace_properties(namespace)
        except exceptions.NoSuchNamespaceError:
            catalog.create_namespace_if_not_exists(namespace)
        schema = first_schema(FIELDS_OF_EVERY_FILE)
        spec = PartitionSpec(
            PartitionField(schema.find_field(LOAD_TSTAMP).field_id, 1000, DayTransform(), f"{LOAD_TSTAMP}_day"),
            PartitionField(schema.find_field(EVENT_NAME).field_id, 1001, IdentityTransform(), EVENT_NAME),
        )
        place = self._given_url.absolute if self._given_url and not self.access.is_in_s3_tables else None
        # Glue's REST endpoint and S3 Tables refuse a staged create, so the table is made by one request.
        with contextlib.suppress(exceptions.TableAlreadyExistsError, exceptions.CommitFailedException):
            catalog.create_table(self.access.identifier, schema, place, spec, properties=_PROPERTIES)
        return self.access.load()
