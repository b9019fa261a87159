"""The names of an archive's files. A name also tells whether `compact` has yet to look into its file."""

import re
import time
import uuid

COMPACTED = "-compacted.parquet"

PARQUET_NAME = re.compile(
    r"(?P<prefix>.*)\d{4}-\d\d-\d\d-\d{6}-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(?P<compacted>-compacted)?\.parquet",
    re.DOTALL,
)


def new_name(prefix: str, written_at: float, ending: str) -> str:
    return f"{prefix}{time.strftime('%Y-%m-%d-%H%M%S', time.gmtime(written_at))}-{uuid.uuid4()}{ending}"


def is_from_the_daemon(path: str) -> bool:
    return bool((match := PARQUET_NAME.fullmatch(path)) and not match["compacted"])
