import asyncio
import base64
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

import click

from snowbridge_py.cli import options
from snowbridge_py.cli.output import heading, print_json
from snowbridge_py.cli.trial_text import print_report
from snowbridge_py.plan.model import Built
from snowbridge_py.plugin import FatalError
from snowbridge_py.workbench.samples import LineOfFile, SameCause, read_lines
from snowbridge_py.workbench.trial import Trial, TrialOptions, run_trials

_USUALLY_SHOWN = 3


def _repository(_context: click.Context, _option: click.Parameter, folder: Path | None) -> str:
    """Takes the folder `schemas` or its parent, as `dev` does."""
    if not folder:
        return ""
    if (folder / "schemas").is_dir():
        return str(folder)
    if folder.absolute().name == "schemas":
        return str(folder.absolute().parent)
    raise click.BadParameter(f"{folder} has no folder schemas/")


@click.command("try")
@options.files_argument
@options.config_option
@click.option(
    "--show",
    type=click.IntRange(0),
    metavar="N",
    help="Show N messages before and after, with their raw values.  [default: 3, with values only on a terminal]",
)
@click.option("--base64", "in_base64", is_flag=True, help="Each line is a binary message in base64.")
@click.option(
    "--allow",
    multiple=True,
    metavar="FIELD",
    help="A field in which personal data may leave, or in which a filter need not find a value.",
)
@click.option(
    "--schemas",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    callback=_repository,
    metavar="FOLDER",
    help="Schemas against which to check masked entities.",
)
@options.json_option
def command(
    files: tuple[str, ...],
    config_path: str | None,
    show: int | None,
    in_base64: bool,
    allow: tuple[str, ...],
    schemas: str,
    as_json: bool,
) -> None:
    """Run the config's chain over sample messages.

    Shows, for each route, what each step did, why messages failed, and which fields leave as personal, not judged,
    masked or safe. Exits 1 if a masking rule matched nothing, a filter's field never had a value, a masked value
    survives as a copy, a personal field leaves on a route that masks, or every message fails. It touches no source,
    target or monitor, and their variables need not be set.

    \b
    Example:
      snowbridge-py try --config config.hcl events.tsv
    """
    built = options.load_chain_or_exit("try")
    wishes = TrialOptions(
        shown=_USUALLY_SHOWN if show is None else show,
        # What goes to a pipe often ends in the log of a CI job.
        shows_values=bool(show) or sys.stdout.isatty(),
        allowed=[name for names in allow for name in map(str.strip, names.split(",")) if name],
        schemas_path=schemas,
    )
    with options.errors_end_the_command():
        lines = read_lines(files)
        trials = asyncio.run(run_trials(built, _decoded(lines) if in_base64 else lines, wishes))
        if not trials[0].read:
            raise FatalError("the sample has no message")
    for trial in trials:
        _hide_variables(built, trial)
    if as_json:
        reports = {trial.route.name: _as_json(trial) | {"request": _request(built, trial)} for trial in trials}
        print_json({"routes": reports} if built.plan.has_named_routes else reports[trials[0].route.name])
    else:
        for trial in trials:
            if built.plan.has_named_routes:
                heading(f"━━ Route {trial.route.name} ━━", "blue")
            print_report(trial, _request(built, trial))
        if built.plan.has_named_routes and (leaking := [trial.route.name for trial in trials if trial.has_leak]):
            heading(f"Routes whose masking needs attention: {', '.join(leaking)}", "red")
    sys.exit(1 if any(trial.has_leak or trial.fails_everything for trial in trials) else 0)


def _hide_variables(built: Built, trial: Trial) -> None:
    for group in trial.failures.values():
        group.example = built.hide_variables(group.example)
    for _, fields in trial.changes:
        for values in chain.from_iterable(fields.values()):
            values[:] = map(built.hide_variables, values)


def _request(built: Built, trial: Trial) -> str | None:
    request = trial.target.request(trial.first_kept) if trial.options.shows_values else None
    return request and built.hide_variables(request)


def _decoded(lines: Iterable[tuple[LineOfFile, bytes]]) -> Iterator[tuple[LineOfFile, bytes]]:
    for place, line in lines:
        try:
            yield place, base64.b64decode(line.strip(), validate=True)
        except ValueError:
            raise FatalError(f"{place} is not base64") from None


def _as_json(trial: Trial) -> dict[str, Any]:
    audit = trial.audit
    personal, copies = audit.personal.items(), audit.copies.items()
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
        "outputs_left_out": [{"step": step.number, "count": count} for step, count in trial.outputs_left_out],
        "tables": trial.target.rows_by_table,
        "target_checked": trial.target.is_checked,
        "not_searched_for_copies": trial.audit.opaque,
        "unseen_steps": [step.number for step in trial.audit.unseen_steps],
        "unmatched_rules": list(map(asdict, trial.unmatched)),
        "personal_data": [{"field": name, "kind": kind, **_occurrences(group)} for (name, kind), group in personal],
        "sent_on_purpose": [
            {"field": name, "kind": kind, **_occurrences(group)} for (name, kind), group in audit.on_purpose.items()
        ],
        "copies": [{"masked": masked, "copy": copy, **_occurrences(group)} for (masked, copy), group in copies],
        "fields": audit.fields,
        "not_followed": dict(sorted(audit.unfollowed.items())),
        "changed_as_copies": [
            {"field": name, "masked": masked, **_occurrences(group)}
            for (name, masked), group in audit.changed_as_copies.items()
        ],
        "made_invalid": [{**breakage._asdict(), **_occurrences(group)} for breakage, group in audit.broken.items()],
        "unchecked_schemas": sorted(audit.validity.unchecked),
        "short_salts": [{"step": step.number, "is_empty": is_empty} for step, is_empty in trial.short_salts],
        "shows_values": trial.options.shows_values,
    }


def _occurrences(group: SameCause) -> dict[str, Any]:
    return {"count": group.count, "first": str(group.first)}
