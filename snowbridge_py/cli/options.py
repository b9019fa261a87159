"""What the commands share: finding and loading the config."""

import os
import sys
from collections.abc import Callable

import click

from snowbridge_py.config.load import Config, load_config
from snowbridge_py.config.problems import InvalidConfigError

config_option = click.option(
    "--config", "-c", "config_path", metavar="FILE", help="The HCL config.  [default: $SNOWBRIDGE_CONFIG_FILE]"
)


def config_path() -> str | None:
    """`--config` may stand before or after a command's name."""
    context = click.get_current_context()
    given: str | None = context.params.get("config_path") or context.find_root().params.get("config_path")
    return given or os.environ.get("SNOWBRIDGE_CONFIG_FILE")


def load_or_exit(on_error: Callable[[InvalidConfigError], None] = lambda _: None) -> Config:
    try:
        return load_config(config_path(), os.environ)
    except InvalidConfigError as error:
        click.echo(error, err=True)
        on_error(error)
        sys.exit(1)
