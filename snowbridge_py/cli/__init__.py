"""The `snowbridge-py` command."""

import click

from snowbridge_py import PRODUCT, __version__
from snowbridge_py.cli.options import config_option
from snowbridge_py.cli.run import run
from snowbridge_py.cli.validate import validate


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@config_option
@click.option("--profile", "-p", is_flag=True, help="Does nothing; Snowbridge has this flag.")
@click.version_option(__version__, "--version", "-v", prog_name=PRODUCT)
@click.pass_context
def main(context: click.Context, config_path: str | None, profile: bool) -> None:
    """Forward messages from a source, through a chain of transforms, to a target.

    With no command, runs the config. With no config, copies stdin to stdout.

    \b
    Example:
      export ACCEPT_LIMITED_USE_LICENSE=yes
      snowbridge-py --config config.hcl < events.tsv
    """
    if context.invoked_subcommand is None:
        run(profile)


main.add_command(validate)
