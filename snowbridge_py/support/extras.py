"""Optional libraries."""

from importlib.util import find_spec


def missing_extra(extra: str, *libraries: str) -> str | None:
    """What to tell a user who lacks one of them."""
    if all(map(find_spec, libraries)):
        return None
    return f'needs the extra "{extra}"; install it with: pip install ".[{extra}]"'
