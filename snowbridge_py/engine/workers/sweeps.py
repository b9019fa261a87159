"""Runs a chain of column filters and a change of format over a whole batch, with the accelerator and no worker.

If the accelerator declines one event, the batch goes to a worker as it came. The result is the same either way.
"""

import time
from collections.abc import Sequence
from itertools import compress
from operator import not_
from typing import Any

from snowbridge_py.engine.workers.frames import Result, StepReport
from snowbridge_py.engine.workers.recipes import ChainRecipe
from snowbridge_py.monitoring.tally import Tally
from snowbridge_py.plugin import MIB, Messages, Sweep, Sweeper, Transform
from snowbridge_py.snowplow.event import NATIVE_LAYOUT
from snowbridge_py.snowplow.formats import native_writer

# A batch past this size would hold up the event loop, and one of its events could grow past a message's limit.
_MOST_BYTES = 2 * MIB


class Sweeps:
    def __init__(self, sweeps: list[Sweep]) -> None:
        self._sweeps, self._format = sweeps, sweeps[-1].writes or "tsv"
        self._writer = None if self._format == "tsv" else native_writer(self._format)

    @classmethod
    def of(cls, recipe: ChainRecipe, steps: Sequence[Transform[Any]]) -> "Sweeps | None":
        sweeps = [sweep for step in steps if isinstance(step, Sweeper) and (sweep := step.sweep())]
        has_only_shared_sweeps = 0 < len(sweeps) == len(steps) and all(step.route is None for step in recipe.steps)
        changes_early = any(sweep.writes not in (None, "tsv") for sweep in sweeps[:-1])
        return cls(sweeps) if NATIVE_LAYOUT and has_only_shared_sweeps and not changes_early else None

    def run(self, read: Messages) -> Result | None:
        assert NATIVE_LAYOUT
        if len(read.lines) > _MOST_BYTES:
            return None
        result, kept = Result(), list(range(len(read)))
        for number, sweep in enumerate(self._sweeps, 1):
            given, started = len(kept), time.perf_counter()
            lines, sizes = read.lines, read.sizes
            if given < len(read):
                lines, sizes = read.lines_at(kept), list(map(sizes.__getitem__, kept))
            if self._writer and number == len(self._sweeps):
                if (written := self._writer.batch(lines, sizes)) is None:
                    return None
                result.shared.lines, result.shared.sizes = written
            elif (texts := NATIVE_LAYOUT.texts(lines, sizes, sweep.column.index if sweep.column else 0)) is None:
                return None
            elif sweep.column:
                are_kept = list(map(sweep.keeps, texts))
                result.filtered.origins += compress(kept, map(not_, are_kept))
                kept = list(compress(kept, are_kept))
            tally = Tally(given, len(kept), given - len(kept), seconds=time.perf_counter() - started)
            result.reports.append(StepReport(tally))
        result.shared.origins, result.shared.format = kept, self._format
        result.filtered.origins.sort()
        if any(read.extras):
            for output in (result.shared, result.filtered):
                output.extras = list(map(read.extras.__getitem__, output.origins))
        return result
