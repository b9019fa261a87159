"""Runs the steps over one batch. Synchronous; lives in a worker."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from snowbridge_py.engine.wire import Parcel, Place, Request, Result, extras_of
from snowbridge_py.monitoring.counters import Tally
from snowbridge_py.plugin import FILTERED, Ended, Failure, Message, RetryLaterError, StepOutcome, Transform
from snowbridge_py.plugin.outcomes import BYTES_PER_PIECE, MAX_YIELD_BYTES
from snowbridge_py.support.errors import describe_safely

_TOO_MUCH = Failure.in_step("transformation output is too large", f"one message may yield {MAX_YIELD_BYTES} bytes")


def run_chain(steps: Sequence[Transform[Any]], request: Request, announce: Callable[[Place], None]) -> Result:
    """Raises RetryLaterError if a step does."""
    run = _Run(request)
    tallies = [Tally() for _ in steps]
    at_once = max(step.messages_at_once for step in steps)
    for start in range(0, len(request.data), at_once):
        live = run.messages(start, start + at_once)
        for index, step in enumerate(steps):
            started = time.perf_counter()
            if request.careful:
                outcomes = _apply_carefully(step, index, live, dict(request.condemned), announce)
            else:
                outcomes = _apply(step, live)
            tallies[index].seconds += time.perf_counter() - started
            live = run.survivors(step, index + 1, live, outcomes, tallies[index])
        run.pack(live, run.result.kept)
    for step, tally in zip(steps, tallies, strict=True):
        run.result.reports.append((tally, dict(step.counters), step.take_report()))
        step.counters.clear()
    return run.result


class _Run:
    """Inside the chain, a message's receipt is the index of the input that it was made from."""

    def __init__(self, request: Request) -> None:
        self.result = Result(Parcel(), Parcel(), Parcel())
        self._inputs = request.data
        self._extras = request.extras
        self._yielded = list(map(len, request.data))

    def messages(self, start: int, stop: int) -> list[Message]:
        return [
            Message(data, 0, 0, origin, key=extras.key, headers=extras.headers, attributes=extras.attributes)
            if (extras := self._extras.get(origin))
            else Message(data, 0, 0, origin)
            for origin, data in enumerate(self._inputs[start:stop], start)
        ]

    def pack(self, messages: list[Message], parcel: Parcel) -> None:
        inputs = self._inputs
        parcel.extras |= extras_of(messages, len(parcel.origins))
        parcel.formats |= {message.format for message in messages}
        parcel.origins += [message.receipt for message in messages]
        parcel.data += [None if message.data == inputs[message.receipt] else message.data for message in messages]

    def survivors(
        self, step: Transform[Any], number: int, given: list[Message], outcomes: list[StepOutcome], tally: Tally
    ) -> list[Message]:
        """What goes on to the next step. The others end here, as they were given to this one."""
        live: list[Message] = []
        filtered: list[Message] = []

        def end(message: Message, outcome: StepOutcome) -> None:
            if outcome is FILTERED or outcome == []:
                filtered.append(message)
            else:
                failure = outcome if isinstance(outcome, Failure) else step.crash_failure("the step gave no outcome")
                tally.failed += 1
                self.result.failures.append(replace(failure, step=number))
                self.pack([message], self.result.failed)

        for message, outcome in zip(given, outcomes, strict=True):
            if isinstance(outcome, Message):
                if outcome.data is not message.data and not self._may_become(message, len(outcome.data)):
                    end(message, _TOO_MUCH)
                elif outcome.receipt is message.receipt:
                    live.append(outcome)
                else:  # built from scratch
                    live.append(replace(outcome, receipt=message.receipt, original=message.original))
            elif not (isinstance(outcome, list) and outcome):
                end(message, outcome)
            elif not self._may_become(message, sum(len(piece.data) + BYTES_PER_PIECE for piece in outcome)):
                end(message, _TOO_MUCH)
            else:
                for piece in outcome:
                    if isinstance(piece, Ended):
                        end(replace(piece.message, receipt=message.receipt, original=piece.data), piece.outcome)
                    else:
                        live.append(replace(piece, receipt=message.receipt, original=piece.data))
        if filtered:
            self.pack(filtered, self.result.filtered)
        tally.given += len(given)
        tally.kept += len(live)
        tally.filtered += len(filtered)
        return live

    def _may_become(self, message: Message, size: int) -> bool:
        total: int = self._yielded[message.receipt] - len(message.data) + size
        if total <= MAX_YIELD_BYTES:
            self._yielded[message.receipt] = total
        return total <= MAX_YIELD_BYTES


def _apply(step: Transform[Any], messages: list[Message]) -> list[StepOutcome]:
    if not messages:
        return []
    counted = step.counters.copy()
    try:
        return step.apply_batch(messages)
    except RetryLaterError:
        raise
    except Exception as error:
        if len(messages) == 1:
            return [step.crash_failure(describe_safely(error))]
    step.counters = counted
    return [outcome for message in messages for outcome in _apply(step, [message])]


def _apply_carefully(
    step: Transform[Any],
    index: int,
    messages: list[Message],
    condemned: Mapping[Place, str],
    announce: Callable[[Place], None],
) -> list[StepOutcome]:
    outcomes: list[StepOutcome] = []
    for number, message in enumerate(messages):
        if cause := condemned.get((index, number)):
            outcomes.append(step.crash_failure(cause))
        else:
            announce((index, number))
            outcomes += _apply(step, [message])
    return outcomes
