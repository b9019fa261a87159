"""Takes the messages of erased people out of batches."""

from collections.abc import Sequence

from msgspec import structs

from snowbridge_py.engine.flow.tracking import TrackedBatch
from snowbridge_py.plugin import Findings, Messages, People, as_lines

# The key is the `id` of a batch with a match. The value has that batch, which keeps the id from being used again, and
# what is left of it.
Replacements = dict[int, tuple[TrackedBatch, TrackedBatch | None]]


def sift_batches(batches: Sequence[TrackedBatch], people: People, findings: Findings) -> Replacements:
    """This takes long, and changes nothing of the run, so it can run in a thread."""
    replacements: Replacements = {}
    for batch in batches:
        before = batch.messages.data()
        if (after := [findings.sift(people, data) for data in before]) != before:
            replacements[id(batch)] = batch, _rest_of(batch, before, after)
    return replacements


def _rest_of(batch: TrackedBatch, before: list[bytes], after: list[bytes | None]) -> TrackedBatch | None:
    if not (kept := [at for at, data in enumerate(after) if data is not None]):
        return None
    old = batch.messages.only(kept)
    lines, sizes = as_lines([data for data in after if data is not None])
    messages = Messages(lines, sizes, old.read_ns, old.created_ns, old.transformed_ns, old.extras, old.format)
    # The original of a request that has lost an event would bring that event back in a failure record.
    histories = [
        batch.histories[at] if after[at] == before[at] else structs.replace(batch.histories[at], original=None)
        for at in kept
    ]
    return batch._replace(messages=messages, origins=[batch.origins[at] for at in kept], histories=histories)
