"""Random ids for each request or record."""

import os
from collections.abc import Iterator


def random_uuids() -> Iterator[str]:
    """Yields UUIDs of version 4. `uuid.uuid4` makes a system call for each, and costs several times as much."""
    while True:
        for digits in os.urandom(16 * 256).hex(" ", 16).split():
            variant = "89ab"[int(digits[16], 16) % 4]
            yield f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:]}"
