from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import asdict, replace

from snowbridge_py.compat.script_hash import DIGESTS, NEEDS_A_VERSION
from snowbridge_py.plugin import (
    ANY_EVENT,
    ANY_JSON,
    FILTERED,
    BadEventError,
    ConfigError,
    ConfigWarning,
    Effects,
    Failure,
    Message,
    StepOutcome,
    Surroundings,
    option,
)
from snowbridge_py.snowplow.columns import COLUMNS
from snowbridge_py.snowplow.entities import MAX_DEPTH, decode_exactly
from snowbridge_py.snowplow.formats import to_flat_json
from snowbridge_py.snowplow.json_values import checked_object, may_hold_nulls, without_nulls

from .global_uses import surely_uses_global
from .runtime import Runtime
from .script_step import ScriptSettings, ScriptStep

_encode = msgspec.json.Encoder().encode
_TIME_COLUMNS = Raw(_encode([[column.name] for column in COLUMNS if column.type == "timestamp"]))
_NO_TIMES = Raw(b"[]")


class JsSettings(ScriptSettings):
    snowplow_mode: bool = option("`Data` is the flattened event.", default=False)
    json_mode: bool = option("`Data` is the data, parsed as a JSON object; wins over `snowplow_mode`.", default=False)
    remove_nulls: bool = option("Remove nulls, `{}` and `[]` from a returned object.", default=False)
    keep_nulls: bool | None = option("The opposite of `remove_nulls`, under the name that `jq` has.", default=None)
    hash_salt_secret: str = option("The salt of `hash()`.", default="", secret=True)

    def check(self) -> Iterable[ConfigError]:
        if self.keep_nulls and self.remove_nulls:
            yield ConfigError("keep_nulls and remove_nulls cannot both be true", "keep_nulls")

    @property
    def removes_nulls(self) -> bool:
        return self.remove_nulls or self.keep_nulls is False

    @property
    def mode(self) -> str:
        return "json_mode" if self.json_mode else "snowplow_mode" if self.snowplow_mode else "plain"


class _ScriptResult(msgspec.Struct, gc=False):
    """What a script returned. It is carried on, because a `js` step right after another gets it as its input."""

    failure: tuple[str, str, str] | None = None
    filtered: bool = False
    key: str = ""
    headers: dict[str, str] = {}
    times: Raw = _NO_TIMES
    data: bytes = b""


_decode_result = msgspec.json.Decoder(_ScriptResult).decode


def _wrap(script: str) -> str:
    return f'(function () {{ "use strict";\n{script}\n;return typeof main === "function" ? main : undefined; }})'


class _JsEffects(Effects, frozen=True, kw_only=True):
    mode: str


class Js(ScriptStep[JsSettings]):
    """Calls a script's `main(input)` for each message."""

    settings_class = JsSettings
    _bad_event_description = "failed making input for the JavaScript runtime"
    run_failed = "error running JavaScript function [main]"
    bad_output = "failed to validate JS engine output"

    def __init__(self, settings: JsSettings, version: int | None = None) -> None:
        super().__init__(settings)
        if not (script := settings.own_script()):
            raise ConfigError('set "script_path" or "script"')
        # An entity's data sits two levels down in a flattened event.
        options = {"salt": settings.hash_salt_secret, "maxDepth": MAX_DEPTH + 2}
        options |= {"runFailed": self.run_failed, "badOutput": self.bad_output}
        options |= {"version": version, "digests": DIGESTS, "needsAVersion": f"{script.name} {NEEDS_A_VERSION}"}
        parts = ["digests", "go_time", "js_helpers", "long_numbers", "fresh_state", "js_step"]
        self._runtime = Runtime(parts, options, script, _wrap, settings.timeout_sec)

    @classmethod
    def describe(cls, settings: JsSettings) -> Effects:
        takes = {"json_mode": ANY_JSON, "snowplow_mode": ANY_EVENT, "plain": ()}[settings.mode]
        return replace(_JsEffects(**asdict(super().describe(settings)), mode=settings.mode), takes=takes)

    @classmethod
    def check_in(cls, settings: JsSettings, surroundings: Surroundings) -> Iterable[ConfigError]:
        for previous in surroundings.earlier[-1:]:
            if isinstance(previous, _JsEffects) and previous.mode != settings.mode:
                yield ConfigWarning("a js step right after another gets that one's result, so its own mode is ignored")
        script = settings.own_script()
        if script and not surroundings.snowbridge_version and surely_uses_global(script.text, "hash"):
            yield ConfigError(f"{script.name} {NEEDS_A_VERSION}", script.option)

    @classmethod
    def arguments(cls, settings: JsSettings, surroundings: Surroundings) -> tuple[Any, ...]:
        return (surroundings.snowbridge_version,)

    def _request(self, message: Message) -> tuple[Message, bytes]:
        key, times = "", _NO_TIMES
        if isinstance(previous := message.carried, _ScriptResult):
            data, key, times = previous.data, previous.key, previous.times
        elif self.settings.json_mode:
            data = checked_object(message.data).replace(b"\n", b" ")
        elif self.settings.snowplow_mode:
            data, times = to_flat_json(message.event_for_json()), _TIME_COLUMNS
        else:
            try:
                data = _encode(message.data.decode())
            except UnicodeDecodeError:
                raise BadEventError("the data is not UTF-8 text") from None
        return message, _encode((Raw(data), message.headers, key, times))

    def _outcome(self, message: Message, result: bytes) -> StepOutcome:
        head, _, data = result.partition(b"\t")
        returned = _decode_result(head)
        if returned.failure:
            return Failure.in_step(*returned.failure)
        if returned.filtered:
            return FILTERED
        returned.data = data
        if data.startswith(b'"'):
            data = msgspec.json.decode(data, type=str).encode()
        elif self.settings.removes_nulls and may_hold_nulls(data):
            data = _encode(without_nulls(decode_exactly(data)))
        message = message.with_data(data).carrying(returned)
        if returned.key:
            message = message.with_key(returned.key)
        return message.with_headers(returned.headers) if returned.headers else message
