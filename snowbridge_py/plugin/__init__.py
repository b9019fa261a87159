"""What the author of a source, transform or target imports.

A plugin is registered in the entry-point group `snowbridge_py.sources`, `.transforms` or `.targets`. Its constructor
checks and compiles, and may raise ConfigError. It opens nothing, because `validate` calls it too.
"""

from snowbridge_py.plugin.abilities import (
    AccessReport,
    Checkable,
    Compactable,
    CompactionReport,
    ConnectionTester,
    Discoverer,
    Mapper,
    Purpose,
    Suppressor,
    Sweep,
    Sweeper,
)
from snowbridge_py.plugin.bad_events import FailsAs
from snowbridge_py.plugin.base import Plugin, SettingsT
from snowbridge_py.plugin.batching import MIB, UNLIMITED, Limits, TargetSettings
from snowbridge_py.plugin.columnar import Messages, as_lines
from snowbridge_py.plugin.effects import (
    ANY_EVENT,
    ANY_JSON,
    FAILED_EVENTS,
    OUTPUTS_LEFT_OUT,
    PAYLOAD,
    Effects,
    FilteredField,
    Handling,
    MaskedField,
    MaskedForm,
    Rewriting,
    Rule,
    Shape,
)
from snowbridge_py.plugin.encoder import Encoded, Encoder
from snowbridge_py.plugin.erasure import Erasable, Fate, Findings, FormMasker, People
from snowbridge_py.plugin.message import Message
from snowbridge_py.plugin.outcomes import (
    ACCEPTED,
    BYTES_PER_PIECE,
    FILTERED,
    MAX_YIELD_BYTES,
    SUPPRESSED,
    UNSENT,
    Diverted,
    Ended,
    Failure,
    Oversized,
    Refused,
    Retry,
    RetryClass,
    RetryLater,
    StepError,
    StepOutcome,
    WriteOutcome,
)
from snowbridge_py.plugin.source import EVERY_ROUTE, Batch, Flow, LocalSource, PushSource, Source
from snowbridge_py.plugin.staged import StagedTarget, Window
from snowbridge_py.plugin.surroundings import RAW_EVENT, OutputRoute, Role, Surroundings
from snowbridge_py.plugin.target import EncodingTarget, Target
from snowbridge_py.plugin.transform import Transform
from snowbridge_py.snowplow.columns import Column
from snowbridge_py.snowplow.entities import Entity
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.fields import Field
from snowbridge_py.snowplow.formats import Format
from snowbridge_py.snowplow.person_ids import normalised_id
from snowbridge_py.support.errors import FatalError, RetryLaterError
from snowbridge_py.support.settings import (
    Address,
    ConfigError,
    ConfigWarning,
    Duration,
    HttpUrl,
    NoSettings,
    Settings,
    TextFile,
    option,
)

__all__ = [
    "ACCEPTED",
    "ANY_EVENT",
    "ANY_JSON",
    "BYTES_PER_PIECE",
    "EVERY_ROUTE",
    "FAILED_EVENTS",
    "FILTERED",
    "MAX_YIELD_BYTES",
    "MIB",
    "OUTPUTS_LEFT_OUT",
    "PAYLOAD",
    "RAW_EVENT",
    "SUPPRESSED",
    "UNLIMITED",
    "UNSENT",
    "AccessReport",
    "Address",
    "BadEventError",
    "Batch",
    "Checkable",
    "Column",
    "Compactable",
    "CompactionReport",
    "ConfigError",
    "ConfigWarning",
    "ConnectionTester",
    "Discoverer",
    "Diverted",
    "Duration",
    "Effects",
    "Encoded",
    "Encoder",
    "EncodingTarget",
    "Ended",
    "Entity",
    "Erasable",
    "Event",
    "FailsAs",
    "Failure",
    "FatalError",
    "Fate",
    "Field",
    "FilteredField",
    "Findings",
    "Flow",
    "FormMasker",
    "Format",
    "Handling",
    "HttpUrl",
    "Limits",
    "LocalSource",
    "Mapper",
    "MaskedField",
    "MaskedForm",
    "Message",
    "Messages",
    "NoSettings",
    "OutputRoute",
    "Oversized",
    "People",
    "Plugin",
    "Purpose",
    "PushSource",
    "Refused",
    "Retry",
    "RetryClass",
    "RetryLater",
    "RetryLaterError",
    "Rewriting",
    "Role",
    "Rule",
    "Settings",
    "SettingsT",
    "Shape",
    "Source",
    "StagedTarget",
    "StepError",
    "StepOutcome",
    "Suppressor",
    "Surroundings",
    "Sweep",
    "Sweeper",
    "Target",
    "TargetSettings",
    "TextFile",
    "Transform",
    "Window",
    "WriteOutcome",
    "as_lines",
    "normalised_id",
    "option",
]
