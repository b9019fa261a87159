"""The flag `--connection-test`."""

import asyncio
import time
import uuid

import click
import msgspec

from snowbridge_py.cli.options import errors_end_the_command, load_or_exit, print_warnings
from snowbridge_py.plan.model import DEFAULT_ROUTE
from snowbridge_py.plugin import ConnectionTester
from snowbridge_py.support.clock import utc_text


def run_connection_test() -> None:
    """The status is 0 whatever the receiver answers, since Snowbridge's callers read the result from stdout."""
    built = load_or_exit("validate")
    print_warnings(built)
    if not (route := built.plan.route_named(DEFAULT_ROUTE)):
        raise click.ClickException("--connection-test checks the top-level target, and this config has only routes")
    if not isinstance(target := built[route.target], ConnectionTester):
        raise click.ClickException(f'--connection-test needs an http target, and this one is "{route.target.name}"')
    with errors_end_the_command():
        host, faults = asyncio.run(target.test_connection())
    report = {
        "id": uuid.uuid4(),
        "name": f"snowbridge:{route.target.name}-target-connection-check",
        "version": 1,
        "emittedBy": "snowbridge",
        "timestamp": utc_text(time.time()),
        "data": {"host": host, "complete": not faults, "messages": faults, "tags": {}, "attempts": 1},
    }
    click.echo(msgspec.json.encode(report))
