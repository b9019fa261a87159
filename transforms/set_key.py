from snowbridge_py.plugin import (
    ANY_EVENT,
    BadEventError,
    Effects,
    FailsAs,
    Field,
    Message,
    Settings,
    StepOutcome,
    Transform,
    option,
)
from snowbridge_py.snowplow.columns import Column
from snowbridge_py.snowplow.go_text import column_value, go_text

_READING = FailsAs("failed to get value of the provided atomic field")


class SetKeySettings(Settings):
    atomic_field: Column = option("The column whose text becomes the key.")


class SetKey(Transform[SetKeySettings]):
    """Sets the partition key from a column. An empty column fails the message."""

    settings_class = SetKeySettings

    @classmethod
    def describe(cls, settings: SetKeySettings) -> Effects:
        return Effects(takes=ANY_EVENT, needs_filled=(Field.from_text(settings.atomic_field.name),))

    def apply(self, message: Message) -> StepOutcome:
        event, column = message.event(split=False), self.settings.atomic_field
        with _READING:
            if not (key := go_text(column_value(event, column))):
                raise BadEventError(f"{column.name} is empty")
            return message.carrying(event).with_key(key)
