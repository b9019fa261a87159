"""Collects everything that is wrong with a config, so that it is shown at once."""

from dataclasses import dataclass, field

from snowbridge_py.config.monitoring import SentrySettings
from snowbridge_py.config.nodes import NOWHERE, Entry, Group, Position

_END_OF_FILE = Position(2**31, 0)


class InvalidConfigError(Exception):
    """Its text has one line for each mistake."""

    def __init__(self, text: str, sentry: SentrySettings | None = None) -> None:
        """If the `sentry` block is usable, the daemon reports the mistakes there too."""
        super().__init__(text)
        self.sentry = sentry


@dataclass
class Problems:
    file_name: str
    errors: set[tuple[Position, str]] = field(default_factory=set)
    warnings: set[tuple[Position, str]] = field(default_factory=set)
    # By where each entry of the file begins, where the next one after it does.
    _ends: dict[Position, Position] = field(default_factory=dict)

    def note_ends(self, group: Group, end: Position = _END_OF_FILE) -> None:
        for entry, its_end in zip(group.entries, [*(entry.at for entry in group.entries[1:]), end], strict=False):
            if isinstance(entry.value.content, Group):
                self.note_ends(entry.value.content, its_end)
            self._ends[entry.at] = its_end

    def forgive(self, block: Entry) -> None:
        """Forget what has been found inside a block whose variables the command does not need."""
        end = self._ends.get(block.at, block.at)
        for found in (self.errors, self.warnings):
            found -= {(at, text) for at, text in found if block.at <= at < end}

    def error(self, at: Position, text: str) -> None:
        self.errors.add((at, text))

    def warn(self, at: Position, text: str) -> None:
        self.warnings.add((at, text))

    def raise_errors(self) -> None:
        if self.errors:
            raise InvalidConfigError(self.error_text())

    def error_text(self) -> str:
        return "\n".join(self._lines(self.errors))

    def warning_lines(self) -> list[str]:
        return self._lines(self.warnings)

    def line(self, at: Position, text: str) -> str:
        return f"{self.file_name}: {text}" if at == NOWHERE else f"{self.file_name}:{at.line}:{at.column}: {text}"

    def _lines(self, found: set[tuple[Position, str]]) -> list[str]:
        return [self.line(at, text) for at, text in sorted(found)]
