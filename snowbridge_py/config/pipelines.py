"""What keeps a config from running as several pipelines."""

from collections.abc import Iterable, Iterator
from typing import Any

from snowbridge_py.plugin import Source, Target


def reasons_for_one_pipeline(source: Source[Any] | None, targets: Iterable[Target[Any]]) -> Iterator[str]:
    if source and not source.is_divisible:
        yield "this source cannot be divided among processes"
    for target in targets:
        if files := target.local_files():
            place = "stdout" if str(files[0]) == "/dev/stdout" else "a file"
            yield f"the {target.role} writes to {place}, where their lines would mix; an archive target takes many"
