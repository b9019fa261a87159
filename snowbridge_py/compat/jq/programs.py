"""Compiles a user's program, and words libjq's errors."""

import re

import msgspec

from .dialect import for_libjq, with_prelude
from .host import make_host
from .libjq import CompileError, Program

# libjq complains of these only if they are called, so it tells a call from a field, a text or the program's own `hash`.
_WITHOUT_HASH = "def hash: _unavailable_hash; def hash(digest): hash; def hash(digest; salt): hash; "
_NO_HASH = "hash is not available"


class NoHashError(ValueError):
    """The program calls `hash`, and no version of Snowbridge was given."""


def compile_program(text: str, *, snowplow_mode: bool = False, snowbridge_version: int | None = None) -> Program:
    """Raises ValueError, whose text quotes nothing of the program."""
    if not snowbridge_version and "hash" in text:
        text = _WITHOUT_HASH + text
    source = for_libjq(text)
    host = make_host(source, snowplow_mode, snowbridge_version)
    try:
        try:
            return Program(source, host)
        except CompileError:
            Program(with_prelude(text), host)  # this error speaks of what the user wrote
            raise
    except CompileError as error:
        complaint = _first_complaint(error)
        raise (NoHashError if complaint == _NO_HASH else ValueError)(complaint) from None


def error_text(json: bytes) -> str:
    return msgspec.json.decode(json, type=str) if json.startswith(b'"') else json.decode()


def _first_complaint(error: CompileError) -> str:
    """Without the excerpt of the program that libjq adds, which may hold a secret."""
    text = error_text(error.args[0][0]).partition("\n")[0].removeprefix("jq: error: ")
    if match := re.search(r"_unavailable_(\w+)", text):
        return f"{match[1]} is not available"
    text = re.sub(r" \(while parsing .*\)", "", text)
    return re.sub(r" at <top-level>, (line \d+).*", r" (\1 of the program)", text)
