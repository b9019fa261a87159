"""Reads a file of HCL."""

import re
import shlex
from collections.abc import Mapping

from snowbridge_py.config.nodes import NOWHERE, Group
from snowbridge_py.config.problems import InvalidConfigError, Problems
from snowbridge_py.support.settings import read_text_file

MAX_CONFIG_CHARACTERS = 1_000_000
_BENTOS_SECTION = re.compile(r'^\{?\s{0,8}"?(input|pipeline|output)"?:', re.MULTILINE)
_HCL_BLOCK = re.compile(r'^ *use +"\w+" *\{', re.MULTILINE)


def advice_on_yaml(path: str) -> str:
    command = f"snowbridge-py convert {shlex.quote(path)} > config.hcl"
    return f"{path} looks like YAML, and a config is written in HCL. If it is a config of Bento, run: {command}"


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
        # A file that parses as HCL is HCL, whatever its name.
        if path and problems.errors and not top.entries and _looks_like_yaml(path, text):
            raise InvalidConfigError(advice_on_yaml(path))
    problems.note_ends(top)
    return top, problems, text


def _looks_like_yaml(path: str, text: str) -> bool:
    if _HCL_BLOCK.search(text):
        return False
    return path.lower().endswith((".yaml", ".yml")) or bool(_BENTOS_SECTION.search(text))
