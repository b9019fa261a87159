"""Enrich's own files, which are HOCON: JSON with comments and `${VARIABLE}`."""

import contextlib
import json
import re
from typing import Any, TypeVar

import msgspec

from snowbridge_py.support.settings import read_text_file

T = TypeVar("T")

# What JSON can escape and pyhocon cannot read, and an escaped backslash, which must not start one of those.
_ESCAPE = re.compile(r"\\\\|(?:\\u[0-9a-fA-F]{4})+|\\[/bf]")


def read_hocon(path: str, shape: type[T]) -> T:
    """Raises ValueError with a line for the user, which quotes nothing from the file."""
    return convert(_parse(read_text_file(path), path), shape, path)


def convert(value: Any, shape: type[T], path: str) -> T:
    try:
        return msgspec.convert(value, shape, strict=False)  # a variable's value is always text
    except msgspec.ValidationError as error:
        raise ValueError(f"{path}: {error}") from None


def _parse(text: str, path: str) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return msgspec.json.decode(text)  # pyhocon is slow to import, and slower to read a long script
    import pyhocon
    from pyparsing import ParseBaseException

    try:
        return pyhocon.ConfigFactory.parse_string(_ESCAPE.sub(_unescape, text)).as_plain_ordered_dict()
    except ParseBaseException as error:
        raise ValueError(f"{path}:{error.lineno}:{error.col}: this is not JSON or HOCON") from None
    except pyhocon.ConfigSubstitutionException as error:
        variable = re.search(r"\$\{(\w+)\}", str(error))
        raise ValueError(f"{path}: the variable {variable[1] + ' ' if variable else ''}is not set") from None
    except (pyhocon.ConfigException, RecursionError, AttributeError, OSError):
        raise ValueError(f"{path} is not a JSON or HOCON object") from None


def _unescape(match: re.Match[str]) -> str:
    characters: str = json.loads(f'"{match[0]}"')
    kept = {"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r", "\t": r"\t"}
    return "".join(kept.get(character, character) for character in characters)
