"""A failure record has no notes of the copies that were masked, but the masked fields still hold their replacements."""

import contextlib
import re
from collections.abc import Sequence

from snowbridge_py.plugin import BadEventError, MaskedField, Message
from snowbridge_py.privacy.rewriting import Rewriter
from snowbridge_py.snowplow.event import has_all_columns

from .scrub_settings import paths_named
from .scrubber import is_below, look_of_results


class Recall(Rewriter):
    def __init__(self, earlier_masks: Sequence[MaskedField]) -> None:
        # Two schemas can share a path, so a text must also look like the rule's result.
        masks = [mask for mask in earlier_masks if mask.with_copies]
        self._looks = [(paths_named([mask.field.name]), re.compile(look_of_results(mask))) for mask in masks]
        self._results = set[str]()

    def results_in(self, message: Message) -> set[str]:
        self._results = set()
        with contextlib.suppress(BadEventError):  # `scrub` fails the message itself, unless it spares what is broken.
            if has_all_columns(message.data):
                self.event(message.event())
            else:
                self.json(message.data)
        return self._results

    def rewrite(self, text: str, path: str, beside: str = "") -> str:
        if any(look.fullmatch(text) and is_below(path, paths) for paths, look in self._looks):
            self._results.add(text)
        return text
