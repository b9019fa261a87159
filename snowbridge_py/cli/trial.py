import asyncio
import base64
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import chain
from typing import Any

import click

from snowbridge_py.cli import options
from snowbridge_py.cli.output import counted, diff, heading, print_json, printable, say, width
from snowbridge_py.plan.model import Built, Step
from snowbridge_py.plugin import FatalError
from snowbridge_py.workbench.masking_audit import Unmatched
from snowbridge_py.workbench.samples import LineOfFile, SameCause, read_lines
from snowbridge_py.workbench.trial import Trial, run_trials

_MOST_FIELDS = 12
_MOST_BODY_LINES = 12


@click.command("try")
@options.files_argument
@options.config_option
@click.option("--show", default=3, type=click.IntRange(0), show_default=True, help="Messages to show before and after.")
@click.option("--base64", "in_base64", is_flag=True, help="Each line is a binary message in base64.")
@click.option("--allow", multiple=True, metavar="FIELD", help="A field in which personal data may leave.")
@options.json_option
def command(
    files: tuple[str, ...], config_path: str | None, show: int, in_base64: bool, allow: tuple[str, ...], as_json: bool
) -> None:
    """Run the config's chain over sample messages.

    Shows, for each route, what each step did, why messages failed and what changed. Exits 1 if a masking rule matched
    nothing, a masked value survives as a copy, or personal data leaves on a route that masks. It touches no source,
    target or monitor, and their variables need not be set.

    \b
    Example:
      snowbridge-py try --config config.hcl events.tsv
    """
    built = options.load_chain_or_exit("try")
    with options.errors_end_the_command():
        lines = read_lines(files)
        trials = asyncio.run(run_trials(built, _decoded(lines) if in_base64 else lines, show))
        if not trials[0].read:
            raise FatalError("the sample has no message")
    for trial in trials:
        trial.audit.allow(name.strip() for names in allow for name in names.split(","))
        _hide_variables(built, trial)
    if as_json:
        reports = {trial.route.name: _as_json(trial) | {"request": _request(built, trial)} for trial in trials}
        print_json({"routes": reports} if built.plan.has_named_routes else reports[trials[0].route.name])
    else:
        for trial in trials:
            if built.plan.has_named_routes:
                heading(f"━━ Route {trial.route.name} ━━", "blue")
            _print(trial, _request(built, trial))
        if built.plan.has_named_routes and (leaking := [trial.route.name for trial in trials if trial.has_leak]):
            heading(f"Routes whose masking needs attention: {', '.join(leaking)}", "red")
    sys.exit(1 if any(trial.has_leak for trial in trials) else 0)


def _hide_variables(built: Built, trial: Trial) -> None:
    for group in trial.failures.values():
        group.example = built.hide_variables(group.example)
    for _, fields in trial.changes:
        for values in chain.from_iterable(fields.values()):
            values[:] = map(built.hide_variables, values)


def _request(built: Built, trial: Trial) -> str | None:
    request = trial.target.request(trial.first_kept)
    return request and built.hide_variables(request)


def _decoded(lines: Iterable[tuple[LineOfFile, bytes]]) -> Iterator[tuple[LineOfFile, bytes]]:
    for place, line in lines:
        try:
            yield place, base64.b64decode(line.strip(), validate=True)
        except ValueError:
            raise FatalError(f"{place} is not base64") from None


def _as_json(trial: Trial) -> dict[str, Any]:
    personal, copies = trial.audit.personal.items(), trial.audit.copies.items()
    return {
        "read": trial.read,
        "kept": trial.kept,
        "filtered": trial.filtered,
        "failed": trial.failed,
        "steps": [{"name": step.name, **asdict(tally)} for step, tally in zip(trial.steps, trial.tallies, strict=True)],
        "failures": [
            {"step": step, "reason": reason, **_occurrences(group), "cause": group.example}
            for (step, reason), group in trial.failures.items()
        ],
        "changes": [
            {"at": str(place), "fields": {name: {"before": old, "after": new} for name, (old, new) in fields.items()}}
            for place, fields in trial.changes
        ],
        "refused_by_target": [{"reason": reason, **_occurrences(group)} for reason, group in trial.refusals.items()],
        "target_checked": trial.target.is_checked,
        "not_searched_for_copies": trial.audit.opaque,
        "unseen_steps": [step.number for step in trial.audit.unseen_steps],
        "unmatched_rules": list(map(asdict, trial.unmatched)),
        "personal_data": [{"field": name, "kind": kind, **_occurrences(group)} for (name, kind), group in personal],
        "copies": [{"masked": masked, "copy": copy, **_occurrences(group)} for (masked, copy), group in copies],
    }


