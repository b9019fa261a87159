"""Measures what the suggested config misses and what it damages, through the real command.

python -m benchmarks.masking_rates
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.masking_sets.held_out import look_alikes as held_out_look_alikes
from benchmarks.masking_sets.held_out import planted as held_out_planted
from benchmarks.masking_sets.tuning import look_alikes, planted
from snowbridge_py.snowplow.columns import COLUMNS

_ENVIRONMENT = {"PII_SALT": "only for measuring the masking", "ACCEPT_LIMITED_USE_LICENSE": "yes"}
_TARGET = '\ntarget {\n use "stdout" { data_only_output = true }\n}\n'
_WRAPPERS = {"contexts": "contexts", "derived_contexts": "contexts", "unstruct_event": "unstruct_event"}


class Labelled(NamedTuple):
    line: bytes
    field: str
    written: str
    kind: str


def planted_values(*, held_out: bool) -> list[Labelled]:
    return _with_lines(held_out_planted.planted()) if held_out else [Labelled(*one) for one in planted.planted()]


def harmless_values(*, held_out: bool) -> list[Labelled]:
    if held_out:
        return _with_lines(held_out_look_alikes.look_alikes())
    return [Labelled(*one) for one in look_alikes.look_alikes()]


class Outcome(NamedTuple):
    # These values still stand in their field, and those do not.
    unchanged: list[Labelled]
    changed: list[Labelled]
    # `try` calls these fields personal, or says that it has not judged them.
    named_fields: set[str]


def masked_as_suggested(values: Sequence[Labelled]) -> Outcome:
    """The config is the one that `fields --suggest` writes for these same events."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "events.tsv").write_text(sample := "".join(f"{one.line.decode()}\n" for one in values), "utf-8")
        Path(folder, "config.hcl").write_text(_run(folder, "fields", "--suggest", "events.tsv") + _TARGET, "utf-8")
        lines = _run(folder, "--config", "config.hcl", given=sample).split("\n")[:-1]
        fields = json.loads(_run(folder, "try", "--config", "config.hcl", "--json", "events.tsv"))["fields"]
    outcome = Outcome([], [], {*fields["personal"], *fields["not_judged"]})
    for value, line in zip(values, lines, strict=True):
        is_there = any(value.written in text for name, text in _fields(line) if name == value.field)
        (outcome.unchanged if is_there else outcome.changed).append(value)
    return outcome


def _run(folder: str, *arguments: str, given: str = "") -> str:
    command = [sys.executable, "-m", "snowbridge_py", *arguments]
    done = subprocess.run(command, input=given.encode(), cwd=folder, env=os.environ | _ENVIRONMENT, capture_output=True)
    if not done.stdout:
        raise RuntimeError(done.stderr.decode())
    return done.stdout.decode()


def _with_lines(cases: Sequence[Any]) -> list[Labelled]:
    return [Labelled(_line(one.event), one.field, one.written, one.kind) for one in cases]


def _line(event: dict[str, Any]) -> bytes:
    texts = dict(event)
    for column in _WRAPPERS.keys() & event.keys():
        schema = f"iglu:com.snowplowanalytics.snowplow/{_WRAPPERS[column]}/jsonschema/1-0-0"
        texts[column] = json.dumps({"schema": schema, "data": event[column]}, separators=(",", ":"), ensure_ascii=False)
    return "\t".join(texts.get(column.name, "") for column in COLUMNS).encode()


def _fields(line: str) -> Iterator[tuple[str, str]]:
    for column, text in zip(COLUMNS, line.split("\t"), strict=True):
        if text and column.name in _WRAPPERS:
            data = json.loads(text, parse_float=str, parse_int=str)["data"]
            for entity in data if isinstance(data, list) else [data]:
                yield from _leaves(".".join(entity["schema"].removeprefix("iglu:").split("/")[:2]), entity["data"])
        else:
            yield column.name, text


def _leaves(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(f"{name}.{key}", item)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(name, item)
    else:
        yield name, value if isinstance(value, str) else json.dumps(value)


def main() -> None:
    for held_out in (False, True):
        personal = masked_as_suggested(planted_values(held_out=held_out))
        harmless = masked_as_suggested(harmless_values(held_out=held_out))
        print("The held-out sets" if held_out else "The tuning sets")
        for title, outcome in (("planted values masked", personal), ("look-alikes changed", harmless)):
            total = len(outcome.changed) + len(outcome.unchanged)
            print(f"  {len(outcome.changed):,} of {total:,} {title}: {len(outcome.changed) / total:.2%}")
        named = sum(one.field in personal.named_fields for one in personal.unchanged)
        print(f"  try names the field of {named} of the {len(personal.unchanged)} values that leave")


if __name__ == "__main__":
    main()
