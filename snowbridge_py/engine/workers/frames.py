"""What the main process and a worker say to each other."""

from typing import Any

import msgspec
from msgspec import Struct

from snowbridge_py.monitoring.counters import Tally
from snowbridge_py.plugin import Encoded, Failure
from snowbridge_py.plugin.columnar import Extras
from snowbridge_py.snowplow.formats import Format

# A step's index in the plan, and the number of a message among those that reach that step.
Call = tuple[int, int]


class Request(Struct, tag=True):
    # As in `Messages`. Inside a frame it is empty if the data is in shared memory.
    lines: bytes
    sizes: list[int]
    extras: list[Extras | None]
    # Give each step one message at a time, so that a crash can be pinned on one.
    one_by_one: bool = False
    # Calls that crashed earlier workers, with the cause. They fail without being made.
    fatal_calls: list[tuple[Call, str]] = []
    may_stop_early: bool = False
    traces: bool = False


class Encode(Struct, tag=True):
    # The recipe is a pickle of the encoder's class and settings. A worker keeps what it has built from it.
    recipe: bytes
    lines: bytes
    sizes: list[int]
    read_ns: list[int]
    created_ns: list[int]
    extras: list[Extras | None]
    format: Format


class Resume(Struct, tag=True):
    """Go on with the batch that got `ServiceDown`."""


class Output(Struct):
    """Messages that left the chain at one place, as columns."""

    origins: list[int] = []  # the position of the input that each was made from
    # Those whose data is that input's. If all are, `sizes` and `lines` are empty.
    unchanged: list[int] = []
    sizes: list[int] = []
    lines: bytes = b""
    extras: list[Extras | None] = []  # empty if none has any
    format: Format = "tsv"
    # By position, if the plan keeps originals: the step that split it off, and its data then if that has changed.
    pieces: dict[int, tuple[int, bytes | None]] = {}


class Traced(Struct):
    """What one step did."""

    step: int  # its index in the plan
    kept: list[bytes]
    filtered: int
    failures: list[Failure]


class StepReport(Struct, array_like=True):
    tally: Tally
    warnings: list[str] = []


class Result(Struct, tag=True):
    # What the shared steps kept, for the routes that have no steps; and what each of the others kept, by its index.
    shared: Output = msgspec.field(default_factory=Output)
    routes: dict[int, Output] = {}
    filtered: Output = msgspec.field(default_factory=Output)
    failed: Output = msgspec.field(default_factory=Output)
    failures: list[tuple[int | None, Failure]] = []  # each with the index of its route
    suppressed: list[int] = []  # the origins of filtered messages that go nowhere
    reports: list[StepReport] = []
    # The keys are the indexes of the steps that have discovered something.
    findings: dict[int, Any] = {}
    # If the output grew large, the number of inputs that were done. No step has seen the others.
    stopped_after: int = 0
    trace: list[Traced] = []

    def outputs(self) -> list[Output]:
        return [self.shared, *self.routes.values(), self.filtered, self.failed]


class EncoderResult(Struct, tag=True):
    encoded: Encoded


class Ready(Struct, tag=True):
    pass


class CannotStart(Struct, tag=True):
    reason: str


class ServiceDown(Struct, tag=True):
    reason: str


class BatchBroke(Struct, tag=True):
    """A step's own `apply_batch` raised, and nobody can say which messages it had seen."""

    reason: str


Reply = Ready | CannotStart | ServiceDown | BatchBroke | Result | EncoderResult

encode = msgspec.msgpack.Encoder().encode
decode_request = msgspec.msgpack.Decoder(Request | Encode | Resume).decode
decode_reply = msgspec.msgpack.Decoder(Reply).decode
