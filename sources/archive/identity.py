"""The 8 bytes by which a checkpoint knows an object."""

import hashlib

from snowbridge_py.connectors.object_stores.store import StoredObject


def version_of(stored: StoredObject) -> str | float:
    """A bucket's ETag outlasts a change of storage class. A local file has only its time of change."""
    return stored.version or stored.modified


def id_of(stored: StoredObject) -> int:
    return _digest(f"{stored.size} {stored.key}\0{version_of(stored)}")


def id_without_version(stored: StoredObject) -> int:
    """Format 1 stored these ids."""
    return _digest(f"{stored.size} {stored.key}")


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="surrogateescape"), digest_size=8).digest())
