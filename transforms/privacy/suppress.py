import builtins
import contextlib
import math
import os
import threading
import time
from collections.abc import Iterable

from snowbridge_py.plugin import (
    ANY_EVENT,
    SUPPRESSED,
    AccessReport,
    BadEventError,
    ConfigError,
    Effects,
    FatalError,
    Field,
    Message,
    RetryLaterError,
    Rule,
    StepOutcome,
    Surroundings,
    Transform,
    option,
)
from snowbridge_py.privacy.id_list import UnreadableListError
from snowbridge_py.privacy.originals import possible_values
from snowbridge_py.snowplow.damaged_events import readable_part, values_in_broken_json
from snowbridge_py.snowplow.iglu.path_checks import mistakes_in_path
from snowbridge_py.snowplow.iglu.settings import SchemaFolder

from .suppression_list import SuppressionList

# The step looks at the file this often, and reads a changed file only after it has been still for as long.
_POLL_SECONDS = 1
# Every worker has a changed list after this time, unless the list is so long that reading it takes longer.
_TAKEN_UP_NS = 5 * 10**9


class SuppressSettings(SchemaFolder):
    fields: builtins.list[Field] = option("The columns and schema paths whose values are looked up.")
    list: str = option("A file with one value, or its SHA-256 digest, on each line. A JSON list works too.")
    column: str = option("If the file is a table in CSV, the name of the column to use.", default="")
    optional: bool = option("The fields are yet to come, so they need not be in a schema or a sample.", default=False)

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        if not self.fields:
            yield ConfigError("fields needs at least one name", "fields")


class Suppress(Transform[SuppressSettings]):
    """Drops the events of people who are on a list. They reach no target, not even the filter target."""

    settings_class = SuppressSettings
    timeout_seconds = math.inf  # Reading a long list can take longer than any limit for one message.

    def __init__(self, settings: SuppressSettings) -> None:
        super().__init__(settings)
        self._list: SuppressionList | None = None
        # These people are in a file that is still changing. It may be half written, so it takes nobody off the list.
        self._newly_listed: SuppressionList | None = None
        self._version: object = None
        self._version_of_newly_listed: object = None
        # Columns come first, so that a listed person's event does not fail on an entity that cannot be read.
        self._fields = sorted(settings.fields, key=lambda field: not field.column)
        self._looked_at, self._trouble = -math.inf, ""
        self._noticed_version: object = None
        self._noticed_at, self._renewed_ns = -math.inf, 0
        self._lock = threading.Lock()

    @classmethod
    def describe(cls, settings: SuppressSettings) -> Effects:
        return Effects(
            takes=ANY_EVENT,
            suppresses=tuple(settings.fields),
            suppression_list=(settings.list, settings.column),
            rules=tuple(Rule(_label(field), field, False, settings.optional) for field in settings.fields),
            repositories=tuple(settings.repositories),
        )

    @classmethod
    def check_in(cls, settings: SuppressSettings, surroundings: Surroundings) -> Iterable[ConfigError]:
        catalog = None if settings.optional else surroundings.catalog(*surroundings.earlier, cls.describe(settings))
        for field in settings.fields:
            yield from mistakes_in_path(field, catalog, "fields", may_refuse=True)

    async def check_access(self, report: AccessReport) -> None:
        await self.open()
        report.passed.append(f"the list {self.settings.list} can be read")

    async def open(self) -> None:
        self._version = self._noticed_version = self._file_version()
        self._renewed_ns = time.time_ns()
        try:
            self._list = SuppressionList(self.settings.list, self.settings.column)
        except UnreadableListError as error:
            raise FatalError(str(error)) from None

    def apply(self, message: Message) -> StepOutcome:
        try:
            message = message.carrying(message.event())
            field = self._listed_field(message)
        except BadEventError:
            # A damaged line would be stored whole as a failure, although it may still name its person.
            if not (field := self._listed_field_although_damaged(message)):
                raise
        if field:
            self.counters.update(("suppressed", _label(field)))
            return SUPPRESSED
        return message

    def _listed_field(self, message: Message) -> Field | None:
        self._keep_current()
        return next((one for one in self._fields if any(map(self._has, possible_values(message, one)))), None)

    def _listed_field_although_damaged(self, message: Message) -> Field | None:
        with contextlib.suppress(BadEventError):
            if field := self._listed_field(Message(message.data, carried=readable_part(message.data))):
                return field
        found = (one for one in self._fields if any(map(self._has, values_in_broken_json(message.data, one))))
        return next(found, None)

    def renewed_ns(self) -> int:
        if time.monotonic() - self._noticed_at >= _POLL_SECONDS / 2:
            self._noticed_at = time.monotonic()
            if (version := self._file_version()) != self._noticed_version:
                self._noticed_version, self._renewed_ns = version, time.time_ns() + _TAKEN_UP_NS
        return self._renewed_ns

    def lists(self, value: str) -> bool:
        with self._lock:
            self._keep_current()
            return self._has(value)

    def _has(self, value: str) -> bool:
        return any(value in people for people in (self._list, self._newly_listed) if people)

    def _keep_current(self) -> None:
        if time.monotonic() - self._looked_at >= _POLL_SECONDS:
            self._renew()
            self._looked_at = time.monotonic()
        if self._list is None:
            raise RetryLaterError(self._trouble or "the list to suppress is being written")

    def _renew(self) -> None:
        if (version := self._file_version()) == self._version and self._list is not None:
            return
        if version and (age := abs(time.time() - version[0])) < _POLL_SECONDS:
            if self._list is not None:
                with contextlib.suppress(UnreadableListError):
                    self._newly_listed = SuppressionList(self.settings.list, self.settings.column, may_be_cut_off=True)
                    self._version_of_newly_listed = version
                return
            time.sleep(_POLL_SECONDS - age)
        people = self._newly_listed
        try:
            if not (people and people.is_whole and version == self._version_of_newly_listed):
                people = SuppressionList(self.settings.list, self.settings.column)
        except UnreadableListError as error:
            self._trouble = str(error)
            self.warnings_to_log.add(f"The list to suppress was not renewed: {error}")
            return
        if self._file_version() == version:
            self._list, self._version, self._trouble = people, version, ""
            self._newly_listed = None

    def _file_version(self) -> tuple[float, int, int] | None:
        with contextlib.suppress(OSError):
            return (status := os.stat(self.settings.list)).st_mtime, status.st_size, status.st_ino
        return None


def _label(field: Field) -> str:
    return f"suppress {field.name}"
