"""Sends each message to the target, the filter target or, as a record, the failure target."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import astuple, replace

from snowbridge_py.config.load import Config
from snowbridge_py.engine.destination import Destination, Rejected
from snowbridge_py.engine.ledger import Ledger
from snowbridge_py.engine.results import Sorted
from snowbridge_py.engine.retries import for_failure_target, schedules
from snowbridge_py.monitoring.monitor import Monitor
from snowbridge_py.plugin import Failure, Message, Oversized
from snowbridge_py.plugin.message import Siblings
from snowbridge_py.snowplow.failure_records import (
    A_BAD_ROW,
    A_PIECE,
    AS_READ,
    RESUMED,
    Error,
    FailedMessage,
    TooLarge,
    make_records,
)
from snowbridge_py.support.logs import RareWarnings


class Router:
    def __init__(
        self, config: Config, ledger: Ledger, monitor: Monitor, warnings: RareWarnings, stop: Callable[[str], None]
    ) -> None:
        self.write_error: str | None = None
        self._ledger = ledger
        self._warnings = warnings
        self._stop_run = stop
        self._record_format = config.settings.failure_parser.format
        self._history = AS_READ if config.source.yields_originals else RESUMED
        self._failure_target = config.failure_target
        retries = schedules(config.settings.retry, outlast_outages=config.source.must_stay_up)
        counters, status = monitor.counters, monitor.status
        destination = partial(Destination, ledger, self._stop)
        self._kept = destination(config.target, retries, counters.kept, status.kept, self.fail)
        self._filtered = destination(config.filter_target, retries, counters.filtered, status.filtered, self.fail)
        self._failed = destination(
            config.failure_target, for_failure_target(retries), counters.failed, status.failed, self._give_up
        )
        self.destinations = (self._kept, self._filtered, self._failed)

    def keep(self, messages: Sequence[Message]) -> None:
        self._kept.submit(messages)

    def route(self, read: Sequence[Message], done: Sorted) -> None:
        """Pass on what the chain made of the messages `read`."""
        self._ledger.enter([*done.kept, *done.filtered, *(message for message, _ in done.failed)])
        self._ledger.leave(read)
        self._kept.submit(done.kept)
        self._filtered.submit(done.filtered)
        self.fail(done.failed)

    def fail(self, failed: Sequence[tuple[Message, Failure | Oversized]]) -> None:
        if failed:
            records = [record for message, reason in failed for record in self._records(message, reason)]
            self._ledger.enter(records)
            self._ledger.leave([message for message, _ in failed])
            self._failed.submit(records)

    def _records(self, message: Message, reason: Failure | Oversized) -> list[Message]:
        target = self._failure_target
        # Headers and attributes may be what made the message invalid.
        carrier = replace(message, headers=None, attributes=None, original=None, format="tsv", cause=reason.cause)

        def fits(record: bytes) -> bool:
            return target.size(replace(carrier, data=record)) <= target.limits.max_message_bytes

        failed = FailedMessage(
            data=message.data,
            reason=Error(reason.type, reason.code, reason.text)
            if isinstance(reason, Failure)
            else TooLarge(*astuple(reason)),
            read_ns=message.read_ns,
            original=message.data if message.original is None else message.original,
            history=A_PIECE if message.siblings else self._history,
        )
        if not (isinstance(reason, Failure) and reason.is_record):
            records = make_records(failed, self._record_format, fits)
        elif fits(message.data):
            records = [message.data]
        else:
            too_large = TooLarge(target.limits.max_message_bytes, len(message.data), A_BAD_ROW)
            records = make_records(dataclasses.replace(failed, reason=too_large), self._record_format, fits)
        place = next(iter(target.local_files()), "the failure target")
        if isinstance(reason, Failure) and reason.type == "api":  # without safe mode, each has its own description
            self._warnings.warn(f"Refused messages go to {place}", error=reason.description, code=reason.code)
        else:
            self._warnings.warn(f"Failed messages go to {place}: {_describe(reason)}")
        siblings = message.siblings or Siblings(1)
        siblings.unwritten += len(records) - 1
        return [replace(carrier, data=record, siblings=siblings) for record in records]

    def _give_up(self, refused: Rejected) -> None:
        self._stop(f"the failure target refused a record: {_describe(refused[0][1])}")
        self._ledger.leave([record for record, _ in refused])

    def _stop(self, cause: str) -> None:
        self.write_error = self.write_error or f"Unrecoverable error in router: {cause}"
        self._stop_run(self.write_error)


def _describe(reason: Failure | Oversized) -> str:
    if isinstance(reason, Failure):
        return reason.description
    return reason.cause[1] + (reason.note and f"; {reason.note}")
