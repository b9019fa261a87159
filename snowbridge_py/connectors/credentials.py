"""Removes credentials from what a service has answered, since services quote the keys that they refuse."""

import dataclasses
import re
from collections.abc import Iterable, Iterator
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

import msgspec

from snowbridge_py.support.settings import HttpUrl, Settings

HIDDEN = "<hidden>"

# A shorter value, such as a header's "1", would be found all over an answer.
_SHORTEST_CREDENTIAL = 4
# An answer may quote one segment of a path. Shorter segments are words like "events", which the answer needs.
_SHORTEST_KEY_IN_A_PATH = 8
# No list has the keys that a client library gets by itself, like session tokens, but they are long and have digits.
_LONG_WORD = re.compile(r"[\w.+/=~%-]{20,}", re.ASCII)


def spellings(secret: str) -> set[str]:
    """An answer may quote a key as it stood in a URL or in JSON."""
    in_json = msgspec.json.encode(secret).decode()[1:-1]
    return {secret, quote(secret, safe=""), quote_plus(secret), in_json, in_json.replace("/", "\\/")}


def credentials_in(value: object, *, is_secret: bool = False) -> Iterator[str]:
    """Yield the secret options of some settings, and the parts of their URLs that may be secret."""
    match value:
        case Settings():
            for option in dataclasses.fields(value):  # type: ignore[arg-type]
                yield from credentials_in(getattr(value, option.name), is_secret=option.metadata["info"].secret)
        case HttpUrl():
            url = urlsplit(value.full)
            yield from (unquote(part) for part in (url.username, url.password, url.path) if part)
            yield from (part for part in unquote(url.path).split("/") if len(part) >= _SHORTEST_KEY_IN_A_PATH)
            yield from (text for _, text in parse_qsl(url.query))
        case dict() | list():
            for item in value.values() if isinstance(value, dict) else value:
                yield from credentials_in(item, is_secret=is_secret)
        case str() if is_secret:
            yield value


def without_credentials(text: str, known: Iterable[str], longest: int) -> str:
    """A known credential such as "Bearer x" is also found by its last word. The text is cut only afterwards."""
    secrets = {part for one in known for part in (one, one.rpartition(" ")[2]) if len(part) >= _SHORTEST_CREDENTIAL}
    for spelling in sorted({one for secret in secrets for one in spellings(secret)}, key=len, reverse=True):
        text = text.replace(spelling, HIDDEN)
    text = _LONG_WORD.sub(lambda word: HIDDEN if re.search("[0-9]", word[0]) else word[0], text)
    return text if len(text) <= longest else f"{text[:longest]}…"
