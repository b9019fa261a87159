"""What the author of a source, transform or target imports.

A plugin is registered in the entry-point group `snowbridge_py.sources`, `.transforms` or `.targets`. Its constructor
checks and compiles, and may raise ConfigError. It opens nothing, because `validate` calls it too.
"""

from snowbridge_py.plugin.base import Plugin, SettingsT
from snowbridge_py.plugin.batching import MIB, UNLIMITED, Limits, TargetSettings
from snowbridge_py.plugin.columnar import Messages
from snowbridge_py.plugin.message import Message
from snowbridge_py.plugin.outcomes import (
    ACCEPTED,
    FILTERED,
    SUPPRESSED,
    Ended,
    Failure,
    Oversized,
    Refused,
    Retry,
    RetryLater,
    StepError,
    StepOutcome,
    WriteOutcome,
)
from snowbridge_py.plugin.source import Batch, Flow, LocalSource, PushSource, Source
from snowbridge_py.plugin.staged import StagedTarget, Window
from snowbridge_py.plugin.target import Role, Target
from snowbridge_py.plugin.transform import Rule, RuledTransform, Transform
from snowbridge_py.snowplow.columns import Column
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.fields import Field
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
    "FILTERED",
    "MIB",
    "SUPPRESSED",
    "UNLIMITED",
    "Address",
    "BadEventError",
    "Batch",
    "Column",
    "ConfigError",
    "ConfigWarning",
    "Duration",
    "Ended",
    "Failure",
    "FatalError",
    "Field",
    "Flow",
    "HttpUrl",
    "Limits",
    "LocalSource",
    "Message",
    "Messages",
    "NoSettings",
    "Oversized",
    "Plugin",
    "PushSource",
    "Refused",
    "Retry",
    "RetryLater",
    "RetryLaterError",
    "Role",
    "Rule",
    "RuledTransform",
    "Settings",
    "SettingsT",
    "Source",
    "StagedTarget",
    "StepError",
    "StepOutcome",
    "Target",
    "TargetSettings",
    "TextFile",
    "Transform",
    "Window",
    "WriteOutcome",
    "option",
]
