"""A response rule's `items`: the jq program that says which of a request's messages a response names."""

import json
import threading
from typing import Any

from snowbridge_py.compat.jq import go_json
from snowbridge_py.compat.jq.libjq import NotFiniteError, RunError, unusable
from snowbridge_py.compat.jq.programs import compile_program, error_text
from snowbridge_py.compat.jq.self_check import libjq_fault
from snowbridge_py.snowplow.entities import without_half_pairs

# The program runs on the event loop, which waits for it. One that reads 1 MiB takes a tenth of this.
_MOST_SECONDS = 1
_NO_INDEX = "items gave something else than an index within the request"


class ItemsProgram:
    def __init__(self, text: str) -> None:
        """Raises ValueError."""
        if fault := libjq_fault():
            raise ValueError(unusable(fault))
        self._program = compile_program(text)

    def named(self, body: str, count: int) -> dict[int, str]:
        """By index, what the response says of each message that it names.

        Raises ValueError. Its first argument is a fixed text, and any other may quote the response.
        """
        try:
            self._program.start(go_json.encode(go_json.decode(without_half_pairs(body.removeprefix("\ufeff")))))
        except (ValueError, RecursionError):
            raise ValueError("items needs a response that is JSON, of at most 1 MiB") from None
        is_late = threading.Event()

        def halt() -> None:
            is_late.set()
            self._program.halt()

        timer = threading.Timer(_MOST_SECONDS, halt)
        timer.start()
        try:
            named = dict(_item(output, count) for output in iter(self._program.next_output, None))
        except RunError as error:
            raise ValueError("items ended with an error", error_text(error.args[0])) from None
        except (NotFiniteError, RecursionError):
            raise ValueError(_NO_INDEX) from None
        finally:
            timer.cancel()
            timer.join()  # so that a late halt cannot hit the next response
        if is_late.is_set():
            raise ValueError(f"items ran for more than {_MOST_SECONDS} s")
        return named


def _item(output: bytes, count: int) -> tuple[int, str]:
    """An output is an index, or an object that has one."""
    value = json.loads(output)
    index: Any
    index, said = (value.get("index"), output.decode()) if isinstance(value, dict) else (value, "")
    if type(index) not in (int, float) or index not in range(count):
        raise ValueError(_NO_INDEX)
    return int(index), said
