"""What the commands share: finding and loading the config."""

import contextlib
import os
import sys
from collections.abc import Iterator

import click

from snowbridge_py.config.problems import InvalidConfigError
from snowbridge_py.plan.loading import Purpose, load_config
from snowbridge_py.plan.model import Built
from snowbridge_py.support.errors import FatalError
from snowbridge_py.support.logs import start_logging

config_option = click.option(
    "--config", "-c", "config_path", metavar="FILE", help="The HCL config.  [default: $SNOWBRIDGE_CONFIG_FILE]"
)
files_argument = click.argument("files", nargs=-1, required=True, metavar="FILE...")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


def config_path() -> str | None:
    """`--config` may stand before or after a command's name."""
    context = click.get_current_context()
    given: str | None = context.params.get("config_path") or context.find_root().params.get("config_path")
    return given or os.environ.get("SNOWBRIDGE_CONFIG_FILE")


@contextlib.contextmanager
def errors_end_the_command() -> Iterator[None]:
    try:
        yield
    except InvalidConfigError as error:
        click.echo(error, err=True)
        sys.exit(1)
    except FatalError as error:
        raise click.ClickException(str(error)) from None


def load_or_exit(purpose: Purpose) -> Built:
    with errors_end_the_command():
        return load_config(config_path(), os.environ, purpose)


def require_config() -> None:
    if not config_path():
        raise click.UsageError("name a config with --config or SNOWBRIDGE_CONFIG_FILE")


def load_chain_or_exit(purpose: Purpose) -> Built:
    require_config()
    built = load_or_exit(purpose)
    print_warnings(built)
    start_logging("warning", "text")
    return built


def print_warnings(built: Built) -> None:
    for warning in built.warnings:
        click.echo(f"warning: {warning}", err=True)
