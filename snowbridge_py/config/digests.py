"""Digests of what a config says, by which a replay and a reload notice a change."""

import hashlib
from typing import NamedTuple

from snowbridge_py.config.nodes import Entry, Group, Value
from snowbridge_py.support.inputs import Inputs
from snowbridge_py.support.settings import Settings, TextFile

_DIGITS = 6


def digest_with(earlier: str, use: Entry, settings: Settings | None) -> str:
    """For failure records. It covers the options that are written and the scripts that they name, and no default."""
    scripts = [value.text for value in vars(settings).values() if isinstance(value, TextFile)] if settings else []
    return hashlib.sha256(ascii([earlier, use.labels, _plain(use.value), scripts]).encode()).hexdigest()[:_DIGITS]


class Fingerprint(NamedTuple):
    """Of one plugin. It is built again if either part changes, but only `own` shows that it does something else."""

    own: str  # its block, and the files that were read to build it
    guessed: tuple[str, ...]


def fingerprint_of(use: Entry, inputs: Inputs) -> Fingerprint:
    own = hashlib.sha256(ascii([use.labels, _plain(use.value), inputs.contents]).encode()).hexdigest()
    return Fingerprint(own, tuple(inputs.guesses))


def _plain(value: Value) -> object:
    if isinstance(value.content, Group):
        entries = sorted(value.content.entries, key=lambda entry: entry.name)
        return [(entry.name, _plain(entry.value)) for entry in entries]
    return list(map(_plain, value.content)) if isinstance(value.content, list) else str(value.content)
