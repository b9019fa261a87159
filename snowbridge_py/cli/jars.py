from pathlib import Path

import click

from snowbridge_py.cli import options
from snowbridge_py.cli.output import counted
from snowbridge_py.compat.jars import DEFAULT_FOLDER
from snowbridge_py.support.settings import HttpUrl
from snowbridge_py.workbench.jars import fetch_jars


@click.command("fetch-jars")
@click.option("--repository", metavar="URL", type=HttpUrl.from_text, help="A Maven repository to use without Maven.")
@click.option(
    "--into", metavar="DIR", type=click.Path(file_okay=False, path_type=Path), help="Then set jars_path to it."
)
def command(repository: HttpUrl | None, into: Path | None) -> None:
    """Fetch the Java libraries of the YAUAA enrichment.

    They come through your own Maven, at pinned versions, and their checksums are verified. Without --into, they are
    kept beside the installed package, where enrich finds them by itself.

    \b
    Example:
      snowbridge-py fetch-jars
    """
    folder = into or DEFAULT_FOLDER
    with options.errors_end_the_command():
        count = fetch_jars(folder, repository)
    click.echo(f"Fetched {counted(count, 'jar')}; {folder} is complete")
