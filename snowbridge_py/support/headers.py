"""What an HTTP header may hold."""

import re
from collections.abc import Mapping

_NAME = re.compile(r"[0-9A-Za-z!#$%&'*+.^_`|~-]+")
_FORBIDDEN_IN_VALUE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")


def can_carry_headers(headers: Mapping[str, str]) -> bool:
    return all(_NAME.fullmatch(name) and not _FORBIDDEN_IN_VALUE.search(value) for name, value in headers.items())
