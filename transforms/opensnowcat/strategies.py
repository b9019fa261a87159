"""What each strategy makes of a value."""

import hashlib
import re
from functools import lru_cache, partial
from typing import NamedTuple

from snowbridge_py.privacy.pseudonyms import Pseudonyms
from snowbridge_py.snowplow.fields import AsJson, Field, Rewrite, as_string
from snowbridge_py.snowplow.masking import REDACTED, anonymize_ip, rounded, spared_digits, spared_groups
from snowbridge_py.snowplow.values import integer

from .settings import MaskingSettings, MaskRule

_INTEGER = re.compile(r"-?[0-9]+")

# Rules with one secret share its tables and its memo.
_pseudonyms = lru_cache(maxsize=16)(Pseudonyms)


class Hiding(NamedTuple):
    apply: Rewrite
    as_json: AsJson = as_string
    # These two are as in `MaskedField`.
    limits: frozenset[str] = frozenset()
    replacement: str | None = None


def strategy_of(field: Field, rule: MaskRule, shared: MaskingSettings) -> Hiding:
    # A column that is not text can be empty, but cannot hold a word.
    is_typed = field.column is not None and field.column.type != "string"
    match rule.strategy:
        case "hash":
            return Hiding(_hasher(rule, shared))
        case "pseudonymize":
            of = partial(_pseudonym, shared.salt_of(rule))
            return Hiding(partial(_of_integer_column, of) if is_typed else of, _integer_or_null)
        case "redact":
            replacement = "" if is_typed else rule.redact_value
            return Hiding(lambda _: replacement, _null, replacement=replacement)
        case "anonymize_ip":
            hide = partial(anonymize_ip, octets=rule.anon_octets, segments=rule.anon_segments)
            return Hiding(hide, _null, spared_groups(rule.anon_octets, rule.anon_segments))
        case "round":
            decimals, otherwise = rule.decimals, "" if is_typed else REDACTED
            return Hiding(lambda text: rounded(text, decimals) or otherwise, _number_or_null, spared_digits(decimals))


def _hasher(rule: MaskRule, shared: MaskingSettings) -> Rewrite:
    digest = getattr(hashlib, (rule.hash_algo or shared.hash_algo).name.replace("-", "").lower())
    salt = shared.salt_of(rule)

    def hashed(text: str) -> str:
        return digest((text + salt).encode()).hexdigest() if text else ""

    normalizes = shared.normalize if rule.normalize is None else rule.normalize
    return (lambda text: hashed(text.strip().lower())) if normalizes else hashed


def _pseudonym(secret: str, text: str) -> str:
    """The keys are made at the first use, since a step is described even if its secret has been refused."""
    return _pseudonyms(secret).of(text)


def _of_integer_column(pseudonym_of: Rewrite, text: str) -> str:
    """A column may spell 7 as `+7` or `007`."""
    try:
        number = integer(text)
    except ValueError:
        return ""
    return pseudonym_of(str(number))


def _null(_old: str, _new: str) -> str:
    return "null"


def _integer_or_null(old: str, new: str) -> str:
    return new if _INTEGER.fullmatch(old) else "null"


def _number_or_null(_: str, new: str) -> str:
    return "null" if new == REDACTED else new
