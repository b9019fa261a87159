"""What a plugin says that it does, from its settings alone. Every check across plugins reads only this."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

from snowbridge_py.snowplow.fields import Field

if TYPE_CHECKING:
    from snowbridge_py.plugin.encoder import Encoder
    from snowbridge_py.snowplow.event import Event
    from snowbridge_py.snowplow.iglu.settings import RepositoryConfig

# An event that a step has written as JSON is still an event to the next step. Other JSON is not.
Shape = Literal["a collector payload", "an event in TSV", "an event as JSON", "JSON", "base64"]
PAYLOAD: tuple[Shape, ...] = ("a collector payload",)
ANY_EVENT: tuple[Shape, ...] = ("an event in TSV", "an event as JSON")
ANY_JSON: tuple[Shape, ...] = ("an event as JSON", "JSON")

# The output of `enrich` for what is valid of an event that failed.
FAILED_EVENTS = "failed_events"
# Under this name a step counts the messages for which it used only the first of several outputs. `try` reports them.
OUTPUTS_LEFT_OUT = "outputs left out"


class Rule(Struct, frozen=True):
    """Something that a step does with one field. The step counts its matches under `label`, so `try` can check it."""

    label: str
    # It is None if the value cannot be read from the step's input.
    field: Field | None
    masks: bool
    is_optional: bool


class MaskedField(Struct, frozen=True):
    field: Field
    strategy: Literal["hash", "pseudonymize", "redact", "anonymize_ip", "round", "remove"]
    # Whether the field's values are also masked wherever else they stand in the message.
    with_copies: bool = False
    # Each limit names something that narrows the masking, such as a path with wildcards, or a part that is spared.
    limits: frozenset[str] = frozenset()
    # The text that takes the place of every text, if it is always the same.
    replacement: str | None = None
    # The user wants the copies followed even if the field is not known to name a person.
    is_vouched_for: bool = False


class Rewriting(Struct, frozen=True):
    """How a step hashes or pseudonymizes a text, so that a target can know a placeholder such as `anonymous` again."""

    # It is None if the step may do so in any field.
    field: Field | None
    apply: Callable[[str], str]
    # It is false if some events keep their value.
    is_certain: bool = True
    # Given an earlier salt, it returns what `apply` was then. Either may raise ValueError for too short a salt.
    with_salt: Callable[[str], Callable[[str], str]] | None = None


class MaskedForm(Struct, frozen=True):
    """A kind of value, such as e-mail addresses, that is masked in all fields but those with a name in `spared`."""

    name: str
    spared: frozenset[str] = frozenset()
    # It is false if the step does not say where it looks, so that no check may rely on it.
    is_described: bool = True
    # If there are names here, it is masked only in the fields that have one of them.
    only: frozenset[str] = frozenset()
    # Unlike an address or a number, what a user's own pattern finds may look like any name.
    may_be_any_text: bool = False


class FilteredField(Struct, frozen=True):
    """A field by which a step filters, in the step's own spelling. `try` checks that it ever has a value."""

    name: str
    # This function of the settings reads the field exactly as the step does. It may raise BadEventError.
    values_in: "Callable[[Event], Sequence[Any]]"
    is_optional: bool = False


class Handling(Struct, frozen=True, kw_only=True):
    """How a worker calls a step."""

    # A batch goes through the chain in slices, of the largest size that any step asks for. Small slices stay in the
    # CPU's cache, which makes parsing a quarter faster.
    messages_at_once: int = 16
    # A step whose output can be far larger than its input limits the bytes of a slice with several messages.
    bytes_at_once: int | None = None
    # These two word the failure of a message that ends its worker.
    crash_description: str = "transformation crashed"
    timeout_cause: str | None = None


class Effects(Struct, frozen=True, kw_only=True):
    """The defaults describe a plugin that takes anything and changes nothing."""

    # No shapes means that it takes anything.
    takes: tuple[Shape, ...] = ()
    gives: Shape | Literal["the same", "anything"] = "the same"
    # A message fails if one of these fields is empty.
    needs_filled: tuple[Field, ...] = ()
    # The step decides by these fields, so no earlier rule may mask or remove them.
    needs_unmasked: tuple[Field, ...] = ()
    # The names of the outputs that a step has beside its kept messages. See `Diverted`.
    outputs: tuple[str, ...] = ()

    masks: tuple[MaskedField, ...] = ()
    masks_forms: tuple[MaskedForm, ...] = ()
    rewritings: tuple[Rewriting, ...] = ()
    # It says of a field that the step's forms reach whether an id of digits may become other digits there.
    permutes_digits: Callable[[Field], bool] | None = None
    # All other fields are removed.
    keeps_only: tuple[Field, ...] | None = None
    # The step looks for people in these fields, so it needs them unmasked, and lets their events go nowhere.
    suppresses: tuple[Field, ...] = ()
    # This tells the list in which it looks from other lists.
    suppression_list: tuple[str, ...] = ()
    # Each text names something without which the step passes no event, such as consent. A reload may take none away.
    conditions: tuple[str, ...] = ()
    # The step puts a request's `Sec-GPC` header into its events.
    extracts_gpc: bool = False
    # A script may remove or hide anything, and nobody can say what.
    is_opaque: bool = False
    rules: tuple[Rule, ...] = ()
    filters_on: tuple[FilteredField, ...] = ()
    # The step hashes with salts of these sizes, in bytes. The salts themselves stay in its settings.
    salt_sizes: tuple[int, ...] = ()

    # A target names the files that it writes, so that a run cannot feed on its own output.
    files: tuple[Path, ...] = ()
    # This is an absolute path or URL below which a source reads or a target writes everything.
    folder: str | None = None
    # The target lets its messages wait seconds for a fuller batch, which a listener's senders must not notice.
    waits_for_more: bool = False
    # The events' schemas are in these repositories, as far as this plugin knows.
    repositories: tuple["RepositoryConfig", ...] = ()

    # A step that only encodes gives the size of its output over that of its input.
    growth: float | None = None
    handling: Handling = Handling()
    encoder: "type[Encoder[Any]] | None" = None

    @property
    def may_mask(self) -> bool:
        return self.is_opaque or self.keeps_only is not None or bool(self.masks or self.masks_forms)

    @property
    def enriches(self) -> bool:
        """Such a step also unpacks Snowplow's packed records, and `replay` gives it the requests in bad rows."""
        return self.takes == PAYLOAD
