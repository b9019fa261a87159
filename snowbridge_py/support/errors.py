"""The errors that every layer may raise, and how any error is worded for the log."""

import traceback
from pathlib import Path


class FatalError(Exception):
    """Stops the daemon with status 1. The text is logged, so it holds no message content and no secret."""


class StopRunError(FatalError):
    """A step's own `apply_batch` has found a mistake in the config. No message is to blame, so none fails."""


class RetryLaterError(Exception):
    """A step's service is down. The message keeps its place and comes to that step again, without limit.

    The text is logged.
    """


def describe_safely(error: BaseException) -> str:
    """An error for the log. The text of one that we did not expect may quote a message, so it is left out."""
    if isinstance(error, FatalError):
        return str(error)
    if isinstance(error, BaseExceptionGroup):
        return describe_safely(error.exceptions[0])
    frames = traceback.extract_tb(error.__traceback__)
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    reason = f" ({error.strerror})" if isinstance(error, OSError) and error.strerror else ""
    return f"unexpected {type(error).__name__}{reason}{place}"
