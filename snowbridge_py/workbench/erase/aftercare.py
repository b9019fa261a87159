"""What is left for the user to do: stop the people's new events, and ask the destinations that we cannot reach."""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from snowbridge_py.plan.model import Built, Step
from snowbridge_py.plugin import FatalError, Field, RetryLaterError, Suppressor
from snowbridge_py.workbench.erase.forms import Stages
from snowbridge_py.workbench.erase.stores import Elsewhere

_KEY = "ids_for_others"


def warnings_on_suppression(built: Built, fields: Sequence[Field], ids: Sequence[str]) -> Iterator[str]:
    passing = {
        route.name: count
        for route in built.plan.routes
        if (count := _count_unsuppressed(built, built.plan.way(route), fields, ids))
    }
    for count in dict.fromkeys(passing.values()):
        names = ", ".join(f"route {name}" for name in passing if passing[name] == count)
        where = f" on the way to {names}" if built.plan.has_named_routes else ""
        who = "these people" if count == len(ids) else f"{count:,} of these people"
        yield f"no suppress step{where} lists {who}, so their new events would be stored again"


def _count_unsuppressed(built: Built, way: Sequence[Step], fields: Sequence[Field], ids: Sequence[str]) -> int:
    for step in way:
        looks_there = any(one.overlaps(field) for one in step.effects.suppresses for field in fields)
        if looks_there and isinstance(plugin := built.plugins[step.transform], Suppressor):
            with contextlib.suppress(RetryLaterError):  # A list that cannot be read lists nobody.
                ids = [one for one in ids if not plugin.lists(one)]
    return len(ids)


def write_ids_for_others(path: Path, destinations: Sequence[Elsewhere], stages: Stages) -> None:
    """It replaces only a file that it has written itself. Raises FatalError."""
    listed = []
    for one in destinations:
        values, unknown = dict[str, set[str]](), dict[str, str]()
        for field, forms in (item for way in one.ways for item in stages.after(way).items()):
            if forms.obstacle:
                unknown[field.name] = forms.obstacle
            else:
                # Each spelling stays as it is, since a destination may tell letter cases apart.
                values.setdefault(field.name, set()).update(*forms.own, *forms.as_copy)
        ids = {name: sorted(found) for name, found in values.items()}
        listed.append({"place": one.place, "target": one.target, "ids": ids, "unknown": unknown})
    try:
        with contextlib.suppress(FileNotFoundError), path.open("rb") as old:
            if not f'{{\n  "{_KEY}"'.encode().startswith(old.read(len(_KEY) + 6)):
                raise FatalError(f"{path} exists and holds something else, so name another file for the ids")
            path.unlink()  # A new file has the private mode, whatever the old one had.
        with open(path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            json.dump({_KEY: listed, "format": 1}, file, indent=2, ensure_ascii=False)
    except OSError as error:
        raise FatalError(f"cannot write {path}: {error.strerror}") from None
