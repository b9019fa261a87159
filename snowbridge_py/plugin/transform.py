"""The contract of a step."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar

from snowbridge_py.plugin.base import Plugin, SettingsT
from snowbridge_py.plugin.effects import Effects, Handling, MaskedForm
from snowbridge_py.plugin.message import Message
from snowbridge_py.plugin.outcomes import Failure, RetryLater, StepError, StepOutcome
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.support.errors import RetryLaterError, describe_safely
from snowbridge_py.support.progress import BEATS, progress


class Transform(Plugin[SettingsT]):
    """One step of the chain. It is built once in the main process, and again in each worker, where `apply` runs.

    It sees each message once, unless a worker dies or it asks for a retry of that message.
    """

    # The time for one message, after which its worker is ended. The default is `engine.step_timeout_seconds`, and a
    # step that limits its own time says `math.inf`.
    timeout_seconds: ClassVar[float | None] = None
    # A step that does not override `describe` says with these three whether it may remove or hide something, whether
    # that is its job, and whether it finds personal data by its form.
    masks_personal_data = True
    surely_masks = False
    masks_by_form = False
    # The safe description of a failure for which `apply` raised BadEventError.
    _bad_event_description = "intermediate state cannot be parsed as parsedEvent"

    def __init__(self, settings: SettingsT) -> None:
        super().__init__(settings)
        # The main process sums the workers' counters and logs their warnings. Neither may hold message content.
        self.counters: Counter[str] = Counter()
        self.warnings_to_log: set[str] = set()

    @classmethod
    def describe(cls, settings: SettingsT) -> Effects:
        flags = cls.masks_personal_data, cls.surely_masks, cls.masks_by_form
        step: Any = cls if all(isinstance(flag, bool) for flag in flags) else cls(settings)  # A flag may be a property.
        is_masking = step.surely_masks or step.masks_by_form
        forms = (MaskedForm(f"what {cls.__name__} finds", is_described=False),) if is_masking else ()
        return Effects(
            gives="anything", is_opaque=step.masks_personal_data and not step.masks_by_form, masks_forms=forms
        )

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
                outcomes.append(Failure.in_step(self._bad_event_description, str(error)))
            except StepError as error:
                outcomes.append(error.failure)
            except RetryLaterError as error:
                return outcomes + [RetryLater(str(error))] * (len(messages) - len(outcomes))
            except Exception as error:
                outcomes.append(Failure.in_step(Handling().crash_description, describe_safely(error)))
        return outcomes
