import asyncio
import contextlib
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import click
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from snowbridge_py.cli import options
from snowbridge_py.cli.output import counted, printable
from snowbridge_py.cli.run import exit_now, pass_license_gate, serve
from snowbridge_py.engine.control.card import card_of
from snowbridge_py.engine.control.presence import Presence
from snowbridge_py.engine.pipeline import Pipeline
from snowbridge_py.plan.model import Built, Plan
from snowbridge_py.plugin import FatalError, RetryLaterError
from snowbridge_py.snowplow.stored_records import NOT_A_RECORD
from snowbridge_py.support.logs import log, start_logging
from snowbridge_py.workbench.replay import RecordFiles, ReplayOptions, ReplaySource
from snowbridge_py.workbench.replay_checkpoint import ReplayCheckpoint
from snowbridge_py.workbench.resumption import NO_TRANSFORMS, Resumption
from snowbridge_py.workbench.samples import added_since_it_was_read, is_archive

_PROGRESS_SECONDS = 10


@click.command("replay")
@options.files_argument
@options.config_option
@click.option(
    "--cause", "causes", multiple=True, metavar="ID", help="Send only the records with this id in `failures`."
)
@click.option(
    "--checkpoint", "checkpoint_path", type=Path, metavar="FILE", help="Note here what is delivered, and resume."
)
@click.option("--config-changed", is_flag=True, help="Resume although steps or targets have changed.")
@click.option("--from-step", type=click.IntRange(1), metavar="N", help="Resume changed payloads at this step, from 1.")
@click.option("--no-transforms", is_flag=True, help="Send changed payloads straight to the target.")
@click.option("--skip-as-read", is_flag=True, help="Leave out what an earlier run without options has sent.")
@click.option("--nobody-listed-since", is_flag=True, help="Send what suppress can no longer check, too.")
def command(
    files: tuple[str, ...],
    config_path: str | None,
    causes: tuple[str, ...],
    checkpoint_path: Path | None,
    config_changed: bool,
    from_step: int | None,
    no_transforms: bool,
    skip_as_read: bool,
    nobody_listed_since: bool,
) -> None:
    """Send failed messages again, each to the route on which it failed.

    Reads failure records, ours or Snowbridge's, from files, folders or URLs such as s3://bucket/failed. A payload
    that is the message as read goes through all the steps. One that steps had changed resumes at the step that its
    record names, or where you say. The event of a bad row goes to the enrich step again, with its first id and time.
    Exits 1 if a record is left out or fails again.

    \b
    Example:
      mv failed-events.jsonl to-replay.jsonl
      snowbridge-py replay --config config.hcl to-replay.jsonl
    """
    options.require_config()
    built = options.load_or_exit("replay")
    pass_license_gate(plan := built.plan)
    last_step = max((step.number for step in plan.all_steps), default=0)
    if from_step and (no_transforms or from_step > last_step + 1):
        raise click.UsageError(f"--from-step is at most {last_step + 1} here, and excludes --no-transforms")
    if config_changed and not checkpoint_path:
        raise click.UsageError("--config-changed needs --checkpoint")
    with options.errors_end_the_command():
        _check_files(files, plan, checkpoint_path)
        checkpoint, first_step = None, NO_TRANSFORMS if no_transforms else from_step
        if checkpoint_path:
            checkpoint = ReplayCheckpoint(checkpoint_path, plan, first_step, accepts_another_config=config_changed)
            click.get_current_context().call_on_close(checkpoint.close)
        wanted = ReplayOptions(first_step, skip_as_read, nobody_listed_since, frozenset(causes), checkpoint)
        try:
            records = RecordFiles(files, built, wanted)
        except RetryLaterError as error:  # The list to suppress cannot be read.
            raise FatalError(str(error)) from None
    if unknown := sorted(set(causes) - records.causes_found):
        raise click.ClickException(printable(f"no record has the cause {unknown[0]}; `failures` lists the ids"))
    left_out = _report(records, plan)
    # A plugin is opened only once, so each run has a config of its own.
    places = sorted(records.to_send, key=lambda one: one.first_step)
    runs = [(place, options.load_or_exit("replay") if number else built) for number, place in enumerate(places)]
    level = plan.settings.log_level
    start_logging("warning" if level == "info" else level, plan.settings.log_format)  # The summary is enough.
    options.print_warnings(built)
    # A replay has no socket, so `erase` can only name it.
    with contextlib.closing(Presence(str(os.getpid()))) as presence:
        presence.adopt(card_of(plan, options.config_path()))
        asyncio.run(_replay(records, runs, left_out, checkpoint))


