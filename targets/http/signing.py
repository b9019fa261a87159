"""RSA keys that sign JSON Web Tokens. Few configs have one, so `cryptography` is imported only for those."""

import base64
from collections.abc import Mapping

import msgspec

from snowbridge_py.support.settings import read_text_file

_HEADER = b'{"alg":"RS256","typ":"JWT"}'
_FEWEST_BITS = 1024


class SigningKey:
    def __init__(self, pem: str) -> None:
        """Raises ValueError, whose text holds nothing of the key."""
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
        from cryptography.hazmat.primitives.serialization import load_pem_private_key

        try:
            key = load_pem_private_key(pem.encode(), password=None)
        except TypeError:
            raise ValueError("the key is encrypted; decrypt it with `openssl pkey`") from None
        except (ValueError, UnsupportedAlgorithm):
            hint = "; it has \\n in place of its line breaks, as in a JSON file" if "\\n" in pem else ""
            raise ValueError(f"expected a private key in PEM, as PKCS#1 or PKCS#8{hint}") from None
        if not isinstance(key, RSAPrivateKey):
            raise ValueError("the key is not an RSA key, which RS256 needs")
        if key.key_size < _FEWEST_BITS:
            raise ValueError(f"the key has fewer than {_FEWEST_BITS} bits")
        self._key = key

    @classmethod
    def from_text(cls, pem: str) -> "SigningKey | None":
        return cls(pem) if pem else None

    def signed(self, claims: Mapping[str, object]) -> str:
        from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
        from cryptography.hazmat.primitives.hashes import SHA256

        content = f"{_segment(_HEADER)}.{_segment(msgspec.json.encode(claims))}"
        return f"{content}.{_segment(self._key.sign(content.encode(), PKCS1v15(), SHA256()))}"


class SigningKeyFile(SigningKey):
    @classmethod
    def from_text(cls, path: str) -> "SigningKeyFile | None":
        if "-----BEGIN" in path:  # The error for a missing file would quote the key.
            raise ValueError('expected a path; set "key" to give the key itself')
        return cls(read_text_file(path)) if path else None


def _segment(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
