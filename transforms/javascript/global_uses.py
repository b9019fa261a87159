"""Whether a script uses a global, found without running it. V8 is the parser, and is asked what compiles."""

import contextlib
import re

from .runtime import new_context, without_shebang

_COMPILES = """(code) => {
  try { return Boolean(new Function('"use strict";' + code)); } catch { return false; }
}"""


def surely_uses_global(script: str, name: str) -> bool:
    """It is false if the script declares that name in any scope, since a use may then be of its own variable."""
    script = without_shebang(script)
    words = list(re.finditer(rf"(?<![\w$#])(?<![\w)\]]\.){name}(?![\w$])", script))
    if not words:
        return False
    with contextlib.closing(new_context()) as context:
        compiles = context.eval(_COMPILES)

        def fits(word: re.Match[str], replacement: str) -> bool:
            return bool(compiles(script[: word.start()] + replacement + script[word.end() :]))  # type: ignore[misc,operator]

        is_used = False
        for word in words:
            # A reserved word fits wherever the name is no variable: in a text, in a comment, or as a property.
            if fits(word, "enum"):
                continue
            # A member expression fits where a variable is used, but not where it is declared.
            if not fits(word, f"{name}.member"):
                return False
            is_used = True
        return is_used
