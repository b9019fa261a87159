import json
import sys
import time
from collections.abc import Iterator
from itertools import islice

import click

from snowbridge_py.cli import options
from snowbridge_py.cli.output import printable
from snowbridge_py.engine.control.private_socket import socket_folder
from snowbridge_py.engine.flow.tapping import Point, Sample, Wish
from snowbridge_py.plugin.columnar import split_lines
from snowbridge_py.snowplow.causes import Cause
from snowbridge_py.workbench.tap import attach, has_values, samples

_OF_A_FAILURE = ("cause", *Cause.__struct_fields__, "description")


@click.command("tap")
@click.argument("route", default="")
@click.option("--failures", is_flag=True, help="Show the cause of each failure, and of each target's wait.")
@click.option("--payloads", is_flag=True, help="With --failures, also show each message. It is unmasked.")
@click.option("--source", is_flag=True, help="Show messages as they are read. They are unmasked.")
@click.option("--filtered", is_flag=True, help="Show the messages that steps filter. They may be unmasked.")
@click.option("--where", multiple=True, metavar="FIELD=VALUE", help="Only messages in which the field has that value.")
@click.option("--rate", default=10, type=click.IntRange(0), show_default=True, help="Most a second; 0 is no limit.")
@click.option("--count", "-n", type=click.IntRange(1), help="Exit after so many.")
@click.option("--pid", type=int, help="The daemon's process id, if several are running.")
@click.option("--folder", default="", metavar="DIR", help="The daemon's tap.folder, if its config has one.")
def command(
    route: str,
    failures: bool,
    payloads: bool,
    source: bool,
    filtered: bool,
    where: tuple[str, ...],
    rate: int,
    count: int | None,
    pid: int | None,
    folder: str,
) -> None:
    """Print a sample of what a running daemon writes.

    Shows what ROUTE writes, or what all routes do. Run it as the daemon's user, on its machine. What is unmasked needs
    tap { allow_unmasked = true } in the daemon's config.

    \b
    Example:
      snowbridge-py tap ads --where app_id=shop
    """
    flags: dict[Point, bool] = {"failures": failures, "source": source, "filtered": filtered}
    points = [point for point, is_chosen in flags.items() if is_chosen] or ["route"]
    if len(points) > 1 or (payloads and not failures) or (route and (source or filtered)):
        raise click.UsageError("choose one of ROUTE, --source, --filtered and --failures [--payloads] [ROUTE]")
    if not all("=" in one for one in where):
        raise click.UsageError("write --where as FIELD=VALUE, such as app_id=shop")
    wanted = {name.strip(): value for name, _, value in (one.partition("=") for one in where)}
    if failures and not payloads and wanted.keys() - _OF_A_FAILURE:
        raise click.UsageError(f"without --payloads, a failure has only the fields {', '.join(_OF_A_FAILURE)}")
    with options.errors_end_the_command():
        # The daemon must send every message when `--where` is given, or a rare value would be missed.
        found = samples(attach(socket_folder(folder), pid), Wish(points[0], route, payloads, 0 if wanted else rate))
        next(found, None)
        click.echo("Attached. Press Ctrl-C to stop.", err=True)
        try:
            for line in islice(_paced(_lines(found, wanted, failures), rate), count):
                click.echo(_for_a_terminal(line) if sys.stdout.isatty() else line)
        except KeyboardInterrupt:
            click.echo(err=True)


def _lines(found: Iterator[Sample], wanted: dict[str, str], shows_failures: bool) -> Iterator[bytes]:
    for sample in found:
        messages = split_lines(sample.lines, sample.sizes)
        if not sample.description:
            yield from (data for data in messages if has_values(data, wanted))
            continue
        if sample.cause and not shows_failures:
            click.echo(f"Messages wait for the {sample.cause.place}: {sample.cause.text}", err=True)
            continue
        failure = {"route": sample.route, "step": sample.step, "description": sample.description}
        failure |= (sample.cause.as_fields() if sample.cause else {}) | failure
        # With a payload, a field that the failure lacks, such as `app_id`, is looked for in the message.
        of_payload = {name: value for name, value in wanted.items() if name not in failure}
        is_wanted = all(wanted.get(name, "") in text for name, text in failure.items())
        if is_wanted and has_values(b"".join(messages), of_payload):
            payload = {"payload": messages[0].decode(errors="backslashreplace")} if messages else {}
            yield json.dumps(failure | payload | ({"waiting": True} if sample.is_wait else {})).encode()
    click.echo("The daemon has closed the tap.", err=True)


def _paced(lines: Iterator[bytes], rate: int) -> Iterator[bytes]:
    second, shown = 0, 0
    for line in lines:
        if (now := int(time.monotonic())) != second:
            second, shown = now, 0
        shown += 1
        if not rate or shown <= rate:
            yield line


def _for_a_terminal(line: bytes) -> str:
    return "\t".join(map(printable, line.decode(errors="backslashreplace").split("\t")))
