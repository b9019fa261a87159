"""The names of entity columns and their fields. They differ from those of flattened JSON."""

import re

_WORD_IN_SCHEMA = re.compile(r"(?<=[^A-Z_])(?=[A-Z])")
_WORD_IN_KEY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def column_name(vendor: str, name: str, model: int, *, is_context: bool) -> str:
    vendor, name = (re.sub("[.-]", "_", text) for text in (vendor, name))
    return f"{'contexts' if is_context else 'unstruct_event'}_{vendor}_{_WORD_IN_SCHEMA.sub('_', name)}_{model}".lower()


def field_name(key: str) -> str:
    name = re.sub("[^a-z0-9_]", "_", _WORD_IN_KEY.sub("_", key).lower())
    return f"_{name}" if not name or name[0].isdigit() else name
