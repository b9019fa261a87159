"""How a plugin declares its options. Decoding, hints, `validate` and the option reference all read these classes."""

import dataclasses
import io
import re
from collections.abc import Callable, Iterable
from dataclasses import MISSING, dataclass
from pathlib import Path
from typing import Any, dataclass_transform
from urllib.parse import urlsplit

from snowbridge_py.support.inputs import depends_on
from snowbridge_py.support.text_files import decode_utf8


@dataclass(frozen=True)
class OptionInfo:
    doc: str
    minimum: int | None
    maximum: int | None
    secret: bool
    refuse_unset_env: bool
    only_connects: bool
    may_be_single: bool


def option(
    doc: str,
    *,
    default: Any = MISSING,
    factory: Callable[[], Any] | None = None,
    minimum: int | None = None,
    maximum: int | None = None,
    secret: bool = False,
    refuse_unset_env: bool = False,
    only_connects: bool = False,
    may_be_single: bool = False,
) -> Any:
    """Declare an option; without a default or factory it is required.

    `refuse_unset_env` makes a variable that is unset or empty an error. Otherwise `env("X")` gives "" for it.
    `try` and `dev` never connect, so they ignore an option that `only_connects`, such as a certificate's file.
    A list that `may_be_single` also takes one item without brackets.
    """
    metadata = {"info": OptionInfo(doc, minimum, maximum, secret, refuse_unset_env, only_connects, may_be_single)}
    if factory:
        return dataclasses.field(default_factory=factory, repr=not secret, metadata=metadata)
    return dataclasses.field(default=default, repr=not secret, metadata=metadata)


class ConfigError(Exception):
    """A mistake in a plugin's options. `path` leads to the option at fault; the text quotes no secret."""

    def __init__(self, text: str, *path: object) -> None:
        super().__init__(text)
        self.path = path


class ConfigWarning(ConfigError):  # noqa: N818
    """Logged at the start, which goes on."""


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(option,))
class Settings:
    """Subclasses are frozen dataclasses whose fields are made by `option`.

    A field is a `str`, `int`, `bool`, `Literal` of strings, `list`, `dict`, `Any`, another `Settings`, one of those
    or `None`, or a class with a `from_text` constructor that raises ValueError.
    """

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)

    def check(self) -> Iterable[ConfigError]:
        """Yield what is wrong with the options taken together."""
        return ()


class NoSettings(Settings):
    pass


@dataclass(frozen=True)
class Duration:
    """Go's notation: `90s`, `1h30m`, `250ms`."""

    text: str
    seconds: float

    @classmethod
    def from_text(cls, text: str) -> "Duration":
        units = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
        part = rf"([0-9]{{1,12}}(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(units)})"
        seconds = sum(float(count) * units[unit] for count, unit in re.findall(part, text))
        if not re.fullmatch(f"(?:{part})+", text) or seconds <= 0:
            raise ValueError('expected a duration above zero, such as "90s", "1h30m" or "250ms"')
        return cls(text, seconds)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Address:
    host: str | None
    port: int

    @classmethod
    def from_text(cls, text: str) -> "Address":
        match = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]*)):([0-9]{1,5})", text)
        if not match or int(match[3]) > 65535:
            raise ValueError('expected an address such as "localhost:9000" or ":9000", not a URL')
        return cls(match[1] or match[2] or None, int(match[3]))


@dataclass(frozen=True, repr=False)
class HttpUrl:
    """Prints without user, password and query, which may be secret. `full` has them."""

    full: str

    @classmethod
    def from_text(cls, text: str) -> "HttpUrl":
        try:
            parts = urlsplit(text)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or any(character.isspace() for character in parts.netloc):
            raise ValueError("expected a URL that starts with http:// or https:// and names a host")
        return cls(text)

    @property
    def origin(self) -> str:
        """A running daemon shows no more than this, since the path of a webhook is often its only key."""
        parts = urlsplit(self.full)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"

    def __repr__(self) -> str:
        return self.origin + urlsplit(self.full).path


@dataclass(frozen=True, repr=False)
class TextFile:
    """A path whose file is read once, with the config, so that every worker gets the same text."""

    path: str
    text: str

    @classmethod
    def from_text(cls, path: str) -> "TextFile | None":
        return cls(path, read_text_file(path)) if path else None

    def __repr__(self) -> str:
        return self.path


def read_text_file(path: str) -> str:
    """Raises ValueError with a line for the user."""
    depends_on(path)
    try:
        return io.StringIO(decode_utf8(Path(path).read_bytes()), newline=None).read()
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise ValueError(f"{path} is not UTF-8 text: {error}") from None
