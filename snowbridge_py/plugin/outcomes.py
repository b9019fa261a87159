"""What can become of a message at a step or a target, and the errors with which a plugin steers the engine."""

import enum
from collections.abc import Callable, Sequence
from typing import Final, Literal

from msgspec import Struct

from snowbridge_py.plugin.message import Message
from snowbridge_py.snowplow.event import Event

# An error's code and its safe description.
ErrorLabel = tuple[str, str]
RetryClass = Literal["transient", "throttle", "setup"]

# What one message may become in the chain. Empty pieces take memory too.
MAX_YIELD_BYTES = 64 * 1024 * 1024
BYTES_PER_PIECE = 256


class Failure(Struct, frozen=True):
    """Why a message failed. `description` is a fixed text that may be logged; `text` goes to the record alone."""

    type: str
    code: str
    description: str
    text: str
    step: int = 0  # set by the engine, from 1
    is_record: bool = False  # the message's data is already its failure record

    @property
    def cause(self) -> ErrorLabel:
        return self.code, self.description

    @classmethod
    def in_step(cls, description: str, cause: str = "", code: str = "TransformationError") -> "Failure":
        printable = cause.encode(errors="backslashreplace").decode()
        return cls("transformation", code, description, f"{description}: {printable}" if cause else description)

    @classmethod
    def at_target(cls, description: str, cause: str = "", code: str = "") -> "Failure":
        return cls("api", code, description, f"{description}: {cause}" if cause else description)

    @classmethod
    def as_bad_row(cls, name: str) -> "Failure":
        return cls("transformation", name, f"a bad row, {name}", "", is_record=True)


class Mark(enum.Enum):
    ACCEPTED = enum.auto()
    FILTERED = enum.auto()
    SUPPRESSED = enum.auto()


ACCEPTED: Final = Mark.ACCEPTED
FILTERED: Final = Mark.FILTERED
# It counts as filtered, but does not go to the filter target.
SUPPRESSED: Final = Mark.SUPPRESSED


class Retry(Struct, frozen=True):
    """Write this message again, under that class of the `retry` block, and not before `after_seconds`."""

    failure: Failure
    retry_class: RetryClass = "transient"
    after_seconds: float = 0
    # The receiver read the request and answered with an error, so one of the messages may be the cause.
    answered: bool = False
    # It is false while the target only waits for another service, such as a registry, which it then does for ever.
    uses_an_attempt: bool = True
    # It is false if the target held the message back because the write took too long or another request went wrong.
    was_sent: bool = True
    # The target works, and only lacks something that this message needs, such as a column. The message then waits
    # outside the write slots, together with those that have an equal outcome. With one slot, the order is kept instead.
    lets_others_pass: bool = False

    @property
    def may_be_about_a_message(self) -> bool:
        return self.answered and self.retry_class == "transient"


# This is the outcome of a message that a write held back. It uses no attempt and counts as no error.
UNSENT: Final = Retry(Failure.at_target("its request was not sent"), was_sent=False)


class Oversized(Struct, frozen=True):
    limit_bytes: int
    actual_bytes: int
    note: str = ""  # a fixed text, if the service has a lower limit whose value we do not know
    is_cut: bool = False  # the message holds only the start of the input

    @property
    def cause(self) -> ErrorLabel:
        return "SizeViolation", "message too large for target"


class Refused(Struct, frozen=True):
    """One of the messages with this outcome is invalid, and none of them was stored. The engine finds out which.

    A message that is refused alone fails for `reason`. Unless `is_certain`, the engine first rules out an outage.
    """

    reason: Failure | Oversized
    is_certain: bool = True

    @property
    def may_be_about_a_message(self) -> bool:
        return True


class RetryLater(Struct, frozen=True):
    """A step's service is down, so it has not handled this message. The reason is logged."""

    reason: str


class Diverted(Struct, frozen=True):
    """The piece passes the remaining shared steps, and then takes only the route of this output of the step."""

    output: str


class Ended(Struct, frozen=True):
    """A piece of a split message that does not go on to the ordinary routes."""

    message: Message
    outcome: Literal[Mark.FILTERED, Mark.SUPPRESSED] | Diverted | Failure
    # It returns the events that the piece tells of. If later steps suppress them all, the piece is stored nowhere.
    about: Callable[[], Sequence[Event]] | None = None

    @property
    def data(self) -> bytes:
        return self.message.data


# A Failure from a target means that it will never take the message.
WriteOutcome = Literal[Mark.ACCEPTED] | Retry | Refused | Failure | Oversized
# A list splits the message; an empty one filters it.
StepOutcome = (
    Message | list[Message] | list[Message | Ended] | Literal[Mark.FILTERED, Mark.SUPPRESSED] | Failure | RetryLater
)


def is_unsent(outcome: WriteOutcome) -> bool:
    return isinstance(outcome, Retry) and not outcome.was_sent


def reason_of(outcome: WriteOutcome) -> Failure | Oversized:
    """Why a message was not accepted."""
    if isinstance(outcome, Retry):
        return outcome.failure
    if isinstance(outcome, Refused):
        return outcome.reason
    assert outcome is not ACCEPTED
    return outcome


class StepError(Exception):
    """Fails the message that a step is working on. Takes the arguments of `Failure.in_step`."""

    def __init__(self, description: str, cause: str = "", code: str = "TransformationError") -> None:
        super().__init__(description)
        self.failure = Failure.in_step(description, cause, code)
