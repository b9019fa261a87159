import math
import time

import click
import msgspec

from snowbridge_py.cli import options
from snowbridge_py.cli.output import heading, print_json, say
from snowbridge_py.engine.control.private_socket import socket_folder
from snowbridge_py.engine.control.status_requests import StatusReply, StatusWish
from snowbridge_py.monitoring.overview import Overview, Station, overview_of
from snowbridge_py.monitoring.wording import ago
from snowbridge_py.workbench.status import ask_for_status
from snowbridge_py.workbench.tap import attach

_COLOURS = {"bad": "red", "warning": "yellow", "good": "green"}
_SIGNS = {"bad": "✕", "warning": "!", "good": "·"}
_HEIGHTS = "_▁▂▃▄▅▆▇█"


@click.command("status")
@click.option("--answers", is_flag=True, help="Also show each route's last refusal. It may quote a message.")
@click.option("--json", "as_json", is_flag=True, help="Print what /status gives.")
@click.option("--pid", type=int, help="The daemon's process id, if several are running.")
@click.option("--folder", default="", metavar="DIR", help="The daemon's tap.folder, if its config has one.")
def command(answers: bool, as_json: bool, pid: int | None, folder: str) -> None:
    """Show what is wrong with a running daemon, and how its messages flow.

    Run it as the daemon's user, on its machine.

    \b
    Example:
      snowbridge-py status --answers
    """
    with options.errors_end_the_command():
        reply = ask_for_status(attach(socket_folder(folder), pid), StatusWish(answers))
    overview = overview_of(reply.snapshot, time.time())
    if as_json:
        said = {route: answer._asdict() for route, answer in reply.answers.items()}
        print_json(msgspec.to_builtins(overview) | ({"answers": said} if answers else {}))
        return
    _print_problems(overview)
    _print_answers(reply, are_wanted=answers)
    _print_flow(overview)
    _print_failures(overview)


def _print_problems(overview: Overview) -> None:
    say(overview.headline, 0, bold=True, fg=_COLOURS[overview.level])
    say(overview.about, 0, dim=True)
    for problem in overview.problems:
        heading(f"{_SIGNS[problem.level]} {problem.title}", _COLOURS[problem.level])
        for cause in problem.causes:
            say(cause, bold=True)
        if problem.details:
            say(" ".join(problem.details))


def _print_answers(reply: StatusReply, *, are_wanted: bool) -> None:
    snapshot = reply.snapshot
    for route, answer in reply.answers.items():
        heading(f"The last refusal of the {snapshot.targets[route].name}, {ago(time.time() - answer.at)}")
        say(answer.text)
    if are_wanted and not reply.answers:
        heading("No route's target has refused a write.")
    elif not are_wanted and any(snapshot.targets[route].refusal.at for route in snapshot.routes):
        click.echo()
        say("To see what a target answered when it last refused, add --answers.", 0, dim=True)


def _print_flow(overview: Overview) -> None:
    heading("Flow")
    say(f"Rates are of the last minute, and charts of {overview.span}.", dim=True)
    for stop in overview.trunk:
        _print_stop(stop, 2)
    for branch in overview.branches:
        say(branch.title, bold=True)
        for stop in branch.stops:
            _print_stop(stop, 4)


def _print_stop(stop: Station, indent: int) -> None:
    name = f"{' ' * indent}{_SIGNS[stop.level]} {stop.role}: {stop.name}"
    colour = None if stop.level == "good" else _COLOURS[stop.level]
    click.secho(f"{name:<38} {stop.rate:>9} {_chart(stop.bars)}".rstrip(), fg=colour)
    say(" ".join(stop.notes), indent + 4, dim=not colour)


def _chart(bars: list[float]) -> str:
    """Each character stands for two bars, so that a line fits 80 columns."""
    pairs = [first + second for first, second in zip(bars[::2], bars[1::2], strict=True)]
    peak = max(pairs, default=0) or 1
    return "".join(_HEIGHTS[math.ceil(pair / peak * (len(_HEIGHTS) - 1))] for pair in pairs)


def _print_failures(overview: Overview) -> None:
    heading("Failures by cause")
    say(" ".join(overview.failed.notes), dim=True)
    for one in overview.failures:
        say(f"{one.count:,} at {one.place}: {one.text}", dim=not one.is_recent)
        say(f"first {one.first}, last {one.last}, id {one.id}", 6, dim=True)
