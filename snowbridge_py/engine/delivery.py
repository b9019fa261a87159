"""One batch in its write slot: the retries, and the search for a message that makes the target refuse it.

A batch that is refused twice is either in an outage or holds a bad message. So each later retry sends one message
alone, which costs an outage no more requests. Once a write is accepted, the target is known to be up, and the batch is
halved without waiting. A message that is refused alone goes to the destination's suspects.
"""

import asyncio
from collections import Counter, deque
from typing import TYPE_CHECKING

from snowbridge_py.engine.batcher import Write
from snowbridge_py.engine.suspects import WITNESSES, Suspect, Suspects, is_refusal
from snowbridge_py.engine.tracking import length_of, one_by_one
from snowbridge_py.monitoring.status import BatchStatus
from snowbridge_py.plugin import FatalError, Retry
from snowbridge_py.plugin.outcomes import RetryClass

if TYPE_CHECKING:
    from snowbridge_py.engine.destination import Destination, Retries

_REFUSALS_BEFORE_SEARCH = 2
# However few attempts the config allows.
_FEWEST_PROBES = 3
# Multiples of it fall far apart, so that a run of bad messages cannot take every probe.
_GOLDEN_RATIO = 0.618


class Delivery:
    def __init__(self, destination: "Destination", write: Write, number: int) -> None:
        self._destination, self._number = destination, number
        # What is left to write, in order. After a failed write, each batch in a group is a single message.
        self._groups = deque([write])
        self._status = BatchStatus()
        self._failed_writes: Counter[RetryClass] = Counter()
        self._refusals = self._probes = self._refusals_without_wait = 0
        # By the id of a message: those refused since the last accepted write, and how often that has happened.
        self._refused: set[int] = set()
        self._strikes: Counter[int] = Counter()
        self._set_aside: list[tuple[Suspect, int]] = []
        # The number of the last refused write, and those of its messages that have not been accepted since.
        self._refused_at = 0
        self._unexplained: set[int] = set()

    @property
    def _is_searching(self) -> bool:
        return self._refusals >= _REFUSALS_BEFORE_SEARCH

    @property
    def _left(self) -> int:
        return sum(map(length_of, self._groups))

    async def run(self) -> None:
        destination, suspects = self._destination, self._destination.suspects
        destination.status.batches.add(self._status)
        try:
            while self._groups and not destination.is_broken:
                if not (retries := await self._write_next()):
                    self._saw_target_up()
                elif suspects and all(is_refusal(retry) for _, retry in retries):
                    if not self._rejects_known(retries, suspects):
                        await self._after_refusal(retries, suspects)
                else:
                    await self._after_failure(retries)
        except FatalError as error:
            destination.fail(error)
        finally:
            for group in self._groups:
                destination.give_up(group, self._number)
        if len(self._set_aside) == 1 and not self._groups:  # so it alone explains the refusals that it was part of
            suspect, strikes = self._set_aside[0]
            suspect.strikes_in_company = strikes
        destination.status.batches.remove(self._status)
        self._not_in_doubt()

    async def _write_next(self) -> "Retries":
        suspects = self._destination.suspects
        is_plain_retry = self._refusals and not self._is_searching
        if suspects and suspects.need_witnesses and not is_plain_retry:
            # The last few messages of the whole queue are kept back, so keeping them changes no order.
            if (spare := self._left + self._destination.queued - WITNESSES) > 0:
                self._split_first(spare)
            elif suspects.count or not self._is_searching:
                async with suspects.witness_turn(self) as is_witness:
                    if is_witness:
                        self._split_first(1)
                    return await self._write_first()
        return await self._write_first()

    async def _write_first(self) -> "Retries":
        retries = await self._destination.write(self._groups[0], self._status)
        written = self._groups.popleft()
        if retries:
            self._groups.appendleft([single for single, _ in retries])
        elif self._unexplained and (suspects := self._destination.suspects):
            self._unexplained.difference_update(map(id, written))
            if not self._unexplained:
                suspects.saw_recovery(self._refused_at)
        return retries

    async def _after_failure(self, retries: "Retries") -> None:
        """A timeout, a lost connection, a throttle or a setup error says nothing about the messages."""
        self._not_in_doubt()
        longest = {retry.retry_class: retry for _, retry in sorted(retries, key=lambda pair: pair[1].after_seconds)}
        waits = {kind: self._destination.count_failed_write(one, self._failed_writes) for kind, one in longest.items()}
        if spent := [pair for pair in retries if waits[pair[1].retry_class] is None]:
            self._destination.end_attempts(spent, self._failed_writes)
            self._groups.popleft()
            if rest := [single for single, retry in retries if waits[retry.retry_class] is not None]:
                self._groups.appendleft(rest)
        await self._wait(max(wait or 0 for wait in waits.values()))

    def _rejects_known(self, retries: "Retries", suspects: Suspects) -> bool:
        if known := [(single, retry.failure) for single, retry in retries if suspects.is_known(single)]:
            self._groups.popleft()
            if rest := [single for single, _ in retries if not suspects.is_known(single)]:
                self._groups.appendleft(rest)
            self._destination.reject(known)
        return bool(known)

    async def _after_refusal(self, retries: "Retries", suspects: Suspects) -> None:
        destination, retry, is_alone = self._destination, retries[0][1], len(retries) == 1
        suspects.in_doubt.add(self)
        self._refusals += 1
        self._refused_at, self._unexplained = destination.writes_started, {id(single) for single, _ in retries}
        self._refused |= self._unexplained
        if self._refusals_without_wait:
            self._refusals_without_wait -= 1
            if is_alone:
                self._set_first_aside(retry, suspects)
            else:
                self._split_first(len(retries) // 2)
            return
        refused_at, wait = destination.writes_started, destination.count_failed_write(retry, self._failed_writes)
        if wait is None and (self._left == 1 or self._probes >= _FEWEST_PROBES):
            self._end_attempts(retry, suspects)
            return
        if is_alone and self._is_searching and suspects.have_room_for(1):
            self._set_first_aside(retry, suspects)
            is_alone = False
        # With no end to its attempts, bad messages could hold every slot for ever. They leave ever more slowly.
        overflows = is_alone and self._is_searching and destination.schedules["transient"].writes is None
        if self._groups:
            await self._wait(max(wait or 0, suspects.overflow_seconds() if overflows else 0))
        if self._is_searching and destination.last_accepted_write > refused_at:
            self._saw_target_up()
            return
        if overflows:
            self._set_first_aside(retry, suspects)
        if self._is_searching and self._groups:
            self._put_a_probe_first()

    def _end_attempts(self, retry: Retry, suspects: Suspects) -> None:
        """A few messages that are refused may all be bad. Many are an outage."""
        singles = [single for group in self._groups for single in one_by_one(group)]
        if self._destination.schedules["transient"].invalid_after_max or not suspects.have_room_for(len(singles)):
            self._destination.end_attempts([(single, retry) for single in singles], self._failed_writes)
            self._groups.clear()
            return
        self._groups = deque([single] for single in singles)
        while self._groups:
            self._set_first_aside(retry, suspects)

    def _saw_target_up(self) -> None:
        if self._is_searching:
            self._failed_writes.clear()
            self._strikes.update(self._refused)
            self._refused.clear()
            self._probes, self._refusals_without_wait = 0, self._left.bit_length() + 1  # enough to reach one message
        else:
            self._refusals = 0
            self._not_in_doubt()

    def _split_first(self, length: int) -> None:
        if length < length_of(self._groups[0]):
            singles = one_by_one(self._groups.popleft())
            self._groups.extendleft([singles[length:], singles[:length]])

    def _put_a_probe_first(self) -> None:
        singles = [single for group in self._groups for single in one_by_one(group)]
        probe = singles.pop(int(self._probes * _GOLDEN_RATIO % 1 * len(singles)))
        self._groups = deque(filter(None, [[probe], singles]))
        self._probes += 1

    def _set_first_aside(self, retry: Retry, suspects: Suspects) -> None:
        (single,) = self._groups.popleft()
        suspect = suspects.add(single, retry, self._failed_writes["transient"], self._status)
        self._set_aside.append((suspect, self._strikes[id(single)]))

    def _not_in_doubt(self) -> None:
        if (suspects := self._destination.suspects) and self in suspects.in_doubt:
            suspects.in_doubt.remove(self)
            self._destination.changes.notify()

    async def _wait(self, seconds: float) -> None:
        clock = asyncio.get_running_loop().time
        end = clock() + seconds
        while not self._destination.is_broken and clock() < end:
            await self._destination.changes.next(end - clock())
