"""`test`: cases written in HCL, and how a chain misses them."""

import base64
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import msgspec

from snowbridge_py.compat.hocon import convert
from snowbridge_py.config.decode import Decoder
from snowbridge_py.config.files import read_file
from snowbridge_py.config.nodes import NOWHERE, Value
from snowbridge_py.plan.model import Built, Route
from snowbridge_py.plugin import BadEventError, ConfigError, Failure, Message, NoSettings, Settings, option
from snowbridge_py.snowplow.columns import BY_NAME, COLUMNS, JSON_COLUMNS, UNSTRUCT_EVENT, Column
from snowbridge_py.snowplow.entities import make_entity, wrap_entities
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.schemas import URI
from snowbridge_py.support.spelling import did_you_mean
from snowbridge_py.workbench.rehearsal import Outcomes, Rehearsal, steps_opened
from snowbridge_py.workbench.samples import LineOfFile
from snowbridge_py.workbench.trial import explain
from snowbridge_py.workbench.views import WHOLE, Aliases, View, aliases_of, as_event, dotted, leaves, same, view_of

Outcome = Literal["kept", "filtered", "failed"]


class _CaseEntity(msgspec.Struct, forbid_unknown_fields=True):
    schema: str
    data: Any


class Expectation(Settings):
    route: str = option("The route that this is about; it may be left out if there is only one.", default="")
    outcome: Outcome = option("What becomes of the message.", default="kept")
    fields: dict[str, Any] = option("Values by field; `null` for one that must be absent or empty.", factory=dict)
    data: str | None = option("The whole output.", default=None)
    key: str | None = option('The partition key; `""` for none.', default=None)
    error: str = option("For `failed`: a text that the error holds.", default="")

    def check(self) -> Iterable[ConfigError]:
        if self.error and self.outcome != "failed":
            yield ConfigError('error needs outcome = "failed"', "error")
        for column in (column.name for column in JSON_COLUMNS if column.name in self.fields):
            yield ConfigError(
                f'{column} is no field; name a schema or a path, such as "com.acme.user"', "fields", column
            )


class CaseSettings(Settings):
    input: str | None = option("The message.", default=None)
    input_base64: str | None = option("Instead: a binary message.", default=None)
    columns: dict[Column, Any] | None = option("Instead: an event that has only these columns.", default=None)
    expect: list[Expectation] = option("One for each message that results: kept ones, then filtered, then failed.")

    def check(self) -> Iterable[ConfigError]:
        if sum(given is not None for given in (self.input, self.input_base64, self.columns)) != 1:
            yield ConfigError('set one of "input", "input_base64" and "columns"')
        try:
            self.message()
        except (ValueError, BadEventError) as error:
            yield ConfigError(str(error), "input_base64" if self.columns is None else "columns")

    def message(self) -> bytes:
        if self.columns is not None:
            texts = {column.index: _column_text(column, value) for column, value in self.columns.items()}
            return Event([""] * len(COLUMNS)).with_texts(texts).to_tsv()
        if self.input_base64 is not None:
            return base64.b64decode("".join(self.input_base64.split()), validate=True)
        return (self.input or "").removesuffix("\n").removesuffix("\r").encode()  # A heredoc ends with a line break.


def _column_text(column: Column, value: Any) -> str:
    if isinstance(value, dict | list):
        if not column.holds_json:
            raise ValueError(f"{column.name} takes a text, a number or a bool")
        given = convert([value] if column is UNSTRUCT_EVENT else value, list[_CaseEntity], column.name)
        if not all(URI.fullmatch(entity.schema) for entity in given):
            raise ValueError(f"{column.name} has a schema that is not like iglu:com.acme/user/jsonschema/1-0-0")
        return wrap_entities(column, [make_entity(entity.schema, entity.data) for entity in given])
    if column.type == "boolean" and isinstance(value, bool):
        return str(int(value))
    return "".join(text for _, text in leaves(value))


@dataclass
class Case:
    name: str
    place: LineOfFile
    settings: CaseSettings


@dataclass
class Mismatch:
    what: str
    expected: list[str]
    found: list[str]
    route: str = ""


def read_cases(path: str) -> list[Case]:
    """Raises InvalidConfigError."""
    top, problems, _ = read_file(path, os.environ)
    decoder, cases = Decoder(problems), []
    for entry in top.take("case"):
        if len(entry.labels) != 1:
            problems.error(entry.at, 'write this block as case "<name>" { ... }')
        elif settings := decoder.settings(CaseSettings, entry.value):
            cases.append(Case(entry.labels[0], LineOfFile(path, entry.at.line), settings))
    decoder.settings(NoSettings, Value(top, NOWHERE), ["case"])
    if not (cases or problems.errors):
        problems.error(NOWHERE, "it has no case")
    problems.raise_errors()
    return cases


