"""What a target's answers prove about a message.

A witness is an accepted write that began after something went wrong, and so shows that the target was up. A message has
a strike for its first failure, and another for each failure that follows a newly accepted write. An outage accepts
nothing, so it adds no strikes, however long it lasts.
"""

import math
from typing import Any

from snowbridge_py.engine.delivery.parts import Moment, Part

# Chance is ruled out when it would give a message's strikes less often than this.
_NEGLIGIBLE = 1e-9
_STRIKES_TO_SINGLE_OUT = 4
# For this long, the last refused message is a precedent for the next, whether it proved good or bad.
_MEMORY_SECONDS = 600
# Without a precedent, this many refusals must show that the target does not refuse at random.
_REFUSALS_WITHOUT_PRECEDENT = 15
# Each bad message makes more wrong writes in a row plausible, and each accepted write lets that allowance fade.
_WRONG_FOR_EACH_BAD, _FADE = 3, 0.9
# After a refusal that no message explains, writes shrink at once. They grow again slowly, in case the limit has gone.
_SHRINK, _GROW = 0.75, 1.002


class Evidence:
    def __init__(self) -> None:
        # Writes are numbered as they begin, so that "accepted after that went wrong" is a comparison.
        self._begun = self.accepted = self._newest_accepted = self._fresh_witness = 0
        self._trusts_refusals_from = self._has_precedent_until = -math.inf
        self.plausibly_wrong = 0.0
        # A write failed by chance if all its messages have been accepted since.
        self._failed_by_chance = 0
        self.most_messages = math.inf

    def begin(self, part: Part[Any], now: float) -> None:
        self._begun += 1
        part.written = self._moment(now)
        part.is_second_opinion = self._has_refusal_and_witness(part)

    def accept(self, part: Part[Any], count: int, now: float) -> None:
        """Note that `count` messages of the part's write were accepted."""
        self.accepted += 1
        self._newest_accepted = max(self._newest_accepted, part.written.begun)
        self._fresh_witness = self._newest_accepted
        self.most_messages *= _GROW
        self.plausibly_wrong *= _FADE
        ancestor: Part[Any] | None = part
        while ancestor:
            ancestor.unaccepted -= count
            if not ancestor.unaccepted and ancestor.failures:
                self._acquit(ancestor, now)
            ancestor = ancestor.parent

    def blame(self, part: Part[Any], now: float, *, is_refusal: bool) -> None:
        """Note an answer of the target that may be about one of the part's messages."""
        if not part.failures_with_parents:
            part.first_wrong = self._moment(now)
        part.failures, part.failures_with_parents = part.failures + 1, part.failures_with_parents + 1
        is_strike = part.written.accepted > part.accepted_before_last_failure
        part.strikes += is_strike
        part.failures_since_strike = 0 if is_strike else part.failures_since_strike + 1
        part.accepted_before_last_failure = part.written.accepted
        part.was_refused |= is_refusal
        part.refused_since = (part.refused_since or self._begun) if is_refusal else None
        if self.has_witness(part):
            part.suspected_since = min(part.suspected_since, now)

    def excuse(self, part: Part[Any], now: float) -> None:
        """Note a write that went wrong in a way that says nothing of its messages."""
        part.refused_since = None
        if not part.first_wrong.begun:
            part.first_wrong = self._moment(now)

    def pause(self) -> None:
        """Forget the latest witness when a slot waits, since an outage may begin before a refused message is tried."""
        self._fresh_witness = 0

    def has_witness(self, part: Part[Any]) -> bool:
        return self._newest_accepted > part.first_wrong.begun

    def is_refused_on_trust(self, part: Part[Any], now: float) -> bool:
        return part.refused_since is not None and now >= self._trusts_refusals_from

    def confirms_refusal(self, part: Part[Any], now: float) -> bool:
        """Whether a lone message is proved bad by its refusals. A proved message is a precedent for the next."""
        is_steady = now < self._has_precedent_until or part.failures >= _REFUSALS_WITHOUT_PRECEDENT
        if not (part.is_second_opinion and is_steady and self.is_refused_on_trust(part, now)):
            return False
        self._has_precedent_until = now + _MEMORY_SECONDS
        self.plausibly_wrong += _WRONG_FOR_EACH_BAD
        return True

    def is_beyond_chance(self, part: Part[Any]) -> bool:
        """Only writes since the message first went wrong count, because a target can turn unreliable at any time."""
        failed = self._failed_by_chance - part.first_wrong.failed_by_chance
        chance = (failed + 1) / (failed + self.accepted - part.first_wrong.accepted + 2)
        return chance ** _strikes(part) < _NEGLIGIBLE

    def is_singled_out(self, part: Part[Any]) -> bool:
        is_reliable = self._failed_by_chance == part.first_wrong.failed_by_chance
        return is_reliable and _strikes(part) >= _STRIKES_TO_SINGLE_OUT

    def _has_refusal_and_witness(self, part: Part[Any]) -> bool:
        """The refusal must be the message's own, or an outage during a halving would fail the whole batch."""
        for earlier in part.history():
            if earlier.failures and earlier.refused_since is None:
                return False
            if earlier.refused_since and self._fresh_witness > earlier.refused_since:
                return True
        return False

    def _acquit(self, part: Part[Any], now: float) -> None:
        self._failed_by_chance += part.failures
        if part.was_refused:  # The target may have begun to refuse at random.
            self._has_precedent_until = -math.inf
        if part.was_refused and len(part) == 1:
            self._trusts_refusals_from = now + _MEMORY_SECONDS
        elif part.was_refused and now >= self._trusts_refusals_from:
            self.most_messages = min(self.most_messages, len(part) * _SHRINK)

    def _moment(self, now: float) -> Moment:
        return Moment(now, self._begun, self.accepted, self._failed_by_chance)


def _strikes(part: Part[Any]) -> int:
    return sum([one.strikes for one in part.history()])
