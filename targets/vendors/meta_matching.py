"""The fields by which Meta finds a person. A masked value would match nobody, or the wrong person."""

import hashlib
import re
import string
import unicodedata
from collections.abc import Callable, Collection
from datetime import date
from functools import partial
from typing import Any

from snowbridge_py.connectors.vendors import Facts, UnsendableError, rules
from snowbridge_py.connectors.vendors.masked import is_digest, is_sha256
from snowbridge_py.privacy.catalogue import NO_DATE

from .phone_digits import phone_digits

# These are the codes of ISO 3166-1.
_COUNTRY_CODES = (
    "ad ae af ag ai al am ao aq ar as at au aw ax az ba bb bd be bf bg bh bi bj bl bm bn bo bq br bs bt bv bw by "
    "bz ca cc cd cf cg ch ci ck cl cm cn co cr cu cv cw cx cy cz de dj dk dm do dz ec ee eg eh er es et fi fj fk "
    "fm fo fr ga gb gd ge gf gg gh gi gl gm gn gp gq gr gs gt gu gw gy hk hm hn hr ht hu id ie il im in io iq ir "
    "is it je jm jo jp ke kg kh ki km kn kp kr kw ky kz la lb lc li lk lr ls lt lu lv ly ma mc md me mf mg mh mk "
    "ml mm mn mo mp mq mr ms mt mu mv mw mx my mz na nc ne nf ng ni nl no np nr nu nz om pa pe pf pg ph pk pl pm "
    "pn pr ps pt pw py qa re ro rs ru rw sa sb sc sd se sg sh si sj sk sl sm sn so sr ss st sv sx sy sz tc td tf "
    "tg th tj tk tl tm tn to tr tt tv tw tz ua ug um us uy uz va vc ve vg vi vn vu wf ws ye yt za zm zw "
)
_COUNTRIES = frozenset(_COUNTRY_CODES.split())
_GENDERS = {"f": "f", "female": "f", "m": "m", "male": "m"}
_BROWSER_ID = re.compile(r"fb\.[0-9]+\.[0-9]+\.(.+)")
_US_ZIP = re.compile("([0-9]{5})(?:[- ]?[0-9]{4})?")
# Meta refuses an event whose `user_data` lies within one of these.
_TOO_BROAD = (
    {"ct", "country", "st", "zp", "ge", "client_user_agent"},
    {"db", "client_user_agent"},
    {"fn", "ge"},
    {"ln", "ge"},
)
_MASKED = (
    "A contact field for Meta may hold a digest or a pseudonym, which would not match, so it is left out. "
    "Leave the value unmasked on this route, or list the field in prehashed if it is an unsalted SHA-256"
)


def _without_punctuation(text: str) -> str:
    kept = (one for one in text if one not in string.punctuation and unicodedata.category(one)[0] != "P")
    return "".join(kept).strip()


def _joined(text: str) -> str:
    return "".join(_without_punctuation(text).split())


def _email(text: str) -> str:
    domain = text[1:].partition("@")[2]
    return text if "." in domain[1:-1] and "\n" not in text else ""


def _birthday(text: str) -> str:
    if (digits := _joined(text)) == _joined(NO_DATE):  # The jq of an entry may have respelt the replacement.
        return ""
    try:
        return digits if date.fromisoformat(digits).isoformat().replace("-", "") == digits else ""
    except ValueError:
        return ""


# Each gets a trimmed text in lower case, and returns nothing for one that does not fit.
CONTACT_FIELDS: dict[str, Callable[[str], str]] = {
    "em": _email,
    "ph": phone_digits,
    "fn": _without_punctuation,
    "ln": _without_punctuation,
    "db": _birthday,
    "ge": lambda text: _GENDERS.get(text, ""),
    "ct": _joined,
    "st": _joined,
    "zp": lambda text: match[1] if "-" in text and (match := _US_ZIP.fullmatch(text)) else _joined(text),
    "country": lambda text: text if text in _COUNTRIES else "",
}
_IN_THE_US = CONTACT_FIELDS | {
    "st": lambda text: state if re.fullmatch("[a-z]{2}", state := _joined(text)) else "",
    "zp": lambda text: match[1] if (match := _US_ZIP.fullmatch(text)) else "",
}


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def external_id(value: Any, path: str, event: Facts) -> Any:
    if type(value) is list:
        return [digest for one in value if (digest := external_id(one, path, event))] or None
    if not (text := event.real_id(value)):
        return None
    return text if is_sha256(text) else _sha256(text)


def browser_id(value: Any, _path: str, event: Facts) -> Any:
    """A step may have masked the whole cookie, or only the click id within it."""
    match = _BROWSER_ID.fullmatch(value) if type(value) is str else None
    return value if match and event.real_id(match[1]) and not is_digest(match[1]) else None


def prepare_user_data(user: dict[str, Any], event: Facts, prehashed: Collection[str]) -> None:
    """Hashes the contact fields in place, and leaves out what is masked. Raises UnsendableError."""
    is_in_the_us = "country" in user and "us" in [str(one).strip().lower() for one in _as_list(user["country"])]
    for key, value in list(user.items()):
        if normalized := (_IN_THE_US if is_in_the_us else CONTACT_FIELDS).get(key):
            digest = partial(
                rules.contact_digest, is_phone=key == "ph", may_be_hashed=key in prehashed, warning=_MASKED
            )
            digests = (digest(one, f"user_data.{key}", event, normalized) for one in _as_list(value))
            user[key] = list(filter(None, digests))
            if not user[key]:
                del user[key]
        elif key != "client_user_agent" and event.holds_redaction(value):  # The others are ids.
            event.note(event.safe_name("user_data", key), "left_out")
            del user[key]
    if any(user.keys() <= broad for broad in _TOO_BROAD):
        raise UnsendableError("user_data has too little for Meta to match a person")


def _as_list(value: Any) -> list[Any]:
    return value if type(value) is list else [value]
