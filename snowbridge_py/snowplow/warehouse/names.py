"""The names of entity columns and their fields. They differ from those of flattened JSON."""

import hashlib
import re
from collections.abc import Container

_WORD_IN_SCHEMA = re.compile(r"(?<=[^A-Z_])(?=[A-Z])")
_WORD_IN_KEY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_PUNCTUATION = re.compile(r"[^a-z0-9\x80-\U0010ffff]")
_BEYOND_LATIN = re.compile(r"[^\x00-\u036f\u1e00-\u1eff]")


def column_name(vendor: str, name: str, model: int, *, is_context: bool) -> str:
    vendor, name = (re.sub("[.-]", "_", text) for text in (vendor, name))
    return f"{'contexts' if is_context else 'unstruct_event'}_{vendor}_{_WORD_IN_SCHEMA.sub('_', name)}_{model}".lower()


def spelling(key: str) -> str:
    """Keys with one spelling, such as `userId` and `user-id`, mean the same. `größe` and `grüße` do not."""
    text = _PUNCTUATION.sub("_", _WORD_IN_KEY.sub("_", key).lower())
    return f"_{text}" if not text or "0" <= text[0] <= "9" else text


def field_name(key: str, taken: Container[str] = ()) -> str:
    """A name gets a hash if it is taken. In another script it always does, since all words of one length are alike."""
    name, needs_hash = re.sub("[^a-z0-9_]", "_", spelling(key)), _BEYOND_LATIN.search(spelling(key))
    while needs_hash or name in taken:
        name += "_" + hashlib.sha256(spelling(key).encode(errors="surrogatepass")).hexdigest()[:8]
        needs_hash = None
    return name
