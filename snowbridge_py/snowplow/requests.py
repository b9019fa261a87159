"""The parts of a tracker's request that both the collector and `enrich` read."""

import re
import socket
from urllib.parse import unquote_plus

UUID = re.compile("[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
GPC_HEADER = "Sec-GPC"
ANONYMOUS_HEADER = "sp-anonymous"

_IPV4 = re.compile(r"\.".join([OCTET] * 4))
_ADDRESS = re.compile(r"\[([^\]]*)\](?::\d+)?|([\d.]+):\d+|(.*)", re.DOTALL)


def query_pairs(query: str | None) -> list[tuple[str, str | None]]:
    """Decoded, in order. A name without `=` has no value."""
    if not query:
        return []
    split = [pair.partition("=") for pair in query.replace(";", "&").split("&") if pair]
    if "%" not in query and "+" not in query:
        return [(name, value if equals else None) for name, equals, value in split]
    return [(unquote_plus(name), unquote_plus(value) if equals else None) for name, equals, value in split]


def parse_query(query: str | None) -> dict[str, str]:
    """The last of a repeated name wins."""
    return {name: value for name, value in query_pairs(query) if value is not None} if query else {}


def cookie_pairs(header: str) -> list[tuple[str, str | None]]:
    """Nothing is decoded. A bare name has no value."""
    split = (pair.partition("=") for pair in header.split(";") if pair.strip())
    return [(name.strip(), value.strip().strip('"') if equals else None) for name, equals, value in split]


def bare_address(text: str) -> str | None:
    """A literal IP address, in lower case and without quotes, brackets, zone or port."""
    if _IPV4.fullmatch(text):
        return text
    match = _ADDRESS.fullmatch(text.strip().strip('"'))
    assert match
    address = (match[1] or match[2] or match[3] or "").partition("%")[0].lower()
    try:
        socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)
    except (OSError, ValueError):
        return None
    return address


def first_address(header: str) -> str | None:
    """Of a list such as `X-Forwarded-For`."""
    return next(filter(None, map(bare_address, header.split(","))), None)
