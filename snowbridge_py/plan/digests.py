"""Digests of what a config says, by which a replay and a reload notice a change."""

import hashlib

from snowbridge_py.config.nodes import Entry, Group, Value
from snowbridge_py.support.settings import Settings, TextFile

_DIGITS = 6


def digest_with(earlier: str, use: Entry, settings: Settings) -> str:
    """For failure records. It covers the options that are written and the scripts that they name, and no default."""
    scripts = [value.text for value in vars(settings).values() if isinstance(value, TextFile)]
    return digest_of(earlier, use.labels, _plain(use.value), scripts)[:_DIGITS]


def digest_of(*parts: object) -> str:
    return hashlib.sha256(ascii(list(parts)).encode()).hexdigest()


def block_digest(use: Entry) -> str:
    return digest_of(use.labels, _plain(use.value))


def _plain(value: Value) -> object:
    if isinstance(value.content, Group):
        entries = sorted(value.content.entries, key=lambda entry: entry.name)
        return [(entry.name, _plain(entry.value)) for entry in entries]
    return list(map(_plain, value.content)) if isinstance(value.content, list) else str(value.content)
