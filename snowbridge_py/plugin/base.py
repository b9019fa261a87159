"""What sources, transforms and targets have in common."""

from abc import ABC
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

from snowbridge_py.support.settings import NoSettings, Settings

SettingsT = TypeVar("SettingsT", bound=Settings)


class Plugin(ABC, Generic[SettingsT]):
    settings_class: ClassVar[type[Settings]] = NoSettings

    def __init__(self, settings: SettingsT) -> None:
        self.settings = settings

    async def open(self) -> None:
        """Connect. Called in the main process, before it gets any message. Raise FatalError to stop the start.

        A target behind a buffer is instead closed, which may raise, and opened again later.
        """

    async def close(self) -> None:
        """Called once in the main process if `open` succeeded, however the run ends."""

    def local_files(self) -> Sequence[Path]:
        """Files that this plugin reads or writes once open, so that a run cannot feed on its own output."""
        return ()

    def folder_url(self) -> str | None:
        """For the same purpose: an absolute path or URL below which it reads or writes everything."""
        return None
