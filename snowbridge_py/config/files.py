"""Reads a file of HCL."""

from collections.abc import Mapping

from snowbridge_py.config.nodes import NOWHERE, Group
from snowbridge_py.config.problems import InvalidConfigError, Problems
from snowbridge_py.support.settings import read_text_file

MAX_CONFIG_CHARACTERS = 1_000_000


def read_file(path: str | None, environment: Mapping[str, str]) -> tuple[Group, Problems, str]:
    """An HCL file's blocks, its mistakes so far, and its text. Raises InvalidConfigError if it cannot be read."""
    try:
        text = read_text_file(path) if path else ""
    except ValueError as error:
        raise InvalidConfigError(str(error)) from None
    top, problems = Group(), Problems(path or "config")
    if len(text) > MAX_CONFIG_CHARACTERS:
        problems.error(NOWHERE, f"a config may have at most {MAX_CONFIG_CHARACTERS} characters")
    elif text.strip():
        from snowbridge_py.config.evaluate import evaluate_file  # The parser is slow to import.

        top = evaluate_file(text, environment, problems)
    problems.note_ends(top)
    return top, problems, text
