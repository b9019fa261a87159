from collections.abc import Sequence

from snowbridge_py.plugin import ACCEPTED, UNLIMITED, Limits, Message, Target, TargetSettings, WriteOutcome


class SilentSettings(TargetSettings):
    default_limits = Limits(max_batch_messages=500, max_batch_bytes=UNLIMITED, max_message_bytes=UNLIMITED)


class SilentTarget(Target[SilentSettings]):
    """Accepts and discards everything."""

    settings_class = SilentSettings
    discards = True

    async def write(self, messages: Sequence[Message]) -> Sequence[WriteOutcome]:
        return [ACCEPTED] * len(messages)
