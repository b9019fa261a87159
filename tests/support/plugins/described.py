"""Plugins that use what a plan offers: effects, surroundings, a named output and an encoder."""

import asyncio
import json
from pathlib import Path

from snowbridge_py.plugin import (
    ACCEPTED,
    Diverted,
    Effects,
    Encoded,
    Encoder,
    EncodingTarget,
    Ended,
    Failure,
    Message,
    Settings,
    Source,
    Target,
    TargetSettings,
    Transform,
    option,
)


class PatientSource(Source):
    """It never gives a message, and writes down what it was told each time that it opens."""

    def __init__(self, settings, acknowledges_late):
        super().__init__(settings)
        self._acknowledges_late = acknowledges_late

    @classmethod
    def arguments(cls, settings, surroundings):
        return (surroundings.acknowledges_late,)

    async def open(self):
        with open("openings", "a") as openings:  # noqa: ASYNC230
            print("late" if self._acknowledges_late else "soon", file=openings)

    async def read(self):
        await asyncio.Event().wait()


class Sorter(Transform):
    @classmethod
    def describe(cls, settings):
        return Effects(outputs=("odd",))

    def apply(self, message):
        return [Ended(message, Diverted("odd"))] if int(message.data) % 2 else message


class Rebuilder(Transform):
    def apply(self, message):
        return [Message(message.data)]


class Namesake(Rebuilder):
    def describe(self):
        return "a helper of its own"


class FlagSettings(Settings):
    masks: bool = option("Whether it says that it masks.")


class StepWithProperties(Transform):
    settings_class = FlagSettings

    @property
    def masks_personal_data(self):
        return self.settings.masks

    surely_masks = masks_personal_data

    def apply(self, message):
        return message


class PickyTarget(Target):
    settings_class = TargetSettings

    def refusal(self, message):
        return "it takes nothing"

    async def write(self, messages):
        return [Failure.at_target("it takes nothing")] * len(messages)


class Squares(Encoder):
    def __init__(self, settings):
        assert not settings.max_requests_per_second

    def encode(self, messages):
        assert all(message.data != b"bug" for message in messages)
        numbers = {at: int(one.data) for at, one in enumerate(messages) if one.data.isdigit()}
        failures = {at: Failure.at_target("it is no number") for at in range(len(messages)) if at not in numbers}
        return Encoded([[number, number**2] for number in numbers.values()], failures)


class TableTarget(EncodingTarget):
    settings_class = TargetSettings

    @classmethod
    def describe(cls, settings):
        return Effects(encoder=Squares)

    async def write_encoded(self, messages, encoded):
        with Path("table").open("a") as table:  # noqa: ASYNC230
            table.writelines(json.dumps(row) + "\n" for part in encoded for row in part)
        return [ACCEPTED] * len(messages)
