"""A V8 context that runs one user's script over batches, within limits of time and memory."""

import io
import json
import re
import secrets
import sys
import time
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from py_mini_racer import DEFAULT_V8_FLAGS, JSEvalException, JSTimeoutException, MiniRacer, init_mini_racer

from snowbridge_py.compat.go_time import LAYOUT_ELEMENTS, LAYOUT_PATTERN, MONTHS, WEEKDAYS
from snowbridge_py.plugin import MIB, ConfigError
from snowbridge_py.snowplow.json_values import ascii_json
from snowbridge_py.support.errors import StopRunError
from snowbridge_py.support.time_limit import TIMED_OUT, end_worker_after_cpu

MAX_HEAP_MB = 256
# A crossing returns early once it has run for half of this, so only a slow message can make it time out.
_BATCH_SECONDS = 1.0
_USUAL_BUFFER_BYTES = 2 * MIB
_SLACK_SECONDS = 0.25
_MOST_WAITING_PER_CPU_SECOND = 16
_SCRIPT_NAME = "user-script"


@dataclass(frozen=True)
class Script:
    name: str  # for error messages
    option: str  # the option that gave it
    text: str


@dataclass(frozen=True)
class Stopped:
    """The engine had to stop this message."""

    cause: str


class Runtime:
    """`parts` are our own .js files, which share one scope. The last defines `load(script)` and `handle(line)`.

    With the part `input`, lines are any text and cross in a buffer. Without it, they are JSON and cross as one string.

    `wrap` makes the user's text into the code whose value `load` gets; it must put the text on the second line.
    """

    def __init__(
        self, parts: Sequence[str], options: dict[str, Any], script: Script, wrap: Callable[[str], str], seconds: int
    ) -> None:
        layouts = {"elements": LAYOUT_ELEMENTS, "pattern": LAYOUT_PATTERN, "months": MONTHS, "weekdays": WEEKDAYS}
        options = options | {"layouts": layouts, "scriptName": script.name, "returnAfterMs": _BATCH_SECONDS * 500}
        sources = [Path(__file__).with_name(f"{part}.js").read_text(encoding="utf-8") for part in ("common", *parts)]
        self._library = "\n".join(
            ['(function (options) { "use strict";', *sources, f"return entry; }})({_parsed(options)})"]
        )
        self.script, self._uses_a_buffer = script, "input" in parts
        self._code = wrap(without_shebang(script.text)) + f"\n//# sourceURL={_SCRIPT_NAME}"
        self._seconds = seconds
        self._context: MiniRacer | None = None
        self._entry: Any = None
        self._input = memoryview(b"")
        # Only the smoke test. A worker starts a context when its first message comes.
        self._start()
        self._close()

    def run(self, lines: Sequence[bytes]) -> list[bytes | Stopped]:
        """What `handle` gives for each line. Lines must be UTF-8. Raises StopRunError."""
        results: list[bytes | Stopped] = []
        while len(results) < len(lines):
            rest = lines[len(results) :]
            try:
                results += self._cross(rest, _BATCH_SECONDS)
            except (JSEvalException, ConfigError):
                results += map(self._run_alone, rest)
        return results

    def _run_alone(self, line: bytes) -> bytes | Stopped:
        limit = wait = self._seconds + self._load_seconds + _SLACK_SECONDS
        while True:
            cpu_before = time.process_time()
            try:
                return self._cross([line], wait)[0]
            except ConfigError as error:  # top-level code that passed at the start
                return Stopped(str(error))
            except JSTimeoutException:
                # On a busy machine, the message has not had its time yet.
                if time.process_time() - cpu_before >= self._seconds or wait > limit * _MOST_WAITING_PER_CPU_SECOND:
                    return Stopped(TIMED_OUT)
                wait *= 2
            except JSEvalException:
                return Stopped(f"the script used more than {MAX_HEAP_MB} MB of memory")

    def _cross(self, lines: Sequence[bytes], seconds: float) -> list[bytes]:
        """Results for at least the first line. After an error, the next call gets a new context."""
        if not self._context:
            self._start()
        end_worker_after_cpu(seconds + 1)  # V8 cannot interrupt some built-ins, nor a chain of promises
        try:
            batch = self._put_in_buffer(lines) if self._uses_a_buffer else ascii_json(b"\n".join(lines))
            results: str = self._entry("run", batch, timeout_sec=seconds)
            # A second call also waits for promise callbacks, which run after the first and may never end.
            if self._entry("spent", timeout_sec=seconds):
                self._close()
        except JSEvalException:
            self._close()
            raise
        finally:
            end_worker_after_cpu(0)
        if results.startswith("!"):
            raise StopRunError(results[1:])
        return [result[:-1] for result in io.BytesIO(results.encode())]

    def _put_in_buffer(self, lines: Sequence[bytes]) -> int:
        batch = b"".join([array("I", map(len, lines)), *lines])
        if len(batch) > len(self._input) or len(self._input) > _USUAL_BUFFER_BYTES:
            self._input = self._entry("reserve", max(len(batch), _USUAL_BUFFER_BYTES))
        self._input[: len(batch)] = batch
        return len(lines)

    def _start(self) -> None:
        self._context = context = new_context()
        self._entry = context.eval(self._library)
        self._input = memoryview(b"")
        started, name = time.monotonic(), self.script.name
        try:
            loaded = context.eval(self._code, timeout_sec=self._seconds + _SLACK_SECONDS)
            problem = self._entry("load", loaded, secrets.token_hex(16), timeout_sec=self._seconds + _SLACK_SECONDS)
            self._entry("spent", timeout_sec=self._seconds)
        except JSTimeoutException:
            problem = f"{name}: its top-level code does not finish in {self._seconds} s"
        except JSEvalException as error:
            # Only the first line: the others quote the script, which may hold a secret.
            match = re.match(r"[^:\n]*:(\d+): (.*)", str(error))
            line = match and min(int(match[1]) - 1, self.script.text.rstrip().count("\n") + 1)
            reason = match and re.sub(r"(Unexpected identifier) '.*", r"\1", match[2])
            problem = f"{name}:{line}: {reason}" if match else f"{name}: its top-level code runs out of memory"
        self._load_seconds = time.monotonic() - started
        if problem:
            self._close()
            raise ConfigError(problem, self.script.option)

    def _close(self) -> None:
        context, self._context, self._entry = self._context, None, None
        if context:
            context.close()


def new_context() -> MiniRacer:
    # Each batch leaves megabytes of dead strings. A small young generation frees them sooner, at no cost in speed.
    init_mini_racer(flags=(*DEFAULT_V8_FLAGS, "--max-semi-space-size=4"), ignore_duplicate_init=True)
    context = MiniRacer()
    context.set_hard_memory_limit(MAX_HEAP_MB * MIB)
    return context


def without_shebang(script: str) -> str:
    return re.sub(r"\A#!", "//", script)


def _parsed(value: Any) -> str:
    return f"JSON.parse({json.dumps(json.dumps(value))})"


def _hide_late_callbacks(unraisable: Any, report: Callable[[Any], Any] = sys.unraisablehook) -> None:
    """A call that was stopped may answer after its context is closed. mini-racer then prints a harmless traceback."""
    if "mr_callback" not in f"{unraisable.object} {unraisable.err_msg}":
        report(unraisable)


sys.unraisablehook = _hide_late_callbacks
