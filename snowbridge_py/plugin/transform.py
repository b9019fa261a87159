"""The contract of a step."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from snowbridge_py.plugin.base import Plugin, SettingsT
from snowbridge_py.plugin.message import Message
from snowbridge_py.plugin.outcomes import Failure, RetryLater, StepError, StepOutcome
from snowbridge_py.snowplow.columns import Column
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.fields import Field
from snowbridge_py.snowplow.formats import Format
from snowbridge_py.support.errors import RetryLaterError, describe_safely
from snowbridge_py.support.progress import BEATS, progress
from snowbridge_py.support.settings import ConfigError

if TYPE_CHECKING:
    from snowbridge_py.snowplow.iglu.catalog import Catalog
    from snowbridge_py.snowplow.iglu.settings import RepositoryConfig


RAW_EVENT = "raw_event"


class Rule(Protocol):
    """Something that a step does with one field of an event."""

    label: str  # its name in the step's counters
    masks: bool
    is_optional: bool  # so it is no fault if it matches nothing

    @property
    def field(self) -> Field | None:
        """None if its value cannot be read from the step's input."""


class Transform(Plugin[SettingsT]):
    """One step of the chain. It is built once in the main process, and again in each worker, where `apply` runs.

    It sees each message once, unless a worker dies or it asks for a retry of that message.
    """

    # The safe description of a failure for which `apply` raised BadEventError.
    bad_event_description = "intermediate state cannot be parsed as parsedEvent"
    # A batch goes through the chain in slices, of the largest size that any step asks for. Small ones stay in the
    # CPU's cache, which makes parsing a quarter faster.
    messages_at_once: int = 16
    # For a step whose output can be far larger than its input: the most input bytes in a slice of several messages.
    bytes_at_once: int | None = None
    # Whether it unpacks Snowplow's packed records itself.
    reads_packed_records: ClassVar[bool] = False
    # Whether it finds personal data by its form. What it misses then shows in `try`, which need not ask what it did.
    masks_by_form: ClassVar[bool] = False
    # For a step that only encodes: the size of its output over that of its input.
    growth: ClassVar[float | None] = None
    # The time for one message, after which its worker is ended. The default is `engine.step_timeout_seconds`, and a
    # step that limits its own time says `math.inf`.
    timeout_seconds: ClassVar[float | None] = None

    def __init__(self, settings: SettingsT) -> None:
        super().__init__(settings)
        # Counted in workers and summed in the main process. Names hold no message content.
        self.counters: Counter[str] = Counter()

    @property
    def masks_personal_data(self) -> bool:
        """Whether it may remove or hide something. If so, failure records never go to stdout by default.

        A step that only filters, or that keeps all of a message, says False.
        """
        return True

    @property
    def surely_masks(self) -> bool:
        """Whether masking is what it is there for. A reload does not take the last such step away."""
        return False

    @property
    def masking_parts(self) -> int:
        """For a step that is a chain itself: how many of its parts surely mask."""
        return self.surely_masks

    @property
    def followed_fields(self) -> Sequence[Field]:
        """The fields whose values it also masks wherever else they stand."""
        return ()

    @property
    def suppressing_fields(self) -> Sequence[Field]:
        """The fields in which it looks for people whose events must go nowhere."""
        return ()

    @property
    def output_format(self) -> Format | None:
        """The format of all that it passes on, if that is known at the start."""
        return None

    def check_after(self, previous: "Transform[Any]") -> Iterable[ConfigError]:
        """Yield what is wrong with this step following that one."""
        return ()

    def check_earlier(self, steps: Sequence["Transform[Any]"]) -> Iterable[ConfigError]:
        """Yield what is wrong with this step following all of those."""
        return ()

    def hides(self, field: Field) -> bool:
        """Whether it is known at the start that it masks or removes values of that field."""
        return False

    @abstractmethod
    def apply(self, message: Message) -> StepOutcome:
        """StepError and BadEventError fail this message; RetryLaterError brings it here again after a wait."""

    def apply_batch(self, messages: Sequence[Message]) -> list[StepOutcome]:
        """One outcome for each message, in order. Override it where a whole batch is cheaper.

        An override that remembers messages gives `RetryLater` for those it has not handled, since raising
        RetryLaterError brings them all back. Any other exception costs the worker, and a new one gets them singly.
        """
        outcomes: list[StepOutcome] = []
        cells = progress.cells
        for message in messages:
            cells[BEATS] += 1
            try:
                outcomes.append(self.apply(message))
            except BadEventError as error:
                outcomes.append(Failure.in_step(self.bad_event_description, str(error)))
            except StepError as error:
                outcomes.append(error.failure)
            except RetryLaterError as error:
                return outcomes + [RetryLater(str(error))] * (len(messages) - len(outcomes))
            except Exception as error:
                outcomes.append(self.crash_failure(describe_safely(error)))
        return outcomes

    def crash_failure(self, cause: str) -> Failure:
        """The failure of a message that brought down its worker in this step."""
        return Failure.in_step("transformation crashed", cause)

    async def start_reporting(self) -> None:
        """After `open`. `try` and `test` never call it, so begin here whatever leaves a trace outside."""

    def take_report(self) -> Any:
        """In a worker, after each batch: plain data for `receive_report`, or None."""

    def receive_report(self, report: Any) -> None:
        """In the main process: what a worker's `take_report` returned."""


class RuledTransform(Transform[SettingsT]):
    """A step whose work is a list of rules, so that `try` can check that each matches and leaves no copy."""

    rules: Sequence[Rule] = ()

    @property
    def surely_masks(self) -> bool:
        return any(rule.masks for rule in self.rules)

    def hides(self, field: Field) -> bool:
        return any(rule.masks and rule.field and rule.field.overlaps(field) for rule in self.rules)

    @property
    def repositories(self) -> Sequence["RepositoryConfig"]:
        """Where the schemas of the events are, as far as this step knows."""
        return ()

    def check_paths(self, catalog: "Catalog") -> Iterable[ConfigError]:
        """Yield what is wrong with the rules' paths. It is called if a step on the way here has schemas."""
        return ()


class Sweep(NamedTuple):
    """All that a step does with enriched events, in a form that the accelerator can do for a whole batch."""

    # A text column, and whether an event with that text in it is kept.
    column: Column | None = None
    keeps: Callable[[str], bool] = bool
    writes: Format | None = None


class SweepingTransform(Transform[SettingsT]):
    """A chain of such steps runs in the main process, since handing a batch to a worker would cost more."""

    @property
    @abstractmethod
    def sweep(self) -> Sweep | None:
        """None if its settings ask for more than that."""


class EnrichingTransform(RuledTransform[SettingsT]):
    """A step that makes events of collector payloads. `replay` gives it the requests in bad rows."""

    @abstractmethod
    def make_failed_events(self, steps: Sequence[Transform[Any]] = (), *, with_values: bool) -> None:
        """Called before any worker starts, if the config has a `failed_events_target`. It must go into `settings`.

        `steps` are those on a failed event's way. They cannot see what is removed from it as invalid.
        """

    @abstractmethod
    def tell_raw_events(self) -> None:
        """Likewise, for `dev`: each piece gets the attribute RAW_EVENT, with its number and what it was made from."""
