import builtins
import contextlib
import math
import os
import time
from collections.abc import Iterable

from snowbridge_py.plugin import (
    ANY_EVENT,
    SUPPRESSED,
    ConfigError,
    Effects,
    FatalError,
    Field,
    Message,
    RetryLaterError,
    Settings,
    StepOutcome,
    Transform,
    option,
)
from snowbridge_py.privacy.originals import possible_values

from .suppression_list import SuppressionList, UnreadableListError

# The step looks at the file this often, and reads a changed file only after it has been still for as long.
_POLL_SECONDS = 1


class SuppressSettings(Settings):
    fields: builtins.list[Field] = option("The columns and schema paths whose values are looked up.")
    list: str = option("A file with one value, or its SHA-256 digest, on each line.")
    column: str = option("If the file is a table in CSV, the name of the column to use.", default="")

    def check(self) -> Iterable[ConfigError]:
        if not self.fields:
            yield ConfigError("fields needs at least one name", "fields")


class Suppress(Transform[SuppressSettings]):
    """Drops the events of people who are on a list. They reach no target, not even the filter target."""

    settings_class = SuppressSettings
    timeout_seconds = math.inf  # Reading a long list can take longer than any limit for one message.

    def __init__(self, settings: SuppressSettings) -> None:
        super().__init__(settings)
        self._list: SuppressionList | None = None
        self._version: object = None
        self._looked_at, self._trouble = -math.inf, ""

    @classmethod
    def describe(cls, settings: SuppressSettings) -> Effects:
        return Effects(
            takes=ANY_EVENT, suppresses=tuple(settings.fields), suppression_list=(settings.list, settings.column)
        )

    async def open(self) -> None:
        try:
            SuppressionList(self.settings.list, self.settings.column)
        except UnreadableListError as error:
            raise FatalError(str(error)) from None

    def apply(self, message: Message) -> StepOutcome:
        people, message = self._current_list(), message.carrying(message.event())
        if any(text in people for field in self.settings.fields for text in possible_values(message, field)):
            self.counters["suppressed"] += 1
            return SUPPRESSED
        return message

    def _current_list(self) -> SuppressionList:
        if time.monotonic() - self._looked_at >= _POLL_SECONDS:
            self._renew()
            self._looked_at = time.monotonic()
        if self._list is None:
            raise RetryLaterError(self._trouble or "the list to suppress is being written")
        return self._list

    def _renew(self) -> None:
        if (version := self._file_version()) == self._version and self._list is not None:
            return
        if version and (age := abs(time.time() - version[0])) < _POLL_SECONDS:
            if self._list is not None:
                return
            time.sleep(_POLL_SECONDS - age)
        try:
            people = SuppressionList(self.settings.list, self.settings.column)
        except UnreadableListError as error:
            self._trouble = str(error)
            self.warnings_to_log.add(f"The list to suppress was not renewed: {error}")
            return
        if self._file_version() == version:
            self._list, self._version, self._trouble = people, version, ""

    def _file_version(self) -> tuple[float, int, int] | None:
        with contextlib.suppress(OSError):
            return (status := os.stat(self.settings.list)).st_mtime, status.st_size, status.st_ino
        return None
