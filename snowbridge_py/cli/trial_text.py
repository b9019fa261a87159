"""The report of `try` for one route, as text."""

import os
from collections.abc import Iterable
from itertools import groupby

import click

from snowbridge_py.cli.output import counted, diff, heading, printable, say, width
from snowbridge_py.plan.model import Step
from snowbridge_py.privacy.pseudonyms import SHORTEST_SECRET
from snowbridge_py.workbench.audit.idle_rules import Unmatched
from snowbridge_py.workbench.audit.masking import MaskingAudit
from snowbridge_py.workbench.samples import SameCause
from snowbridge_py.workbench.trial import Trial

_MOST_FIELDS = 12
_MOST_BODY_LINES = 12


def print_report(trial: Trial, request: str | None) -> None:
    """What needs attention comes last, where the terminal leaves it in view."""
    _print_changes(trial)
    if request:
        _print_request(request)
    if not trial.options.shows_values and (trial.changes or trial.failures or trial.target.request(trial.first_kept)):
        heading("Values from the sample are hidden, because stdout is no terminal. --show 3 shows them.")
    if trial.target.rows_by_table:
        heading("Tables")
    for table, count in trial.target.rows_by_table.items():
        say(f"{table}: {counted(count, 'row')}")
    _print_steps(trial)
    if trial.failures:
        heading("Failures", "red")
    for (step, reason), group in sorted(trial.failures.items(), key=lambda item: -item[1].count):
        say(f"{group.count:,} at step {step}: {reason}" if step else f"{group.count:,}: {reason}")
        say(f"first at {group.first}: {group.example}".removesuffix(": "), indent=4, dim=True)
    if trial.refusals:
        heading("Kept, but the target could not send them", "red")
    for reason, group in trial.refusals.items():
        say(f"{group.count:,}, first at {group.first}: {reason}")
    if not trial.target.is_checked:
        heading("The target could not be built here, so try cannot say what it would refuse.", "yellow")
    _print_outputs_left_out(trial)
    _print_side_effects(trial.audit)
    _print_salts(trial)
    _print_unjudged(trial.audit)
    _print_leaks(trial)
    _print_verdict(trial)
    if trial.fails_everything:
        heading("Nothing would be delivered, because a step or the target fails every message that it gets.", "red")


def _print_outputs_left_out(trial: Trial) -> None:
    for step, count in trial.outputs_left_out:
        heading(f"Outputs were left out in {_named([step])}", "yellow")
        say(f"The program had more than one output for {counted(count, 'message')}, and only the first counts.")
        if step.effects.gives == "the same":
            say("Join the answers with any(...) or all(...).", dim=True)
        else:
            say("Set split = true to make a message of each, or write first(...) if you mean that.", dim=True)


def _print_side_effects(audit: MaskingAudit) -> None:
    if audit.changed_as_copies:
        heading("Fields that changed as copies")
    for (name, masked), group in audit.changed_as_copies.items():
        say(f"{name}: a copy of {masked or 'a masked value'} {_where(group)}")
    if audit.broken:
        heading("Valid before masking, and invalid after it", "yellow")
    for (schema, path, keyword), group in audit.broken.items():
        fault = f"{schema}: {path} breaks {keyword}" if schema else f"{path} is longer than its limit"
        say(f"{fault} {_where(group)}")
    if unchecked := sorted(audit.validity.unchecked):
        heading(f"Masking changed entities of {counted(len(unchecked), 'schema')} that try could not check", "yellow")
        say(", ".join(unchecked))
        say("Name a folder that has them in --schemas.", dim=True)


def _print_salts(trial: Trial) -> None:
    for step, is_empty in trial.short_salts:
        if is_empty:
            heading(f"No salt in {_named([step])}")
            say("That suits a receiver that needs bare digests. Anyone can test a guess against them.")
        else:
            heading(f"A salt of under {SHORTEST_SECRET} bytes in {_named([step])}", "yellow")
            say("A short salt can be guessed, and then so can the values. `openssl rand -hex 32` makes a good one.")


def _print_unjudged(audit: MaskingAudit) -> None:
    if names := audit.fields["not_judged"]:
        heading("Not judged: free text, and fields that try does not know", "yellow")
        _print_names(names)
    if audit.unfollowed:
        heading(f"{counted(audit.unfollowed.total(), 'masked value')} could not be followed to copies", "yellow")
        say(", ".join(f"{name} ({count:,})" for name, count in sorted(audit.unfollowed.items())))
    if audit.unseen_steps:
        heading(f"Not checked: {_named(audit.unseen_steps)}", "yellow")
        say("try cannot see which values such a step removes or hides, so it does not search for their copies.")


def _print_names(names: Iterable[str]) -> None:
    """The fields of one object share a line, on which the object is named once."""
    for parent, group in groupby(sorted(name.rpartition(".")[::2] for name in names), key=lambda pair: pair[0]):
        keys = [key for _, key in group]
        listed = ", ".join(keys)
        say(listed if not parent else f"{parent}.{listed}" if len(keys) == 1 else f"{parent}.{{{listed}}}")


