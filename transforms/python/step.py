import math
import signal
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from snowbridge_py.plugin import (
    FILTERED,
    AccessReport,
    Effects,
    Failure,
    Handling,
    Message,
    RetryLaterError,
    Settings,
    StepOutcome,
    Surroundings,
    TextFile,
    Transform,
    option,
)
from snowbridge_py.support.inputs import is_recording_inputs
from snowbridge_py.support.time_limit import TIMED_OUT, TimeLimit

from .loading import Modules, load_function, modules_of, place_of
from .script_message import ScriptMessage

_RUN_FAILED = "error running Python function"
_BAD_RESULT = "failed to validate Python function output"


class PythonSettings(Settings):
    script_path: TextFile | None = option("A file of Python code.", default=None)
    module: str = option("Instead: a module, installed or in the working directory.", default="")
    function: str = option("The function to call with each message.", default="main")
    timeout_sec: int = option("Time for one message, waiting included.", default=15, minimum=1, maximum=10**6)


class _Interrupted(BaseException):
    """Not an Exception, so that a script's `except Exception` lets it pass."""


class Python(Transform[PythonSettings]):
    """Calls your own Python function for each message. It is trusted code, with all the daemon's rights."""

    settings_class = PythonSettings
    timeout_seconds = math.inf

    def __init__(self, settings: PythonSettings, modules: Modules) -> None:
        super().__init__(settings)
        if not is_recording_inputs():  # While a config is read, `arguments` has just run the script.
            self._function, self._file = load_function(
                settings.script_path, settings.module, settings.function, modules
            )
        thread = threading.get_ident()
        self._limit = TimeLimit(
            settings.timeout_sec, lambda: signal.pthread_kill(thread, signal.SIGUSR1), count_waiting=True
        )

    @classmethod
    def describe(cls, settings: PythonSettings) -> Effects:
        return Effects(gives="anything", is_opaque=True, handling=Handling(crash_description=_RUN_FAILED))

    @classmethod
    def arguments(cls, settings: PythonSettings, surroundings: Surroundings) -> tuple[Any, ...]:
        return (modules_of(settings.script_path, settings.module, settings.function),)

    def apply_batch(self, messages: Sequence[Message]) -> list[StepOutcome]:
        signal.signal(signal.SIGUSR1, self._interrupt)  # each Python step of the chain has its own limit
        return super().apply_batch(messages)

    async def check_access(self, report: AccessReport) -> None:
        report.unchecked.append("anything that the script connects to")

    def apply(self, message: Message) -> StepOutcome:
        try:
            with self._limit:
                result = self._function(ScriptMessage(message))
                if isinstance(result, Iterator | tuple):
                    # A generator may change a message again after it has yielded it.
                    result = [item.copy() if isinstance(item, ScriptMessage) else item for item in result]
        except RetryLaterError:  # its text is the script's, and may quote the message
            raise RetryLaterError(f"{self._file} asked for a retry") from None
        except BaseException as error:  # SystemExit too
            if not self._limit.expired:
                return _failure(_RUN_FAILED, error, self._file)
        if self._limit.expired:
            return Failure.in_step(_RUN_FAILED, TIMED_OUT)
        try:
            return _outcome(result)
        except Exception as error:
            return Failure.in_step(_BAD_RESULT, f"{type(error).__name__}: {error}")

    def _interrupt(self, *_: object) -> None:
        if self._limit.running and self._limit.expired:
            raise _Interrupted


def _outcome(result: object) -> StepOutcome:
    if result is FILTERED:
        return FILTERED
    if isinstance(result, ScriptMessage):
        return result.frozen()
    if isinstance(result, list) and all(isinstance(item, ScriptMessage) for item in result):
        return [item.frozen() for item in result]
    # Not even None filters: a forgotten return would discard events without a trace.
    raise TypeError(f"expected the message, a list of messages or FILTERED, found {type(result).__name__}")


def _failure(description: str, error: BaseException, file: str) -> Failure:
    code = "TypeError" if isinstance(error, TypeError) else "TransformationError"
    return Failure.in_step(description, f"{type(error).__name__}: {error} at {place_of(error, file)}", code)
