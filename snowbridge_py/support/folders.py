"""A new name is durable only once its folder is synced."""

import os
from pathlib import Path


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folders(folder: Path, mode: int) -> None:
    if not folder.is_dir():
        make_folders(folder.parent, mode)
        folder.mkdir(mode, exist_ok=True)
        sync_folder(folder.parent)


def copy_access(original: os.stat_result, replacement: Path) -> None:
    """Give a file the owner and mode of the one that it replaces, since root may be rewriting a daemon's file."""
    own = replacement.stat()
    if (own.st_uid, own.st_gid) != (original.st_uid, original.st_gid):
        os.chown(replacement, original.st_uid, original.st_gid)
    replacement.chmod(original.st_mode & 0o7777)
