"""Which kinds of personal data a text holds, for the commands that report and never mask."""

from functools import cache, partial

from snowbridge_py.privacy.encodings import Edit, decoded, edited
from snowbridge_py.privacy.forms import LABELS, Detector, Kind, detector, is_version, names_a_version
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.support.memo import memoized_if_short


def marks_of(text: str, path: str = "") -> set[str]:
    """Such as "e-mail"."""
    return {edit.text for edit in (_found(text, True) if names_a_version(path) else _remembered(text))[1]}


def found_in(text: str, path: str = "", beside: str = "") -> list[tuple[str, str]]:
    """Returns each piece of personal data inside the text, as its mark and its decoded value."""
    plain, found = _found(text, True) if names_a_version(path) else _remembered(text)
    return [(edit.text, plain[edit.start : edit.end]) for edit in found]


def is_one_value(text: str, mark: str) -> bool:
    plain, found = _found(text, False)
    return Edit(0, len(plain), mark) in found


def without_values(text: str) -> str:
    """For a name that is made of an object's keys, which can be personal too."""
    plain, found = _found(text, False)
    return edited(plain, [edit._replace(text=f"<{edit.text}>") for edit in found]) if found else text


def _found(text: str, holds_versions: bool) -> tuple[str, list[Edit]]:
    try:
        text = decoded(text)
    except BadEventError:
        return text, [Edit(0, len(text), "encoded too often to be searched")]
    matches = [(kind, match) for kind, detect in _detectors().items() for match in detect(text)]
    kept = [(kind, match) for kind, match in matches if not (holds_versions and is_version(kind, match))]
    return text, [Edit(match.start, match.end, LABELS[kind]) for kind, match in kept]


_remembered = memoized_if_short(4096, partial(_found, holds_versions=False))


@cache
def _detectors() -> dict[Kind, Detector]:
    return {kind: detector(kind) for kind in LABELS}
