"""Finds the personal data that the words around it announce, such as the name in a greeting. Time is linear.

The phrases are mostly English. A name that nothing announces cannot be told from a product's.
"""

import re
from collections.abc import Iterator
from functools import cache

from snowbridge_py.privacy.detectors import Match
from snowbridge_py.privacy.key_names import KeyName, name_beside

# A text without one of these characters has no phrase in it.
SIGNS_OF_A_PHRASE = " ,/\\.="

_WORD = r"[A-ZÀ-Þ][a-zß-ž]{1,20}+(?:['\u2019-][A-ZÀ-Þ]?[a-zß-ž]{2,20}+)?"
_NOT_A_NAME = "Guest|There|World|User|Customer|Visitor|Friend|Team|Kitty|All|Everyone|Again|You|Your|The|We|Sorry|Oops"
_NOBODY = (
    rf"(?!(?:{_NOT_A_NAME}|Thanks|Hi|Hello|Great|Success|Congratulations|Hurry|Yes|No|Please|Let|Sign|Log|Men|Women)\b)"
)
_LATER_NAME = rf" (?:(?:van|von|de|da|der) )?{_WORD}"
_NAME, _FULL_NAME = (rf"{_NOBODY}({_WORD}(?:{_LATER_NAME}){{{fewest},2}})" for fewest in (0, 1))
_RESUMES = ("CV", "Resume", "Lebenslauf")
_SENDING = "(?:[Tt]ransfer|[Mm]essage) (?:to|from)|Überweisung an"
_DOING = "sent|commented|liked|replied|invited"
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_DATE_IN_WORDS = rf"[0-9]{{1,2}} {_MONTH} [0-9]{{4}}|{_MONTH} [0-9]{{1,2}}, [0-9]{{4}}"
_ENDS_OF_A_STREET = r"straße|strasse|str\.|weg|gasse|allee|straat|gracht"
_KINDS_OF_STREET = (
    "Street|St|Road|Rd|Avenue|Ave|Lane|Ln|Drive|Dr|Close|Court|Ct|Crescent|Terrace|Boulevard|Blvd|Way|Place"
)
_TEN_OR_ELEVEN_DIGITS = r"(?=0)(?<![\w.:/=-])(?<![0-9] )(?=(?:[0-9] ?){10,11}+(?![\w.:-]?[0-9]))"
_HOUSE = rf"[0-9]{{1,5}}[A-Za-z]? (?:{_WORD} ){{1,3}}(?:{_KINDS_OF_STREET})\b"

# A row has a name from the table of key names, a text without which the pattern cannot match, and the pattern, whose
# group is the value. Looking for that text first spares most patterns.
_PHRASES = [
    ("full name", " ", rf"\b(?:Hi|Hey|Hello|Dear|Hallo|Bonjour|Hola|Good (?:morning|afternoon|evening)),? {_NAME}[,!]"),
    ("full name", ", ", rf"\b(?:Thank you|Thanks|Welcome(?: back)?|Willkommen|Congratulations|[Rr]egards), {_NAME}"),
    ("full name", " ", rf"\b(?:(?:[Ss]igned|[Ll]ogged) in as|[Mm]y name is|[Ll]ove from|Happy birthday,) {_NAME}"),
    ("full name", " ", rf"\b(?:I am|I'm|Mrs?\.?|Ms\.?|Herr|Frau|{_SENDING}) {_FULL_NAME}"),
    ("full name", ", ", rf"\A{_NOBODY}({_WORD}), (?:your|[0-9]+ new)\b"),
    ("full name", " ", rf"\A{_FULL_NAME} (?:[|\u2013-] (?:Contact|Profile|Candidate|Patient)|{_DOING})"),
    ("full name", "@", rf"\b{_FULL_NAME}\"? [<(][\w.+-]{{1,64}}+@"),
    ("full name", "s ", rf"\b{_NOBODY}({_WORD})['\u2019]s (?:iPhone|iPad|MacBook|Galaxy|Pixel|AirPods)"),
    *(("resume filename", f"{word}_", rf"\b{word}_({_WORD}_{_WORD})[\w-]{{0,20}}\.") for word in _RESUMES),
    *(("resume filename", f"_{word}", rf"\b({_WORD}_{_WORD})_{word}[\w-]{{0,20}}\.") for word in _RESUMES),
    ("national id", " ", r"\b([A-CEGHJ-PR-TW-Z]{2} [0-9]{2} [0-9]{2} [0-9]{2} [A-D])\b"),
    ("user name", "Users", r"(?:[A-Z]:\\{1,2}Users\\{1,2}|(?<![\w.])/Users/)([\w.-]{2,40}+)[\\/]"),
    ("user name", "/home/", r"""(?:file://|[ ('"])/home/([\w.-]{2,40}+)/"""),
    ("user name", "linkedin.com/in/", r"\blinkedin\.com/in/([\w-]{3,100}+)"),
    ("user id", "(id=", r"\b(?:User|Customer|Member|Account)\(id=([\w-]{3,64}+)"),
    ("email", "dot", r"(?<![\w.])([\w.]{2,64}+ [(\[]?at[)\]]? [\w-]{2,64}+ [(\[]?dot[)\]]? [a-z]{2,6})\b"),
    ("born", "born ", rf"\bborn (?:on )?({_DATE_IN_WORDS}|[0-9./-]{{8,10}}+)"),
    ("phone", " ", r"(?i)\b(?:call|ring|phone|tel|mobile)(?: me| us)?(?: on| at)? ([+(0][0-9 ()/-]{7,18}[0-9])(?!\w)"),
    ("phone", " ", rf"{_TEN_OR_ELEVEN_DIGITS}(0[1-9][0-9]{{0,3}} (?:[0-9] ?){{5,8}}[0-9])"),
    ("phone", "wa.me/", r"\bwa\.me/([0-9]{8,15}+)"),
    # A film can be named after a street, so a house needs a word such as "to" before it, or a town after it.
    ("street", " ", rf"\b(?:to|at|near|[Aa]ddress:?(?: is)?) ({_HOUSE})"),
    ("street", ", ", rf"(?<![\w.,/-])({_HOUSE})(?=, [A-Z])"),
    ("street", " ", rf"\b([A-ZÄÖÜ][a-zäöüß]{{2,25}}(?:{_ENDS_OF_A_STREET}) [0-9]{{1,4}}[a-z]?)\b"),
    ("street", " ", rf"\b([0-9]{{1,4}},? (?:rue|avenue|boulevard) (?:(?:de la|des?|du) )?{_WORD}(?: {_WORD})?)"),
    ("postcode", " ", r"(?<=[a-z,] )([A-PR-UWYZ][A-HK-Y]?[0-9][0-9A-HJKMNPR-Y]? [0-9][ABD-HJLNP-UW-Z]{2})(?![\w-])"),
    ("coordinates", ",", r"(?:[@/]|geo:|\b(?:at|near) )(-?[0-8]?[0-9]\.[0-9]{4,16}+, ?-?1?[0-9]{1,2}\.[0-9]{4,16}+)"),
]


def phrases(text: str) -> Iterator[tuple[KeyName, Match]]:
    for name, sign, pattern in _PHRASES:
        if sign in text:
            for found in _compiled(pattern).finditer(text):
                if known := name_beside(name):
                    yield known, Match(*found.span(1), found[1])


_compiled = cache(re.compile)
