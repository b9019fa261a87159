"""The option `fields`, which changes a vendor's default mapping with jq."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from snowbridge_py.connectors.vendors.errors import UnsendableError
from snowbridge_py.connectors.vendors.paths import is_within, without_absent
from snowbridge_py.plugin import ConfigError
from snowbridge_py.support.time_limit import TimeLimit

_CPU_SECONDS = 1


class Override:
    """The program of one entry. libjq is imported late, since most targets have no entry."""

    def __init__(self, path: str, written: str | float | bool) -> None:
        """Raises ValueError."""
        from snowbridge_py.compat.jq.programs import compile_program
        from snowbridge_py.compat.jq.pruning import fields_read

        text = written if isinstance(written, str) else msgspec.json.encode(written).decode()
        self._path, self._program = path, compile_program(text, snowplow_mode=True)
        self._reads = fields_read(text)
        self._limit = TimeLimit(_CPU_SECONDS, self._program.halt, count_waiting=False)

    def value(self, flattened: Mapping[str, msgspec.Raw]) -> Any:
        from snowbridge_py.compat.jq.libjq import NotFiniteError, RunError

        if self._reads is not None:
            flattened = {key: flattened[key] for key in self._reads if key in flattened}
        try:
            self._program.start(msgspec.json.encode(flattened))
            with self._limit:
                output = self._program.next_output()
            value = msgspec.json.decode(output) if output else None
        except (RunError, NotFiniteError, ValueError):
            # An error of jq quotes the value on which it failed, so its text is not passed on.
            raise UnsendableError(f"the jq of {self._path} in fields gave an error") from None
        if self._limit.expired:
            raise UnsendableError(f"the jq of {self._path} in fields ran for over {_CPU_SECONDS} s")
        return without_absent(value)


def mistakes_in_fields(entries: Mapping[str, Any]) -> Iterator[ConfigError]:
    for path, written in entries.items():
        if not all(path.split(".")) or "[" in path:
            yield ConfigError(f'"{path}" is no dotted path, such as "user_properties.tier"', "fields", path)
        elif isinstance(written, dict | list):
            yield ConfigError(f'"{path}" takes jq in a string, or null', "fields", path)
        elif written is not None and (fault := _fault_of(path, written)):
            yield ConfigError(f'the jq of "{path}" {fault}', "fields", path)


def _fault_of(path: str, written: Any) -> str | None:
    from snowbridge_py.compat.jq.libjq import unusable
    from snowbridge_py.compat.jq.self_check import libjq_fault

    if fault := libjq_fault():
        return f"cannot run: {unusable(fault)}"
    if written == "" or str(written).isspace():
        return "is empty, and would send the whole event; write null to remove the field"
    try:
        Override(path, written)
    except ValueError as error:
        return f"does not compile: {error}"
    return None


def can_have(path: str, entries: Mapping[str, Any], with_default: Sequence[str]) -> bool:
    """Whether any event could have this field after the entries."""
    is_possible = any(is_within(other, path) for other in with_default)
    for other, written in entries.items():
        if is_within(path, other):
            is_possible = written is not None
        elif is_within(other, path) and written is not None:
            is_possible = True
    return is_possible
