import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from snowbridge_py.cli import options
from snowbridge_py.cli.output import counted, print_json, printable, say, width
from snowbridge_py.plugin import Field
from snowbridge_py.privacy.id_list import DIGEST, UnreadableListError, ids_in
from snowbridge_py.support.clock import utc_text
from snowbridge_py.workbench.erase.aftercare import warnings_on_suppression, write_ids_for_others
from snowbridge_py.workbench.erase.forms import Stages
from snowbridge_py.workbench.erase.receipt import Receipt, StoreReceipt, Unreached
from snowbridge_py.workbench.erase.running import MOST_PERCENT, MOST_ROWS, ErasureRun
from snowbridge_py.workbench.erase.stores import Whereabouts

_REDRAW_SECONDS = 0.25


def _fields(_context: click.Context, _option: click.Parameter, names: tuple[str, ...]) -> list[Field]:
    try:
        fields = list(dict.fromkeys(map(Field.from_text, names)))
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    for field in fields:
        if field.column and field.column.type not in ("string", "integer"):
            advice = '; write a path in an entity, as in "com.acme.user.id"' if field.column.holds_json else ""
            raise click.BadParameter(f"the column {field.name} holds no id{advice}")
    return fields


def _salts(_context: click.Context, _option: click.Parameter, names: tuple[str, ...]) -> list[str]:
    if not os.environ.keys() >= set(names):  # What was given may be the secret itself, so it is not shown.
        raise click.BadParameter("that variable is not set; give its name, and not its value")
    return [os.environ[name] for name in names]


@click.command("erase")
@options.config_option
@click.option(
    "--field", "fields", multiple=True, required=True, callback=_fields, metavar="NAME",
    help="A column or a schema path that holds the ids. It may be repeated.",
)  # fmt: skip
@click.option("--list", "list_path", required=True, metavar="FILE", help="The raw ids, as in a list for suppress.")
@click.option("--column", default="", metavar="NAME", help="If the list is a table in CSV, the column to use.")
@click.option("--hex-ids", is_flag=True, help="Entries of 64 hex digits are raw ids, and no SHA-256 digests.")
@click.option("--apply", "applies", is_flag=True, help="Erase. Without this, nothing is changed.")
@click.option(
    "--old-salt-env", "old_salts", multiple=True, callback=_salts, metavar="NAME",
    help="A variable that holds an earlier salt. It may be repeated.",
)  # fmt: skip
@click.option("--force", is_flag=True, help=f"Erase even over {MOST_ROWS:,} rows and {MOST_PERCENT}% of a store.")
@click.option(
    "--ids-for-others", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE",
    help="Write the ids to this private file, as each destination that cannot be erased got them.",
)  # fmt: skip
@options.json_option
def command(
    *,
    config_path: str | None,
    fields: list[Field],
    list_path: str,
    column: str,
    hex_ids: bool,
    applies: bool,
    old_salts: list[str],
    force: bool,
    ids_for_others: Path | None,
    as_json: bool,
) -> None:
    """Erase people from everything that a config has stored.

    Searches each archive, table, database, file and buffer of the config for the listed ids, as that store's masking
    has left them. With --apply, it removes what matches and searches again. The daemon can go on running. Exits 1 if
    anything of the people may be left in those stores.

    \b
    Example:
      snowbridge-py erase --config config.hcl --field user_id --list erased.csv --apply
    """
    built, ids = options.load_chain_or_exit("erase"), _read_ids(list_path, column)
    receipt = Receipt(time=utc_text(int(time.time())), fields=[field.name for field in fields], people=len(ids))
    with options.errors_end_the_command():
        stages = Stages(built, fields, ids, old_salts)
        whereabouts = Whereabouts(built, stages)
        if ids_for_others:
            write_ids_for_others(ids_for_others, whereabouts.elsewhere, stages)
    receipt.elsewhere = [Unreached(one.place, one.target) for one in whereabouts.elsewhere]
    run = ErasureRun(built.plan, options.config_path(), whereabouts, receipt)
    with _progress_of(run):
        run.run(applies=applies, is_forced=force)
    # A match proves nothing here, since a store that hashes without a salt holds the digest while others hold the id.
    if not hex_ids and (digests := sum(1 for one in ids if DIGEST.fullmatch(one))):
        receipt.undone.append(
            f"the list has {counted(digests, 'id')} in the form of a SHA-256 digest, but erase finds people only by "
            "their raw ids; list those, or add --hex-ids if your trackers send such ids"
        )
        receipt.complete = False
    receipt.warnings += warnings_on_suppression(built, fields, ids)
    if as_json:
        print_json(msgspec.to_builtins(receipt))
    else:
        _print(receipt, has_ids_file=bool(ids_for_others))
    sys.exit(0 if receipt.complete else 1)


def _read_ids(path: str, column: str) -> list[str]:
    try:
        return list(dict.fromkeys(ids_in(path, column)))
    except UnreadableListError as error:
        raise click.ClickException(str(error).replace('column = "user_id"', "--column user_id")) from None


@contextlib.contextmanager
def _progress_of(run: ErasureRun) -> Iterator[None]:
    """On a terminal, one line says what the run is doing."""
    is_over = threading.Event()

    def draw() -> None:
        while True:
            activity, found = run.now()
            counts = f": {sum(one.matches for one in found):,} of {counted(sum(one.total for one in found), 'row')}"
            text = printable(activity)[: max(width() - len(counts) - 1, 0)] + counts
            click.echo(f"\r{text}\x1b[K", nl=False, err=True)
            if is_over.wait(_REDRAW_SECONDS):
                break
        click.echo("\r\x1b[K", nl=False, err=True)

    with contextlib.ExitStack() as stack:
        if sys.stderr.isatty():
            (drawer := threading.Thread(target=draw, daemon=True)).start()
            stack.callback(drawer.join)
            stack.callback(is_over.set)
        yield


def _print(receipt: Receipt, *, has_ids_file: bool) -> None:
    for store in receipt.stores:
        places = f" ({', '.join(store.places)})" if store.places else ""
        click.echo(printable(f"{store.name}{places}: {_counts(store)}"))
        for remark in store.remarks:
            say(remark)
        for reason in store.undone:
            say(f"not done: {reason}", fg="red")
    for one in receipt.elsewhere:
        click.echo(f"{one.target} ({one.place}): cannot be erased from here, so ask whoever keeps its data")
    if receipt.elsewhere and not has_ids_file:
        say("--ids-for-others FILE writes the ids as those destinations got them.")
    click.echo(
        f"{receipt.people_without_a_match:,} of {counted(receipt.people, 'listed id')} matched nothing in the targets."
    )
    for warning in receipt.warnings:
        click.echo(printable(f"warning: {warning}"), err=True)
    for reason in receipt.undone:
        click.secho(printable(f"not done: {reason}"), fg="red")
    click.echo(_conclusion(receipt))


def _counts(store: StoreReceipt) -> str:
    if store.undone and not store.total:
        return "not searched"
    found = f"{store.matches:,} of {counted(store.total, 'row')} matched"
    files = f", in {counted(store.files, 'file')}" if store.files else ""
    # The first search cannot see a daemon's open files.
    erased = f"; {store.erased:,} erased" if store.erased > store.matches else ""
    return found + files + erased + ("" if store.left is None else f"; {store.left:,} left")


def _conclusion(receipt: Receipt) -> str:
    if not receipt.applied:
        return "Nothing was changed." + ("" if receipt.undone else " Add --apply to erase.")
    if not receipt.complete:
        return "The erasure is not complete."
    return "A second search found nothing of these people in the stores above."
