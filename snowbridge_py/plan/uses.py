"""The `use` blocks of a config. All calls into their plugins' code are made here, and report their mistakes there."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from snowbridge_py.config.decode import Decoder
from snowbridge_py.config.nodes import Entry
from snowbridge_py.config.problems import Problems
from snowbridge_py.config.registry import Kind, load_plugin
from snowbridge_py.plan.digests import block_digest, digest_of
from snowbridge_py.plan.model import Planned, hide_variables
from snowbridge_py.plugin import ConfigError, Source, Surroundings, Target, Transform
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.support.inputs import Inputs, recording_inputs
from snowbridge_py.support.time_limit import exit_after

_BASES: dict[Kind, Any] = {"source": Source, "transform": Transform, "target": Target}


class Uses:
    """Its methods give an absent plugin for one whose mistakes they have reported."""

    def __init__(self, problems: Problems, variables: Mapping[str, str], seconds: int) -> None:
        """`seconds` is the time for each call."""
        self._problems, self._variables, self._seconds = problems, variables, seconds
        self._blocks: dict[Planned[Any], tuple[Kind, Entry]] = {}
        self._seen: Counter[tuple[str, str]] = Counter()
        # The mistakes of these may come from a variable that the command does not need.
        self._in_doubt: set[int] = set()

    def absent(self, kind: Kind, place: str) -> Planned[Any]:
        return self._in_place(Planned("", _BASES[kind]), place)

    def described(self, kind: Kind, use: Entry, place: str, *, is_never_opened: bool = False) -> Planned[Any]:
        planned = self.absent(kind, place)
        if len(use.labels) != 1:
            self._problems.error(use.at, 'write this block as use "<name>" { ... }')
            return planned
        decoder = Decoder(self._problems, is_for_a_preview=is_never_opened)
        with self._calling(kind, use) as inputs:
            try:
                plugin_class = load_plugin(kind, use.labels[0])
            except LookupError as error:
                (self._problems.warn if is_never_opened else self._problems.error)(use.at, str(error))
                return planned
            settings = decoder.settings(plugin_class.settings_class, use.value)
            if decoder.has_stand_ins:
                self._in_doubt.add(id(use))
            if settings:
                found = Planned(use.labels[0], plugin_class, settings, plugin_class.describe(settings))
                planned = self._in_place(_depending_on(inputs, replace(found, digest=block_digest(use))), place)
        self._blocks[planned] = kind, use
        return planned

    def settled(self, planned: Planned[Any], surroundings: Surroundings) -> Planned[Any]:
        """With the arguments that it takes from its surroundings."""
        if planned.is_absent:
            return planned
        block, settled = self._blocks[planned], None
        with self._calling(*block) as inputs:
            for error in planned.plugin_class.check_in(planned.settings, surroundings):
                self.report(planned, error)
            arguments = planned.plugin_class.arguments(planned.settings, surroundings)
            self._blocks[settled := _depending_on(inputs, replace(planned, arguments=arguments))] = block
        return settled or self.absent(block[0], planned.place)

    def built(self, planned: Planned[Any]) -> Any:
        """None after a mistake."""
        with self._calling(*self._blocks[planned]):
            plugin = planned.build()
            if encoder := planned.effects.encoder:  # A reload must fail now, and not at the first message.
                try:
                    encoder(planned.settings, *plugin.encoder_arguments)
                except Exception as error:
                    raise ConfigError(f"its encoder cannot be built: {describe_safely(error)}") from None
            return plugin

    def report(self, planned: Planned[Any], error: ConfigError) -> None:
        Decoder(self._problems).report(error, self._blocks[planned][1].value)

    @contextlib.contextmanager
    def _calling(self, kind: Kind, use: Entry) -> Iterator[Inputs]:
        """Importing a plugin or a script runs somebody's code, which nothing can interrupt for certain."""
        late = f'the {kind} "{use.labels[0]}" was not built in {self._seconds} s; see engine.start_timeout_seconds'
        with exit_after(self._seconds, self._problems.line(use.at, late)), recording_inputs() as inputs:
            try:
                yield inputs
            except ConfigError as error:
                # A compiler may quote a program, into which a secret was interpolated.
                text = hide_variables(str(error), self._variables)
                if id(use) not in self._in_doubt:
                    Decoder(self._problems).report(ConfigError(text, *error.path), use.value)

    def _in_place(self, planned: Planned[Any], place: str) -> Planned[Any]:
        self._seen[place, planned.digest] += 1
        return replace(planned, place=place, repeat=self._seen[place, planned.digest])


def _depending_on(inputs: Inputs, planned: Planned[Any]) -> Planned[Any]:
    return replace(
        planned, digest=digest_of(planned.digest, inputs.contents), guesses=(*planned.guesses, *inputs.guesses)
    )
