import base64
import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from snowbridge_py.cli import options
from snowbridge_py.cli.output import counted, print_json, printable
from snowbridge_py.support.clock import utc_text
from snowbridge_py.workbench.idle_buffer import IdleBuffer

_path_argument = click.argument("path", type=click.Path(exists=True, file_okay=False, path_type=Path))


@click.group("buffer")
def command() -> None:
    """Look into, export or empty a buffer that no daemon holds.

    PATH is the path of a buffer block. No config is needed.

    \b
    Example:
      snowbridge-py buffer export spool > backlog.tsv
    """


@command.command()
@_path_argument
@options.json_option
def info(path: Path, as_json: bool) -> None:
    """Count the messages that wait, and show their age."""
    with _opened(path) as buffer:
        found = buffer.count()
        oldest, newest = (utc_text(ns // 10**9) if ns else None for ns in (found.oldest_ns, found.newest_ns))
        if as_json:
            counts = {name: getattr(found, name) for name in ("messages", "bytes", "too_large", "unreadable")}
            print_json(
                {"buffer": buffer.owner, "parts": buffer.part_count, **counts, "oldest": oldest, "newest": newest}
            )
            return
        parts = f", in {buffer.part_count} parts" if buffer.part_count > 1 else ""
        click.echo(printable(f"{path} is the {buffer.owner}{parts}."))
        click.echo(f"It holds {counted(found.messages, 'message')} to deliver, with {counted(found.bytes, 'byte')}.")
        if oldest:
            click.echo(f"The oldest was read at {oldest}, and the newest at {newest}.")
        for line in [*_others(buffer), *_set_aside(buffer)]:
            click.echo(line)


@command.command()
@_path_argument
@click.option("--base64", "as_base64", is_flag=True, help="Encode each message, as a collector's payloads need.")
def export(path: Path, as_base64: bool) -> None:
    """Print the messages that wait, one on each line, and keep them. Exits 1 if any is left out."""
    out, printed = sys.stdout.buffer, 0
    with _opened(path) as buffer:
        for messages in buffer.waiting():
            lines = list(map(base64.b64encode, messages.data()) if as_base64 else filter(_is_a_line, messages.data()))
            if out.isatty():
                lines = [printable(line.decode(errors="backslashreplace")).encode() for line in lines]
            try:
                out.write(b"\n".join([*lines, b""]))
                out.flush()
            except BrokenPipeError:
                raise
            except OSError as error:
                raise click.ClickException(f"cannot write the messages: {error.strerror}") from None
            printed += len(lines)
        left_out = list(_others(buffer))
        if broken := buffer.contents.messages - printed:
            left_out.append(f"Left out for a line break: {counted(broken, 'message')}. Add --base64 to get all.")
        click.echo("\n".join([f"{counted(printed, 'message')} exported.", *left_out, *_set_aside(buffer)]), err=True)
    sys.exit(1 if left_out else 0)


@command.command()
@_path_argument
@click.option("--yes", is_flag=True, help="Do not ask.")
def drop(path: Path, yes: bool) -> None:
    """Delete all the messages for good."""
    with _opened(path) as buffer:
        found = buffer.count()
        what = printable(f"{counted(found.messages + found.too_large + found.unreadable, 'message')} of {path}")
        if not yes:
            if not sys.stdin.isatty():
                raise click.ClickException(f"this would delete {what} for good; add --yes to do so")
            click.confirm(f"Delete {what} for good?", abort=True, err=True)
        buffer.drop()
        click.echo("\n".join([f"Deleted {what}.", *_set_aside(buffer)]))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[IdleBuffer]:
    with options.errors_end_the_command(), contextlib.closing(IdleBuffer(path)) as buffer:
        yield buffer


def _is_a_line(data: bytes) -> bool:
    """A reader of lines takes a carriage return at the end for a part of the line break."""
    return b"\n" not in data and not data.endswith(b"\r")


def _others(buffer: IdleBuffer) -> Iterator[str]:
    if count := buffer.contents.too_large:
        yield f"Too large for the source, and kept only in part: {counted(count, 'more message')}."
    if count := buffer.contents.unreadable:
        yield f"Damaged on the disk: {counted(count, 'more message')}."


def _set_aside(buffer: IdleBuffer) -> list[str]:
    return [
        printable(f"{one} holds damaged data, which this command leaves alone.") for one in buffer.damaged_folders()
    ]
