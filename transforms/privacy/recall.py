"""Reads the replacements out of the masked fields: of a failure record, or of a message before a script had it."""

import contextlib
import re
from collections.abc import Sequence
from functools import cache

from snowbridge_py.plugin import BadEventError, MaskedField, Message
from snowbridge_py.privacy.rewriting import Rewriter
from snowbridge_py.snowplow.event import Event, has_all_columns

from .scrub_settings import paths_named
from .scrubber import is_below, look_of_results


class Recall(Rewriter):
    def __init__(self, earlier_masks: Sequence[MaskedField], *, only_followed: bool = True) -> None:
        # Two schemas can share a path, so a text must also look like the rule's result.
        masks = [mask for mask in earlier_masks if mask.with_copies or not only_followed]
        self._looks = [(paths_named([mask.field.name]), re.compile(look_of_results(mask))) for mask in masks]
        self._results = set[tuple[str, str]]()

    def results_in(self, message: Message) -> set[str]:
        return {text for _, text in self.results_by_path(message)}

    def results_by_path(self, message: Message) -> set[tuple[str, str]]:
        self._results = set()
        with contextlib.suppress(BadEventError):  # `scrub` fails the message itself, unless it spares what is broken.
            if isinstance(message.carried, Event) or has_all_columns(message.data):
                self.event(message.event())
            else:
                self.json(message.data)
        return self._results

    def rewrite(self, text: str, path: str, beside: str = "") -> str:
        if any(look.fullmatch(text) and is_below(path, paths) for paths, look in self._looks):
            self._results.add((path, text))
        return text


class RecallAcrossScripts:
    """A script may fill a masked field again, so only the very text that a rule wrote counts as masked."""

    def __init__(self) -> None:
        self._recall_of = cache(lambda masks: Recall(masks, only_followed=False))

    def results_by_path(self, message: Message) -> set[tuple[str, str]]:
        notes = message.earlier_maskings
        return {found for one in notes for found in self._recall_of(one.masks).results_by_path(one.after)}
