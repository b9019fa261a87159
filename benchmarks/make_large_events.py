"""Write the events of `make_events`, each grown to ten times its size by repeating its entities.

Usage: python -m benchmarks.make_large_events COUNT > events.tsv
"""

import random
import sys
from datetime import datetime
from itertools import cycle

from benchmarks.make_events import make_event
from snowbridge_py.snowplow.columns import CONTEXTS
from snowbridge_py.snowplow.entities import wrap_entities
from snowbridge_py.snowplow.event import Event


def grown(line: bytes) -> bytes:
    event = Event.parse(line)
    entities, size = list(event.entities(CONTEXTS)), len(line)
    for entity in cycle(entities.copy()):
        if size >= 10 * len(line):
            break
        entities.append(entity)
        size += len(entity.schema) + len(entity.data) + len('{"schema":"","data":},')
    return event.with_texts({CONTEXTS.index: wrap_entities(CONTEXTS, entities)}).to_tsv()


if __name__ == "__main__":
    rng = random.Random(1)
    for _ in range(int(sys.argv[1])):
        sys.stdout.buffer.write(grown(make_event(rng, datetime(2026, 1, 15, 9)).encode()) + b"\n")
