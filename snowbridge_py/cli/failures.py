import sys
from datetime import datetime

import click

from snowbridge_py.cli import options
from snowbridge_py.cli.output import counted, heading, print_json, printable, say
from snowbridge_py.snowplow.causes import Cause
from snowbridge_py.support.clock import utc_text
from snowbridge_py.support.logs import start_logging
from snowbridge_py.workbench.failure_summary import FailureSummary, RecordsOfACause

_SCHEMAS_SHOWN = 5


@click.command("failures")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--top", type=click.IntRange(1), default=20, show_default=True, help="Causes to show. JSON has all.")
@options.json_option
def command(paths: tuple[str, ...], top: int, as_json: bool) -> None:
    """Sum up stored failure records by their cause.

    Reads files, folders, URLs such as s3://bucket/failed, or - for stdin. Prints no payload. Give a cause's id to
    `replay --cause`. Exits 1 if a file cannot be read to its end.

    \b
    Example:
      snowbridge-py failures failed-events.jsonl
    """
    start_logging("warning", "text")
    with options.errors_end_the_command():
        summary = FailureSummary(paths)
    if as_json:
        print_json([_as_object(*pair) for pair in summary.commonest_first])
    else:
        _print(summary, top)
    if other := summary.other_lines:
        click.echo(printable(f"{counted(other.count, 'line')} with no whole record, first {other.first}"), err=True)
    for problem in summary.broken.values():
        click.echo(printable(f"Error: {problem}"), err=True)
    sys.exit(1 if summary.broken else 0)


def _print(summary: FailureSummary, top: int) -> None:
    causes = summary.commonest_first
    click.echo(f"{counted(summary.total, 'failure')} with {counted(len(causes), 'cause')}")
    for cause, records in causes[:top]:
        heading(f"{counted(records.count, 'failure')} at {cause.place}, cause {cause.id}")
        say(cause.text)
        for name, count in records.unknown_schemas.most_common(_SCHEMAS_SHOWN):
            say(f"not found: {name} ({count:,})")
        times = f"first {_text(records.first)}, last {_text(records.last)}, " if records.first else ""
        say(f"{times}such as {records.example}")
    if rest := causes[top:]:
        count = sum(records.count for _, records in rest)
        heading(f"{counted(count, 'more failure')} with {counted(len(rest), 'other cause')}; raise --top to see them")


def _as_object(cause: Cause, records: RecordsOfACause) -> dict[str, object]:
    times = {"first": _text(records.first), "last": _text(records.last)}
    unknown = {"unknown_schemas": dict(records.unknown_schemas)} if records.unknown_schemas else {}
    return {**cause.as_fields(), "count": records.count, **times, "example": str(records.example), **unknown}


def _text(time: datetime | None) -> str | None:
    return utc_text(time.timestamp()) if time else None
