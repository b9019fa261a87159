"""The daemon itself, which runs as the command `run` or when no command is named."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable
from functools import partial
from typing import NoReturn

import click

from snowbridge_py import PRODUCT, __version__
from snowbridge_py.cli.options import config_option, config_path
from snowbridge_py.config.monitoring import SentrySettings
from snowbridge_py.config.problems import InvalidConfigError
from snowbridge_py.engine.control.requests import Requests
from snowbridge_py.engine.pipeline import Pipeline
from snowbridge_py.engine.reload.scheduling import Peers, Reloads
from snowbridge_py.plan.loading import load_config
from snowbridge_py.plan.model import Built, Plan
from snowbridge_py.support.accelerator import ACCELERATOR
from snowbridge_py.support.allocator import keep_freed_memory
from snowbridge_py.support.logs import log, start_logging
from snowbridge_py.support.share import share
from snowbridge_py.support.signals import STOP_SIGNALS, ignore_signals

# Requests and batches make many short-lived containers, and few cycles.
_GC_THRESHOLD = 10_000
_LICENSE_GATE = """\
Snowbridge starts only once its licence is accepted. This gate mirrors that, so that deployments carry over.
Either set ACCEPT_LIMITED_USE_LICENSE=yes, or add this to the config:

  license { accept = true }"""

watch_option = click.option(
    "--watch", is_flag=True, help="Reload when the config or one of its files changes, as SIGHUP does."
)
pipeline_option = click.option("--as-pipeline", hidden=True, metavar="INDEX/COUNT/SOCKET")


@click.command("run")
@config_option
@watch_option
@pipeline_option
@click.pass_context
def command(context: click.Context, config_path: str | None, watch: bool, as_pipeline: str | None) -> None:
    """Run the config. This is also what happens without a command.

    \b
    Example:
      snowbridge-py run --config config.hcl
    """
    before = context.find_root().params
    run(watch=watch or before["watch"], profile=before["profile"], as_pipeline=as_pipeline)


def run(*, watch: bool, profile: bool, as_pipeline: str | None) -> None:
    early_hangups: list[object] = []
    if watch and not config_path():
        raise click.UsageError("--watch needs a config file")
    channel, stamp = _become_a_pipeline(as_pipeline) if as_pipeline else (None, "")
    if not channel:
        signal.signal(signal.SIGHUP, lambda number, _: early_hangups.append(number))
        # Nothing is in flight yet. As a container's first process, we get only the signals that we handle.
        for number in STOP_SIGNALS:
            signal.signal(number, (lambda *_: os._exit(0)) if os.getpid() == 1 else signal.SIG_DFL)
    try:
        built = load_config(config_path(), os.environ, "run")
    except InvalidConfigError as error:
        click.echo(error, err=True)
        _report_to_sentry(error)
        exit_now(1)
    if channel and built.digest != stamp:
        raise click.ClickException("the config changed while the pipelines were starting")
    pass_license_gate(built.plan)
    _start_logs(built.plan)
    if channel:
        asyncio.run(_serve_and_exit(built, config_path(), watch, [], channel))
    log.info(f"Starting {PRODUCT}", extra={"fields": {"version": __version__, "accelerator": ACCELERATOR}})
    for warning in built.warnings:
        log.warning(warning)
    if profile:
        log.warning("--profile does nothing here")
    if built.plan.settings.engine.pipelines > 1:
        _supervise_and_exit(built, early_hangups)
    asyncio.run(_serve_and_exit(built, config_path(), watch, early_hangups, None))


def _supervise_and_exit(built: Built, early_hangups: list[object]) -> NoReturn:
    from snowbridge_py.engine.supervisor.supervisor import Supervisor

    if not os.path.isfile(config_path() or ""):
        raise click.ClickException("each of the pipelines reads the config, so it must be a file and not a pipe")
    supervisor = Supervisor(built, sys.argv[1:])
    if early_hangups:
        supervisor.ask_for_a_reload()
    exit_now(0 if asyncio.run(supervisor.run()) else 1)


def _become_a_pipeline(place: str) -> tuple[socket.socket, str]:
    """Returns this process's end of the channel, and the stamp of the config that the supervisor has read."""
    *numbers, stamp = place.split("/")
    share.index, share.count, descriptor = map(int, numbers)
    ignore_signals()  # The supervisor has blocked the signals until now.
    os.set_inheritable(descriptor, False)
    return socket.socket(fileno=descriptor), stamp


