"""What `js` and `jsEnrichment` share: their options, and one crossing into V8 for a batch."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, TypeVar

from snowbridge_py.plugin import (
    BadEventError,
    Effects,
    Failure,
    Handling,
    Message,
    Settings,
    StepOutcome,
    TextFile,
    Transform,
    option,
)

from .runtime import Runtime, Script, Stopped


class ScriptSettings(Settings):
    script_path: TextFile | None = option("A file of JavaScript; wins over `script`.", default=None)
    script: str = option("The JavaScript itself.", default="", secret=True)
    timeout_sec: int = option("CPU time for one message.", default=15, minimum=1, maximum=10**6)

    def own_script(self) -> Script | None:
        if self.script_path:
            return Script(self.script_path.path, "script_path", self.script_path.text)
        return Script("script", "script", self.script) if self.script else None


SettingsT = TypeVar("SettingsT", bound=ScriptSettings)


class ScriptStep(Transform[SettingsT]):
    timeout_seconds = math.inf
    run_failed: ClassVar[str]
    bad_output: ClassVar[str]
    _runtime: Runtime

    @abstractmethod
    def _request(self, message: Message) -> tuple[Message, bytes]:
        """The message, with whatever was parsed, and its line for the script. Raises BadEventError."""

    @abstractmethod
    def _outcome(self, message: Message, result: bytes) -> StepOutcome:
        """Raises BadEventError if the script's result cannot be used."""

    @classmethod
    def describe(cls, settings: SettingsT) -> Effects:
        handling = Handling(messages_at_once=1000, crash_description=cls.run_failed)
        return Effects(gives="anything", is_opaque=True, handling=handling)

    def apply(self, message: Message) -> StepOutcome:
        return self.apply_batch([message])[0]

    def apply_batch(self, messages: Sequence[Message]) -> list[StepOutcome]:
        outcomes: list[StepOutcome] = list(messages)
        requests: list[tuple[int, Message, bytes]] = []
        for position, message in enumerate(messages):
            try:
                requests.append((position, *self._request(message)))
            except BadEventError as error:
                outcomes[position] = Failure.in_step(self._bad_event_description, str(error))
        results = self._runtime.run([line for _, _, line in requests])
        for (position, message, _), result in zip(requests, results, strict=True):
            if isinstance(result, Stopped):
                outcomes[position] = Failure.in_step(self.run_failed, result.cause)
                continue
            try:
                outcomes[position] = self._outcome(message, result)
            except BadEventError as error:
                outcomes[position] = Failure.in_step(self.bad_output, str(error))
        return outcomes
