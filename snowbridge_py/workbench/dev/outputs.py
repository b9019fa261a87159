"""Micro's log lines, and its output of events."""

from typing import Literal

import click
import msgspec

from snowbridge_py.connectors.http.client import SUCCESSES, HttpClient
from snowbridge_py.plugin import HttpUrl
from snowbridge_py.support.logs import log
from snowbridge_py.support.network import system_tls
from snowbridge_py.workbench.dev.micro_shapes import NULL_COLUMNS, schema_of
from snowbridge_py.workbench.dev.reasons import reasons_in
from snowbridge_py.workbench.dev.records import Arrival

OutputFormat = Literal["tsv", "json"] | None

_TYPES = {"tsv": "text/tab-separated-values", "json": "application/json"}
_POST_SECONDS = 3


def summary(record: Arrival) -> str:
    if record.bad_row:
        return " ".join(["BAD", *reasons_in(record.bad_row)])
    flat = record.flat
    names = f"id:{flat.get('event_id')} app_id:{flat.get('app_id', '')} type:{flat.get('event')}"
    return f"{record.status.upper()} {names} ({schema_of(flat)})"


async def put_out(records: list[Arrival], form: OutputFormat, destination: HttpUrl | None) -> None:
    """Nothing is tried again."""
    events = [record for record in records if record.line and record.status != "dropped"]
    if not (form and events):
        return
    lines = b"\n".join(one.line if form == "tsv" else msgspec.json.encode(NULL_COLUMNS | one.flat) for one in events)
    if not destination:
        click.echo(lines)
        return
    client = HttpClient(system_tls(), _POST_SECONDS)
    try:
        response = await client.post(destination, lines, {"Content-Type": _TYPES[form]})
    finally:
        await client.close()
    if response.status not in SUCCESSES:
        log.warning(f"The destination did not take the events: {response.code if response.status else response.body}")
