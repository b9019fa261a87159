"""What a plugin may know of the rest of its config."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from snowbridge_py.plugin.effects import Effects
from snowbridge_py.snowplow.fields import Field
from snowbridge_py.snowplow.sizes import MAX_PAYLOAD_BYTES

if TYPE_CHECKING:
    from snowbridge_py.snowplow.iglu.catalog import Catalog

Role = Literal["target", "filter target", "failure target"]

# In `dev`, `enrich` gives each piece this attribute, with its number, what it was made from, and the data that failed.
RAW_EVENT = "raw_event"


class OutputRoute(Struct, frozen=True):
    """The route that takes one of a step's named outputs."""

    # It is false if any route masks or suppresses.
    may_show_values: bool = True
    # The steps on the way mask the copies of these fields, and look for suppressed people in those.
    followed_fields: tuple[Field, ...] = ()
    suppressed_fields: tuple[Field, ...] = ()


class Surroundings(Struct, frozen=True, kw_only=True):
    role: Role = "target"
    # The effects of the steps that a message has passed on its way here, in order.
    earlier: tuple[Effects, ...] = ()
    # By name, the outputs that are taken. What a step diverts to any other is dropped.
    outputs: Mapping[str, OutputRoute] = {}
    # Whether a staged target, such as an archive, makes the source wait minutes for its acknowledgements.
    acknowledges_late: bool = False
    # Whether `dev` shows each event beside the request that it came from.
    is_traced: bool = False
    # Whether `replay` may resume a message at this step, which then lacks what earlier steps had noted in it.
    is_replayed: bool = False
    # `try` and `dev` open no route's target, and give it none of the options that only connect.
    is_preview: bool = False
    # Whether `try` runs the steps, so that they may spend time on finding what to report.
    is_tried: bool = False
    # A step that unpacks records itself fails a payload that is longer than this.
    max_packed_payload_bytes: int = MAX_PAYLOAD_BYTES
    # `validate` contacts nothing.
    asks_registries: bool = False
    # It is None if neither the config nor the environment says which Snowbridge the config was written for.
    snowbridge_version: int | None = None

    def catalog(self, *effects: Effects) -> "Catalog | None":
        """The schemas that plugins with those effects know, or None if they have no repository."""
        if not (repositories := [repository for one in effects for repository in one.repositories]):
            return None
        from snowbridge_py.snowplow.iglu.catalog import Catalog  # Few configs need it.

        return Catalog(repositories, asks_registries=self.asks_registries)