def _check_files(files: tuple[str, ...], plan: Plan, checkpoint: Path | None) -> None:
    for folder in (Path(name) for name in files if is_archive(name)):
        if checkpoint and checkpoint.resolve().is_relative_to(folder.resolve()):
            raise FatalError(f"the checkpoint would be read as a file of records; keep it outside {folder}")
    if checkpoint and checkpoint.resolve() in [path.resolve() for one in plan.targets for path in one.effects.files]:
        raise FatalError(f"this config writes to {checkpoint}; name another file as the checkpoint")
    written = plan.written_files()
    paths = [Path(name) for name in files if not is_archive(name)]
    for at, path in enumerate(paths):
        if not path.exists():
            raise FatalError(f"{path} does not exist")
        if not path.is_file():
            raise FatalError(f"{path} is not a file; it is read more than once, so a pipe will not do")
        if any(map(path.samefile, paths[:at])):
            raise FatalError(f"{path} is named twice")
        if any(map(path.samefile, written)):
            raise FatalError(f"this config writes to {path}; move the file, and replay it under its new name")


def _report(records: RecordFiles, plan: Plan) -> int:
    """Returns the number of records that are left out."""
    for reason, group in records.left_out.items():
        fate = "ignored" if reason == NOT_A_RECORD else "not sent"
        advice = ", and add --skip-as-read" if records.to_send and "--from-step" in reason else ""
        _tell(f"{counted(group.count, 'line')} {fate}, first {group.first}: {reason}{advice}", "yellow")
    if records.delivered_before:
        _tell(f"{counted(records.delivered_before, 'record')} skipped, which the checkpoint has as delivered")
    if records.sent_earlier:
        _tell(f"{counted(records.sent_earlier, 'record')} skipped, since a run without options sends them")
    if records.suppressed:
        _tell(f"{counted(records.suppressed, 'record')} suppressed, since today's list has their person")
    if records.from_step:
        for warning in dict.fromkeys(_masking_warnings(records, plan)):
            _tell(warning, "yellow")
    left_out = sum(group.count for reason, group in records.left_out.items() if reason != NOT_A_RECORD)
    if not (left_out or records.to_send or records.sent_earlier or records.suppressed or records.delivered_before):
        raise click.ClickException("no failure record was found")
    return left_out


def _masking_warnings(records: RecordFiles, plan: Plan) -> Iterator[str]:
    for place in records.to_send:
        for step in place.steps(plan):
            if place.first_step and step.effects.may_mask:
                effect = "skip it: one that failed before it stays unmasked"
                if step.number >= place.first_step:
                    effect = "pass through it: one that failed after it is masked twice"
                yield f"Step {step.number} ({step.name}){step.of_route} may mask, and changed payloads {effect}."


async def _replay(
    records: RecordFiles, runs: list[tuple[Resumption, Built]], left_out: int, checkpoint: ReplayCheckpoint | None
) -> None:
    totals: Counter[str] = Counter()
    wanted, is_well = records.to_send.total(), True
    bar = tqdm(total=wanted, unit=" records", disable=not sys.stderr.isatty(), dynamic_ncols=True)
    written, began = 0, time.monotonic()

    def on_written(count: int) -> None:
        nonlocal written
        written += count
        bar.update(count)

    async def tell_progress() -> None:
        """A log gets lines in place of the bar, even while nothing moves."""
        while bar.disable:
            await asyncio.sleep(_PROGRESS_SECONDS)
            _tell(f"{written:,} of {counted(wanted, 'record')} replayed after {time.monotonic() - began:.0f} s")

    telling = asyncio.create_task(tell_progress())
    with bar, logging_redirect_tqdm([log]) if sys.stderr.isatty() else contextlib.nullcontext():
        for place, built in runs:
            source = ReplaySource(records.resuming_at(place), on_written, checkpoint)
            pipeline = Pipeline(replace(built, plan=place.applied_to(built.plan)).with_source(source))
            is_well = await serve(pipeline) and pipeline.counters.reads.acknowledged == records.to_send[place]
            totals.update(pipeline.counters.totals())
            if not is_well:
                break
    telling.cancel()
    if checkpoint:
        with contextlib.suppress(FatalError):  # Each write is committed, so closing only tidies up.
            checkpoint.close()
    unsent = left_out + wanted - totals["read"] + totals["unacknowledged"]
    outcomes = f"{totals['kept']:,} written, {totals['filtered']:,} filtered, {totals['failed']:,} failed again"
    if any(len(built.plan.routes) > 1 for _, built in runs):
        outcomes += ", counted once for each route"
    _tell(f"{counted(totals['read'] - totals['unacknowledged'], 'record')} replayed: {outcomes}; {unsent:,} not sent")
    if totals["failed"]:
        _name_new_files(records.paths)
    exit_now(0 if is_well and not unsent and not totals["failed"] else 1)


def _name_new_files(paths: Sequence[str]) -> None:
    with contextlib.suppress(FatalError):
        if new := [name for path in paths if is_archive(path) for name in added_since_it_was_read(path)]:
            _tell("What failed again is in the folder that you replayed. Next time, replay only these files:", "yellow")
            click.echo("\n".join(map(printable, new)), err=True)


def _tell(text: str, colour: str | None = None) -> None:
    click.secho(click.wrap_text(printable(text), subsequent_indent="  "), err=True, fg=colour)
