import asyncio
import base64
import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

import click

from snowbridge_py.cli import options
from snowbridge_py.cli.output import counted, diff, heading, print_json, printable, say, width
from snowbridge_py.config.model import Config
from snowbridge_py.plugin import FatalError
from snowbridge_py.workbench.masking_audit import Unmatched
from snowbridge_py.workbench.samples import Place, read_lines
from snowbridge_py.workbench.trial import Trial, run_trial

_MOST_FIELDS = 12
_MOST_BODY_LINES = 12


@click.command("try")
@options.files_argument
@options.config_option
@click.option("--show", default=3, type=click.IntRange(0), show_default=True, help="Messages to show before and after.")
@click.option("--base64", "in_base64", is_flag=True, help="Each line is a binary message in base64.")
@options.json_option
def command(files: tuple[str, ...], config_path: str | None, show: int, in_base64: bool, as_json: bool) -> None:
    """Run the config's chain over sample messages.

    Shows what each step did, why messages failed, what changed, rules that matched nothing, and masked values that
    survive as copies. It touches no source, target or monitor, and their variables need not be set.

    \b
    Example:
      snowbridge-py try --config config.hcl events.tsv
    """
    config = options.load_chain_or_exit(with_preview=True)
    with options.errors_end_the_command():
        lines = read_lines(files)
        trial = asyncio.run(run_trial(config, _decoded(lines) if in_base64 else lines, show))
        if not trial.read:
            raise FatalError("the sample has no message")
    for group in trial.failures.values():
        group.example = config.hide_variables(group.example)
    for change in trial.changes:
        for values in (values for pair in change.fields.values() for values in pair):
            values[:] = map(config.hide_variables, values)
    request = config.target.preview(trial.first_kept) if trial.first_kept else None
    request = request and config.hide_variables(request)
    if as_json:
        print_json(_as_json(config, trial) | {"request": request})
    else:
        _print(config, trial, request)


def _decoded(lines: Iterable[tuple[Place, bytes]]) -> Iterator[tuple[Place, bytes]]:
    for place, line in lines:
        try:
            yield place, base64.b64decode(line.strip(), validate=True)
        except ValueError:
            raise FatalError(f"{place} is not base64") from None


def _as_json(config: Config, trial: Trial) -> dict[str, Any]:
    return {
        "read": trial.read,
        "kept": trial.kept,
        "filtered": trial.filtered,
        "failed": trial.failed,
        "steps": [
            {"name": step.name, **asdict(tally)} for step, tally in zip(config.steps, trial.tallies, strict=True)
        ],
        "failures": [
            {"step": step, "reason": reason, "count": group.count, "first": str(group.first), "cause": group.example}
            for (step, reason), group in trial.failures.items()
        ],
        "changes": [
            {"at": str(one.place), "fields": {n: {"before": old, "after": new} for n, (old, new) in one.fields.items()}}
            for one in trial.changes
        ],
        "refused_by_target": [
            {"reason": why, "count": g.count, "first": str(g.first)} for why, g in trial.refusals.items()
        ],
        "not_searched_for_copies": trial.opaque,
        "unmatched_rules": list(map(asdict, trial.unmatched)),
        "copies": [
            {"masked": masked, "copy": copy, "count": group.count, "first": str(group.first)}
            for (masked, copy), group in trial.copies.items()
        ],
    }


def _print(config: Config, trial: Trial, request: str | None) -> None:
    """What needs attention comes last, where the terminal leaves it in view."""
    _print_changes(trial)
    if request:
        _print_request(request)
    _print_steps(config, trial)
    if trial.failures:
        heading("Failures", "red")
    for (step, reason), group in sorted(trial.failures.items(), key=lambda item: -item[1].count):
        say(f"{group.count:,} at step {step}: {reason}" if step else f"{group.count:,}: {reason}")
        say(f"first at {group.first}: {group.example}".removesuffix(": "), indent=4, dim=True)
    if trial.refusals:
        heading("Kept, but the target could not send them", "red")
    for reason, group in trial.refusals.items():
        say(f"{group.count:,}, first at {group.first}: {reason}")
    if trial.unmatched:
        heading("Rules that matched nothing", "yellow")
    for rule in trial.unmatched:
        say(f"step {rule.step}: {rule.rule}")
        if hint := _hint(rule):
            say(hint, indent=4, dim=True)
    if trial.copies:
        heading("Masked values that survive as copies", "red")
    for (masked, copy), group in trial.copies.items():
        say(copy)
        say(f"holds {masked} in {counted(group.count, 'message')}, first at {group.first}", indent=4, dim=True)
    if trial.opaque:
        heading(f"{counted(trial.opaque, 'message')} left as neither TSV nor JSON, which can hide a copy.", "yellow")
    elif not (trial.unmatched or trial.copies) and any(r.masks for step in config.steps for r in step.transform.rules):
        heading("Every rule matched, and no masked value survives as a copy.", "green")


def _hint(rule: Unmatched) -> str:
    if rule.field_occurs:
        return "the field occurs, but not with such a value or in an event that is kept"
    return f"the field does not occur; the nearest that does is {rule.nearest}" if rule.nearest else ""


def _print_changes(trial: Trial) -> None:
    for change in trial.changes:
        heading(f"Changes in {change.place}")
        # A step that picks a few fields removes a hundred, which must not hide the others.
        ordered = sorted(change.fields.items(), key=lambda item: not item[1][1])
        for name, (before, after) in ordered[:_MOST_FIELDS]:
            say(name)
            diff(before, after, indent=4)
        if len(ordered) > _MOST_FIELDS:
            say(f"and {counted(len(ordered) - _MOST_FIELDS, 'more field')}; --json has them all", dim=True)


def _print_request(request: str) -> None:
    heading("The request that the target would get")
    head, _, body = request.partition("\n\n")
    for line in head.split("\n"):
        say(line)
    room = width() - 2
    pieces = [text[at : at + room] for text in map(printable, body.split("\n")) for at in range(0, len(text), room)]
    click.echo("".join(f"{os.linesep}  {piece}" for piece in pieces[:_MOST_BODY_LINES]))
    if len(pieces) > _MOST_BODY_LINES:
        say(f"... of {counted(len(body), 'character')}; --json has them all", dim=True)


def _print_steps(config: Config, trial: Trial) -> None:
    rows = [("step", "in", "kept", "filtered", "failed", "time")]
    for number, (step, tally) in enumerate(zip(config.steps, trial.tallies, strict=True), 1):
        counts = (f"{count:,}" for count in (tally.given, tally.kept, tally.filtered, tally.failed))
        rows.append((f"{number} {step.name}", *counts, f"{tally.seconds * 1000:,.0f} ms"))  # type: ignore[arg-type]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    heading(
        f"{counted(trial.read, 'message')}: {trial.kept:,} kept, {trial.filtered:,} filtered, {trial.failed:,} failed"
    )
    for number, (name, *cells) in enumerate(rows if config.steps else []):
        padded = (cell.rjust(room) for cell, room in zip(cells, widths[1:], strict=True))
        click.secho("  " + "  ".join([name.ljust(widths[0]), *padded]), dim=not number)
