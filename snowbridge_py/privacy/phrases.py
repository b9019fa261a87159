"""Finds the personal data that the words around it announce, such as the name in a greeting. Time is linear.

The phrases are mostly English. A name that nothing announces cannot be told from a product's.
"""

import re
from collections.abc import Iterator

from snowbridge_py.privacy.detectors import Match
from snowbridge_py.privacy.key_names import KeyName, name_beside

# A text without one of these characters has no phrase in it.
SIGNS_OF_A_PHRASE = " ,/\\."

_WORD = r"[A-ZÀ-Þ][a-zß-ž]{1,20}+(?:['\u2019-][A-ZÀ-Þ]?[a-zß-ž]{2,20}+)?"
_NOT_A_NAME = "Guest|There|World|User|Customer|Visitor|Friend|Team|Kitty|All|Everyone|Again|You|Your|The|We|Sorry|Oops"
_NOBODY = (
    rf"(?!(?:{_NOT_A_NAME}|Thanks|Hi|Hello|Great|Success|Congratulations|Hurry|Yes|No|Please|Let|Sign|Log|Men|Women)\b)"
)
_LATER_NAME = rf" (?:(?:van|von|de|da|der) )?{_WORD}"
_NAME, _FULL_NAME = (rf"{_NOBODY}({_WORD}(?:{_LATER_NAME}){{{fewest},2}})" for fewest in (0, 1))
_RESUME = "(?:CV|Resume|Lebenslauf)"
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_KINDS_OF_STREET = (
    "Street|St|Road|Rd|Avenue|Ave|Lane|Ln|Drive|Dr|Close|Court|Ct|Crescent|Terrace|Boulevard|Blvd|Way|Place"
)
_TEN_OR_ELEVEN_DIGITS = r"(?=(?:[0-9][ /]?){10,11}+(?![\w.:-]?[0-9]))"
_HOUSE = rf"[0-9]{{1,5}}[A-Za-z]? (?:{_WORD} ){{1,3}}(?:{_KINDS_OF_STREET})\b"

# Each pattern's group is the value, and its key is a name in the table of key names.
_PHRASES = {
    "full name": [
        rf"\b(?:Hi|Hey|Hello|Dear|Hallo|Bonjour|Hola|Good (?:morning|afternoon|evening)),? {_NAME}[,!]",
        rf"\b(?:Thank you|Thanks|Welcome(?: back)?|Willkommen|Congratulations|Happy birthday|[Rr]egards), {_NAME}",
        rf"\b(?:(?:[Ss]igned|[Ll]ogged) in as|[Mm]y name is|[Ll]ove from) {_NAME}",
        rf"\b(?:I am|I'm|Mrs?\.?|Ms\.?|Herr|Frau|(?:[Tt]ransfer|[Mm]essage) (?:to|from)|Überweisung an) {_FULL_NAME}",
        rf"\A{_NOBODY}({_WORD}), (?:your|[0-9]+ new)\b",
        rf"\A{_FULL_NAME} (?:[|\u2013-] (?:Contact|Profile|Candidate|Patient)|sent|commented|liked|replied|invited)",
        rf"\b{_FULL_NAME}\"? [<(][\w.+-]{{1,64}}+@",
        rf"\b{_NOBODY}({_WORD})['\u2019]s (?:iPhone|iPad|MacBook|Galaxy|Pixel|AirPods)",
    ],
    "resume filename": [
        rf"\b{_RESUME}_({_WORD}_{_WORD})[\w-]{{0,20}}\.",
        rf"\b({_WORD}_{_WORD})_{_RESUME}[\w-]{{0,20}}\.",
    ],
    "national id": [r"\b([A-CEGHJ-PR-TW-Z]{2} [0-9]{2} [0-9]{2} [0-9]{2} [A-D])\b"],
    "user name": [
        r"(?:[A-Z]:\\{1,2}Users\\{1,2}|(?<![\w.])/Users/|(?:file://|[ ('\"])/home/)([\w.-]{2,40}+)[\\/]",
        r"\blinkedin\.com/in/([\w-]{3,100}+)",
    ],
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
    "coordinates": [r"(?:[@/]|geo:|\b(?:at|near) )(-?[0-8]?[0-9]\.[0-9]{4,16}+, ?-?1?[0-9]{1,2}\.[0-9]{4,16}+)"],
}
_PATTERNS = [(name, re.compile(pattern)) for name, patterns in _PHRASES.items() for pattern in patterns]


def phrases(text: str) -> Iterator[tuple[KeyName, Match]]:
    for name, pattern in _PATTERNS if any(map(text.__contains__, SIGNS_OF_A_PHRASE)) else ():
        for found in pattern.finditer(text):
            if known := name_beside(name):
                yield known, Match(*found.span(1), found[1])
