"""Where a worker is in the chain. It lies in shared memory, so the main process sees it after a hang or a crash too."""

BEATS, STEP, MESSAGE = range(3)
NO_STEP = -1
PROGRESS_BYTES = 64


class Progress:
    """`cells` holds a count that rises with each message, the index of the running step, and its message's number."""

    def __init__(self) -> None:
        self.cells = memoryview(bytearray(PROGRESS_BYTES)).cast("q")


# This process's own. A worker points it at its shared memory.
progress = Progress()
