"""Makes one attempt to write, and turns whatever the target's code does into outcomes."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from snowbridge_py.connectors.packing_settings import StreamTargetSettings
from snowbridge_py.engine.delivery.reports import WriteReports
from snowbridge_py.engine.workers.encoder_calls import EncoderCalls
from snowbridge_py.plan.second_look import SecondLook
from snowbridge_py.plugin import (
    ACCEPTED,
    UNSENT,
    EncodingTarget,
    Failure,
    FatalError,
    Messages,
    Oversized,
    Refused,
    Retry,
    RetryLaterError,
    Target,
    Window,
    WriteOutcome,
)
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.support.logs import log
from snowbridge_py.support.pace import Pace

# This outcome ends a message without a failure record, and says nothing about the target.
LISTED_MEANWHILE = Failure.at_target("its person has been put on a list to suppress")


class Prepared:
    """The messages of one write that the encoder has passed, with the encoder's data."""

    def __init__(self, given: Messages) -> None:
        self.messages = given
        self._positions: Sequence[int] = range(len(given))
        self.encoded: list[Any] = []
        self._stopped: dict[int, WriteOutcome] = {}

    def stop(self, outcomes: Mapping[int, WriteOutcome]) -> None:
        """Takes the messages at these positions of `messages` out of the write."""
        if outcomes:
            self._stopped |= {self._positions[at]: outcome for at, outcome in outcomes.items()}
            kept = [at for at in range(len(self.messages)) if at not in outcomes]
            self.messages, self._positions = self.messages.only(kept), [self._positions[at] for at in kept]

    def all_outcomes(self, own: Sequence[WriteOutcome]) -> Sequence[WriteOutcome]:
        """Merge the encoder's outcomes with the target's own. Raises FatalError if the target broke its contract."""
        if len(own) != len(self.messages):
            raise FatalError(f"it gave {len(own)} outcomes for {len(self.messages)} messages")
        if own.count(ACCEPTED) < len(own):
            for outcome in own:
                if not (outcome is ACCEPTED or isinstance(outcome, Retry | Refused | Failure | Oversized)):
                    raise FatalError(f"it gave an outcome of type {type(outcome).__name__}")
        if not self._stopped:
            return own
        rest = iter(own)
        return [self._stopped.get(at) or next(rest) for at in range(len(own) + len(self._stopped))]


class Attempts:
    """Each method raises FatalError if the run must stop."""

    def __init__(
        self,
        target: Target[Any],
        encoder: EncoderCalls | None,
        reports: WriteReports,
        second_look: Callable[[], SecondLook],
    ) -> None:
        self._second_look = second_look
        self._target, self._encoder, self._reports = target, encoder, reports
        self._pace = Pace(target.settings.max_requests_per_second)

    def hold(self, is_held: bool) -> None:
        """While the destination is held, a write that waits for a turn ends at once."""
        for pace in filter(None, (self._pace, self._target.pace)):
            pace.set_closed(is_held)

    async def prepare(self, messages: Messages) -> Prepared:
        prepared = Prepared(messages)
        try:
            prepared.stop(dict.fromkeys(await self._listed_meanwhile(messages), LISTED_MEANWHILE))
            if self._encoder and prepared.messages:
                with self._reports.attempt(is_a_request=False):
                    prepared.encoded, failures = await self._encoder.encode(prepared.messages)
                prepared.stop(failures)
        except RetryLaterError as error:
            waiting = Retry(Failure.at_target(str(error)), uses_an_attempt=False)
            prepared.stop(dict.fromkeys(range(len(prepared.messages)), waiting))
        return prepared

    async def _listed_meanwhile(self, messages: Messages) -> list[int]:
        """A message can wait for days in a buffer or for a retry. Only one that is older than a list costs anything."""
        if not (look := self._second_look()):
            return []
        # A filtered message has only the time at which it was read.
        checked_ns = messages.transformed_ns if all(messages.transformed_ns) else messages.read_ns
        if min(checked_ns) >= (renewed_ns := look.renewed_ns()):
            return []
        waited = [(at, data) for at, data in enumerate(messages.data()) if checked_ns[at] < renewed_ns]
        return await asyncio.to_thread(lambda: [at for at, data in waited if look.is_listed(data)])

    async def write(self, prepared: Prepared) -> Sequence[WriteOutcome]:
        if not (messages := prepared.messages):
            return prepared.all_outcomes([])
        if not await self._pace.turn():
            return prepared.all_outcomes([UNSENT] * len(messages))
        try:
            with self._reports.attempt():
                if isinstance(self._target, EncodingTarget):
                    outcomes = await self._target.write_encoded(messages, prepared.encoded)
                elif isinstance(settings := self._target.settings, StreamTargetSettings) and settings.packing:
                    from snowbridge_py.engine.delivery.packing import write_packed  # Most runs never need it.

                    outcomes = await write_packed(self._target, messages, settings.packing)
                else:
                    outcomes = await self._target.write(messages)
        except Exception as error:
            outcomes = [_retry_after(error)] * len(messages)
        self._reports.take_changed_values(self._target.changed_values)
        return prepared.all_outcomes(outcomes)

    async def fill(self, window: Window, prepared: Prepared) -> Sequence[WriteOutcome]:
        try:
            outcomes = await window.take(prepared.messages, prepared.encoded)
        except Exception as error:  # A retry is unsafe, since nobody can say what the window holds now.
            raise FatalError(describe_safely(error)) from None
        return prepared.all_outcomes(outcomes)

    async def store(self, window: Window) -> WriteOutcome:
        try:
            with self._reports.attempt():
                retry = await window.store()
        except Exception as error:
            return _retry_after(error)
        if retry is not None and not isinstance(retry, Retry):
            raise FatalError(f"its window gave an outcome of type {type(retry).__name__}")
        return retry or ACCEPTED


def _retry_after(error: Exception) -> Retry:
    if isinstance(error, FatalError):
        log.error("Fatal write error detected", extra={"fields": {"error": error}}, exc_info=error)
        raise error
    return Retry(Failure.at_target(describe_safely(error)))
