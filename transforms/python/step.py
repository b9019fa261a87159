import contextlib
import importlib
import inspect
import math
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

from snowbridge_py.plugin import (
    FILTERED,
    ConfigError,
    Failure,
    Message,
    RetryLaterError,
    Settings,
    StepOutcome,
    TextFile,
    Transform,
    option,
)
from snowbridge_py.support.time_limit import TIMED_OUT, TimeLimit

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

    def __init__(self, settings: PythonSettings) -> None:
        super().__init__(settings)
        self._function, self._file = _load(settings)
        thread = threading.get_ident()
        self._limit = TimeLimit(
            settings.timeout_sec, lambda: signal.pthread_kill(thread, signal.SIGUSR1), count_waiting=True
        )

    def crash_failure(self, cause: str) -> Failure:
        return Failure.in_step(_RUN_FAILED, cause)

    def apply_batch(self, messages: Sequence[Message]) -> list[StepOutcome]:
        signal.signal(signal.SIGUSR1, self._interrupt)  # each Python step of the chain has its own limit
        return super().apply_batch(messages)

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


def _place(error: BaseException, file: str) -> str:
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno}"
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    return f"{file}:{lines[-1]}" if lines else file


def _failure(description: str, error: BaseException, file: str) -> Failure:
    code = "TypeError" if isinstance(error, TypeError) else "TransformationError"
    return Failure.in_step(description, f"{type(error).__name__}: {error} at {_place(error, file)}", code)


def _load(settings: PythonSettings) -> tuple[Callable[[ScriptMessage], Any], str]:
    """The function, and the file to look for in tracebacks."""
    script = settings.script_path
    if bool(script) == bool(settings.module):
        raise ConfigError('set exactly one of "script_path" and "module"')
    option_name, file = ("script_path", script.path) if script else ("module", settings.module)
    # Last, so that a stray file cannot replace a library.
    sys.path.append(os.path.dirname(os.path.abspath(script.path)) if script else os.getcwd())
    try:
        with contextlib.redirect_stdout(sys.stderr):
            module = _run_script(script) if script else importlib.import_module(settings.module)
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        place = _place(error, frames[0].filename if frames else file)
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise ConfigError(f"{place}: {type(error).__name__}: {reason}", option_name) from None
    file = getattr(module, "__file__", None) or file
    function = getattr(module, settings.function, None)
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise ConfigError(f'{file} defines no plain function "{settings.function}"', option_name)
    return function, file


def _run_script(script: TextFile) -> ModuleType:
    module = ModuleType(f"snowbridge_script_{len(sys.modules)}")
    module.__file__ = script.path
    sys.modules[module.__name__] = module  # dataclasses and pickle look it up there
    exec(compile(script.text, script.path, "exec"), module.__dict__)
    return module
