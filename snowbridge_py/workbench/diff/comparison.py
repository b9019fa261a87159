"""Pairs the events of two outputs, and counts what differs."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest

from snowbridge_py.plugin import FatalError
from snowbridge_py.workbench.diff.event_fields import ABSENT, EventFields, FieldDifference, encode_in_order, in_shape_of
from snowbridge_py.workbench.diff.sorted_lines import SortedLine, SortedLines
from snowbridge_py.workbench.inventory import MAX_FIELDS

MOST_EVENTS_WITH_ONE_ID = 100_000
FURTHER_FIELDS = "(further fields)"

_A, _B = 0, 1


@dataclass
class Discrepancy:
    """It counts events, and keeps the first of them as examples."""

    count: int = 0
    earliest: str = ""
    latest: str = ""
    examples: list[tuple[SortedLine, FieldDifference | None]] = field(default_factory=list)
    only_in_a: int = 0
    only_in_b: int = 0


@dataclass
class _EqualLines:
    first_row: int
    count: int = 0


class Comparison:
    """Two events can share an id. Only those that are alike in every compared field count as copies of one."""

    def __init__(self, lines: SortedLines, ignored: Iterable[str], most_examples: int) -> None:
        self._lines, self._event_fields, self._most_examples = lines, EventFields(list(ignored)), most_examples
        self.alike = 0
        self.missing, self.extra, self.changed = Discrepancy(), Discrepancy(), Discrepancy()
        # These are the events that one output has more often than the other, and those that both repeat equally.
        self.repeated_in_a, self.repeated_in_b, self.repeated_in_both = Discrepancy(), Discrepancy(), Discrepancy()
        self.fields: dict[str, Discrepancy] = {}

    def run(self) -> None:
        """Raises FatalError."""
        for group in self._lines.by_id():
            first = list(islice(group, 3))
            if len(first) == 2 and first[0].side != first[1].side:
                self._compare(*sorted(first, key=lambda line: line.side))
            elif len(first) == 1:
                self._note(self.extra if first[0].side == _B else self.missing, first[0])
            else:
                self._pair(chain(first, group))

    def _pair(self, group: Iterable[SortedLine]) -> None:
        """Events that are alike on both sides pair up first, and the others in the order of their times."""
        in_a, in_b = sides = dict[bytes, _EqualLines](), dict[bytes, _EqualLines]()
        model = b""
        for line in group:
            model = model or self._lines.json_with_id_of(line)
            digest = hashlib.sha256(encode_in_order(self._event_fields.tree_of(in_shape_of(model, line.data)))).digest()
            sides[line.side].setdefault(digest, _EqualLines(line.row)).count += 1
            if len(sides[line.side]) > MOST_EVENTS_WITH_ONE_ID:
                many = f"over {MOST_EVENTS_WITH_ONE_ID:,} different events"
                raise FatalError(f"{many} share the id of {self._lines.place_of(line)}; --id names another field")
        twins = [(in_a.pop(digest), in_b.pop(digest)) for digest in list(in_a) if digest in in_b]
        for own, other in chain(twins, zip_longest(in_a.values(), in_b.values())):
            line = self._lines.at((own or other).first_row)
            if not (own and other):
                self._note(self.missing if own else self.extra, line)
                continue
            self._compare(line, line_in_b := self._lines.at(other.first_row))
            if other.count > own.count:
                self._note(self.repeated_in_b, line_in_b)
            elif own.count > 1:
                self._note(self.repeated_in_a if own.count > other.count else self.repeated_in_both, line)

    def _compare(self, in_a: SortedLine, in_b: SortedLine) -> None:
        if not (differences := self._event_fields.differences(in_a.data, in_b.data)):
            self.alike += 1
            return
        self._note(self.changed, in_a)
        by_name: dict[str, FieldDifference] = {}
        for one in differences:
            has_room = one.name in self.fields or len(self.fields) + len(by_name) < MAX_FIELDS
            by_name.setdefault(one.name if has_room else FURTHER_FIELDS, one)
        for name, difference in by_name.items():
            self._note(finding := self.fields.setdefault(name, Discrepancy()), in_a, difference)
            finding.only_in_a += difference.in_b is ABSENT
            finding.only_in_b += difference.in_a is ABSENT

    def _note(self, finding: Discrepancy, line: SortedLine, difference: FieldDifference | None = None) -> None:
        finding.count += 1
        if line.time:
            finding.earliest, finding.latest = (
                min(finding.earliest or line.time, line.time),
                max(finding.latest, line.time),
            )
        if len(finding.examples) < max(self._most_examples, 1):
            finding.examples.append((line._replace(data=b""), difference if self._most_examples else None))
