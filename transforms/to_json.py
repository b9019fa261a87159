from snowbridge_py.plugin import Message, NoSettings, StepOutcome
from snowbridge_py.plugin.bad_events import FailsAs
from snowbridge_py.plugin.transform import Sweep, SweepingTransform
from snowbridge_py.snowplow.formats import Format

_CONVERTING = FailsAs("failed to convert parsedEvent to JSON")


class ToJson(SweepingTransform[NoSettings]):
    """Replaces an enriched event with its flattened JSON. Later steps still see the event."""

    masks_personal_data = False
    sweep = Sweep(writes="json")

    @property
    def output_format(self) -> Format:
        return "json"

    def apply(self, message: Message) -> StepOutcome:
        event = message.event_for_json()
        with _CONVERTING:
            return message.with_event(event, "json")
