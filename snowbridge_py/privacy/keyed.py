"""Keys that are derived from a config's secret, and digests under them."""

import hashlib
import hmac


def derived_key(secret: str, purpose: str) -> bytes:
    """Each purpose has its own key, so that a result of one kind says nothing about a result of another."""
    return hmac.digest(utf8(secret), f"snowbridge-py {purpose}".encode(), "sha256")


def utf8(text: str) -> bytes:
    """JSON can spell half of a surrogate pair, which strict UTF-8 refuses."""
    return text.encode(errors="surrogatepass")


class KeyedDigest:
    """HMAC-SHA-256 under a derived key. Copying two prepared states costs half as much as the `hmac` module does."""

    def __init__(self, secret: str, purpose: str) -> None:
        key = derived_key(secret, purpose).ljust(hashlib.sha256().block_size, b"\0")
        self._inner = hashlib.sha256(bytes(byte ^ 0x36 for byte in key))
        self._outer = hashlib.sha256(bytes(byte ^ 0x5C for byte in key))

    def of(self, data: bytes) -> bytes:
        inner, outer = self._inner.copy(), self._outer.copy()
        inner.update(data)
        outer.update(inner.digest())
        return outer.digest()
