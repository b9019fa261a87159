"""The daemon itself, which runs when no command is named."""

import asyncio
import os
import signal
import sys
from typing import NoReturn

import click

from snowbridge_py.cli.options import load_or_exit
from snowbridge_py.config.load import Config
from snowbridge_py.engine.pipeline import Pipeline
from snowbridge_py.monitoring.logs import log, start_logging

_LICENSE_GATE = """\
Snowbridge starts only once its licence is accepted. This gate mirrors that, so that deployments carry over.
Either set ACCEPT_LIMITED_USE_LICENSE=yes, or add this to the config:

  license { accept = true }"""


def run(profile: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # nothing is in flight yet
    config = load_or_exit()
    accepted = os.environ.get("ACCEPT_LIMITED_USE_LICENSE", "").lower() in ("true", "yes", "on", "1")
    if not (accepted or config.settings.license.accept):
        click.echo(_LICENSE_GATE, err=True)
        sys.exit(1)
    start_logging(config.settings.log_level)
    for warning in config.warnings:
        log.warning(warning)
    if profile:
        log.warning("--profile does nothing here")
    asyncio.run(_serve(config))


async def _serve(config: Config) -> NoReturn:
    pipeline = Pipeline(config)
    signalled = False

    def on_signal() -> None:
        nonlocal signalled
        if signalled:
            log.critical("A second signal ends the drain; messages in flight stay unacknowledged")
            _exit(1)
        signalled = True
        pipeline.stop()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, on_signal)
    _exit(0 if await pipeline.run() else 1)


def _exit(status: int) -> NoReturn:
    # An ordinary exit would wait for threads, and one may be blocked for ever on a pipe that nobody reads.
    os._exit(status)