def _occurrences(group: SameCause) -> dict[str, Any]:
    return {"count": group.count, "first": str(group.first)}


def _print(trial: Trial, request: str | None) -> None:
    """What needs attention comes last, where the terminal leaves it in view."""
    _print_changes(trial)
    if request:
        _print_request(request)
    _print_steps(trial)
    if trial.failures:
        heading("Failures", "red")
    for (step, reason), group in sorted(trial.failures.items(), key=lambda item: -item[1].count):
        say(f"{group.count:,} at step {step}: {reason}" if step else f"{group.count:,}: {reason}")
        say(f"first at {group.first}: {group.example}".removesuffix(": "), indent=4, dim=True)
    if trial.refusals:
        heading("Kept, but the target could not send them", "red")
    for reason, group in trial.refusals.items():
        say(f"{group.count:,}, first at {group.first}: {reason}")
    if not trial.target.is_checked:
        heading("The target could not be built here, so try cannot say what it would refuse.", "yellow")
    if trial.unmatched:
        heading("Rules that matched nothing", "yellow")
    for rule in trial.unmatched:
        say(f"step {rule.step}: {rule.rule}")
        if hint := _hint(rule):
            say(hint, indent=4, dim=True)
    if trial.audit.copies:
        heading("Masked values that survive as copies", "red")
    for (masked, copy), group in trial.audit.copies.items():
        say(copy)
        say(f"holds {masked} in {counted(group.count, 'message')}, first at {group.first}", indent=4, dim=True)
    if trial.audit.personal:
        heading("Personal data that leaves", "red" if trial.masks else "yellow")
    for (name, kind), group in trial.audit.personal.items():
        say(f"{name}: {kind} in {counted(group.count, 'message')}, first at {group.first}")
    if trial.audit.personal and trial.masks:
        say("Mask it with a rule or a scrub step, or name the field in --allow.", dim=True)
    _print_verdict(trial)


def _print_verdict(trial: Trial) -> None:
    """The verdict claims only what was checked."""
    if trial.audit.opaque:
        heading(
            f"{counted(trial.audit.opaque, 'message')} left as neither TSV nor JSON, which can hide a copy.", "yellow"
        )
    elif trial.audit.searched_steps and not trial.kept:
        heading("No message was kept, so there was nothing to search for copies.", "yellow")
    elif trial.audit.searched_steps and not (trial.unmatched or trial.audit.copies):
        rules = "Every required rule" if trial.has_idle_optional_rules else "Every rule"
        if trial.audit.unseen_steps:
            rules += f" of {_named(trial.audit.searched_steps)}"
        values = "value masked there" if trial.audit.unseen_steps else "masked value"
        heading(f"{rules} matched, and no {values} survives as a copy.", "green")
    if trial.kept and trial.masks and not trial.audit.personal:
        heading("No e-mail address, IP address, card or phone number was found outside allowed fields.", "green")
    if trial.audit.unseen_steps:
        heading(f"Not checked: {_named(trial.audit.unseen_steps)}", "yellow")
        say("try cannot see which values such a step removes or hides, so it does not search for their copies.")


def _named(steps: list[Step]) -> str:
    return ", ".join(f"step {step.number} ({step.name})" for step in steps)


def _hint(rule: Unmatched) -> str:
    if rule.field_occurs:
        return "the field occurs, but not with such a value or in an event that is kept"
    return f"the field does not occur; the nearest that does is {rule.nearest}" if rule.nearest else ""


def _print_changes(trial: Trial) -> None:
    for place, fields in trial.changes:
        heading(f"Changes in {place}")
        # A step that picks a few fields removes a hundred, which must not hide the others.
        ordered = sorted(fields.items(), key=lambda item: not item[1][1])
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


def _print_steps(trial: Trial) -> None:
    rows = [("step", "in", "kept", "filtered", "failed", "time")]
    for number, (step, tally) in enumerate(zip(trial.steps, trial.tallies, strict=True), 1):
        counts = (f"{count:,}" for count in (tally.given, tally.kept, tally.filtered, tally.failed))
        rows.append((f"{number} {step.name}", *counts, f"{tally.seconds * 1000:,.0f} ms"))  # type: ignore[arg-type]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    heading(
        f"{counted(trial.read, 'message')}: {trial.kept:,} kept, {trial.filtered:,} filtered, {trial.failed:,} failed"
    )
    if not trial.steps:
        return
    for number, (name, *cells) in enumerate(rows):
        padded = (cell.rjust(room) for cell, room in zip(cells, widths[1:], strict=True))
        click.secho("  " + "  ".join([name.ljust(widths[0]), *padded]), dim=not number)
