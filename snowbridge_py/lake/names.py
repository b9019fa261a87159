"""The names of an archive's files. A name also tells whether `compact` has yet to look into its file."""

import re
import time
import uuid

COMPACTED = "-compacted.parquet"
# `erase` has made this file from one of the daemon's, and `compact` has yet to look into it.
REWRITTEN = "-rewritten.parquet"
UPKEEP_FOLDER = "_upkeep"
LOCK = f"{UPKEEP_FOLDER}/lock"
EXTENSIONS_OF_LINES = {"gzip": ".gz", "zstd": ".zst", "none": ".txt"}

_STEM = r"(?P<prefix>.*)\d{4}-\d\d-\d\d-\d{6}-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
PARQUET_NAME = re.compile(rf"{_STEM}(?:(?P<compacted>-compacted)|-rewritten)?\.parquet", re.DOTALL)
LINES_NAME = re.compile(rf"{_STEM}(?P<extension>\.gz|\.zst|\.txt)", re.DOTALL)
# A table keeps a list of its files, and another archive has a lock of its own.
SIGN_OF_AN_OWNER = re.compile(
    rf"(?P<folder>|.*/)((?P<table>metadata/[^/]*\.metadata\.json$|_delta_log/)|(?<=/){UPKEEP_FOLDER}/)"
)


def new_name(prefix: str, written_at: float, ending: str) -> str:
    return f"{prefix}{time.strftime('%Y-%m-%d-%H%M%S', time.gmtime(written_at))}-{uuid.uuid4()}{ending}"


def is_from_the_daemon(path: str) -> bool:
    return bool((match := PARQUET_NAME.fullmatch(path)) and not match["compacted"])
