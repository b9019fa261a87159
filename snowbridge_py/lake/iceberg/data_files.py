"""What a manifest says of a Parquet file that we have written."""

from collections.abc import Iterator
from typing import Any

from pyiceberg.io.pyarrow import (
    MetricModeTypes,
    compute_statistics_plan,
    data_file_statistics_from_parquet_metadata,
    parquet_path_to_id_mapping,
)
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.typedef import Record

from snowbridge_py.lake.writing import FinishedFile


class FileDescriber:
    """It serves the files that were written with the table's present schema."""

    def __init__(self, metadata: TableMetadata) -> None:
        self._plan = compute_statistics_plan(metadata.schema(), metadata.properties)
        self._ids = parquet_path_to_id_mapping(metadata.schema())
        self._measured = {key for key, one in self._plan.items() if one.mode.type is not MetricModeTypes.NONE}

    def data_file(self, location: str, file: FinishedFile, spec_id: int, partition: Record) -> DataFile:
        statistics = data_file_statistics_from_parquet_metadata(file.footer, self._plan, self._ids)
        if file.footer.num_row_groups > 1:
            for field_id in self._without_bounds(file.footer):
                statistics.column_aggregates.pop(field_id, None)
        described = statistics.to_serialized_dict()
        described["column_sizes"] = {key: n for key, n in statistics.column_sizes.items() if key in self._measured}
        data_file = DataFile.from_args(
            content=DataFileContent.DATA,
            file_path=location,
            file_format=FileFormat.PARQUET,
            partition=partition,
            file_size_in_bytes=len(file.data),
            **described,
        )
        data_file.spec_id = spec_id
        return data_file

    def _without_bounds(self, footer: Any) -> Iterator[int]:
        """A row group with a very long text has no bounds. PyIceberg passes over it, so queries would miss rows."""
        for group in map(footer.row_group, range(footer.num_row_groups)):
            for column in map(group.column, range(footer.num_columns)):
                if (field_id := self._ids[column.path_in_schema]) in self._measured:
                    statistics = column.statistics
                    if not statistics or (statistics.num_values and not statistics.has_min_max):
                        yield field_id
