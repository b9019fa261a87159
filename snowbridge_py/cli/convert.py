import sys

import click

from snowbridge_py.cli.output import printable
from snowbridge_py.config.files import MAX_CONFIG_CHARACTERS
from snowbridge_py.support.settings import read_text_file
from snowbridge_py.workbench.convert.conversion import convert


@click.command("convert")
@click.argument("path", metavar="FILE.yaml")
def command(path: str) -> None:
    """Print the HCL for a config of Bento.

    Says on stderr which results will differ from Bento's, and how to get Bento's. If anything has no equal here, it
    names each such thing, prints no HCL, and exits 1. It reads no variable and opens no connection.

    \b
    Example:
      snowbridge-py convert bento.yaml > config.hcl
    """
    try:
        text = read_text_file(path)
    except ValueError as error:
        raise click.ClickException(str(error)) from None
    if len(text) > MAX_CONFIG_CHARACTERS:
        raise click.ClickException(f"a config may have at most {MAX_CONFIG_CHARACTERS} characters")
    conversion = convert(text)
    if refusals := conversion.remarks.refusals:
        for line, reason in sorted(refusals):
            click.echo(printable(f"{path}:{line}: {reason}"), err=True)
        sys.exit(1)
    click.echo(conversion.hcl.encode(), nl=False)
    for line, warning in sorted(conversion.remarks.warnings, key=lambda remark: remark[0]):
        click.echo(printable(f"warning: {path}:{line}: {warning}"), err=True)
