"""Makes a Parquet file in memory."""

import io
from typing import Any, NamedTuple

import pyarrow.parquet as pq


class FinishedFile(NamedTuple):
    data: bytes
    footer: Any


class OpenParquetFile:
    def __init__(self, schema: Any, compression: str | None) -> None:
        self.schema = schema
        self._sink = io.BytesIO()
        self._footers: list[Any] = []
        self._writer = pq.ParquetWriter(
            self._sink,
            schema,
            compression=compression or "zstd",
            # Pages of version 2 encode booleans in a way that Spark's Iceberg reader refuses.
            data_page_version="1.0",
            store_decimal_as_integer=True,
            store_schema=False,
            metadata_collector=self._footers,
        )

    @property
    def size(self) -> int:
        return self._sink.tell()

    def add_row_group(self, rows: Any) -> None:
        self._writer.write(rows)

    def finish(self) -> FinishedFile:
        self._writer.close()
        return FinishedFile(self._sink.getvalue(), self._footers[0])
