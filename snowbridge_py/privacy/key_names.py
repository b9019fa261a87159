"""Reads what a name, such as `billingFirstName` or `X-Api-Key`, says about the value that it stands for."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from snowbridge_py.privacy.catalogue import NO_DATE, FieldVerdict, catalogued, rows_of
from snowbridge_py.support.memo import memoized

# An object with one of these keys, such as a form element, a cookie or a header, names it with another of its keys.
VALUE_KEYS = ("value", "values")
NAME_KEYS = ("name", "key", "elementId", "id", "field", "label", "type")
_LONGEST_NAME = 100

_WORD = re.compile(r"[A-Z]+(?![a-zß-ÿ])|[A-Z]?[a-zß-ÿ]+")
# These words at the end of a name add nothing, as in `email_input`.
_FILLERS = re.compile("values?|input|field|text|raw|list|label|confirm(?:ation)?|repeat|sha|md")
_MOST_WORDS = 5
# A store has its own name, street and phone, but `store.first_name` is still a person's.
_OF_THINGS_TOO = ("title", "name", "phone", "email")
# Such a value is a setting, or says that there is no value.
_NO_VALUE = re.compile(
    r"\W*+(?:|[01]|true|false|yes|no|on|off|null|nil|none|n/a|undefined|unknown|not[ _]?(?:set|provided)|empty|redacted"
    rf"|hidden|required|optional|(?:in)?valid|missing|expired|(?:en|dis)abled|include|omit|same-origin|{NO_DATE}\S*)\W*+",
    re.IGNORECASE,
)
# These stand for nobody, but can be somebody's password.
_NOBODY = re.compile(r"anonymous|guest|[0-]+", re.IGNORECASE)
_A_NAME = r"[^\W\d_a-z][^\W\d_]+(?:,?[ +'.-]{1,2}[^\W\d_]+){1,4}"
_A_HANDLE = r"[a-z]+\.[a-z0-9._]+|(?=.*[0-9]).{3,}"
_LOOKS = {
    "text": r".+",
    "words": r"[^/_=<>]+",
    "title": r"[^/_=<>]+",
    "link": r".+\..+",
    "prose": r".+ .+",
    "handle": _A_HANDLE,
    # Share links and redirects have their target in `u`. It is searched as any other URL is.
    "bare handle": rf"(?!https?://)(?:{_A_HANDLE})",
    "mac": r"[0-9a-fA-F]{2}(?:[:-][0-9a-fA-F]{2}){5}",
    "postcode": r"(?=.*[0-9])[\w -]{3,10}",
    "login": r"(?!(?i:sso|saml|oauth.?|password|passkey|magic.?link|email|google|apple|facebook|success|failed)\Z)\S+",
    "pin": r"[0-9]{4,8}",
    "token": r"(?![0-9]{1,5}\Z|[A-Z]{1,5}\Z|[a-z]+(?:\.[a-z0-9]+)+\Z)(?:(?=.*[0-9]).{3,}|[^\s_]{6,}|\S{16,})",
    "id": r"\S+|(?=.*[0-9]).+",
    "coded": r"(?=.*[0-9]).{3,}|\S{12,}",
    "digits": r"(?=.*[0-9]).{3,40}",
    "card": r"(?:[0-9][ .+-]{0,3}){12,19}",
    # An IPv4 address may be stored as an integer of 32 bits, with or without a sign.
    "ip": r"(?=.*[0-9])[0-9a-fA-F]*(?:[.:][0-9a-fA-F]*){3,8}|-?(?:[1-9][0-9]{7,8}|[1-4][0-9]{9})",
    "email": r".+(?:@|\Wat\W).+|[0-9a-fA-F]{32,}",
    "phone": r"[ +(]*(?:[0-9][ ()+./-]{0,3}){7,15}(?:(?:x|ext\.?) ?[0-9]{1,6})?",
    "name": _A_NAME,
    "person": rf"{_A_NAME}|(?=.*[0-9])\S{{3,}}",
    "date": r"(?=.*[0-9]).{4,40}",
    "street": r"(?=.*[0-9])(?=.*[^\W\d_]{2}).+[ +\u3040-\u9fff].+",
    "coordinate": r"[ +-]?[0-9]{1,3}\.[0-9]{2,}(?:, ?-?[0-9]{1,3}\.[0-9]+)?",
    # A code that is a secret has random characters, unlike `SUMMER20`, `E_TIMEOUT` or `404`.
    "opaque": r"(?!0x)(?:[0-9]{6}|(?=.*[0-9])(?=.*[a-z])\S{6,}|(?=(?:.*?[0-9][A-Z]){2}|(?:.*?[a-z][A-Z]){4})\S{8,})",
}
LONGEST_LOOK = 200


class KeyName(NamedTuple):
    verdict: FieldVerdict
    holds: str
    place: str

    def fits(self, text: str) -> bool:
        """A key named `mobile` may hold `iOS`, so a personal name counts only with a value of the right look."""
        start = text[:LONGEST_LOOK]
        if _NO_VALUE.fullmatch(start) or (self.verdict.category != "secret" and _NOBODY.fullmatch(start)):
            return False
        return self.verdict.is_personal and bool(_look(self.holds).fullmatch(start))


# This stands for a field that is known to describe something other than a person.
_OF_A_THING = KeyName(FieldVerdict("safe"), "thing", "end")


def verdict_on(path: str, text: str, beside: str = "") -> FieldVerdict | None:
    """Judges one value of a field, by the catalogue and then by its names. None means that neither can say."""
    known = catalogued(path)
    if (found := name_of(path, beside)) and found.fits(text) and (beside or not (known and known.is_personal)):
        return found.verdict
    return known


def name_of(path: str, beside: str = "") -> KeyName | None:
    """A field that the catalogue calls safe is not personal, whatever its name."""
    return (beside and name_beside(beside)) or _name_of_field(path[-3 * _LONGEST_NAME :])


def name_in(members: Mapping[str, Any]) -> str:
    """Returns the name that an object gives to its own `value`. A personal one wins over any other."""
    names = [name for key in NAME_KEYS if isinstance(name := members.get(key), str)]
    known = {name: found for name in names if (found := name_beside(name))}
    return max(known, key=lambda name: known[name].verdict.is_personal, default="")


def name_beside(name: str) -> KeyName | None:
    """Judges the name of a parameter, a form field, a cookie or a header."""
    return _name_beside(name[-_LONGEST_NAME:])


@memoized(4096)
def _name_beside(name: str) -> KeyName | None:
    return _looked_up([], _words(name), ("end", "whole", "beside"))


@memoized(4096)
def _name_of_field(path: str) -> KeyName | None:
    keys = [words for key in path.split(".") if (words := _words(key))]
    found = _looked_up(keys[-2] if len(keys) > 1 else [], keys[-1], ("end", "whole")) if keys else None
    is_safe = (known := catalogued(path)) and known.category == "safe"
    return _OF_A_THING if is_safe and not (found and not found.verdict.is_personal) else found


def _looked_up(parent: list[str], key: list[str], places: tuple[str, ...]) -> KeyName | None:
    """The longest name wins, so `user.id` is an identifier although `id` says nothing."""
    words, table = [*parent, *key], _table()
    for start in range(max(len(words) - _MOST_WORDS, 0), len(words)):
        joined = "".join(words[start:])
        found = table.get(joined) or _singular(table.get(joined.removesuffix("s")), places)
        if found and found.place in (places if start == len(parent) else ("end",)):
            owner = table.get(words[start - 1]) if start else None
            may_be_a_things = found.holds in _OF_THINGS_TOO or found.verdict.category == "location"
            return _OF_A_THING if owner and owner.place == "before" and may_be_a_things else found
    return None


def _singular(found: KeyName | None, places: tuple[str, ...]) -> KeyName | None:
    """`phones` has phone numbers and `/users/` leads to an id, but a key named `users` has a count."""
    return found if found and (found.place != "whole" or "beside" in places) else None


def _words(name: str) -> list[str]:
    words = [word.lower() for word in _WORD.findall(name)]
    while words and _FILLERS.fullmatch(words[-1]):
        words.pop()
    return words


@cache
def _table() -> dict[str, KeyName]:
    return {
        name: KeyName(FieldVerdict.from_cells(category, rule), holds, place)
        for category, rule, holds, place, names in rows_of("key_names.tsv")
        for name in names.split()
    }


@cache
def _look(holds: str) -> re.Pattern[str]:
    return re.compile(_LOOKS[holds], re.DOTALL)
