"""Joins a worker's outputs with what only the main process knows of their messages."""

import time
from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from snowbridge_py.engine import wire
from snowbridge_py.plugin import Failure, Message
from snowbridge_py.plugin.message import Siblings


@dataclass
class Sorted:
    """What the chain made of a batch, each part in the batch's order."""

    kept: list[Message] = field(default_factory=list)
    filtered: list[Message] = field(default_factory=list)
    failed: list[tuple[Message, Failure]] = field(default_factory=list)


def sort_result(messages: list[Message], result: wire.Result, done: Sorted) -> None:
    parcels = (result.kept, result.filtered, result.failed)
    pieces = Counter(p.origins[at] for p in parcels for at, extras in p.extras.items() if extras.is_piece)
    siblings = {origin: Siblings(count) for origin, count in pieces.items()}

    def unpack(parcel: wire.Parcel, transformed_ns: int = 0) -> list[Message]:
        form = min(parcel.formats) if len(parcel.formats) == 1 else "tsv"
        unpacked = [
            Message(read.data, read.read_ns, read.created_ns, read.receipt, None, transformed_ns)
            if data is None
            else Message(data, read.read_ns, read.created_ns, read.receipt, read.data, transformed_ns, form)
            for read, data in zip(map(messages.__getitem__, parcel.origins), parcel.data, strict=True)
        ]
        for at, extras in parcel.extras.items():
            message = unpacked[at]
            unpacked[at] = replace(
                message,
                key=extras.key,
                headers=extras.headers,
                attributes=extras.attributes,
                original=extras.split_as if extras.is_piece else message.original,
                siblings=siblings.get(parcel.origins[at]),
            )
        return unpacked

    done.kept += unpack(result.kept, time.time_ns())
    done.filtered += unpack(result.filtered)
    done.failed += zip(unpack(result.failed), result.failures, strict=True)
