import asyncio
import contextlib
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from snowbridge_py.cli import options
from snowbridge_py.cli.output import counted, printable
from snowbridge_py.cli.run import exit_now, pass_license_gate, serve
from snowbridge_py.config.load import MONITORS, Config
from snowbridge_py.engine.pipeline import Pipeline
from snowbridge_py.plugin import FatalError
from snowbridge_py.support.logs import log, start_logging
from snowbridge_py.workbench.replay import RecordFiles, ReplaySource, Survey
from snowbridge_py.workbench.samples import Group
from snowbridge_py.workbench.stored_records import NOT_A_RECORD

_WHERE_TO_RESUME = "steps may have changed its payload; say where to resume, with --from-step N or --no-transforms"


class _Run(NamedTuple):
    config: Config
    as_read: bool
    records: int


@click.command("replay")
@options.files_argument
@options.config_option
@click.option("--from-step", type=click.IntRange(1), metavar="N", help="Resume changed payloads at this step, from 1.")
@click.option("--no-transforms", is_flag=True, help="Send changed payloads straight to the target.")
@click.option("--skip-as-read", is_flag=True, help="Leave out the others, which an earlier run sent.")
def command(
    files: tuple[str, ...], config_path: str | None, from_step: int | None, no_transforms: bool, skip_as_read: bool
) -> None:
    """Send failed messages to the config's target again.

    Reads failure records, ours or Snowbridge's. A payload that is the message as read goes through the whole chain.
    One that steps may have changed is sent only if you say where to resume, and a truncated one never. Exits 1 if a
    record is left out or fails again.

    \b
    Example:
      mv failed-events.jsonl to-replay.jsonl
      snowbridge-py replay --config config.hcl to-replay.jsonl
    """
    options.require_config()
    config = _load()
    pass_license_gate(config)
    if from_step and (no_transforms or from_step > len(config.steps)):
        raise click.UsageError(f"--from-step is at most {len(config.steps)} here, and excludes --no-transforms")
    skipped_steps = len(config.steps) if no_transforms else from_step - 1 if from_step else None
    records = RecordFiles(files, config.failure_target.limits.max_message_bytes)
    with options.errors_end_the_command():
        _check_files(files, config)
        survey = records.survey()
    left_out = _report(survey, config, skipped_steps)
    runs = [_Run(config, True, survey.as_read)] if survey.as_read and not skip_as_read else []
    if survey.changed and skipped_steps is not None:
        own = _load() if runs else config  # a plugin is opened only once
        runs.append(_Run(replace(own, steps=own.steps[skipped_steps:]), False, survey.changed.count))
    level = config.settings.log_level
    start_logging("warning" if level == "info" else level, config.settings.log_format)  # the summary says the rest
    options.print_warnings(config)
    asyncio.run(_replay(records, runs, left_out))


def _load() -> Config:
    # A daemon with this config may be running, and its ports and dashboards are its own.
    return options.load_or_exit(ignoring=("source", *MONITORS))


def _check_files(files: tuple[str, ...], config: Config) -> None:
    targets = (config.target, config.filter_target, config.failure_target)
    written = [path for target in targets for path in target.local_files() if path.is_file()]
    paths = list(map(Path, files))
    for at, path in enumerate(paths):
        if not path.is_file():
            raise FatalError(f"{path} is not a file; it is read more than once, so a pipe will not do")
        if any(map(path.samefile, paths[:at])):
            raise FatalError(f"{path} is named twice")
        if any(map(path.samefile, written)):
            raise FatalError(f"this config writes to {path}; move the file, and replay it under its new name")


def _report(survey: Survey, config: Config, skipped_steps: int | None) -> int:
    """Returns the number of records that are left out."""
    groups: dict[str, Group] = dict(survey.left_out)
    if survey.changed and skipped_steps is None:
        groups[_WHERE_TO_RESUME + (", and add --skip-as-read" if survey.as_read else "")] = survey.changed
    for reason, group in groups.items():
        fate = "ignored" if reason == NOT_A_RECORD else "not sent"
        _tell(f"{counted(group.count, 'line')} {fate}, first {group.first}: {reason}", "yellow")
    for number, step in enumerate(config.steps, 1):
        if survey.changed and skipped_steps is not None and step.transform.masks_personal_data:
            effect = "skip it: one that failed before it stays unmasked"
            if number > skipped_steps:
                effect = "pass through it: one that failed after it is masked twice"
            _tell(f"Step {number} ({step.name}) masks, and changed payloads {effect}.", "yellow")
    left_out = sum(group.count for reason, group in groups.items() if reason != NOT_A_RECORD)
    if not (left_out or survey.as_read or survey.changed):
        raise click.ClickException("no failure record was found")
    return left_out


async def _replay(records: RecordFiles, runs: list[_Run], left_out: int) -> None:
    totals: Counter[str] = Counter()
    wanted, is_well = sum(run.records for run in runs), True
    bar = tqdm(total=wanted, unit=" records", disable=not sys.stderr.isatty(), dynamic_ncols=True)
    with bar, logging_redirect_tqdm([log]) if sys.stderr.isatty() else contextlib.nullcontext():
        for config, as_read, count in runs:
            source = ReplaySource(records, as_read=as_read, on_written=bar.update)
            pipeline = Pipeline(replace(config, source=source))
            is_well = await serve(pipeline) and pipeline.counters.acknowledged == count
            totals.update(pipeline.counters.totals())
            if not is_well:
                break
    unsent = left_out + wanted - totals["read"] + totals["unacknowledged"]
    outcomes = f"{totals['kept']:,} written, {totals['filtered']:,} filtered, {totals['failed']:,} failed again"
    _tell(f"{counted(totals['read'] - totals['unacknowledged'], 'record')} replayed: {outcomes}; {unsent:,} not sent")
    exit_now(0 if is_well and not unsent and not totals["failed"] else 1)


def _tell(text: str, colour: str | None = None) -> None:
    click.secho(click.wrap_text(printable(text), subsequent_indent="  "), err=True, fg=colour)
