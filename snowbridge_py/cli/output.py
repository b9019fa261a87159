"""Text for a person at a terminal. `click.echo` drops the colours in a pipe."""

import json
import shutil
import sys
import textwrap
from typing import Any

import click

from snowbridge_py.monitoring.wording import counted as counted

# Control characters are escaped, so that a message cannot steer the terminal.
_CONTROLS = {code: repr(chr(code))[1:-1] for code in [*range(32), *range(127, 160), *range(0x202A, 0x202F)]}
_WIDEST = 120


def width() -> int:
    return min(shutil.get_terminal_size().columns if sys.stdout.isatty() else _WIDEST, _WIDEST)


def printable(text: str) -> str:
    return text.translate(_CONTROLS).encode(errors="backslashreplace").decode()


def heading(text: str, colour: str | None = None) -> None:
    click.echo()
    click.secho(printable(text), bold=True, fg=colour)


def say(text: str, indent: int = 2, **style: Any) -> None:
    """Lines are wrapped only between words, so that a name can be copied whole."""
    margins = {"initial_indent": " " * indent, "subsequent_indent": " " * (indent and indent + 2)}
    lines = textwrap.wrap(printable(text), width(), break_long_words=False, break_on_hyphens=False, **margins)  # type: ignore[arg-type]
    click.secho("\n".join(lines), **style)


def diff(before: list[str], after: list[str], indent: int = 6) -> None:
    """Prints a line for each side that has values, cut to the width around the place where the sides first differ."""
    texts = [printable(", ".join(values)) for values in (before, after)]
    room = max(width() - indent - 2, 20)
    differ_at = next((at for at, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), min(map(len, texts)))
    start = differ_at - room // 2 if differ_at >= room - 1 else 0
    for sign, colour, values, text in zip("-+", ("red", "green"), (before, after), texts, strict=True):
        text = f"…{text[start:]}" if start else text
        if values:
            click.secho(f"{' ' * indent}{sign} {text if len(text) <= room else text[: room - 1] + '…'}", fg=colour)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))
