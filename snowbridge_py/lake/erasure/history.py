"""Searches and deletes the old versions that a bucket keeps of an archive's files."""

from collections.abc import Callable

from snowbridge_py.connectors.object_stores.settings import Location
from snowbridge_py.connectors.object_stores.store import Readable, StoredObject
from snowbridge_py.lake.erasure.job import ErasureJob, FileCounts
from snowbridge_py.plugin import FatalError


def sift_old_versions(
    job: ErasureJob,
    url: Location,
    tally: Callable[[Readable, StoredObject], FileCounts],
    is_bookkeeping: Callable[[str], object] | None,
) -> None:
    """Only counts, unless it is told which keys are of bookkeeping. The old versions of those all go, unsearched."""
    if url.scheme != "s3":
        if url.scheme:
            job.remark("old versions and soft-deleted objects were not checked, which only S3 allows")
        return
    from snowbridge_py.connectors.object_stores.versions import OldVersions  # botocore is slow to import.

    versions, doomed = OldVersions(job.aws, url), list[tuple[StoredObject, int]]()
    for stored in versions.objects():
        try:
            job.count_searched(counted := tally(versions, stored))
        except FatalError as error:
            job.leave_undone(f"an old version of {error}")
            continue
        if counted.matches or (is_bookkeeping and is_bookkeeping(stored.key)):
            doomed.append((stored, counted.matches))
    # A listing may not go on from a version that is gone, so nothing is deleted until it has ended.
    for stored, matches in doomed:
        if is_bookkeeping:
            versions.delete(stored)
        else:
            job.remark("erasing deletes each old version in the bucket that has a match, with its other rows")
        if (place := f"{url}/{stored.key}") in job.removed:
            job.removed.remove(place)
        else:
            job.count_matches(matches)
    if is_bookkeeping:
        versions.delete_lone_markers()
