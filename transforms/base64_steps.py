import base64
import binascii

from snowbridge_py.plugin import Effects, Failure, Message, NoSettings, StepOutcome, Transform


def from_base64(data: bytes) -> bytes | None:
    """None unless it is in the standard alphabet, with exactly the padding that it needs."""
    try:
        return None if len(data) % 4 or data.endswith(b"===") else binascii.a2b_base64(data, strict_mode=True)
    except binascii.Error:
        return None


class Base64Encode(Transform[NoSettings]):
    """Encodes the data in the standard alphabet, with padding."""

    @classmethod
    def describe(cls, settings: NoSettings) -> Effects:
        return Effects(gives="base64", growth=4 / 3)

    def apply(self, message: Message) -> StepOutcome:
        return message.with_data(base64.b64encode(message.data))


class Base64Decode(Transform[NoSettings]):
    """Decodes the standard alphabet. Padding is required, and line breaks are skipped."""

    @classmethod
    def describe(cls, settings: NoSettings) -> Effects:
        return Effects(takes=("base64",), gives="anything")

    def apply(self, message: Message) -> StepOutcome:
        if (data := from_base64(message.data.replace(b"\r", b"").replace(b"\n", b""))) is None:
            return Failure.in_step("failed to decode data as base64", "illegal character or padding")
        return message.with_data(data)
