"""Takes the outcomes of a target's writes, and says what to write next, when, and which messages have failed.

The triage has no I/O and no clock, so a test can run many histories. docs/guarantees.md tells its rules to users.
"""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice, repeat
from typing import Generic

from snowbridge_py.engine.delivery.evidence import Evidence
from snowbridge_py.engine.delivery.parts import M, Part, Waiting
from snowbridge_py.engine.delivery.retries import Schedule, Schedules
from snowbridge_py.plugin import ACCEPTED, Failure, Oversized, Refused, Retry, WriteOutcome
from snowbridge_py.plugin.outcomes import RetryClass, is_unsent, reason_of
from snowbridge_py.support.waits import wait_for_a_service

# After this many writes in a row have gone wrong, the target gets one request for each wait, a probe.
_WRONG_BEFORE_PROBING = 20
# Multiples of the golden ratio fall far apart, so runs of bad messages cannot take every probe.
_GOLDEN_RATIO = 0.618
# If the traffic stops and nothing else goes wrong, this many failures replace a singled-out message's missing strikes.
_FAILURES_WITHOUT_TRAFFIC = 30
_MOST_PARKED_AT_A_QUICK_PACE = 20


@dataclass(slots=True)
class Settled(Generic[M]):
    """The consequences of one write, apart from the messages that the write stored."""

    failed: list[tuple[M, Failure | Oversized]] = field(default_factory=list)
    # When the attempts are used up, `spent_writes` is the number of writes that failed.
    spent_writes: int = 0
    must_stop: bool = False
    blames_target: bool = False

    def gives_up_after(self, failed_writes: int, schedule: Schedule) -> bool:
        """Notes if the attempts are used up, and returns whether the messages then fail instead of stopping the run."""
        if failed_writes < schedule.writes:
            return False
        self.spent_writes = failed_writes
        self.must_stop |= not schedule.invalid_after_max
        return schedule.invalid_after_max


@dataclass(slots=True)
class _Streak:
    """A streak records what has gone wrong since a write was last accepted."""

    wrong: int = 0
    failed_probes: int = 0
    attempts: dict[RetryClass, int] = field(default_factory=dict)
    # Parked messages have a pace of their own, so that they do not delay a probe with a new message.
    probe_at: float = -math.inf
    retest_at: float = -math.inf
    is_probe_under_way: bool = False


