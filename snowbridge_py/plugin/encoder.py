"""The part of a target that runs in the workers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from msgspec import Struct

from snowbridge_py.plugin.message import Message
from snowbridge_py.plugin.outcomes import Failure
from snowbridge_py.support.settings import Settings

SettingsT = TypeVar("SettingsT", bound=Settings)


class Encoded(Struct):
    # The rows or objects of all messages that have not failed, as bytes, texts, numbers, lists and dictionaries.
    data: Any = None
    # The keys are the positions of the messages.
    failures: dict[int, Failure] = {}


class Encoder(ABC, Generic[SettingsT]):
    """Turns the messages of one write into a table's rows or a vendor's objects. A target names it in its `Effects`.

    It is built from the target's settings and `encoder_arguments`, once as a check and again in each worker, so its
    constructor must open no connection. The engine keeps the messages as they were, for failure records.
    """

    # The time for one batch, after which its worker is ended. The default is `engine.step_timeout_seconds`.
    timeout_seconds: ClassVar[float | None] = None

    def __init__(self, settings: SettingsT) -> None:
        self.settings = settings

    @abstractmethod
    def encode(self, messages: Sequence[Message]) -> Encoded:
        """Raise RetryLaterError while a service is down. Any other exception has the batch halved."""

    def rows_by_table(self, data: Any) -> Mapping[str, int]:
        """For `try`: how many rows the `data` of `encode` has for each table."""
        return {}
