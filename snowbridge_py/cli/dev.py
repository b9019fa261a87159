import asyncio
import contextlib
import os
import sys
import tempfile
from pathlib import Path

import click

from snowbridge_py.cli import options
from snowbridge_py.cli.output import printable
from snowbridge_py.support.logs import log, start_logging
from snowbridge_py.support.settings import Address, HttpUrl
from snowbridge_py.support.signals import HANDLED_SIGNALS
from snowbridge_py.workbench.dev.chains import Chains
from snowbridge_py.workbench.dev.options import EnrichOptions
from snowbridge_py.workbench.dev.origins import origin_from_text
from snowbridge_py.workbench.dev.outputs import OutputFormat
from snowbridge_py.workbench.dev.server import DevServer, ServerOptions

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("dev")
@click.option(
    "--address",
    default="127.0.0.1:9090",
    show_default=True,
    metavar="HOST:PORT",
    type=Address.from_text,
    help="Where to listen.",
)
@click.option("--schemas", type=_FOLDER, metavar="DIR", help="Your schemas: the folder `schemas`, or its parent.")
@click.option("--enrichments", type=_FOLDER, metavar="DIR", help="A folder of Enrich's files, and of *.js scripts.")
@click.option("--iglu", "-i", type=_FILE, metavar="FILE", help="A resolver file, in place of Iglu Central.")
@click.option("--offline", is_flag=True, help="Ask no registry.")
@click.option("--yauaa", is_flag=True, help="Turn that enrichment on.")
@click.option("--config", "-c", "config_path", metavar="FILE", help="Also show what this config's steps and routes do.")
@click.option("--output-tsv", "-t", is_flag=True, help="Print each event as TSV.")
@click.option("--output-json", "-j", is_flag=True, help="Print each event as JSON.")
@click.option("--destination", "-d", metavar="URL", type=HttpUrl.from_text, help="Post those lines there instead.")
@click.option("--no-storage", is_flag=True, help="Keep no events, and serve nothing below /micro/.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="A further host name under which /micro/ is served.")
@click.option(
    "--allow-origin",
    multiple=True,
    metavar="ORIGIN",
    type=origin_from_text,
    help="Let the pages of this origin, such as http://localhost:3000, read and reset the events.",
)
def command(
    address: Address,
    schemas: Path | None,
    enrichments: Path | None,
    iglu: Path | None,
    offline: bool,
    yauaa: bool,
    config_path: str | None,
    output_tsv: bool,
    output_json: bool,
    destination: HttpUrl | None,
    no_storage: bool,
    allow_host: tuple[str, ...],
    allow_origin: tuple[str, ...],
) -> None:
    """Take events from a tracker, and show them on a web page.

    It is a collector and enrich in one, with the API of Snowplow Micro. Edited files apply at once. With --config, it
    touches no source, buffer or target of that config.

    \b
    Example:
      snowbridge-py dev --schemas ./schemas
    """
    if (output_tsv and output_json) or (destination and not (output_tsv or output_json)):
        raise click.UsageError("choose one of --output-tsv and --output-json; --destination needs one")
    output: OutputFormat = "tsv" if output_tsv else "json" if output_json else None
    start_logging("warning", "text")
    if "MICRO_SSL_CERT_PASSWORD" in os.environ:
        log.warning("MICRO_SSL_CERT_PASSWORD has no effect, since dev serves only plain HTTP")
    # SNOWBRIDGE_CONFIG_FILE is ignored here, because the image always sets it.
    config_path = config_path or click.get_current_context().find_root().params.get("config_path")
    with tempfile.TemporaryDirectory(prefix="snowbridge-dev-") as scratch, options.errors_end_the_command():
        chains = Chains(EnrichOptions(schemas, enrichments, iglu, offline, yauaa), config_path, Path(scratch))
        server_options = ServerOptions(address, allow_host, allow_origin, output, destination, not no_storage)
        asyncio.run(_serve(DevServer(server_options, chains, _say)))


async def _serve(server: DevServer) -> None:
    serving = asyncio.create_task(server.run())
    for number in HANDLED_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    with contextlib.suppress(asyncio.CancelledError):
        await serving


def _say(text: str) -> None:
    colour = {"GOOD": "green", "BAD": "red"}.get(text.partition(" ")[0])
    click.secho(printable(text), file=sys.stderr, fg=colour)
