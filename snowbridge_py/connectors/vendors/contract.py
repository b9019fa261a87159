"""What the author of a vendor writes: a mapping, its limits, and a reading of the answers. None of it does I/O."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar, Generic, Literal, TypeVar

import msgspec
from msgspec import Struct

from snowbridge_py.connectors.vendors.facts import Facts, Note
from snowbridge_py.connectors.vendors.settings import VendorSettings

VendorSettingsT = TypeVar("VendorSettingsT", bound=VendorSettings)
# A rule gets a field's value, its path and the event. It returns what to send, or None to leave the value out. It
# raises UnsendableError to fail the event.
ValueRule = Callable[[Any, str, Facts], Any]


class VendorField(Struct, frozen=True):
    """One field of the vendor's event. Its rule also applies to a value that `fields` gives."""

    path: str
    # This says in Markdown what the default is.
    doc: str = ""
    default: Callable[[Facts], Any] | None = None
    rule: ValueRule | None = None
    is_required: bool = False
    # A kind of personal data, such as "identifier", says that the field is there to hold it.
    personal: str = ""
    # The vendor gets a digest that it can match, which `try` must not take for a pseudonym.
    is_hashed: bool = False
    # Other events never have the field.
    only_if: Callable[[Facts], bool] | None = None


class MappedEvent(Struct, array_like=True, gc=False):
    """One mapped event, ready for a request."""

    json: bytes
    # A vendor whose requests have several arrays names the event's here.
    array: str = ""
    # This JSON object holds the fields that belong to the request. Only events with the same one share a request.
    shared: bytes = b""
    notes: list[Note] = []


class VendorAnswer(Struct, frozen=True):
    status: int
    # It is empty unless the body is a JSON object.
    body: dict[str, Any]
    headers: Mapping[str, str] = {}


class Reaction(Struct, frozen=True):
    """What becomes of the events of one request."""

    # This applies to the events that are not in `failed`. After "resend", they go again at once. After "halve", the
    # engine looks for the invalid one. The last three are classes of the `retry` block.
    kind: Literal["stored", "resend", "halve", "setup", "throttle", "transient"]
    # This is logged, so it quotes no text of the answer.
    why: str = ""
    # By position in the request, this has what the answer says of each event that can never be stored.
    failed: Mapping[Any, str] = {}
    # `Retry-After` takes the place of this.
    wait_seconds: float = 0


class VendorApi(ABC, Generic[VendorSettingsT]):
    event_fields: ClassVar[Sequence[VendorField]]
    # An event needs at least one of these fields.
    needs_one_of: ClassVar[Sequence[str]] = ()
    # These ids, in lower case, count as absent, beside the usual ones such as `anonymous`.
    placeholders: ClassVar[Collection[str]] = ()
    # These two limit one request. A write that is larger becomes several.
    most_events: ClassVar[int]
    most_bytes: ClassVar[int]

    def __init__(self, settings: VendorSettingsT) -> None:
        self.settings = settings

    @property
    @abstractmethod
    def host(self) -> str:
        """The scheme and the host, which the option `url` replaces."""

    @property
    @abstractmethod
    def path(self) -> str:
        """With its query."""

    @property
    def headers(self) -> dict[str, str]:
        return {}

    def item(self, mapped: dict[str, Any], event: Facts) -> MappedEvent:
        """Runs last, so it can check the rules that concern several fields. Raises UnsendableError."""
        return MappedEvent(msgspec.json.encode(mapped))

    @abstractmethod
    def body(self, items: Sequence[MappedEvent]) -> Any:
        """Returns the request as a value to write as JSON. `raw(items)` gives the events for it."""

    @abstractmethod
    def react(self, answer: VendorAnswer, items: Sequence[MappedEvent]) -> Reaction | None:
        """None stands for an answer that the vendor does not document, which is transient.

        So is an answer that names a position outside the request, or whose shape makes this method raise.
        """

    @staticmethod
    def raw(items: Sequence[MappedEvent]) -> list[msgspec.Raw]:
        return [msgspec.Raw(item.json) for item in items]
