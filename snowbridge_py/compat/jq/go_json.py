"""JSON as gojq has it: keys sorted, integers exact, other numbers as the shortest text of a 64-bit float."""

import math
from decimal import Decimal

import msgspec


def _go_number(text: str) -> msgspec.Raw:
    if math.isinf(number := float(text)):
        raise ValueError("a number is out of range")
    if number and not 1e-6 <= abs(number) < 1e21:
        return msgspec.Raw(repr(number).replace("e-0", "e-"))
    return msgspec.Raw(f"{Decimal(repr(number)).normalize():f}")


decode = msgspec.json.Decoder(float_hook=_go_number).decode
encode = msgspec.json.Encoder(order="sorted").encode


_ESCAPES = [(character.encode(), b"\\u%04x" % ord(character)) for character in "<>&\u2028\u2029"]


def escape_html(json: bytes) -> bytes:
    for character, escape in _ESCAPES:
        json = json.replace(character, escape)
    return json
