"""Finds the versions of a schema that come before one, though a registry cannot be listed and may have gaps."""

from collections.abc import Callable

Version = tuple[int, int, int]

# The longest gaps that the search crosses. Each missing version costs a request.
MOST_MISSING_ADDITIONS, MOST_MISSING_REVISIONS = 20, 10


def versions_up_to(last: Version, exists: Callable[[Version], bool]) -> list[Version]:
    """In order, and without `last` if too long a gap lies before it.

    The search takes the same path whatever `last` is, so a later version finds all that an earlier one found.
    """
    model, found = last[0], []
    revision = empty_revisions = 0
    while revision <= last[1] and empty_revisions <= MOST_MISSING_REVISIONS:
        in_revision = _additions((model, revision), last, exists)
        found += in_revision
        empty_revisions = 0 if in_revision else empty_revisions + 1
        revision += 1
    return found


def dashed(version: Version) -> str:
    return "-".join(map(str, version))


def _additions(revision: tuple[int, int], last: Version, exists: Callable[[Version], bool]) -> list[Version]:
    found = []
    addition = missing = 0
    while (version := (*revision, addition)) <= last and missing <= MOST_MISSING_ADDITIONS:
        if exists(version):
            found.append(version)
            missing = 0
        else:
            missing += 1
        addition += 1
    return found
