"""The `python` step. Scripts may import these names."""

from snowbridge_py.plugin import FILTERED, RetryLaterError

from .script_event import ScriptEntity, ScriptEvent
from .script_message import ScriptMessage

__all__ = ["FILTERED", "RetryLaterError", "ScriptEntity", "ScriptEvent", "ScriptMessage"]
