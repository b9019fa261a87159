"""Reloads all pipelines together, so that either all of them take the new config or none does.

The leader goes through each stage before the others, so that only the leader makes tables, claims ports and reports a
mistake. Each pipeline can undo its work until all pipelines have finished the last stage.
"""

from collections.abc import Sequence

from snowbridge_py.engine.reload.scheduling import STAGES
from snowbridge_py.engine.supervisor import channel as say
from snowbridge_py.engine.supervisor.child import Child, tell


class JointReload:
    def __init__(self, children: Sequence[Child]) -> None:
        self._leader, *self._others = children
        self._waiting: set[Child] = set()
        self._stamps: set[str] = set()

    async def run(self) -> say.Reloaded | None:
        """Return the last word of a pipeline that took part to the end."""
        problem = await self._go_through_the_stages()
        tell(self._waiting, say.Proceed(problem))
        words = [await self._word_of(child) for child in list(self._waiting)]
        return next((word for word in words if isinstance(word, say.Reloaded)), None)

    async def _go_through_the_stages(self) -> str | None:
        for stage in range(STAGES):
            for group in ([self._leader], self._others):
                tell(group, say.Proceed() if stage else say.Cue.RELOAD)
                words = {child: await self._word_of(child) for child in group}
                for child, word in words.items():
                    if isinstance(word, say.Reloaded):
                        return f"pipeline {child.index} has refused it: {word.problem}"
                if len(self._stamps) > 1:
                    return "the config changed while the pipelines were reading it"
        return None

    async def _word_of(self, child: Child) -> say.StageDone | say.Reloaded | None:
        self._waiting.discard(child)
        word = None if child.is_drained else await child.reload_words.get()
        if word and child is self._leader:
            tell(self._others, say.Adopt(word.variables))
        if isinstance(word, say.StageDone):
            self._waiting.add(child)
            self._stamps.add(word.stamp)
        return word
