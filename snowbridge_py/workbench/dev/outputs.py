"""Micro's log lines, and its output of events."""

from typing import Literal

import click
import msgspec

from snowbridge_py.connectors.http.client import SUCCESSES
from snowbridge_py.connectors.http.post import post_once
from snowbridge_py.plugin import HttpUrl
from snowbridge_py.support.logs import log
from snowbridge_py.workbench.dev.micro_shapes import schema_of
from snowbridge_py.workbench.dev.records import Arrival

OutputFormat = Literal["tsv", "json"] | None

_TYPES = {"tsv": "text/tab-separated-values", "json": "application/json"}
_POST_SECONDS = 3


def summary(record: Arrival) -> str:
    if record.bad_row:
        return " ".join(["BAD", *(reason.sentence for reason in record.reasons)])
    flat = record.flat
    names = f"id:{flat.get('event_id')} app_id:{flat.get('app_id', '')} type:{flat.get('event')}"
    return f"{record.status.upper()} {names} ({schema_of(flat)})"


async def put_out(records: list[Arrival], form: OutputFormat, destination: HttpUrl | None) -> None:
    """A post that fails is not tried again."""
    events = [record for record in records if record.is_output]
    if not (form and events):
        return
    lines = b"\n".join(one.line if form == "tsv" else msgspec.json.encode(one.with_nulls) for one in events)
    if not destination:
        click.echo(lines)
        return
    response = await post_once(destination, lines, _TYPES[form], _POST_SECONDS)
    if response.status not in SUCCESSES:
        log.warning(f"The destination did not take the events: {response.code if response.status else response.body}")