class _CaseResult:
    def __init__(self, outcome: Outcome, message: Message, aliases: Aliases, failure: Failure | None = None) -> None:
        self.outcome, self.message, self.view = outcome, message, view_of(message.data, aliases)
        self.error = f"{failure.description}: {explain(message, failure)}".removesuffix(": ") if failure else ""


async def run_cases(built: Built, cases: list[Case]) -> list[list[Mismatch]]:
    """Returns the ways in which each case is missed. A case is checked only on the routes that it names."""
    plan = built.plan
    ordinary = [route.name for route in plan.routes if not route.output]
    default = ordinary[0] if len(ordinary) == 1 else ""  # An expectation need not name the only ordinary route.
    misses = [list(_unknown_routes(case, [route.name for route in plan.routes], default)) for case in cases]
    async with steps_opened(built):
        for route in plan.routes:
            for found, more in zip(misses, await _run_on(route, built, cases, default), strict=True):
                found += [replace(one, route=route.name) for one in more] if plan.has_named_routes else more
    return misses


def _unknown_routes(case: Case, names: list[str], default: str) -> Iterable[Mismatch]:
    for name in sorted({expectation.route or default for expectation in case.settings.expect} - set(names)):
        problem = f'there is no route "{name}"' if name else "an expect block names no route"
        yield Mismatch(f"{problem}; the routes are {', '.join(names)}", [], [])


async def _run_on(route: Route, built: Built, cases: list[Case], default: str) -> list[list[Mismatch]]:
    checks, known = [], set(BY_NAME)
    with Rehearsal(built, built.plan.way(route), route) as chain:
        for case in cases:
            expected = [one for one in case.settings.expect if (one.route or default) == route.name]
            data = case.settings.message()
            done = await chain.run([Message(data)]) if expected else Outcomes()
            aliases = aliases_of(event) if (event := as_event(data)) else {}
            results = [_CaseResult("kept", message, aliases) for message in done.kept]
            results += [_CaseResult("filtered", message, aliases) for message in done.filtered]
            results += [_CaseResult("failed", message, aliases, failure) for message, failure in done.failed]
            known.update(view_of(data, aliases), *(result.view for result in results))
            checks.append((expected, results))
    return [_misses(expected, results, known) for expected, results in checks]


def _misses(expected: list[Expectation], results: list[_CaseResult], known: set[str]) -> list[Mismatch]:
    outcomes: list[str] = [expectation.outcome for expectation in expected]
    if outcomes != [result.outcome for result in results]:
        return [Mismatch("outcome", outcomes, [f"{r.outcome}: {r.error}".removesuffix(": ") for r in results])]
    return [
        Mismatch(f"{miss.what}, of message {number}", miss.expected, miss.found) if len(results) > 1 else miss
        for number, (expectation, result) in enumerate(zip(expected, results, strict=True), 1)
        for miss in _compare(expectation, result, known)
    ]


def _compare(expected: Expectation, result: _CaseResult, known: set[str]) -> Iterable[Mismatch]:
    # Without this check, a field that must be absent would pass wherever nothing can be read.
    unread = [name for name in (WHOLE, *(column.name for column in JSON_COLUMNS)) if name in result.view]
    if unread and expected.fields.keys() - {WHOLE}:
        yield Mismatch(f"the fields of {unread[0]} cannot be read", [], result.view[unread[0]])
    for name, value in expected.fields.items():
        wanted: View = {}
        for path, text in leaves(value, (name,)):
            wanted.setdefault(dotted(path), []).append(text)
        # Without this check, a field that must be absent would pass under a misspelt name.
        if not wanted and not any(_is_under(other, name) for other in known):
            yield Mismatch(f"{name} is in no case's input or output{did_you_mean(name, known)}", [], [])
        for field in wanted | {other: [] for other in result.view if _is_under(other, name)}:
            texts, found = wanted.get(field, []), result.view.get(field, [])
            if not same(field, texts, found, numbers=not isinstance(value, str)):
                yield Mismatch(field + ("" if field in known else did_you_mean(field, known)), texts, found)
    data = result.message.data.decode(errors="backslashreplace")
    if expected.data is not None and data not in (expected.data, expected.data.removesuffix("\n").removesuffix("\r")):
        yield Mismatch("data", [expected.data], [data])
    if expected.key is not None and expected.key != (result.message.key or ""):
        yield Mismatch("key", [expected.key], [result.message.key or ""])
    if expected.error not in result.error:
        yield Mismatch("error", [expected.error], [result.error])


def _is_under(field: str, name: str) -> bool:
    return field == name or field.startswith(f"{name}.")
