import base64
import re

from snowbridge_py.plugin import Failure, Message, NoSettings, StepOutcome, Transform

_BASE64 = re.compile(rb"[A-Za-z0-9+/]*+={0,2}")


def is_base64(data: bytes) -> bool:
    """In the standard alphabet, with exactly the padding that it needs."""
    return len(data) % 4 == 0 and _BASE64.fullmatch(data) is not None


class Base64Encode(Transform[NoSettings]):
    """Encodes the data in the standard alphabet, with padding."""

    masks_personal_data = False
    growth = 4 / 3

    def apply(self, message: Message) -> StepOutcome:
        return message.with_data(base64.b64encode(message.data))


class Base64Decode(Transform[NoSettings]):
    """Decodes the standard alphabet. Padding is required, and line breaks are skipped."""

    masks_personal_data = False

    def apply(self, message: Message) -> StepOutcome:
        data = message.data.translate(None, b"\r\n")
        if not is_base64(data):
            return Failure.in_step("failed to decode data as base64", "illegal character or padding")
        return message.with_data(base64.b64decode(data))
