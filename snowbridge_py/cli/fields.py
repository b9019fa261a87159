from itertools import groupby
from typing import Any

import click

from snowbridge_py.cli import options
from snowbridge_py.cli.output import counted, heading, print_json, printable, say
from snowbridge_py.plugin import BadEventError, FatalError
from snowbridge_py.workbench.inventory import MAX_FIELDS, Inventory, SampleField
from snowbridge_py.workbench.samples import SameCause, read_lines
from snowbridge_py.workbench.suggestion import suggested_block


@click.command("fields")
@options.files_argument
@click.option("--suggest", is_flag=True, help="Print a masking block for the sample instead.")
@options.json_option
def command(files: tuple[str, ...], suggest: bool, as_json: bool) -> None:
    """List the fields in a sample of enriched events, as TSV or as JSON.

    Shows how often each column and schema path is filled, spelt as opensnowcat and the filters want it, says which
    fields are personal and which nothing could judge, and marks what the detectors found in them.
    It prints no value and needs no config.

    \b
    Example:
      snowbridge-py fields events.tsv
    """
    inventory, skipped = Inventory(), None
    with options.errors_end_the_command():
        for place, line in read_lines(files):
            try:
                inventory.add(line)
            except BadEventError as error:
                skipped = skipped or SameCause(place, str(error))
                skipped.count += 1
        if not inventory.events:
            raise FatalError(
                "no enriched event was found" + (f"; {skipped.first}: {skipped.example}" if skipped else "")
            )
    if suggest:
        click.echo(suggested_block(inventory.fields()))
        if skipped:
            click.secho(printable(_about(skipped)), err=True, fg="yellow")
        return
    if as_json:
        listed = [_as_json(found) for found in inventory.fields()]
        print_json({"events": inventory.events, "skipped": skipped.count if skipped else 0, "fields": listed})
        return
    click.echo(f"{counted(inventory.events, 'event')}. The names are as opensnowcat wants them.")
    for schema, group in groupby(inventory.fields(), lambda found: found.schema):
        _print_group(schema, list(group), inventory.events)
    click.echo()
    say("A filter's custom_field_path is what follows the schema's name, unless it is shown.", indent=0, dim=True)
    if inventory.is_full:
        say(f"Only the first {MAX_FIELDS:,} fields are listed.", indent=0, fg="yellow")
    if skipped:
        say(_about(skipped), indent=0, fg="yellow")


def _about(skipped: SameCause) -> str:
    return f"{counted(skipped.count, 'line')} skipped; {skipped.first}: {skipped.example}"


def _as_json(found: SampleField) -> dict[str, Any]:
    return {
        "name": found.name,
        "events": found.events,
        "category": found.verdict.category if found.verdict else None,
        "looks_like": sorted(found.looks_like),
        "filters": found.filters,
    }


def _print_group(schema: str, fields: list[SampleField], events: int) -> None:
    heading(schema or "Columns (for spEnrichedFilter: atomic_field)")
    for name, value in sorted({next(iter(one.items())) for found in fields for one in found.filters if schema}):
        say(f'{name} = "{value}"', dim=True)
    for found in fields:
        share = "100%" if found.events == events else f"{found.events * 100 // events or '<1'}%"
        marks = click.style("".join(f"  [{mark}]" for mark in sorted(found.looks_like)), fg="yellow", bold=True)
        click.echo(f"  {share:>4}  {printable(found.name)}{marks}{_category(found)}")
        if found.filters and "[" in (path := found.filters[0].get("custom_field_path", "")):
            say(f'custom_field_path = "{path}"', indent=10, dim=True)


def _category(found: SampleField) -> str:
    if not (verdict := found.verdict):
        return click.style("  (not judged)", dim=True)
    text = "" if verdict.category == "safe" else f"  ({verdict.category})"
    return click.style(text, fg="yellow" if verdict.is_personal else None) if text else ""
