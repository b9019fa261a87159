"""Where a source or a step says that its service is down, for the probes and alerts."""

import time

# Longer than a call and the wait after it.
OUTAGE_MEMORY_SECONDS = 35


class Outage:
    """The latest service for which a source or a step has been waiting for some time."""

    def __init__(self) -> None:
        self.text, self.noted_at, self.since = "", float("-inf"), 0.0
        self.is_of_a_step = False

    def note(self, text: str, *, is_of_a_step: bool = False) -> None:
        """Call it again at each failed attempt. The text holds no message content and no secret."""
        if (now := time.monotonic()) - self.noted_at > OUTAGE_MEMORY_SECONDS:
            self.since = now
        self.text, self.noted_at, self.is_of_a_step = text, now, is_of_a_step


outage = Outage()
