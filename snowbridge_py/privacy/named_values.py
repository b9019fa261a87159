"""Finds the values that have a personal name inside a text: in URLs, cookies and log lines. Time is linear."""

import re
from collections.abc import Collection, Iterator
from itertools import chain

from snowbridge_py.privacy.detectors import Match
from snowbridge_py.privacy.encodings import decoded, from_base64
from snowbridge_py.privacy.key_names import LONGEST_LOOK, KeyName, name_beside, name_of
from snowbridge_py.privacy.pseudonyms import ADDRESS_DOMAIN

Named = tuple[KeyName, Match]

# A text without one of these characters has no name in it.
SEPARATORS = "=:/"
# A quote inside a word opens and closes nothing.
_INNER_QUOTE = r'(?<=\w)\\*+"(?=\w)'
# A value also ends where JSON around the URL has an escaped quote or `&`.
PARAMETER_VALUE = rf'(?:[^&#"\s<>\\\']|\'(?![\s>)]|\Z)|\\++(?!"|u0026)|{_INNER_QUOTE})*+'

# A form encodes the brackets of `user[password]`. Only before decoding does the value still have its true end.
_NAME = r"[^\W\d](?:[\w.\[\]-]|%5[BDbd]){0,99}+"
_PARAMETER = re.compile(rf"""(?<![^?&#;="'\s,({{])({_NAME})=["']?""")
# Outside a URL, a comma or a semicolon before a space parts one value from the next.
_VALUE = re.compile(PARAMETER_VALUE.replace("(?:", r"(?:(?![;,)}](?:\s|\Z))", 1))
# A value may hold spaces if a program prints it, as in `Customer(name=Ann Lee, tier=2)`.
_PRINTED_VALUE = re.compile(r'[^,;&#")}\n]*+')
# A password may also hold that punctuation, unless a space, the end or the next name follows.
_PASSWORD = re.compile(rf'(?:{_INNER_QUOTE}|[^,;&#")}}\n]|[,;)}}]++(?![\s"]|\Z|[\w ]{{1,30}}+=))*+')
# In a URL that does not stand in quotes, no quote can end it.
_PASSWORD_WITH_QUOTES = re.compile(r"(?:[^,;&#)}\n]|[,;)}]++(?!\s|\Z|[\w ]{1,30}+=))*+")
_PATH_OF_A_URL = re.compile(rf"""(?:(?<![^\s"'(#])|://[^\s"?#/;]*+)(/[^\s"?#]*+)(\?{_NAME}=)?""")
_IN_A_SEGMENT = re.compile(rf"(?<=[^/];)({_NAME})=[^/;]*+")
_NEXT_PARAMETER = re.compile(rf"[;,]{_NAME}=")
_END_OF_SEGMENT = re.compile("[;/?]")
# A text that starts as a URL or a query may have raw spaces in a name or an address, as in `?street=27 Elm Road&x=1`.
_STARTS_AS_A_URL = re.compile(r'[^\s"=]*+=')
_VALUE_WITH_SPACES = re.compile(r'[^&#"\s<>]++(?: ++[^&#"\s<>]++)++')
# A quote may be the first character of a value, as in `city='s-Hertogenbosch`, so the next parameter ends it too.
_QUOTED_VALUE = re.compile(rf"""(?<=")(?:(?!&{_NAME}=)[^"]|{_INNER_QUOTE})*+|(?<=')(?:(?!&{_NAME}=)[^']|'(?=\w))*+""")
# Swift prints `Optional("Ann")`. A double quote before a space or a delimiter ends the string that holds the label.
_IN_QUOTES = r"""'([^']{1,200})'|(?:Optional\()?"(?![\s,:)}\]])((?:[^"\\]|\\.){1,200}+)(?=")"""
_GROUPS_OF_DIGITS = r"([+(]?[0-9][0-9 ()./-]{0,40}[0-9])(?!\w)"
_WORD_WITH_A_DIGIT = r'(?=[^\s"]{0,200}?[0-9])([^\s"/][^\s"]{0,999})(?<![.,;)])'
# In prose, a word and a colon may stand before anything, so the value needs quotes or a digit.
_LABEL = re.compile(
    r"(?<![\w-])((?:[A-Za-z][\w-]{0,30}+ ){0,2}[A-Za-z][\w-]{0,40}+)'?: ?"
    f"(?={_IN_QUOTES}|{_GROUPS_OF_DIGITS}|{_WORD_WITH_A_DIGIT})"
)
# A segment that is an id or a token has digits, or a dot as in `ann.lee`. A file's ending is no part of it.
_FILE_ENDING = r"\.(?:html?|php|aspx?|jsp?|css|json|xml|png|jpg|svg|pdf)(?![\w.])"
_SEGMENT = re.compile(
    rf"/([A-Za-z_-]{{1,30}})/(?=((?=(?:[A-Za-z_.|-]*+[0-9]){{3}}|[A-Za-z]{{0,15}}+[0-9]\w{{12}}|[a-z]++(?!{_FILE_ENDING})\.)"
    rf"(?:(?!{_FILE_ENDING})[\w.~=|-])++)(?!(?:@|%(?:25)*40){re.escape(ADDRESS_DOMAIN)}))"
)
# The parts of `_sp` are the device's id, a time, the session's id and, in base64, the user's id.
_LINK = re.compile(r"([\w-]++)\.[0-9]*+(?:\.([\w-]*+)(?:\.([\w-]*+))?)?")


