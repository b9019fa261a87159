import contextlib
import math
from collections.abc import Iterable
from typing import Any, TypeVar

from msgspec.structs import replace

from snowbridge_py.compat.jq import go_json
from snowbridge_py.compat.jq.libjq import NotFiniteError, RunError, unusable
from snowbridge_py.compat.jq.programs import NoHashError, compile_program, error_text
from snowbridge_py.compat.jq.pruning import fields_read
from snowbridge_py.compat.jq.self_check import libjq_fault
from snowbridge_py.compat.script_hash import NEEDS_A_VERSION
from snowbridge_py.plugin import (
    ANY_EVENT,
    ANY_JSON,
    BYTES_PER_PIECE,
    FILTERED,
    MAX_YIELD_BYTES,
    OUTPUTS_LEFT_OUT,
    BadEventError,
    ConfigError,
    Effects,
    Failure,
    Handling,
    Message,
    Settings,
    StepError,
    StepOutcome,
    Surroundings,
    Transform,
    option,
)
from snowbridge_py.snowplow.formats import subset_writer, to_flat_json
from snowbridge_py.snowplow.json_values import checked_object, may_hold_nulls, without_nulls
from snowbridge_py.support.time_limit import TimeLimit

_RUN_FAILED = "jq output is an error"
_TIMED_OUT = "context deadline exceeded"  # Snowbridge words a timeout differently for jq.
_CANNOT_ENCODE = "error encoding jq query output data"


class JqSettings(Settings):
    jq_command: str = option("The program.", secret=True)
    timeout_ms: int = option("CPU time for one message.", default=100, minimum=1, maximum=10**9)
    snowplow_mode: bool = option("The input is the flattened event, not the data as a JSON object.", default=False)

    def check(self) -> Iterable[ConfigError]:
        # Here the check runs once, as the config is read, and not in each worker.
        if fault := libjq_fault():
            yield ConfigError(unusable(fault))


class JqOutputSettings(JqSettings):
    keep_nulls: bool = option("Keep nulls, `{}` and `[]` in the output.", default=False)
    split: bool = option("Each output becomes a message. Otherwise only the first counts.", default=False)


SettingsT = TypeVar("SettingsT", bound=JqSettings)


class _JqStep(Transform[SettingsT]):
    _bad_event_description = "failed to prepare expected JQ input"
    timeout_seconds = math.inf  # `timeout_ms` is the only limit.

    def __init__(self, settings: SettingsT, version: int | None = None, is_tried: bool = False) -> None:
        super().__init__(settings)
        self._is_tried = is_tried
        try:
            self._program = compile_program(
                settings.jq_command, snowplow_mode=settings.snowplow_mode, snowbridge_version=version
            )
        except NoHashError:
            raise ConfigError(f"jq_command {NEEDS_A_VERSION}", "jq_command") from None
        except ValueError as error:
            raise ConfigError(f"jq_command does not compile: {error}", "jq_command") from None
        self._limit = TimeLimit(settings.timeout_ms / 1000, self._program.halt, count_waiting=False)
        self._fields = fields_read(settings.jq_command)
        self._flatten = to_flat_json if self._fields is None else subset_writer(self._fields)

    @classmethod
    def describe(cls, settings: SettingsT) -> Effects:
        handling = Handling(crash_description=_RUN_FAILED, timeout_cause=_TIMED_OUT)
        return Effects(takes=ANY_EVENT if settings.snowplow_mode else ANY_JSON, handling=handling)

    @classmethod
    def arguments(cls, settings: SettingsT, surroundings: Surroundings) -> tuple[Any, ...]:
        return surroundings.snowbridge_version, surroundings.is_tried

    def _start(self, message: Message) -> Message:
        """Gives the program its input, and returns the message to pass on unchanged."""
        if self.settings.snowplow_mode:
            event = message.event_for_json()
            message, json = message.carrying(event), self._flatten(event)
        else:
            message, json = message.passed_on(), checked_object(message.data, self._fields)
        try:
            self._program.start(go_json.encode(go_json.decode(json)))
        except ValueError:
            raise BadEventError("it holds a number that is out of range") from None
        return message

    def _next_output(self) -> bytes | None:
        try:
            return self._program.next_output()
        except RunError as error:
            raise StepError(_RUN_FAILED, error_text(error.args[0])) from None
        except NotFiniteError:
            return b"NaN"

    def _first_output(self) -> bytes:
        with self._limit:
            output = self._next_output()
        if self._limit.expired:
            raise StepError(_RUN_FAILED, _TIMED_OUT)
        if output is None:
            raise StepError("jq query got no output")
        if self._is_tried:
            # The daemon never runs this part of the program, so what goes wrong in it must fail no message.
            with contextlib.suppress(StepError), self._limit:
                if self._next_output() is not None:
                    self.counters[OUTPUTS_LEFT_OUT] += 1
        return output

    def _all_outputs(self) -> list[bytes]:
        outputs, size = [], 0
        with self._limit:
            for output in iter(self._next_output, None):
                outputs.append(output)
                if (size := size + len(output) + BYTES_PER_PIECE) > MAX_YIELD_BYTES:
                    raise StepError(_RUN_FAILED, f"the outputs for one message may have {MAX_YIELD_BYTES} bytes")
        if self._limit.expired:
            raise StepError(_RUN_FAILED, _TIMED_OUT)
        return outputs


class Jq(_JqStep[JqOutputSettings]):
    """Replaces the data with a jq program's output, with sorted keys and by default without nulls."""

    settings_class = JqOutputSettings

    @classmethod
    def describe(cls, settings: JqOutputSettings) -> Effects:
        return replace(super().describe(settings), gives="JSON", is_opaque=True)

    def apply(self, message: Message) -> StepOutcome:
        self._start(message)
        if self.settings.split:
            return [message.with_data(self._written(output)) for output in self._all_outputs()]
        return message.with_data(self._written(self._first_output()))

    def _written(self, output: bytes) -> bytes:
        try:
            value = go_json.decode(output)
            if not self.settings.keep_nulls and may_hold_nulls(output):
                value = without_nulls(value)
            data = go_json.encode(value)
        except (ValueError, RecursionError):
            raise StepError(_CANNOT_ENCODE, "it holds NaN or infinity, or is nested too deeply") from None
        return go_json.escape_html(data)


class JqFilter(_JqStep[JqSettings]):
    """Keeps a message if a jq program gives `true`, and filters it on `false`."""

    settings_class = JqSettings

    def apply(self, message: Message) -> StepOutcome:
        message = self._start(message)
        output = self._first_output()
        if output not in (b"true", b"false"):
            return Failure.in_step("jq filter didn't return expected [boolean] value")
        return message if output == b"true" else FILTERED
