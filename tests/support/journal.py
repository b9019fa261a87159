"""Reads what the scripted plugins noted."""

import json
from collections import Counter

from tests.support.command import block, read_lines

ROLES = ("target", "filter target", "failure target")


def scripted(messages, source="", target="", filter_target="", failure_target=""):
    return (
        block("source", "scripted", f"messages = {json.dumps(messages)}\n{source}")
        + block("target", "scripted", target)
        + block("filter_target", "scripted", filter_target)
        + block("failure_target", "scripted", failure_target)
    )


GATED = block("target", "scripted", 'gate = "open"')  # writes nothing until that file exists


class Journal:
    def __init__(self, folder):
        self._path = folder / "journal"

    @property
    def entries(self):
        return [json.loads(line) for line in read_lines(self._path)]

    def batches(self, what):
        return [items for kind, items in self.entries if kind == what]

    def __getitem__(self, what):
        return [item for batch in self.batches(what) for item in batch]

    @property
    def records(self):
        return [json.loads(text) for text in self["failure target"]]

    def assert_acks_follow_writes(self):
        """Each acknowledgement comes once, after all that was made from its message is written."""
        written = set()
        for kind, items in self.entries:
            if kind in ROLES:
                payloads = [json.loads(text)["data"]["payload"] for text in items] if kind == ROLES[2] else items
                written.update(payload.rstrip("!") for payload in payloads)
            elif kind == "ack":
                for text in items:
                    pieces = text.removeprefix("split ").split(",") if text.startswith("split ") else [text]
                    assert set(pieces) <= written, f"{text} was acknowledged before it was written"
        assert set(Counter(self["ack"]).values()) <= {1}