def named_values(text: str, harmless_parameters: Collection[str] = ()) -> Iterator[Named]:
    """Each value is decoded, and has the look that its name announces. Raises BadEventError."""
    if "=" in text:
        yield from _parameters(text, harmless_parameters)
    for found in _LABEL.finditer(text) if ":" in text else ():
        yield from if_it_fits(name_of(found[1]), found, found.lastindex or 0)
    for found in _SEGMENT.finditer(text) if "/" in text else ():
        # `/users/48213` names a person, but `/phone/4821300` is a page about a product.
        name = name_beside(found[1])
        categories = ("identifier",) if found[2].isdigit() else ("identifier", "secret")
        if name and name.verdict.category in categories:
            yield from if_it_fits(name, found, 2)


def ends_of_path_parameters(text: str) -> dict[int, int]:
    """By where each starts. The id in `/orders;uid=7/items?page=2` ends with its segment.

    Any other value reaches up to the query, since a secret or a date may hold a `/` or a `;`.
    """
    ends = {}
    for path in _PATH_OF_A_URL.finditer(text) if ";" in text else ():
        for found in _IN_A_SEGMENT.finditer(text, *path.span(1)):
            if (name := name_beside(decoded(found[1]))) and name.verdict.category == "identifier":
                ends[found.start()] = found.end()
            elif path[2]:
                ends[found.start()] = path.end(1)
    return ends


def _parameters(text: str, harmless: Collection[str]) -> Iterator[Named]:
    done, is_url, ends = 0, _STARTS_AS_A_URL.match(text), ends_of_path_parameters(text)
    first_quote = _first_quote(text, 0)
    for found in _PARAMETER.finditer(text):
        key = decoded(found[1])
        if found.start() >= done and (name := name_beside(key)) and key.lower() not in harmless:
            pattern, start = _VALUE if found[0].endswith("=") else _QUOTED_VALUE, found.end()
            if pattern is _VALUE and is_password(name):
                is_in_query = not found.start() or text[found.start() - 1] in "?&#"
                pattern = _PASSWORD_WITH_QUOTES if is_in_query and first_quote >= start else _PASSWORD
            elif pattern is _VALUE and text.endswith(("(", "{", ", "), 0, found.start()):
                pattern = _PRINTED_VALUE
            elif pattern is _VALUE and is_url and _has_spaces(name, text, found):
                pattern = _VALUE_WITH_SPACES
            end = ends.get(found.start(), len(text)) if found[0].endswith("=") else len(text)
            if name.holds == "link":
                yield from _ids_in_link(name, text, start)
            elif match := _longest_fit(name, pattern, found, end):
                done = match.end
                if match.start <= first_quote < done:
                    first_quote = _first_quote(text, done)
                yield name, match._replace(value=as_typed(text[match.start : match.end], name))


def is_password(name: KeyName) -> bool:
    return name.verdict.category == "secret" and name.holds == "text"


def _first_quote(text: str, start: int) -> int:
    return at if (at := text.find('"', start)) >= 0 else len(text)


def _longest_fit(name: KeyName, pattern: re.Pattern[str], parameter: re.Match[str], end: int) -> Match | None:
    """A `;` or a `,` may be part of the value, or may start the next parameter, as in `lat=52.52;lng=13.40`."""
    text, start = parameter.string, parameter.end()
    in_sight = min(start + LONGEST_LOOK, end)
    cuts = [_NEXT_PARAMETER, _END_OF_SEGMENT] if text.endswith(";", 0, parameter.start()) else [_NEXT_PARAMETER]
    for stop in chain([end], (cut.start() for one in cuts if (cut := one.search(text, start, in_sight)))):
        # The whole value is read only if its start fits, since it may hold many more parameters.
        if any(if_it_fits(name, pattern.match(text, start, min(in_sight, stop)), 0)):
            for _, match in if_it_fits(name, pattern.match(text, start, stop), 0):
                return match
    return None


def as_typed(parameter_value: str, name: KeyName | None) -> str:
    """A form writes a space as `+`, so both get one pseudonym. An id, a phone number or an address has its own `+`."""
    has_its_own = name and (name.verdict.category == "identifier" or name.holds in ("phone", "email"))
    return decoded(parameter_value if has_its_own or "@" in parameter_value else parameter_value.replace("+", " "))


def _has_spaces(name: KeyName, text: str, parameter: re.Match[str]) -> bool:
    """An id or an e-mail address has no space, so what follows one is other text."""
    may_have_them = name.verdict.category in ("contact", "location") and name.holds != "email"
    is_in_query = not parameter.start() or text[parameter.start() - 1] in "?&#;="
    value = _VALUE_WITH_SPACES.match(text, parameter.end(), parameter.end() + LONGEST_LOOK)
    return may_have_them and is_in_query and any(if_it_fits(name, value, 0))


def _ids_in_link(name: KeyName, text: str, start: int) -> Iterator[Named]:
    if found := _LINK.match(text, start):
        yield from ((name, Match(*found.span(group), found[group])) for group in (1, 2) if found[group])
        if user := from_base64(found[3] or ""):
            yield name, Match(*found.span(3), user, is_in_base64=True)


def if_it_fits(name: KeyName | None, found: re.Match[str] | None, group: int) -> Iterator[Named]:
    if name and found and name.verdict.is_personal and name.fits(value := decoded(found[group])):
        yield name, Match(*found.span(group), value)
