"""Splits a page's or a referrer's URL as Enrich does: nothing is decoded or normalised."""

import re
from typing import NamedTuple
from urllib.parse import quote

_PARTS = re.compile(r"(?:([^:/?#]*):)?(?://([^/?#]*))?([^?#]*)(?:\?([^#]*))?(?:#(.*))?", re.DOTALL)
# Most are like this, and need no further look.
_SAFE = r"(?:[\w/=&.,:;+~@!*'()-]++|%[0-9A-Fa-f]{2})*+"
_PLAIN = re.compile(rf"(https?)://([\w.-]++)(/{_SAFE})?(?:\?({_SAFE}))?(?:#({_SAFE}))?", re.ASCII)
_SCHEME = re.compile("[A-Za-z][A-Za-z0-9+.-]*")
_HOST_AND_PORT = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[^:\[\]]*)(?::([0-9]{0,9}))?")
_NEVER = r'[|{}"<>^`\\\s\x80-\x9f]|%(?![0-9A-Fa-f]{2})'
_ILLEGAL = re.compile(_NEVER)
_TO_REPAIR = re.compile(rf"{_NEVER}|[\[\]$]")
_TO_REPAIR_IN_FRAGMENT = re.compile(rf"{_NEVER}|[\[\]$#/?=&]")


class Url(NamedTuple):
    text: str  # repaired, if it had to be
    # In the order of their columns. An absent part is empty.
    scheme: str
    host: str
    port: str
    path: str
    query: str
    fragment: str


def split_url(text: str) -> Url | None:
    """None if it is beyond repair."""
    if plain := _PLAIN.fullmatch(text):
        scheme, host, path, query, fragment = plain.groups("")
        return Url(text, scheme, host, "443" if scheme == "https" else "80", path, query, fragment)
    text = text.replace(" ", "%20")
    parts = _PARTS.fullmatch(text)
    assert parts
    scheme, authority, path, query, fragment = parts.groups("")
    user, at, server = authority.rpartition("@")
    place = _HOST_AND_PORT.fullmatch(server)
    if not place or _ILLEGAL.search(server):
        return None
    if parts[1] is not None and not (_SCHEME.fullmatch(scheme) and (authority or path or query)):
        return None
    if _ILLEGAL.search(text) or "#" in fragment or "[" in path or "]" in path:
        path, query, fragment = _repair(path), _repair(query), _repair(fragment, _TO_REPAIR_IN_FRAGMENT)
        pieces = [f"{scheme}:", f"//{_repair(user)}{at}{server}", path, f"?{query}", f"#{fragment}"]
        text = "".join(piece for piece, present in zip(pieces, parts.groups(), strict=True) if present is not None)
    if scheme and parts[2] is None and not path.startswith("/"):  # such as about:blank
        path = query = ""
    port = str(int(place[2])) if place[2] else "443" if scheme.lower() == "https" else "80"
    return Url(text, scheme, place[1], port, path, query, fragment)


def _repair(text: str, pattern: re.Pattern[str] = _TO_REPAIR) -> str:
    return pattern.sub(lambda match: quote(match[0], safe=""), text)
