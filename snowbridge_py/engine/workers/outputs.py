"""Joins a worker's output with what only the main process knows of its messages."""

from collections.abc import Sequence
from typing import TypeVar

from snowbridge_py.engine.flow.tracking import CHANGED, UNCHANGED, History, TrackedBatch
from snowbridge_py.engine.workers.frames import Output
from snowbridge_py.plugin import Messages
from snowbridge_py.plugin.columnar import split_lines

T = TypeVar("T")


def messages_of(read: Messages, output: Output, transformed_ns: int = 0) -> Messages:
    origins = output.origins
    is_whole = origins == list(range(len(read)))

    def of_origins(column: list[T]) -> list[T]:
        return column if is_whole else list(map(column.__getitem__, origins))

    lines, sizes = output.lines, output.sizes
    if not sizes:
        lines, sizes = read.lines if is_whole else read.lines_at(origins), of_origins(read.sizes)
    times = of_origins(read.read_ns), of_origins(read.created_ns), [transformed_ns] * len(origins)
    return Messages(lines, sizes, *times, output.extras, output.format)


def without_data(output: Output) -> Output:
    return Output(output.origins, sizes=[0] * len(output.origins), lines=b"\n" * len(output.origins))


def track_output(
    read: TrackedBatch, output: Output, *, keeps_originals: bool, transformed_ns: int = 0
) -> TrackedBatch | None:
    if not output.origins:
        return None
    if not output.sizes:
        histories = [UNCHANGED] * len(output.origins)
    else:
        histories = _with_originals(read.messages, output) if keeps_originals else [CHANGED] * len(output.origins)
        for position in output.unchanged:
            histories[position] = UNCHANGED
    origins: Sequence[int] = read.origins
    if output.origins != list(range(read.length)):
        origins = list(map(read.origins.__getitem__, output.origins))
    messages = messages_of(read.messages, output, transformed_ns)
    return TrackedBatch(messages, read.token, origins, histories, keeps_originals)


def _with_originals(read: Messages, output: Output) -> list[History]:
    originals = split_lines(read.lines_at(distinct := sorted(set(output.origins))), [read.sizes[at] for at in distinct])
    as_read = {origin: History(True, data) for origin, data in zip(distinct, originals, strict=True)}
    histories = list(map(as_read.__getitem__, output.origins))
    for position, (step, data) in output.pieces.items():
        histories[position] = History(True, data, step)
    return histories
