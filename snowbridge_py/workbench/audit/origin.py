"""What one input held before a route masked it, which tells a pseudonym from the value that it replaced."""

import contextlib
import re
from collections.abc import Sequence, Set
from functools import cached_property

from snowbridge_py.privacy.encodings import decoded
from snowbridge_py.privacy.fingerprints import FINGERPRINT, may_confirm_a_guess
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.workbench.audit.coverage import Coverage
from snowbridge_py.workbench.audit.looks import look_of
from snowbridge_py.workbench.audit.probes import Sighting
from snowbridge_py.workbench.views import WHOLE, Aliases, Value, values_of, values_of_event

_PUNCTUATION = str.maketrans("", "", " ()+_-")
_FRACTION = re.compile(r"-?[0-9]+\.[0-9]+")


class Origin:
    """Everything is worked out when it is first asked for, since most values are judged without it."""

    def __init__(
        self, messages: Sequence[Sighting], aliases: Aliases, masked_earlier: Coverage, harmless: Set[Value]
    ) -> None:
        """`masked_earlier` has the rules of the step that made the events, whose input cannot be read."""
        self._messages, self._aliases, self._masked_earlier = messages, aliases, masked_earlier
        self._harmless = harmless  # These values are known not to be personal, which spares a look at them.

    @cached_property
    def values(self) -> set[Value]:
        return {
            value
            for one in self._messages
            for value in (values_of_event(one.event) if one.event else values_of(one.data, self._aliases))
        }

    @cached_property
    def already_masked(self) -> set[Value]:
        covers = self._masked_earlier.covers
        return {value for value in self.values if covers(*value[:2])} if self._masked_earlier else set()

    @cached_property
    def personal(self) -> dict[str, dict[str, str]]:
        """Maps each personal value, as `plain` spells it, to the fields that hold it and its kind in each."""
        found: dict[str, dict[str, str]] = {}
        for value in self.values - self._harmless - self.already_masked:
            look = look_of(value)
            if look.category or look.findings:
                whole = [(look.category, value[1])] if look.category else []
                for kind, text in (*whole, *look.findings):
                    if text not in self._results:
                        found.setdefault(plain(text), {})[value[0]] = kind
        return found

    @cached_property
    def bare_fingerprints(self) -> set[str]:
        found = {text for name, text, _ in self.values if name == FINGERPRINT.name and may_confirm_a_guess(text)}
        return found - self._results

    def kind_if_moved(self, value: Value) -> str:
        """Returns the kind of a personal value that a step has taken from another field, or else nothing."""
        if value in self.values:
            return ""
        holders = self.personal.get(plain(value[1]), {})
        return "" if value[0] in holders else min(holders.values(), default="")

    def lacks(self, text: str) -> bool:
        """Whether it is certain that no field had this value."""
        return self._is_readable and text not in self._texts and plain(text) not in self.personal

    def lacks_even_inside(self, text: str) -> bool:
        """Whether it is certain that this id stood in no text, in any letter case or encoding."""
        if text in self._results:
            return True
        token = text.lower().removeprefix("-")
        if _occurs(token, self._raw) or not self.lacks(text):
            return False
        return not (_occurs(token, self._decoded) or _occurs(plain(token), self._decoded_without_hyphens))

    @cached_property
    def _is_readable(self) -> bool:
        return bool(self._messages) and all(name != WHOLE for name, _, _ in self.values)

    @cached_property
    def _results(self) -> set[str]:
        return {text for _, text, _ in self.already_masked}

    @cached_property
    def _texts(self) -> set[str]:
        return {text for _, text, _ in self.values}

    @cached_property
    def _raw(self) -> str:
        return b"\n".join(one.data for one in self._messages).lower().decode("latin-1")

    @cached_property
    def _decoded(self) -> str:
        texts = []
        for text in self._texts:
            with contextlib.suppress(BadEventError):  # A text that cannot be decoded is reported as personal.
                texts.append(decoded(text))
        return "\n".join(texts).lower()

    @cached_property
    def _decoded_without_hyphens(self) -> str:
        return self._decoded.replace("-", "")


def plain(text: str) -> str:
    """A value stays the same value in another letter case, without its punctuation, or as a JSON number."""
    return (repr(float(text)) if _FRACTION.fullmatch(text) else text).translate(_PUNCTUATION).lower()


def _occurs(token: str, text: str) -> bool:
    """A few digits turn up in longer numbers by chance, so digits count only as a whole run."""
    start = text.find(token)
    while start >= 0 and token.isdigit():
        end = start + len(token)
        if not (text[start - 1 : start].isdigit() or text[end : end + 1].isdigit()):
            break
        start = text.find(token, start + 1)
    return start >= 0
