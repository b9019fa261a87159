"""Reads the file of a schema, and says what is wrong with it."""

import json
from pathlib import Path
from typing import Any

import msgspec

from snowbridge_py.support.text_files import decode_utf8


def decode_schema(data: bytes) -> Any:
    """Raises ValueError with a clause that names the cause and the place."""
    text = decode_utf8(data)
    try:
        return msgspec.json.decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"it is not JSON: {_syntax_error(text) or error}") from None


def _syntax_error(text: str) -> str | None:
    """The standard library's parser knows the line, which msgspec does not."""
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
    except (ValueError, RecursionError):
        pass
    return None


def problem_of_file(path: Path, *, must_compile: bool) -> str | None:
    try:
        schema = decode_schema(path.read_bytes())
    except OSError as error:
        return f"{path} cannot be read: {error.strerror}"
    except ValueError as error:
        return f"{path} counts as missing, because {error}"
    if not must_compile:
        return None
    from snowbridge_py.snowplow.iglu.validator import Validator, successor_of  # Many configs validate nothing.

    try:
        if not successor_of(schema, path.name):
            Validator(schema)
    except ValueError as error:
        (issue,) = error.args[0]["schemaIssues"]
        return f"{path} is not a valid schema, so all its data fails: at {issue['path']}, {issue['message']}"
    return None