def is_license_accepted(plan: Plan) -> bool:
    answers = (os.environ.get("ACCEPT_LIMITED_USE_LICENSE", ""), plan.settings.license.accept)
    return any(answer.lower() in ("true", "yes", "on", "1") for answer in answers)


def pass_license_gate(plan: Plan) -> None:
    if not is_license_accepted(plan):
        click.echo(_LICENSE_GATE, err=True)
        sys.exit(1)


def _start_logs(plan: Plan) -> None:
    start_logging(plan.settings.log_level, plan.settings.log_format)
    _start_sentry(plan.settings.sentry)


def _start_sentry(settings: SentrySettings | None) -> None:
    if settings and settings.dsn:
        from snowbridge_py.monitoring.sentry import SentryHandler  # Sentry's SDK is slow to import.

        log.addHandler(SentryHandler(settings))


def _report_to_sentry(error: InvalidConfigError) -> None:
    log.addHandler(logging.NullHandler())  # The error is already on stderr.
    with contextlib.suppress(ValueError):  # The DSN may be among the mistakes.
        _start_sentry(error.sentry)
    log.error(f"Invalid config: {error}", exc_info=error)


async def _serve_and_exit(
    built: Built, path: str | None, watch: bool, early_hangups: list[object], channel: socket.socket | None
) -> NoReturn:
    pipeline, logged_as, member = Pipeline(built), _log_settings(built.plan), None
    requests = Requests(pipeline, path, f"{os.getppid()}.{share.index}" if channel else str(os.getpid()))

    async def on_reloaded(new: Plan) -> None:
        nonlocal logged_as
        if _log_settings(new) != logged_as:
            logged_as = _log_settings(new)
            _start_logs(new)
        await requests.adopt(new)

    if channel:
        from snowbridge_py.engine.supervisor.channel import Channel
        from snowbridge_py.engine.supervisor.member import Member

        member = Member(await Channel.on(channel), pipeline)
    reloads = Reloads(pipeline, path, member or Peers(), on_reloaded)
    if member:
        watching = partial(member.watch_for_all, reloads)
        _obeying = asyncio.create_task(member.obey(_stopper(pipeline), reloads.ask))  # noqa: RUF006 - never ends
    else:
        watching = partial(reloads.watch, reloads.ask)
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reloads.ask)
    pipeline.companions.append(reloads.run)
    if watch:
        pipeline.companions.append(watching)
    if early_hangups:
        reloads.ask()
    await requests.adopt(built.plan)
    with contextlib.closing(requests):
        is_well = await serve(pipeline, obeys_signals=not member)
    if member:
        member.tell_ended()
    exit_now(0 if is_well else 1)


def _log_settings(plan: Plan) -> object:
    return plan.settings.log_level, plan.settings.log_format, plan.settings.sentry


def collect_garbage_less_often() -> None:
    gc.freeze()
    gc.set_threshold(_GC_THRESHOLD)


async def serve(pipeline: Pipeline, *, obeys_signals: bool = True) -> bool:
    """Runs the pipeline until its input ends or a signal stops it."""
    collect_garbage_less_often()
    keep_freed_memory()
    if obeys_signals:
        on_signal = _stopper(pipeline)
        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, on_signal, number)
    return await pipeline.run()


def _stopper(pipeline: Pipeline) -> Callable[[int], None]:
    is_draining = has_given_notice = False

    def on_signal(number: int) -> None:
        nonlocal is_draining, has_given_notice
        if is_draining:
            log.critical("A second signal ends the drain; messages in flight stay unacknowledged")
            os._exit(1)
        if number == signal.SIGTERM and not has_given_notice:  # No load balancer waits behind a Ctrl-C.
            has_given_notice = pipeline.stop_after_notice()
            is_draining = not has_given_notice
        else:
            is_draining = True
            pipeline.stop()

    return on_signal


def exit_now(status: int) -> NoReturn:
    logging.shutdown()  # The shutdown waits briefly for Sentry.
    # An ordinary exit would wait for threads, and one may be blocked for ever on a pipe that nobody reads.
    os._exit(status)
