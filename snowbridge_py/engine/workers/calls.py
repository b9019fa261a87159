"""Calls the steps for one batch, so that a crash or a hang can be pinned on a step and a message."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from snowbridge_py.engine.workers.frames import Request
from snowbridge_py.engine.workers.recipes import StepRecipe
from snowbridge_py.monitoring.tally import Tally
from snowbridge_py.plugin import Failure, Message, RetryLater, StepOutcome, Transform
from snowbridge_py.support.errors import RetryLaterError, StopRunError, describe_safely
from snowbridge_py.support.progress import BEATS, MESSAGE, STEP, progress
from snowbridge_py.support.time_limit import TIMED_OUT


class BatchBrokeError(Exception):
    pass


class Calls:
    def __init__(
        self, steps: Sequence[Transform[Any]], recipes: Sequence[StepRecipe], tallies: Sequence[Tally], request: Request
    ) -> None:
        self._steps, self._recipes, self._tallies, self._request = steps, recipes, tallies, request
        self._calls: Counter[int] = Counter()

    def apply(self, index: int, messages: list[Message]) -> list[StepOutcome]:
        cells, started = progress.cells, time.perf_counter()
        cells[STEP] = index
        cells[BEATS] += 1
        outcomes = self._apply_one_by_one(index, messages) if self._request.one_by_one else self._call(index, messages)
        self._tallies[index].seconds += time.perf_counter() - started
        return outcomes

    def _apply_one_by_one(self, index: int, messages: list[Message]) -> list[StepOutcome]:
        fatal_calls = dict(self._request.fatal_calls)
        outcomes: list[StepOutcome] = []
        for message in messages:
            progress.cells[MESSAGE] = number = self._calls[index]
            progress.cells[BEATS] += 1
            cause = fatal_calls.get((index, number))
            outcomes += [crash_failure(self._recipes[index], cause)] if cause else self._call(index, [message])
            if isinstance(outcomes[-1], RetryLater):  # A call must have the same number in every worker.
                return outcomes + outcomes[-1:] * (len(messages) - len(outcomes))
            self._calls[index] += 1
        return outcomes

    def _call(self, index: int, messages: Sequence[Message]) -> list[StepOutcome]:
        """No message is given to the step again after an error, since a step may remember what it has seen."""
        step = self._steps[index]
        counted = step.counters.copy() if type(step).apply_batch is not Transform.apply_batch else None
        try:
            if len(outcomes := list(step.apply_batch(messages[:]))) != len(messages):
                raise ValueError
        except RetryLaterError as error:
            if counted is not None:  # The step gets the messages again, and must not count them twice.
                step.counters &= counted
            return [RetryLater(str(error))] * len(messages)
        except StopRunError as error:
            raise StopRunError(f"Step {self._recipes[index].number}: {error}") from None
        except Exception as error:
            if len(messages) > 1:
                raise BatchBrokeError(describe_safely(error)) from None
            return [crash_failure(self._recipes[index], describe_safely(error))]
        return outcomes


def crash_failure(step: StepRecipe, cause: str) -> Failure:
    own_words = step.handling.timeout_cause if cause == TIMED_OUT else None
    return Failure.in_step(step.handling.crash_description, own_words or cause)
