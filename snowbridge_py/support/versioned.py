"""Stored JSON documents that say which format they have."""

from typing import TypeVar

import msgspec

from snowbridge_py import PRODUCT


class Versioned(msgspec.Struct):
    format: int


class NewerFormatError(Exception):
    """Its text goes on from the document's name."""


DocumentT = TypeVar("DocumentT", bound=Versioned)


def decode_versioned(data: bytes, kind: type[DocumentT], newest_known: int) -> DocumentT:
    """The format is read first, since a newer document may not fit `kind`. A damaged one raises ValueError."""
    if (found := msgspec.json.decode(data, type=Versioned).format) > newest_known:
        raise NewerFormatError(f"has format {found}, which needs a newer {PRODUCT}")
    return msgspec.json.decode(data, type=kind)
