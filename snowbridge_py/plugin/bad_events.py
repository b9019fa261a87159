"""How steps word the failure of an event that was split, but has a column that cannot be read."""

from types import TracebackType

from snowbridge_py.plugin.outcomes import StepError
from snowbridge_py.snowplow.errors import BadEventError


class FailsAs:
    """Turns a BadEventError into a failure with this description."""

    def __init__(self, description: str) -> None:
        self._description = description

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, BadEventError):
            raise StepError(self._description, str(error)) from None