def _print_leaks(trial: Trial) -> None:
    if trial.audit.on_purpose:
        heading("Personal data that the target sends on purpose")
        for (name, kind), group in sorted(trial.audit.on_purpose.items()):
            say(f"{name}: {kind} {_where(group)}")
        say("To withhold a field, set it to null in the target's fields.", dim=True)
    listed = {name for name, _ in (*trial.audit.personal, *trial.audit.on_purpose)}
    if allowed := [name for name in trial.audit.fields["personal"] if name not in listed]:
        heading("Personal data that is allowed to leave")
        _print_names(allowed)
    if trial.unmatched:
        heading("Rules that matched nothing", "red" if any(one.is_blind for one in trial.unmatched) else "yellow")
    for rule in trial.unmatched:
        say(f"step {rule.step}: {rule.rule}")
        if hint := _hint(rule):
            say(hint, indent=4, dim=True)
    if any(rule.is_blind and not rule.masks for rule in trial.unmatched):
        say("A step stops nothing by a field with no value. Mend the name, or put it in --allow.", dim=True)
    if trial.audit.copies:
        heading("Masked values that survive as copies", "red")
    for (masked, copy), group in trial.audit.copies.items():
        say(copy)
        say(f"holds {masked} {_where(group)}", indent=4, dim=True)
    if trial.audit.personal:
        heading("Personal data that leaves", "red" if trial.masks else "yellow")
    for (name, kind), group in trial.audit.personal.items():
        say(f"{name}: {kind} {_where(group)}")
    if trial.audit.personal and trial.masks:
        say("Mask it with a rule or a scrub step, or name the field in --allow.", dim=True)


def _print_verdict(trial: Trial) -> None:
    """The verdict claims only what was checked."""
    if trial.audit.opaque:
        heading(
            f"{counted(trial.audit.opaque, 'message')} left as neither TSV nor JSON, which can hide a copy.", "yellow"
        )
    elif trial.audit.searched_steps and not trial.kept:
        heading("No message was kept, so there was nothing to search for copies.", "yellow")
    elif trial.audit.searched_steps and not (trial.unmatched or trial.audit.copies):
        rules = "Every required rule" if trial.has_excused_rules else "Every rule"
        if trial.audit.unseen_steps:
            rules += f" of {_named(trial.audit.searched_steps)}"
        values = "value that try could follow" if trial.audit.unfollowed or trial.audit.unseen_steps else "masked value"
        outside = " outside the allowed fields" if trial.audit.has_allowed_copies else ""
        heading(f"{rules} matched, and no {values} survives as a copy{outside}.")
    if not trial.kept:
        return
    counts = {sort: len(names) for sort, names in trial.audit.fields.items()}
    allowed = counts["personal"] - len({name for name, _ in trial.audit.personal})
    said = (
        f"Fields that leave: {counts['personal']:,} personal{f' ({allowed:,} allowed)' if allowed else ''}, "
        f"{counts['not_judged']:,} not judged, {counts['masked']:,} masked, {counts['safe']:,} known to be safe."
    )
    is_clear = not (counts["personal"] or counts["not_judged"])
    heading(said, "red" if trial.has_leak else "green" if is_clear else "yellow")
    if counts["not_judged"]:
        say("A field that is not judged may hold a name or anything else. Read the list above.")


def _where(group: SameCause) -> str:
    return f"in {counted(group.count, 'message')}, first at {group.first}"


def _named(steps: list[Step]) -> str:
    return ", ".join(f"step {step.number} ({step.name})" for step in steps)


def _hint(rule: Unmatched) -> str:
    if rule.field_occurs:
        return "the field occurs, but not with such a value or in an event that is kept"
    if rule.nearest:
        return f"the field does not occur; the nearest that does is {rule.nearest}"
    return "" if rule.field_occurs is None else "the field does not occur"


def _print_changes(trial: Trial) -> None:
    for place, fields in trial.changes:
        heading(f"Changes in {place}")
        # A step that picks a few fields removes a hundred, which must not hide the others.
        ordered = sorted(fields.items(), key=lambda item: not item[1][1])
        if not trial.options.shows_values:
            say(", ".join(name for name, _ in ordered[:_MOST_FIELDS]))
        for name, (before, after) in ordered[:_MOST_FIELDS] if trial.options.shows_values else ():
            say(name)
            diff(before, after, indent=4)
        if len(ordered) > _MOST_FIELDS:
            say(f"and {counted(len(ordered) - _MOST_FIELDS, 'more field')}; --json has them all", dim=True)


def _print_request(request: str) -> None:
    heading("The request that the target would get")
    head, _, body = request.partition("\n\n")
    for line in head.split("\n"):
        say(line)
    room = width() - 2
    pieces = [text[at : at + room] for text in map(printable, body.split("\n")) for at in range(0, len(text), room)]
    click.echo("".join(f"{os.linesep}  {piece}" for piece in pieces[:_MOST_BODY_LINES]))
    if len(pieces) > _MOST_BODY_LINES:
        say(f"... of {counted(len(body), 'character')}; --json has them all", dim=True)


def _print_steps(trial: Trial) -> None:
    rows = [("step", "in", "kept", "filtered", "failed", "time")]
    for number, (step, tally) in enumerate(zip(trial.steps, trial.tallies, strict=True), 1):
        counts = (f"{count:,}" for count in (tally.given, tally.kept, tally.filtered, tally.failed))
        rows.append((f"{number} {step.name}", *counts, f"{tally.seconds * 1000:,.0f} ms"))  # type: ignore[arg-type]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    heading(
        f"{counted(trial.read, 'message')}: {trial.kept:,} kept, {trial.filtered:,} filtered, {trial.failed:,} failed"
    )
    if not trial.steps:
        return
    for number, (name, *cells) in enumerate(rows):
        padded = (cell.rjust(room) for cell, room in zip(cells, widths[1:], strict=True))
        click.secho("  " + "  ".join([name.ljust(widths[0]), *padded]), dim=not number)
