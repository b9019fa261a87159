"""Follows the values that rules masked to their copies, and counts those that cannot be followed."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from functools import cached_property, lru_cache

from snowbridge_py.plan.model import Step
from snowbridge_py.privacy.copies import Copies
from snowbridge_py.privacy.fingerprints import FINGERPRINT
from snowbridge_py.privacy.identities import can_have_copies
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.event import Event, Masked
from snowbridge_py.workbench.audit.origin import Origin, plain
from snowbridge_py.workbench.audit.probes import Sighting
from snowbridge_py.workbench.views import TYPED_COLUMNS, IntegerText, differences, view_of_event


class MaskedValues:
    """The values that the rules of a way have masked in one input."""

    def __init__(self) -> None:
        self._followed: set[Masked] = set()
        self._unfollowed: set[Masked] = set()

    def __bool__(self) -> bool:
        return bool(self._followed or self._unfollowed)

    def add(self, step: Step, event: Event) -> None:
        """Takes an event as the step's rules get it."""
        vouched_for = [mask.field for mask in step.effects.masks if mask.is_vouched_for]
        for field in (rule.field for rule in step.effects.rules if rule.masks and rule.field):
            with contextlib.suppress(BadEventError):  # The step itself fails an event that cannot be read.
                for text in field.texts(event):
                    masked = Masked(text, "", field.name, field in vouched_for)
                    is_followed = can_have_copies(field) and _copies_of(masked).replacements
                    (self._followed if is_followed else self._unfollowed).add(masked)

    def copied_in(self, name: str, text: str) -> list[str]:
        """Returns the masked fields whose values the text holds."""
        if not self._followed or name in TYPED_COLUMNS or not _holds(self._all, name, text):
            return []
        return [one.field_name for one in self._followed if _holds(_copies_of(one), name, text)]

    def unfollowed(self, origin: Origin, leaving: Set[str] | None) -> Counter[str]:
        """Counts by field. `leaving` has the personal texts of the output, if an unseen step may have hidden others."""
        counts = Counter(one.field_name for one in self._unfollowed)
        counts.update(name for name, _, _ in origin.already_masked)
        if leaving is not None:
            known = {plain(one.old) for one in self._followed | self._unfollowed}
            left = "\n".join(map(plain, leaving))
            counts.update(min(fields) for one, fields in origin.personal.items() if not (one in known or one in left))
        return counts

    def changed_as_copies(self, message: Sighting) -> Iterator[tuple[str, str | None]]:
        """Yields each field that changed only as a copy, with the masked field that it copied if that is known."""
        if message.event and message.before_copies and (before := message.before_copies.event):
            for name, (old, _) in differences(view_of_event(before), view_of_event(message.event)).items():
                sources: Iterable[str | None] = sorted({one for text in old for one in self.copied_in(name, text)})
                yield from ((name, source) for source in sources or [None])

    @cached_property
    def _all(self) -> Copies:
        """Most texts hold no copy at all, which one search for every value proves."""
        return Copies(list(self._followed))


def names_masked_fields(step: Step) -> bool:
    return any(rule.field and rule.masks for rule in step.effects.rules)


def unseen_steps(steps: Sequence[Step]) -> list[Step]:
    """A step that finds personal data by its form is not among them, because what it misses shows in the output."""
    masking = [
        step
        for step in steps
        if may_hide_unseen([step]) or any(mask.field != FINGERPRINT for mask in step.effects.masks)
    ]
    return [step for step in masking if not names_masked_fields(step)]


def may_hide_unseen(steps: Sequence[Step]) -> bool:
    """Whether a step can remove a value without naming its field."""
    return any(step.effects.is_opaque or step.effects.keeps_only is not None for step in steps)


@lru_cache(maxsize=1024)
def _copies_of(masked: Masked) -> Copies:
    return Copies([masked])


def _holds(copies: Copies, name: str, text: str) -> bool:
    try:
        return (copies.rewrite_number if type(text) is IntegerText else copies.rewrite)(text, name) != text
    except BadEventError:  # A text that is encoded too often to be searched is reported as personal.
        return False
