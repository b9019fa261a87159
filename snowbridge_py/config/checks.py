"""Checks the plugins of a config against each other."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from snowbridge_py.config.decode import Decoder
from snowbridge_py.config.model import Step
from snowbridge_py.config.nodes import Entry, Group
from snowbridge_py.config.problems import Problems
from snowbridge_py.config.top_level import BufferSettings
from snowbridge_py.plugin import ConfigError, PushSource, RuledTransform, Source, StagedTarget, Target, Transform

_NEEDS_BUFFER = (
    "this target stores its messages minutes after it gets them, and a listener's senders cannot wait so long. "
    'Add this at the top level: buffer { path = "spool" }'
)


class Used(NamedTuple):
    """A step, and the block that made it."""

    use: Entry
    step: Step


class Checks:
    """Its methods report what they find to `problems`."""

    def __init__(self, problems: Problems, decoder: Decoder, *, asks_registries: bool) -> None:
        self._problems, self._decoder, self._asks_registries = problems, decoder, asks_registries
        self._buffer_folders: set[Path] = set()
        self.uses: dict[object, Entry] = {}  # the block that made each plugin

    def way(self, way: list[Used], start: int) -> None:
        """Each step from `start` on, against those before it."""
        for at, (use, step) in enumerate(way[start:], start):
            if step.transform and at and (previous := way[at - 1].step.transform):
                earlier = [used.step.transform for used in way[:at] if used.step.transform]
                for error in (*step.transform.check_after(previous), *step.transform.check_earlier(earlier)):
                    self._decoder.report(error, use.value)
            for error in self._paths([used.step.transform for used in way[: at + 1]]):
                self._decoder.report(error, use.value)

    def target(
        self, target: Target[Any] | None, way: list[Used], source: Source[Any] | None, *, is_buffered: bool
    ) -> None:
        if not target:
            return
        use, steps = self.uses[target], [used.step.transform for used in way if used.step.transform]
        for error in target.check_after(steps, asks_registries=self._asks_registries):
            self._decoder.report(error, use.value)
        if isinstance(target, StagedTarget) and isinstance(source, PushSource) and not is_buffered:
            self._problems.error(use.at, _NEEDS_BUFFER)
        read, written = source and source.folder_url(), target.folder_url()
        if read and written and f"{written}/".startswith(f"{read.rstrip('/')}/"):
            self._problems.error(use.at, f"the source reads {read}, and so would read what this target writes")

    def _paths(self, steps: list[Transform[Any]]) -> Iterable[ConfigError]:
        """Of the last of these."""
        repositories = [one for step in steps if isinstance(step, RuledTransform) for one in step.repositories]
        if not (repositories and isinstance(last := steps[-1], RuledTransform)):
            return ()
        from snowbridge_py.snowplow.iglu.catalog import Catalog  # few configs need it

        return last.check_paths(Catalog(repositories, asks_registries=self._asks_registries))

    def kept_apart(self, target: Target[Any], others: list[Target[Any] | None], masking: Entry) -> None:
        # Sharing stdout is allowed: it takes a block that says so.
        masked = {path.resolve() for path in target.local_files() if path.parent != Path("/dev")}
        for other in filter(None, others):
            if masked & {path.resolve() for path in other.local_files()}:
                text = f"the {other.role} gets unmasked messages, so it cannot share the target's file"
                self._problems.error(masking.at, text)

    def own_folder(self, buffer: BufferSettings | None, parent: Group) -> None:
        if buffer:
            folder = buffer.folder.resolve()
            if any(folder.is_relative_to(other) or other.is_relative_to(folder) for other in self._buffer_folders):
                self._problems.error(
                    parent.named("buffer")[0].at, "each buffer needs a folder of its own, outside the others"
                )
            self._buffer_folders.add(folder)
