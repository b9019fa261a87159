"""Which of a daemon's pipelines this process runs. Limits that the config gives as totals are divided among them."""


class Share:
    def __init__(self) -> None:
        self.index, self.count = 0, 1

    def of(self, total: int) -> int:
        """At least 1."""
        return max((total + self.count - 1 - self.index) // self.count, 1)


# This process's own. It is set before the config is read.
share = Share()
