"""Finds the personal data that the words around it announce, such as the name in a greeting. Time is linear.

The phrases are mostly English. A name that nothing announces cannot be told from a product's.
"""

import re
from collections.abc import Iterator

from snowbridge_py.privacy.detectors import Match
from snowbridge_py.privacy.key_names import KeyName, name_beside

# A text without one of these characters has no phrase in it.
SIGNS_OF_A_PHRASE = " ,/\\"

_WORD = r"[A-ZÀ-Þ][a-zß-ž]{1,20}+(?:['\u2019-][A-ZÀ-Þ]?[a-zß-ž]{2,20}+)?"
_NOBODY = r"(?!(?:Guest|There|World|User|Customer|Visitor|Friend|Team|Kitty|All|Everyone|Again|Back|You|Your|The|We)\b)"
_NAME = rf"{_NOBODY}({_WORD}(?: (?:(?:van|von|de|da|der) )?{_WORD}){{0,2}})"
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_KINDS_OF_STREET = (
    "Street|St|Road|Rd|Avenue|Ave|Lane|Ln|Drive|Dr|Close|Court|Ct|Crescent|Terrace|Boulevard|Blvd|Way|Place"
)
_TEN_OR_ELEVEN_DIGITS = r"(?=(?:[0-9][ /]?){10,11}+(?![\w.:-]?[0-9]))"
_HOUSE = rf"[0-9]{{1,5}}[A-Za-z]? (?:{_WORD} ){{1,3}}(?:{_KINDS_OF_STREET})\b"

# Each pattern's group is the value, and its key is a name in the table of key names.
_PHRASES = {
    "full name": [
        rf"\b(?:Hi|Hey|Hello|Hallo|Bonjour|Hola|Good (?:morning|afternoon|evening)),? {_NAME}(?=[,!]|\Z)",
        rf"\bDear {_NAME}[,!]",
        rf"\b({_WORD} {_WORD})\"? [<(][\w.+-]{{1,64}}+@",
        rf"\b(?:Thank you|Thanks|Welcome(?: back)?|Willkommen|Congratulations|Happy birthday), {_NAME}",
        rf"\b(?:(?:[Ss]igned|[Ll]ogged) in as|[Mm]y name is|I am|I'm|[Ll]ove from|Mrs?\.?|Ms\.?|Herr|Frau) {_NAME}",
        rf"\b{_NOBODY}({_WORD})['\u2019]s (?:iPhone|iPad|MacBook|Galaxy|Pixel|[Pp]hone|[Ll]aptop|AirPods)",
    ],
    "user name": [r"(?:[A-Z]:\\{1,2}Users\\{1,2}|(?<![\w.])/(?:Users|home)/)([\w.-]{2,40}+)[\\/]"],
    "user id": [r"\b(?:User|Customer|Member|Account)[({]id=([\w-]{3,64}+)"],
    "email": [r"(?<![\w.])([\w.]{2,64}+ [(\[]?at[)\]]? [\w-]{2,64}+ [(\[]?dot[)\]]? [a-z]{2,6})\b"],
    "born": [rf"\bborn (?:on )?([0-9]{{1,2}} {_MONTH} [0-9]{{4}}|{_MONTH} [0-9]{{1,2}}, [0-9]{{4}}|[0-9./-]{{8,10}}+)"],
    "phone": [
        r"(?i)\b(?:call|ring|phone|tel|mobile|whatsapp)(?: me| us)?(?: on| at)?[ .]([+(0][0-9 ()/-]{7,18}[0-9])(?!\w)",
        rf"(?<![\w.:/=-])(?<![0-9] ){_TEN_OR_ELEVEN_DIGITS}(0[1-9][0-9]{{0,3}}[ /](?:[0-9] ?){{5,8}}[0-9])",
        r"\bwa\.me/([0-9]{8,15}+)",
    ],
    # A film can be named after a street, so a house needs a word such as "to" before it, or a town after it.
    "street": [
        rf"\b(?:to|at|near|[Aa]ddress:?(?: is)?) ({_HOUSE})",
        rf"(?<![\w.,/-])({_HOUSE})(?=, [A-Z])",
        r"\b([A-ZÄÖÜ][a-zäöüß]{2,25}(?:straße|strasse|str\.|weg|gasse|allee|straat|gracht) [0-9]{1,4}[a-z]?)\b",
        rf"\b([0-9]{{1,4}},? (?:rue|avenue|boulevard) (?:(?:de la|des?|du) )?{_WORD}(?: {_WORD})?)",
    ],
    "postcode": [r"(?<=[a-z,] )([A-PR-UWYZ][A-HK-Y]?[0-9][0-9A-HJKMNPR-Y]? [0-9][ABD-HJLNP-UW-Z]{2})(?![\w-])"],
    "coordinates": [r"(?:@|geo:|\b(?:at|near) )(-?[0-8]?[0-9]\.[0-9]{4,16}+, ?-?1?[0-9]{1,2}\.[0-9]{4,16}+)"],
}
_PATTERNS = [(name, re.compile(pattern)) for name, patterns in _PHRASES.items() for pattern in patterns]


def phrases(text: str) -> Iterator[tuple[KeyName, Match]]:
    for name, pattern in _PATTERNS if any(map(text.__contains__, SIGNS_OF_A_PHRASE)) else ():
        for found in pattern.finditer(text):
            if known := name_beside(name):
                yield known, Match(*found.span(1), found[1])
