from collections.abc import Iterable

from snowbridge_py.plugin import (
    ANY_EVENT,
    BadEventError,
    ConfigError,
    ConfigWarning,
    Effects,
    FailsAs,
    Field,
    Message,
    Settings,
    StepOutcome,
    Surroundings,
    Transform,
    option,
)
from snowbridge_py.snowplow.columns import Column
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.go_text import column_value, go_text

_READING = FailsAs("failed to get value of the provided atomic field")


class SetKeySettings(Settings):
    atomic_field: Column = option("The column whose text becomes the key.")
    fallback_fields: list[Field] = option(
        "Columns or schema paths. If `atomic_field` is empty, the first of these that has a value gives the key.",
        factory=list,
    )


class SetKey(Transform[SetKeySettings]):
    """Sets the partition key from a column, or else from a fallback field. If all are empty, the message fails."""

    settings_class = SetKeySettings

    def __init__(self, settings: SetKeySettings) -> None:
        super().__init__(settings)
        self._fields = [Field.from_text(settings.atomic_field.name), *settings.fallback_fields]

    @classmethod
    def describe(cls, settings: SetKeySettings) -> Effects:
        needed = () if settings.fallback_fields else (Field.from_text(settings.atomic_field.name),)
        return Effects(takes=ANY_EVENT, needs_filled=needed)

    @classmethod
    def check_in(cls, settings: SetKeySettings, surroundings: Surroundings) -> Iterable[ConfigError]:
        paths = [field for field in settings.fallback_fields if not field.column]
        if paths and (catalog := surroundings.catalog(*surroundings.earlier)):
            from snowbridge_py.snowplow.iglu.path_checks import doubt_about_field  # Few configs need it.

            for doubt in filter(None, (doubt_about_field(field, catalog) for field in paths)):
                yield ConfigWarning(doubt.text, "fallback_fields")

    def apply(self, message: Message) -> StepOutcome:
        event = message.event(split=False)
        with _READING:
            for field in self._fields:
                if key := go_text(column_value(event, field.column)) if field.column else _first_text(field, event):
                    return message.carrying(event).with_key(key)
            names = ", ".join(field.name for field in self._fields)
            raise BadEventError(f"{names} are all empty" if self.settings.fallback_fields else f"{names} is empty")


def _first_text(path: Field, event: Event) -> str:
    return next(iter(path.texts(event)), "")
