"""Tells the accelerator which texts it may hide from `scrub`'s detectors. The names are those in `forms.rs`."""

from typing import NamedTuple

from snowbridge_py.privacy.detectors import DIGITS, SHORTEST_IBAN, SIGNS_OF_A_SECRET, Digits
from snowbridge_py.privacy.encodings import SHORTEST_BASE64
from snowbridge_py.privacy.fingerprints import Fingerprints
from snowbridge_py.privacy.key_names import VALUE_KEYS
from snowbridge_py.privacy.named_values import SEPARATORS
from snowbridge_py.privacy.phrases import SIGNS_OF_A_PHRASE
from snowbridge_py.privacy.rewriting import LONGEST_PATH
from snowbridge_py.snowplow.columns import JSON_COLUMNS
from snowbridge_py.snowplow.event import NATIVE_LAYOUT
from snowbridge_py.snowplow.schemas import parse_schema
from snowbridge_py.support.accelerator import native

from .scrub_settings import ScrubSettings
from .scrubber import Scrubber


class Sieve(NamedTuple):
    # A text that holds one of these characters, or one of these words, goes to the detectors.
    characters: str
    words: tuple[str, ...]
    shortest_iban: int | None
    separators: str = SEPARATORS
    digits: Digits = DIGITS
    shortest_base64: int = SHORTEST_BASE64
    # An entity with one of these keys, or with a longer path, goes to the detectors whole.
    value_keys: tuple[str, ...] = VALUE_KEYS
    longest_path: int = LONGEST_PATH


def native_scrubber(
    settings: ScrubSettings, scrubber: Scrubber, fingerprints: Fingerprints | None
) -> "native.Scrubber | None":
    if not NATIVE_LAYOUT or settings.patterns:  # The accelerator cannot rule out a match of a pattern.
        return None
    kinds, has_parameters = settings.detect, settings.changed_parameters or settings.keep_url_parameters is not None
    characters = "@" + (SEPARATORS if {"secret", "by_name"} & kinds.keys() else "=" if has_parameters else "")
    characters += SIGNS_OF_A_PHRASE if "by_name" in kinds else ""
    sieve = Sieve(
        characters=characters,
        words=SIGNS_OF_A_SECRET if "secret" in kinds else (),
        shortest_iban=SHORTEST_IBAN if "iban" in kinds else None,
    )
    columns = [(one.index, scrubber.is_named(one.name)) for one in scrubber.columns]
    columns += [(one.index, False) for one in JSON_COLUMNS if not scrubber.spares(one.name)]
    return native.Scrubber(NATIVE_LAYOUT, columns, parse_schema, scrubber.is_named, sieve, fingerprints)
