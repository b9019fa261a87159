"""The `snowbridge-py` command."""

import importlib

import click

from snowbridge_py import PRODUCT, __version__
from snowbridge_py.cli.connection_test import run_connection_test
from snowbridge_py.cli.options import config_option
from snowbridge_py.cli.run import pipeline_option, run, watch_option
from snowbridge_py.config.files import advice_on_yaml
from snowbridge_py.support.accelerator import ACCELERATOR

# Each is the `command` of a module, which is imported only when it is needed.
_MODULES = {
    "run": "run",
    "fields": "fields",
    "try": "trial",
    "validate": "validate",
    "check": "check",
    "test": "cases",
    "failures": "failures",
    "replay": "replay",
    "buffer": "buffer",
    "compact": "compact",
    "erase": "erase",
    "status": "status",
    "tap": "tap",
    "convert": "convert",
    "diff": "diff",
    "dev": "dev",
    "fetch-jars": "jars",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name.endswith((".yaml", ".yml")):
            raise click.UsageError(advice_on_yaml(cmd_name))
        return importlib.import_module(f"{__name__}.{_MODULES[cmd_name]}").command if cmd_name in _MODULES else None


def _refuse_outcomes(_context: click.Context, _option: click.Parameter, is_given: bool) -> None:
    if is_given:
        raise click.ClickException(
            "--outcomes-server is not supported. To receive the reports of metadata_reporter, run Snowbridge's own"
        )


@click.group(cls=_Commands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@config_option
@watch_option
@click.option("--profile", "-p", is_flag=True, help="Does nothing; Snowbridge has this flag.")
@click.option("--connection-test", is_flag=True, help="Send the http target's connection_test, and print the result.")
@click.option("--outcomes-server", is_flag=True, expose_value=False, callback=_refuse_outcomes, help="Not supported.")
@pipeline_option
@click.version_option(
    __version__,
    "--version",
    "-v",
    prog_name=PRODUCT,
    message=f"%(prog)s, version %(version)s, accelerator {ACCELERATOR}",
)
@click.pass_context
def main(
    context: click.Context,
    config_path: str | None,
    watch: bool,
    profile: bool,
    connection_test: bool,
    as_pipeline: str | None,
) -> None:
    """Forward messages from a source, through a chain of transforms, to a target.

    With no command, runs the config. With no config, copies stdin to stdout.

    \b
    Example:
      export ACCEPT_LIMITED_USE_LICENSE=yes
      snowbridge-py --config config.hcl < events.tsv
    """
    if connection_test and context.invoked_subcommand:
        raise click.UsageError("--connection-test takes no command")
    if connection_test:
        run_connection_test()
    elif context.invoked_subcommand is None:
        run(watch=watch, profile=profile, as_pipeline=as_pipeline)
