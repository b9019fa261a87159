"""What sources, transforms and targets have in common."""

from abc import ABC
from collections.abc import Iterable
from typing import Any, ClassVar, Generic, TypeVar

from snowbridge_py.plugin.effects import Effects
from snowbridge_py.plugin.surroundings import Surroundings
from snowbridge_py.support.settings import ConfigError, NoSettings, Settings

SettingsT = TypeVar("SettingsT", bound=Settings)


class Plugin(ABC, Generic[SettingsT]):
    """The class methods run while a config is planned, before any plugin is built, and may raise ConfigError."""

    settings_class: ClassVar[type[Settings]] = NoSettings

    def __init__(self, settings: SettingsT) -> None:
        self.settings = settings

    @classmethod
    def describe(cls, settings: SettingsT) -> Effects:
        return Effects(gives="anything")

    @classmethod
    def check_in(cls, settings: SettingsT, surroundings: Surroundings) -> Iterable[ConfigError]:
        """Yield what is wrong with this plugin in that place, beyond what the plan can tell from its effects."""
        return ()

    @classmethod
    def arguments(cls, settings: SettingsT, surroundings: Surroundings) -> tuple[Any, ...]:
        """What the constructor gets after the settings, as plain data. A reload builds it again if they change."""
        return ()

    async def open(self) -> None:
        """Connect. Called in the main process, before it gets any message. Raise FatalError to stop the start.

        A target behind a buffer is instead closed, which may raise, and opened again later.
        """

    async def close(self) -> None:
        """Called once in the main process if `open` succeeded, however the run ends."""
