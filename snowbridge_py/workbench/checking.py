"""`check`: tries what a config connects to, all at once."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from ipaddress import ip_address
from itertools import combinations
from typing import Any

from snowbridge_py.config.top_level import BufferSettings, TopLevel
from snowbridge_py.connectors.access import check_host, check_port, check_writing_in
from snowbridge_py.engine.buffer.database import FILE_NAME, check_folder
from snowbridge_py.engine.buffer.parts import parts_in
from snowbridge_py.plan.model import Built, Plan, buffer_name
from snowbridge_py.plugin import AccessReport, Checkable, FatalError, Plugin
from snowbridge_py.snowplow.iglu.repositories import Repository, UnreachableError
from snowbridge_py.snowplow.iglu.settings import RepositoryConfig
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.support.network import system_tls

_Check = Callable[[AccessReport], Awaitable[None]]


async def check_all(built: Built, seconds: float) -> list[tuple[str, AccessReport]]:
    """Returns a report for each part of the config that has something to say."""
    checks = [*_of_plugins(built), *_of_the_rest(built.plan)]
    reports = await asyncio.gather(*(_run(check, seconds) for _, check in checks))
    named = list(zip((name for name, _ in checks), reports, strict=True))
    _find_shared_ports(named)
    for texts in (texts for one in reports for texts in (one.passed, one.unchecked, one.faults)):
        texts[:] = map(built.hide_variables, texts)
    return [(name, one) for name, one in named if one.passed or one.unchecked or one.faults]


async def _run(check: _Check, seconds: float) -> AccessReport:
    report = AccessReport()
    try:
        async with asyncio.timeout(seconds):
            await check(report)
    except Exception as error:
        problem = f"no result in {seconds:g} s" if isinstance(error, TimeoutError) else describe_safely(error)
        report.faults.append("; ".join(filter(None, [problem, report.advice])))
    # A thread that has outlasted the time limit may still add to the first report.
    return AccessReport(report.passed[:], report.unchecked[:], report.faults[:], addresses=report.addresses[:])


def _find_shared_ports(named: list[tuple[str, AccessReport]]) -> None:
    """Each part binds its port only for a moment, so two that want the same one both find it free."""
    wanted = [(name, report, ip_address(host), port) for name, report in named for host, port in report.addresses]
    for (name, _, first, port), (_, report, second, other_port) in combinations(wanted, 2):
        overlap = first == second or (
            first.version == second.version and (first.is_unspecified or second.is_unspecified)
        )
        fault = f"the {name} takes the port {port} too; name another port"
        if overlap and port == other_port and fault not in report.faults:
            report.faults.append(fault)


def _of_plugins(built: Built) -> Iterator[tuple[str, _Check]]:
    plan = built.plan
    yield f"source ({plan.source.name})", _of_plugin(built.source)
    for step in plan.all_steps:
        # Our own steps have a check if they can connect to anything, so the others would only lengthen the report.
        plugin = built[step.transform]
        if isinstance(plugin, Checkable) or not plugin.__module__.startswith("snowbridge_py."):
            yield f"step {step.number}{step.of_route} ({step.name})", _of_plugin(plugin)
    targets = [
        (f"target of route {one.name}" if plan.has_named_routes else "target", one.target) for one in plan.routes
    ]
    for name, planned in [*targets, ("filter target", plan.filter_target), ("failure target", plan.failure_target)]:
        if not built[planned].discards:
            yield f"{name} ({planned.name})", _of_plugin(built[planned])


def _of_plugin(plugin: Plugin[Any]) -> _Check:
    if isinstance(plugin, Checkable):
        return plugin.check_access
    return partial(_leave_unchecked, "anything, since this plugin has no check")


def _of_the_rest(plan: Plan) -> Iterator[tuple[str, _Check]]:
    for route, buffer in plan.buffers.items():
        yield buffer_name(route), partial(_check_buffer, buffer)
    repositories = {repr(one): one for planned in plan.plugins for one in planned.effects.repositories}
    for repository in repositories.values():
        if repository.connection.http:  # Loading the config has read the folders.
            yield f'Iglu repository "{repository.name}"', partial(_check_repository, repository)
    yield from _of_monitoring(plan.settings)
    if plan.statsd and plan.statsd.address:
        yield "StatsD", partial(_leave_unchecked, "the address, since UDP gives no answer")


def _of_monitoring(settings: TopLevel) -> Iterator[tuple[str, _Check]]:
    monitoring = settings.monitoring
    if monitoring.server:
        yield "monitoring server", partial(check_port, monitoring.server.address)
    urls = [("webhook", monitoring.webhook.endpoint)] if monitoring.webhook else []
    urls += [("metadata reporter", one.endpoint) for one in monitoring.metadata_reporter]
    urls += [("Sentry", settings.sentry.dsn)] if settings.sentry else []
    yield from ((name, partial(_check_reporter, url)) for name, url in urls if url)


async def _leave_unchecked(text: str, report: AccessReport) -> None:
    report.unchecked.append(text)


async def _check_reporter(url: str, report: AccessReport) -> None:
    await check_host(url, system_tls(), report)
    report.unchecked.append("whether it takes a report, since none is sent")


async def _check_buffer(buffer: BufferSettings, report: AccessReport) -> None:
    check_writing_in(buffer.folder, report)
    report.advice = ""
    if buffer.folder.is_dir():
        check_folder(buffer.folder)
        for file in (file for place in parts_in(buffer.folder).values() for file in place.glob(f"{FILE_NAME}*")):
            if not os.access(file, os.R_OK | os.W_OK) and file.exists():  # A daemon may have just removed its log.
                raise FatalError(f"cannot read and write {file}; give the buffer's files to the daemon's user")
        report.unchecked.append("what the folder holds, since a look would lock it; `buffer info` shows that")


async def _check_repository(config: RepositoryConfig, report: AccessReport) -> None:
    report.advice = "mend its uri or its apikey"
    try:
        has_served = await asyncio.to_thread(Repository(config).probe)
    except UnreachableError as error:
        raise FatalError(str(error)) from None
    report.passed.append("it serves a public schema" if has_served else "its host answers")
    report.unchecked.append("whether it serves your own schemas; `try` shows that")