class Triage(Generic[M]):
    def __init__(
        self,
        schedules: Schedules,
        slots: int,
        deadline_of: Callable[[Collection[M]], float],
        *,
        searches: bool = True,
        fit_one_write: Callable[[Collection[M]], bool] = lambda _: False,
    ) -> None:
        """`deadline_of` says when the sender of the last of some messages is about to give up.

        Where messages cannot fail, `searches` is false, since a bad message that is found would only keep a write slot.
        """
        self.schedules, self._slots, self._deadline_of, self._searches = schedules, slots, deadline_of, searches
        self.evidence, self.waiting, self._streak = Evidence(), Waiting[M](), _Streak()
        self.writing: set[Part[M]] = set()
        # For each outcome that lets others pass, this has the part that was last set aside for it.
        self._last_set_aside: dict[Retry, Part[M]] = {}
        self._fit_one_write = fit_one_write
        self._arrived, self._latest_deadline_met = 0, -math.inf
        self._input_has_ended = self._has_had_last_call = self._is_turn_of_retests = False

    @property
    def is_probing(self) -> bool:
        return self._streak.wrong >= _WRONG_BEFORE_PROBING + int(self.evidence.plausibly_wrong)

    @property
    def is_retrying(self) -> bool:
        """Whether messages other than parked ones wait because writes go wrong."""
        return bool(self.waiting.held or self.waiting.resting or (self.is_probing and self.waiting.queue))

    @property
    def has_only_parked(self) -> bool:
        return not (self.waiting.queue or self.is_retrying) and self.writing <= self.waiting.parked.keys()

    @property
    def has_only_parked_or_set_aside(self) -> bool:
        waiting = self.waiting
        is_busy = waiting.queue or waiting.held or not self.writing <= waiting.parked.keys()
        return not is_busy and all(part.is_set_aside for part in waiting.resting)

    @property
    def has_parked_without_a_witness(self) -> bool:
        return not all(map(self._has_witness, self.waiting.parked))

    @property
    def troubled_since(self) -> float | None:
        oldest = [*self.waiting.held, *islice(self.waiting.parked, 1), *self._still_aside().values()]
        return min((part.first_wrong.time for part in oldest), default=None)

    def wants_more(self, now: float) -> bool:
        """Whether to `add` a batch before asking for the next write. A probe is chosen among all that waits."""
        return self._has_free_slot() and (self._may_probe(now) if self.is_probing else not self.waiting.queue)

    def add(self, messages: Collection[M]) -> None:
        self._arrived += len(messages)
        self.waiting.enqueue(Part(messages, range(self._arrived - len(messages), self._arrived)))

    def end_input(self) -> None:
        """Note that nothing more will be added, so that only the present messages can give more evidence."""
        self._input_has_ended = True

    def next_write(self, now: float) -> Part[M] | None:
        self.waiting.wake(now)
        if not self._has_had_last_call and self._is_last():
            self._has_had_last_call = True
            if self.evidence.accepted:
                self.waiting.wake_for_a_witness()
        if len(self.writing) < self._slots and (part := self._probe(now) if self.is_probing else self._choose(now)):
            self.writing.add(part)
            part.is_set_aside = False
            self.evidence.begin(part, now)
            return part
        return None

    def next_time(self, now: float) -> float:
        """Return when to call `next_write` again, if it gave nothing and no write ends sooner."""
        times = *self.waiting.wake_times(), self._streak.probe_at, self._streak.retest_at
        return min((time for time in times if time > now), default=math.inf)

    def settle(self, part: Part[M], outcomes: Sequence[WriteOutcome], now: float) -> Settled[M]:
        self.writing.remove(part)
        settled: Settled[M] = Settled()
        if accepted := outcomes.count(ACCEPTED):
            self._accept(part, accepted, now)
        alike: dict[object, list[int]] = {}
        if accepted < len(outcomes):
            for at, outcome in enumerate(outcomes):
                if outcome is not ACCEPTED:
                    alike.setdefault(_kind(outcome), []).append(at)
        if not alike:
            part.messages = ()
        elif len(alike) == 1 and not accepted:
            self._settle_alike(part, outcomes, settled, now)
        else:
            for piece, positions in zip(part.split(alike.values()), alike.values(), strict=True):
                piece.written, piece.attempts = part.written, part.attempts.copy()
                # The other outcomes may explain a refusal, so the refused messages are first written again unsplit.
                if isinstance(outcomes[positions[0]], Refused):
                    self.waiting.enqueue(piece)
                else:
                    self._settle_alike(piece, [outcomes[at] for at in positions], settled, now)
        self._streak.is_probe_under_way = False
        return settled

    def abandon(self, part: Part[M]) -> None:
        """Queue a part again whose write has ended without outcomes."""
        self.writing.remove(part)
        self.waiting.parked.pop(part, None)
        self.waiting.enqueue(part)

    def take_waiting(self) -> list[Part[M]]:
        """Give up all parts that are not being written, in the order of arrival."""
        return [part for part in self.waiting.take_all() if part not in self.writing]

    def take_what_went_wrong(self) -> list[tuple[M, Failure | Oversized]]:
        """Give up the waiting messages for which the target has had an answer. Untried messages stay."""
        parts = self.take_waiting()
        self.waiting.enqueue(*(part for part in parts if not part.reason))
        return [(message, part.reason) for part in parts if part.reason for message in part.messages]

    def _has_free_slot(self) -> bool:
        return len(self.writing) + len(self.waiting.held) < self._slots

    def _may_probe(self, now: float) -> bool:
        return not self.writing and now >= self._streak.probe_at

    def _is_last(self) -> bool:
        return self._input_has_ended and self.has_only_parked

    def _has_witness(self, part: Part[M]) -> bool:
        """A piece inherits its batch's witness, which says nothing of an outage that has begun since."""
        return self.evidence.has_witness(part) and not self.is_probing

    def _choose(self, now: float) -> Part[M] | None:
        waiting = self.waiting
        if (held := waiting.take_held(now)) or not self._has_free_slot():
            return held
        # Parked messages get every other write at most, so that the queue goes on past them.
        self._is_turn_of_retests = not self._is_turn_of_retests
        if self._slots == 1 and waiting.retests and waiting.queue:  # One slot keeps the order where it can.
            self._is_turn_of_retests = waiting.oldest_is_a_retest()
        if waiting.retests and (not waiting.queue or self._is_turn_of_retests):
            return waiting.retests.popleft()
        return waiting.take_queued(self.evidence.most_messages) if waiting.queue else None

    def _probe(self, now: float) -> Part[M] | None:
        waiting, streak = self.waiting, self._streak
        if not self._may_probe(now):
            return None
        if waiting.queue and self._has_free_slot():
            # Every other probe takes the newest message, and the rest are spread over the queue from its middle.
            turn, is_spread = divmod(streak.failed_probes, 2)
            part = waiting.take_one_queued((0.5 + turn * _GOLDEN_RATIO) % 1 if is_spread else 0)
        elif waiting.retests and waiting.retests[0].needs_only_time:
            return waiting.retests.popleft()
        elif waiting.retests and not waiting.held and now >= streak.retest_at:
            part = waiting.retests.popleft()
        elif held := waiting.take_held(now):
            part = held
        else:
            return None
        streak.is_probe_under_way = True
        return part

    def _accept(self, part: Part[M], count: int, now: float) -> None:
        self.evidence.accept(part, count, now)
        if (deadline := self._deadline_of(part.messages)) < math.inf:
            self._latest_deadline_met = max(self._latest_deadline_met, deadline)
        self.waiting.parked.pop(part, None)
        self.waiting.wake_for_a_witness()
        self._streak = _Streak()

    def _fail(self, part: Part[M], outcomes: Iterable[WriteOutcome], settled: Settled[M]) -> None:
        settled.failed += zip(part.messages, map(reason_of, outcomes), strict=False)
        self.waiting.parked.pop(part, None)
        part.messages = ()

    def _settle_alike(self, part: Part[M], outcomes: Sequence[WriteOutcome], settled: Settled[M], now: float) -> None:
        outcome = outcomes[0]
        if is_unsent(outcome):  # These messages have done nothing wrong. They queue behind the slots that others hold.
            self.waiting.parked.pop(part, None)
            self.waiting.enqueue(part)
        elif isinstance(outcome, Retry) and outcome.lets_others_pass and self._slots > 1:
            self._let_others_pass(part, outcome, settled, now)
        elif isinstance(outcome, Retry) and not outcome.uses_an_attempt:
            self.evidence.excuse(part, now)
            part.waits += 1
            settled.blames_target = True
            self._hold(part, now + wait_for_a_service(part.waits))
        elif isinstance(outcome, Retry) or (isinstance(outcome, Refused) and not outcome.is_certain):
            if self._searches and outcome.may_be_about_a_message:
                self._look_for_the_cause(part, outcome, settled, now)
            else:
                self._retry_whole(part, outcomes, settled, now)
        elif isinstance(outcome, Refused) and len(part) > 1:
            self.evidence.blame(part, now, is_refusal=True)
            self.waiting.enqueue(*part.split_evenly(2))
        else:
            self._fail(part, outcomes, settled)

    def _let_others_pass(self, part: Part[M], outcome: Retry, settled: Settled[M], now: float) -> None:
        """The outcome is no sign of an outage, so it takes no slot and does not count towards probing."""
        self.evidence.excuse(part, now)
        settled.blames_target = not self.evidence.has_witness(part)
        if not outcome.uses_an_attempt:
            part.waits += 1
            self._set_aside(part, outcome, now + wait_for_a_service(part.waits))
            return
        schedule = self.schedules[kind := outcome.retry_class]
        count = part.attempts[kind] = part.attempts.get(kind, 0) + 1
        if settled.gives_up_after(count, schedule):
            self._fail(part, repeat(outcome), settled)
        else:
            self._set_aside(part, outcome, now + schedule.wait_after(count, outcome.after_seconds))

    def _set_aside(self, part: Part[M], outcome: Retry, until: float) -> None:
        """Each batch may leave a message behind. Thousands of those, each retried alone, would crowd out the rest."""
        self.waiting.parked.pop(part, None)
        self._last_set_aside = self._still_aside()
        group = self._last_set_aside.get(outcome)
        # An older part does not join a newer group, whose shorter wait would use up its attempts too soon.
        if group and group.first_wrong <= part.first_wrong and self._fit_one_write([*group.messages, *part.messages]):
            group.join(part)
            return
        group = self._last_set_aside[outcome] = Part([], [], first_wrong=part.first_wrong, is_set_aside=True)
        group.join(part)
        self.waiting.rest(group, until)

    def _still_aside(self) -> dict[Retry, Part[M]]:
        return {outcome: part for outcome, part in self._last_set_aside.items() if part in self.waiting.resting}

    def _retry_whole(self, part: Part[M], outcomes: Sequence[WriteOutcome], settled: Settled[M], now: float) -> None:
        """The part keeps its write slot while it waits, so that an overloaded target gets fewer requests."""
        retries = [one for one in outcomes if isinstance(one, Retry)]
        streak, schedule = self._streak, self.schedules[kind := retries[0].retry_class if retries else "transient"]
        self.evidence.excuse(part, now)
        streak.wrong += 1
        # Batches take turns as probes, so they share one count of attempts.
        count = (streak.attempts if streak.is_probe_under_way else part.attempts).get(kind, 0) + 1
        part.attempts[kind], streak.attempts[kind] = count, max(count, streak.attempts.get(kind, 0))
        settled.blames_target = not self.evidence.has_witness(part) or len(self.waiting.held) + 1 >= self._slots
        if settled.gives_up_after(count, schedule):
            self._fail(part, outcomes, settled)
            self._streak = _Streak()
        else:
            asked_seconds = max((retry.after_seconds for retry in retries), default=0)
            self._hold(part, now + schedule.wait_after(count, asked_seconds))
            streak.probe_at = max(streak.probe_at, part.wake_at)

    def _look_for_the_cause(self, part: Part[M], outcome: Retry | Refused, settled: Settled[M], now: float) -> None:
        schedule, is_refusal = self.schedules["transient"], isinstance(outcome, Refused)
        was_parked, deadline = part in self.waiting.parked, self._deadline_of(part.messages)
        self.evidence.blame(part, now, is_refusal=is_refusal)
        part.reason, part.attempts = reason_of(outcome), {}
        if now >= part.next_try_at:
            part.tries += 1
            asked_seconds = outcome.after_seconds if isinstance(outcome, Retry) else 0
            part.next_try_at = now + schedule.wait_after(part.tries, asked_seconds)
        if len(part) == 1 and self._is_bad(part, deadline, now):
            self._fail(part, [outcome], settled)
            return
        settled.blames_target = not self._has_witness(part)
        part.needs_only_time = len(part) == 1 and self._needs_only_time(part, deadline, now)
        if len(part) > 1:  # A bad message makes each half that holds it go wrong, which is no sign of an outage.
            is_expected = self._has_witness(part)
        else:
            is_expected = part.needs_only_time and (was_parked or self._is_singled_out(part))
        if not is_expected:
            self._streak.wrong += 1
        if spent := self._spent_writes(part, was_parked, now):
            settled.spent_writes, settled.must_stop = spent, not schedule.invalid_after_max
        if spent and schedule.invalid_after_max:
            self._fail(part, repeat(outcome), settled)
            if self._streak.is_probe_under_way:
                settled.failed += self.take_what_went_wrong()
                self._streak = _Streak()
            return
        # The second half of a sender's time is left for the halving.
        halfway = (part.first_wrong.time + deadline) / 2
        keeps_order = self._slots == 1 and not is_refusal and not self.is_probing
        if keeps_order and now < min(halfway, part.first_wrong.time + schedule.span_seconds):
            self._hold(part, min(part.next_try_at, halfway))
        elif len(part) == 1:
            self._park(part, deadline, now)
        elif is_refusal or part.failures_with_parents > 1:
            self.waiting.enqueue(*part.split_evenly(2))
        else:
            self.waiting.rest(part, min(part.next_try_at, halfway))

    def _is_bad(self, part: Part[M], deadline: float, now: float) -> bool:
        evidence, span = self.evidence, self.schedules["transient"].span_seconds
        is_refused, has_witness = evidence.is_refused_on_trust(part, now), self._has_witness(part)
        if evidence.confirms_refusal(part, now):
            return True
        # If all other messages were just accepted, no witness can come, and a sender's repeat would double them.
        is_the_only_one = self.has_only_parked and not self.writing and self.waiting.parked.keys() <= {part}
        ends_its_request = is_the_only_one and self._latest_deadline_met >= deadline
        if deadline <= now and (has_witness or ends_its_request):
            return True
        if is_refused and self._is_last():
            return has_witness or (is_the_only_one and evidence.accepted > 0)
        if now < part.suspected_since + span:
            return False
        is_alone_in_failing = self._is_singled_out(part) and part.failures_since_strike >= _FAILURES_WITHOUT_TRAFFIC
        return (has_witness and self._is_last()) or evidence.is_beyond_chance(part) or is_alone_in_failing

    def _is_singled_out(self, part: Part[M]) -> bool:
        # One wrong write may be the message's own, from just before the message was singled out.
        return self._streak.wrong <= 1 and self.evidence.is_singled_out(part)

    def _needs_only_time(self, part: Part[M], deadline: float, now: float) -> bool:
        evidence = self.evidence
        is_urgent = self._has_witness(part) and (deadline < math.inf or self._is_last())
        is_being_confirmed = part.is_second_opinion and evidence.is_refused_on_trust(part, now)
        return is_urgent or is_being_confirmed or evidence.is_beyond_chance(part) or self._is_singled_out(part)

    def _spent_writes(self, part: Part[M], was_parked: bool, now: float) -> int:
        """Parked messages use no attempts, unless a job could then not end, or `invalid_after_max` not apply."""
        schedule, streak = self.schedules["transient"], self._streak
        must_end = schedule.invalid_after_max or (self._is_last() and not self._has_witness(part))
        count = part.tries if must_end and len(part) == 1 else 0
        if streak.is_probe_under_way:
            streak.failed_probes += 1
            streak.retest_at = now + schedule.wait_after(streak.failed_probes)
            if must_end or not was_parked:
                streak.attempts["transient"] = attempts = streak.attempts.get("transient", 0) + 1
                streak.probe_at, count = now + schedule.wait_after(attempts), max(count, attempts)
        return count if count >= (schedule.writes_after_the_input if self._input_has_ended else schedule.writes) else 0

    def _hold(self, part: Part[M], until: float) -> None:
        self.evidence.pause()
        self.waiting.hold(part, until)

    def _park(self, part: Part[M], deadline: float, now: float) -> None:
        evidence, schedule = self.evidence, self.schedules["transient"]
        times = [part.next_try_at, part.suspected_since + schedule.span_seconds, deadline]
        is_proved = evidence.is_beyond_chance(part)
        # Without traffic, only many quick failures can rule out chance. Many messages at that pace are a flood.
        if part.needs_only_time and not is_proved and len(self.waiting.parked) <= _MOST_PARKED_AT_A_QUICK_PACE:
            times.append(now + schedule.delay_seconds)
        is_refused = evidence.is_refused_on_trust(part, now)
        needs_witness = is_refused or not is_proved
        until = min((time for time in times if time > now), default=now)
        if (needs_witness and evidence.accepted > part.written.accepted) or (is_refused and part.is_second_opinion):
            until = now
        self.waiting.park(part, until, or_until_a_witness=needs_witness)


def _kind(outcome: WriteOutcome) -> object:
    if isinstance(outcome, Retry) and outcome.lets_others_pass:
        return outcome
    if isinstance(outcome, Retry):
        return outcome.retry_class, outcome.may_be_about_a_message, outcome.was_sent
    return outcome.is_certain if isinstance(outcome, Refused) else "named"
