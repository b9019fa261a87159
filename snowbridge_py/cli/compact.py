import sys

import click

from snowbridge_py.cli import options
from snowbridge_py.cli.output import counted, printable
from snowbridge_py.plugin import Compactable, CompactionReport, FatalError


@click.command("compact")
@options.config_option
@click.option("--include-open", is_flag=True, help="Also compact the partitions that may still get new files.")
def command(config_path: str | None, include_open: bool) -> None:
    """Merge a lake's small files, and drop repeated events.

    Acts on each archive target of the config that writes Parquet or an Iceberg table. In a table, it also expires
    snapshots and deletes unused files. It starts no source, and the daemon can go on running. Exits 1 if something
    is left undone.

    \b
    Example:
      snowbridge-py compact --config config.hcl
    """
    built = options.load_chain_or_exit("compact")
    targets = [built[planned] for planned in built.plan.targets if not planned.is_absent]
    lakes = [(one.lake_name, one) for one in targets if isinstance(one, Compactable) and one.lake_name]
    if not lakes:
        raise click.ClickException("no target of this config writes Parquet or an Iceberg table")
    is_done = True
    for name, lake in lakes:
        report = CompactionReport()
        try:
            lake.compact(report, include_open)
        except FatalError as error:
            report.undone.append(str(error))
        _print(name, report)
        is_done = is_done and not report.undone
    sys.exit(0 if is_done else 1)


def _print(name: str, report: CompactionReport) -> None:
    before = f"{counted(report.files_before, 'file')} with {counted(report.rows_before, 'row')}"
    after = f"{counted(report.files_after, 'file')} with {counted(report.rows_after, 'row')}"
    click.echo(printable(f"{name}: {f'{before} became {after}' if report.files_before else 'no file was merged'}"))
    if report.open_partitions:
        click.echo(f"  skipped {counted(report.open_partitions, 'open partition')}; --include-open takes those too")
    if report.expired_snapshots:
        click.echo(f"  expired {counted(report.expired_snapshots, 'snapshot')}")
    if report.deleted_orphans:
        click.echo(f"  deleted {counted(report.deleted_orphans, 'unused file')}")
    for reason in report.undone:
        click.secho(printable(f"  left undone: {reason}"), err=True, fg="red")
