"""gojq's regular expressions, which are RE2."""

import re
from functools import lru_cache
from typing import Any

from snowbridge_py.compat.patterns import compile_pattern

from .arguments import need_strings


def _regex(text: Any, pattern: Any, flags: Any) -> Any:
    need_strings(text, pattern, "" if flags is None else flags)
    return _compiled(pattern, flags or "")


@lru_cache(maxsize=256)
def _compiled(pattern: str, flags: str) -> Any:
    if not re.fullmatch("[gimnps]*", flags):
        raise ValueError("unsupported regular expression flag")
    return compile_pattern("(?i)" * ("i" in flags) + "(?s)" * ("m" in flags or "p" in flags) + pattern)


def _match(text: Any, pattern: Any, flags: Any) -> list[dict[str, Any]]:
    regex, flags = _regex(text, pattern, flags), flags or ""
    names = {number: name for name, number in regex.groupindex.items()}
    matches: list[dict[str, Any]] = []
    previous_end = -1
    for match in regex.finditer(text):
        # Go skips an empty match that touches the one before it.
        if not match[0] and (match.start() == previous_end or "n" in flags):
            continue
        previous_end = match.end()
        whole, *groups = (
            {"length": len(match[group] or ""), "offset": match.start(group), "string": match[group]}
            for group in range(regex.groups + 1)
        )
        matches.append({"captures": [group | {"name": names.get(n)} for n, group in enumerate(groups, 1)], **whole})
        if "g" not in flags:
            break
    return matches


def _test(text: Any, pattern: Any, flags: Any) -> bool:
    return _regex(text, pattern, flags).search(text.encode()) is not None


FUNCTIONS = {"test": _test, "match": _match}
