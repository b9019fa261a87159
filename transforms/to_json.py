from snowbridge_py.plugin import ANY_EVENT, Effects, FailsAs, Message, NoSettings, StepOutcome, Sweep, Transform

_CONVERTING = FailsAs("failed to convert parsedEvent to JSON")


class ToJson(Transform[NoSettings]):
    """Replaces an enriched event with its flattened JSON. Later steps still see the event."""

    @classmethod
    def describe(cls, settings: NoSettings) -> Effects:
        return Effects(takes=ANY_EVENT, gives="an event as JSON")

    def sweep(self) -> Sweep:
        return Sweep(writes="json")

    def apply(self, message: Message) -> StepOutcome:
        event = message.event_for_json()
        with _CONVERTING:
            return message.with_event(event, "json")
