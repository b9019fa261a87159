"""Collects everything that is wrong with a config, so that it is shown at once."""

from dataclasses import dataclass, field

from snowbridge_py.config.monitoring import SentrySettings
from snowbridge_py.config.nodes import NOWHERE, Position


class InvalidConfigError(Exception):
    """Its text has one line for each mistake."""

    # If that much of the config is usable, the daemon reports the mistakes there too.
    sentry: SentrySettings | None = None


@dataclass
class Problems:
    file_name: str
    errors: set[tuple[Position, str]] = field(default_factory=set)
    warnings: set[tuple[Position, str]] = field(default_factory=set)

    def error(self, at: Position, text: str) -> None:
        self.errors.add((at, text))

    def warn(self, at: Position, text: str) -> None:
        self.warnings.add((at, text))

    def raise_errors(self) -> None:
        if self.errors:
            raise InvalidConfigError("\n".join(self._lines(self.errors)))

    def warning_lines(self) -> list[str]:
        return self._lines(self.warnings)

    def line(self, at: Position, text: str) -> str:
        return f"{self.file_name}: {text}" if at == NOWHERE else f"{self.file_name}:{at.line}:{at.column}: {text}"

    def _lines(self, found: set[tuple[Position, str]]) -> list[str]:
        return [self.line(at, text) for at, text in sorted(found)]
