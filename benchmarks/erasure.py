"""What it costs to erase 100 people from Parquet, in the case in which every file has one of them.

The daemon writes one file of varied events. Copies of it with other ids make the lake, as a day's windows would.
"""

import subprocess
import time
import uuid
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measure import ENVIRONMENT, Measurement, measure
from benchmarks.peers import put_schemas_for
from snowbridge_py.connectors.object_stores.local import LocalStore
from snowbridge_py.lake.iceberg.table import Append
from snowbridge_py.lake.names import new_name
from snowbridge_py.lake.projection import as_batch, columns_of
from snowbridge_py.lake.writing import OpenParquetFile
from tests.support.command import EXECUTABLE
from tests.support.events import shop_events
from tests.support.lakes import events_table_in, parquet, table_in

_PEOPLE = 100
_FILES = 200


def erasure_cost(folder: Path, rows: int, *, is_table: bool) -> Measurement:
    erased = [str(uuid.uuid4()) for _ in range(_PEOPLE)]
    (folder / "erased.csv").write_text("\n".join([*erased, ""]))
    _fill(folder, _sample(folder, rows // _FILES), erased, is_table=is_table)
    iceberg = {"table": "atomic.events", "catalog": {"type": "sql", "uri": f"sqlite:///{folder}/catalog.db"}}
    config = _config(folder, "lake", iceberg=iceberg if is_table else None)
    arguments = ["--config", config, "--field", "user_id", "--list", str(folder / "erased.csv"), "--apply"]
    cost = measure([EXECUTABLE, "erase", *arguments], folder / "erased.csv", 0, None)
    query = f"SELECT count(*), count_if(list_contains(?, user_id)) FROM '{folder}/lake/**/*.parquet'"
    left = rows // _FILES * _FILES - _FILES
    if duckdb.execute(query, [erased]).fetchone() != (left, 0):
        raise SystemExit("erase: the files do not have exactly the other people's rows")
    if is_table and int(table_in(folder).current_snapshot().summary["total-records"]) != left:
        raise SystemExit("erase: the table does not have exactly the other people's rows")
    return cost


def _config(folder: Path, name: str, **options: object) -> str:
    (path := folder / f"{name}.hcl").write_text(parquet(url=str(folder / name), schemas_path=str(folder), **options))
    return str(path)


def _sample(folder: Path, rows: int) -> pa.RecordBatch:
    lines = b"".join(line + b"\n" for line in shop_events(rows))
    (events := folder / "events.tsv").write_bytes(lines)
    put_schemas_for(events, folder)
    command = [EXECUTABLE, "--config", _config(folder, "sample")]
    subprocess.run(command, input=lines, env=ENVIRONMENT, cwd=folder, capture_output=True, check=True)
    (batch,) = pq.read_table(folder / "sample").combine_chunks().to_batches()
    if len(batch) != rows:
        raise SystemExit(f"erase: the sample has {len(batch)} of {rows} events")
    return batch


def _fill(folder: Path, sample: pa.RecordBatch, erased: list[str], *, is_table: bool) -> None:
    """No two other rows share an id, which is the most work for the search."""
    store, events = LocalStore(str(folder / "lake")), events_table_in(folder)
    store.prepare_for_writing()
    if is_table:
        events.open()
    fit = events.fit(list(sample.schema)) if is_table else None
    for number in range(_FILES):
        ids = [erased[number % _PEOPLE], *(str(uuid.uuid4()) for _ in range(len(sample) - 1))]
        columns = columns_of(sample) | {"user_id": pa.array(ids)}
        file = OpenParquetFile(pa.schema(fit.projection.targets()) if fit else sample.schema, None)
        file.add_row_group(as_batch(fit.projection.apply(columns) if fit else columns, len(sample), file.schema))
        store.put(key := new_name("data/", time.time(), ".parquet"), (finished := file.finish()).data)
        if fit:
            values = {"event_name": "page_view", "load_tstamp": sample["load_tstamp"][0].value}
            events.append(Append(fit, [fit.data_file(key, finished, values)]))
