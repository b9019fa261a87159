"""The frames that the main process and a worker exchange."""

from typing import Any

import msgspec
from msgspec import Struct

from snowbridge_py.monitoring.tally import Tally
from snowbridge_py.plugin import Encoded, Failure
from snowbridge_py.plugin.columnar import Extras
from snowbridge_py.snowplow.formats import Format

# A call is a step's index in the plan, and the number of a message among those that reach the step.
Call = tuple[int, int]


class Request(Struct, tag=True):
    # The columns are those of `Messages`. Inside a frame, `lines` is empty if the data is in shared memory.
    lines: bytes
    sizes: list[int]
    extras: list[Extras | None]
    # Steps can be given one message at a time, so that a crash can be pinned on a message.
    one_by_one: bool = False
    # Each of these calls crashed earlier workers, so it fails with the given cause and is not made.
    fatal_calls: list[tuple[Call, str]] = []
    may_stop_early: bool = False
    traces: bool = False


class Encode(Struct, tag=True):
    # The recipe is a pickle of the encoder's class and settings. A worker keeps each encoder that it has built.
    recipe: bytes
    lines: bytes
    sizes: list[int]
    read_ns: list[int]
    created_ns: list[int]
    extras: list[Extras | None]
    format: Format


class Resume(Struct, tag=True):
    """This frame tells a worker to go on with the batch that got `ServiceDown`."""


class Output(Struct):
    """Messages that left the chain at one place, as columns."""

    origins: list[int] = []  # An origin is the position of the input that a message was made from.
    # These positions have their input's data. If all messages do, this list, `sizes` and `lines` are empty.
    unchanged: list[int] = []
    sizes: list[int] = []
    lines: bytes = b""
    extras: list[Extras | None] = []  # The list is empty if no message has extras.
    format: Format = "tsv"
    # If the plan keeps originals, each piece's position maps to the step that split the piece off. The data that
    # left that step is included if a later step has changed the piece.
    pieces: dict[int, tuple[int, bytes | None]] = {}


class Traced(Struct):
    """A trace of what one step did with a batch."""

    step: int  # Steps are named by their index in the plan.
    kept: list[bytes]
    filtered: int
    failures: list[Failure]
    # This is the first message that the step filtered, or else its first. The event that it carries is in TSV.
    given: bytes
    given_event: bytes


class StepReport(Struct, array_like=True):
    tally: Tally
    warnings: list[str] = []


class Result(Struct, tag=True):
    # Routes without steps get `shared`. Each other route gets the output under its index in `routes`.
    shared: Output = msgspec.field(default_factory=Output)
    routes: dict[int, Output] = {}
    filtered: Output = msgspec.field(default_factory=Output)
    failed: Output = msgspec.field(default_factory=Output)
    failures: list[tuple[int | None, Failure]] = []  # Each failure has the index of its route.
    suppressed: list[int] = []  # The list holds the origins of filtered messages that go to no target.
    reports: list[StepReport] = []
    # The keys are the indexes of the steps that have discovered something.
    findings: dict[int, Any] = {}
    # If the output grew large, only this many inputs were done, and no step has seen the others.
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
    """An encoder or a step's own `apply_batch` raised, and nobody can say which messages it had seen."""

    reason: str


class StopRun(Struct, tag=True):
    reason: str


Reply = Ready | CannotStart | ServiceDown | BatchBroke | StopRun | Result | EncoderResult

encode = msgspec.msgpack.Encoder().encode
decode_request = msgspec.msgpack.Decoder(Request | Encode | Resume).decode
decode_reply = msgspec.msgpack.Decoder(Reply).decode
