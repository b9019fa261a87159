import click

from snowbridge_py.cli import options


@click.command("validate")
@options.config_option
def command(config_path: str | None) -> None:
    """Check a config without running it.

    Compiles what needs compiling and shows every mistake. Opens no connection and needs no credentials.
    Exits 0 if the config is valid, and 1 if not.

    \b
    Example:
      snowbridge-py validate --config config.hcl
    """
    options.print_warnings(options.load_or_exit("validate"))
    path = options.config_path()
    click.echo(f"{path} is valid" if path else "No config file is named; the default, stdin to stdout, is valid")
