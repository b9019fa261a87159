"""Makes a program for libjq from one written for gojq."""

import re
from pathlib import Path

from .rewriting import rewritten

_PRELUDE = re.sub(r"(?m)^#.*", "", Path(__file__).with_name("prelude.jq").read_text(encoding="utf-8"))
_DEFINITIONS = _PRELUDE.split("\ndef ")[1:]
_WORD = re.compile(r"\w+")
# The functions that libjq calls for its syntax.
_IMPLIED = {"+": "_plus", "-": "_minus", "*": "_multiply", "/": "_divide", "%": "_mod"}
_IMPLIED |= {"..": "recurse", "@": "format", "\\(": "format"}


def for_libjq(program: str) -> str:
    return with_prelude(rewritten(program))


def with_prelude(program: str) -> str:
    """With only the definitions that it may use, since each adds to a worker's start. Lines keep their numbers."""
    needed, chosen = _names(program), []
    for definition in reversed(_DEFINITIONS):
        if definition.partition(":")[0].partition("(")[0] in needed:
            chosen.append("def " + definition.replace("\n", " "))
            needed |= _names(definition)
    return f"{' '.join(reversed(chosen))} {{}} as $ENV | {program}"


def _names(code: str) -> set[str]:
    """Every function that the code may call, and other words too."""
    return {*_WORD.findall(code), *(name for sign, name in _IMPLIED.items() if sign in code)}
