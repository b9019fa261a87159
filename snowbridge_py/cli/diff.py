import sys
from datetime import datetime
from typing import Any

import click

from snowbridge_py.cli import options
from snowbridge_py.cli.output import counted, diff, heading, print_json, say
from snowbridge_py.plugin import FatalError
from snowbridge_py.workbench.diff.comparison import Comparison, Discrepancy
from snowbridge_py.workbench.diff.event_fields import ABSENT, FieldDifference, encode_in_order
from snowbridge_py.workbench.diff.sorted_lines import ComparedOutput, SortedLine, SortedLines

_TIME = click.DateTime(["%Y-%m-%d", *(f"%Y-%m-%d{gap}%H:%M{end}" for gap in " T" for end in ("", ":%S", "Z", ":%SZ"))])
_TITLES = {
    "missing": "Missing from B",
    "extra": "Extra in B",
    "repeated_in_a": "Repeated more often in A",
    "repeated_in_b": "Repeated more often in B",
    "repeated_in_both": "Repeated equally in both, which is no difference",
    "changed": "Changed",
}


class _CannotCompareError(click.ClickException):
    exit_code = 2


@click.command("diff")
@click.argument("a")
@click.argument("b")
@click.option(
    "--ignore", multiple=True, metavar="FIELD", help="Leave out this field and all below it. May be repeated."
)
@click.option("--allow-repeats", is_flag=True, help="Do not exit 1 because an event is repeated.")
@click.option("--since", type=_TIME, metavar="TIME", help="Compare only from this collector_tstamp on, in UTC.")
@click.option("--until", type=_TIME, metavar="TIME", help="Compare only before this collector_tstamp, in UTC.")
@click.option("--id", "id_field", default="event_id", metavar="FIELD", help="Match by this field.  [default: event_id]")
@click.option(
    "--show", type=click.IntRange(0, 100), default=0, metavar="N", help="Print N ids and values of each kind."
)
@options.json_option
def command(
    a: str,
    b: str,
    ignore: tuple[str, ...],
    allow_repeats: bool,
    since: datetime | None,
    until: datetime | None,
    id_field: str,
    show: int,
    as_json: bool,
) -> None:
    """Compare two outputs, event by event.

    A and B are files, folders or URLs such as s3://bucket/events, with enriched TSV or JSON in any order. Reports the
    events that are missing, extra or repeated, and each field that differs. It prints no value unless you ask. Exits 1
    if they differ, and 2 if it cannot compare them.

    \b
    Example:
      snowbridge-py diff old/ new/ --ignore etl_tstamp
    """
    if a == b:
        raise click.UsageError("A and B are the same")
    if id_field == "collector_tstamp":
        raise click.UsageError("a time is no id")
    lines = SortedLines(id_field, str(since or ""), str(until or ""))
    comparison = Comparison(lines, (name.strip() for names in ignore for name in names.split(",")), show)
    try:
        lines.add(a)
        lines.add(b)
        if not any(output.events for output in lines.outputs):
            raise FatalError("neither output has an event" + (" in that period" if since or until else ""))
        comparison.run()
    except FatalError as error:
        raise _CannotCompareError(str(error)) from None
    repeats = [] if allow_repeats else [comparison.repeated_in_a, comparison.repeated_in_b]
    differ = any(one.count for one in (comparison.missing, comparison.extra, comparison.changed, *repeats))
    if as_json:
        print_json(_report(lines, comparison, show) | {"differ": differ})
    else:
        _print(_report(lines, comparison, show), lines.outputs)
        heading(
            f"{counted(comparison.alike, 'event')} alike. The outputs {'differ' if differ else 'match'}.",
            "red" if differ else "green",
        )
    sys.exit(1 if differ else 0)


def _report(lines: SortedLines, comparison: Comparison, show: int) -> dict[str, Any]:
    def described(finding: Discrepancy, **more: int) -> dict[str, Any]:
        first = str(lines.place_of(finding.examples[0][0])) if finding.count else None
        times = {"earliest": finding.earliest or None, "latest": finding.latest or None}
        examples = [_example(lines, *one) for one in finding.examples[:show]]
        return {"count": finding.count, **more, "first": first, **times, "examples": examples}

    by_count = sorted(comparison.fields.items(), key=lambda pair: (-pair[1].count, pair[0]))
    return {
        **{name: vars(one) | {"formats": sorted(one.formats)} for name, one in zip("ab", lines.outputs, strict=True)},
        "alike": comparison.alike,
        **{name: described(getattr(comparison, name)) for name in _TITLES},
        "fields": {name: described(one, only_in_a=one.only_in_a, only_in_b=one.only_in_b) for name, one in by_count},
    }


def _example(lines: SortedLines, line: SortedLine, difference: FieldDifference | None) -> dict[str, Any]:
    """The values are JSON text, so that a long number keeps its digits."""
    values = zip("ab", difference[1:], strict=True) if difference else ()
    return {
        "id": line.event_id if isinstance(line.event_id, str) else None,
        "place": str(lines.place_of(line)),
        **{side: encode_in_order(value).decode() for side, value in values if value is not ABSENT},
    }


def _print(report: dict[str, Any], outputs: list[ComparedOutput]) -> None:
    for name, output in zip("AB", outputs, strict=True):
        parts = [
            counted(output.events, "event") + (f" as {' and '.join(sorted(output.formats))}" if output.formats else "")
        ]
        if output.without_id:
            parts.append(f"{output.without_id:,} of them without an id, and matched by their bytes")
        if output.outside_period:
            parts.append(f"{output.outside_period:,} more outside the period")
        say(f"{name} is {output.path}: {', '.join(parts)}", indent=0)
    for name, title in _TITLES.items():
        if (found := report[name])["count"]:
            heading(f"{title}: {counted(found['count'], 'event')}")
            period = f"collected from {found['earliest']} to {found['latest']}, " if found["earliest"] else ""
            say(f"{period}such as {found['first']}", dim=True)
            if name != "changed":
                _print_examples(found)
    for name, found in report["fields"].items():
        absences = [f"{count:,} only in {side}" for side in "AB" if (count := found[f"only_in_{side.lower()}"])]
        say(f"{name}: {counted(found['count'], 'event')}" + (f" ({', '.join(absences)})" if absences else ""))
        _print_examples(found)


def _print_examples(found: dict[str, Any]) -> None:
    for example in found["examples"]:
        say(f"{example['id'] or 'no id'} at {example['place']}", indent=4)
        in_a, in_b = ([example[side]] if side in example else [] for side in "ab")
        diff(in_a, in_b)
