import asyncio
import sys

import click

from snowbridge_py.cli import options
from snowbridge_py.cli.output import counted, heading, print_json, say
from snowbridge_py.cli.run import exit_now, is_license_accepted
from snowbridge_py.plan.model import Built
from snowbridge_py.plugin import AccessReport
from snowbridge_py.support.logs import start_logging
from snowbridge_py.workbench.checking import check_all


@click.command("check")
@options.config_option
@click.option("--timeout", type=click.IntRange(1), default=30, show_default=True, help="Seconds for each part.")
@options.json_option
def command(config_path: str | None, timeout: int, as_json: bool) -> None:
    """Try a config's connections and rights, without sending an event.

    Takes no message and creates nothing that stays, so it can run beside the daemon. Run it as the daemon's user, with
    the daemon's environment. It lists what it could not check. Exits 1 if something has to be mended.

    \b
    Example:
      snowbridge-py check --config config.hcl
    """
    built = options.load_chain_or_exit("run")
    start_logging("error", "text")  # The report has the last error of each retry.
    asyncio.run(_check(built, timeout, as_json))


async def _check(built: Built, seconds: int, as_json: bool) -> None:
    reports = await check_all(built, seconds)
    if not is_license_accepted(built.plan):
        advice = "set ACCEPT_LIMITED_USE_LICENSE=yes, or write license { accept = true }"
        reports.append(("licence", AccessReport(faults=[f"the daemon starts only once it is accepted; {advice}"])))
    if as_json:
        print_json(
            [{"part": name, "ok": x.passed, "not_checked": x.unchecked, "mend": x.faults} for name, x in reports]
        )
    else:
        _print(reports)
    sys.stdout.flush()
    exit_now(1 if any(report.faults for _, report in reports) else 0)


def _print(reports: list[tuple[str, AccessReport]]) -> None:
    counts = {"ok": 0, "not checked": 0, "mend": 0}
    for name, report in reports:
        heading(name)
        found = (report.passed, report.unchecked, report.faults)
        for label, colour, texts in zip(counts, ("green", "yellow", "red"), found, strict=True):
            counts[label] += len(texts)
            for text in texts:
                say(f"{label}: {text}", fg=colour)
    passed, unchecked, faults = counts.values()
    heading(f"{counted(passed, 'check')} passed, {unchecked:,} could not be made, {counted(faults, 'fault')} to mend.")
