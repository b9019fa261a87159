"""Snowbridge's `hash` for scripts, whose results changed in its version 6."""

import hashlib
import hmac

DIGESTS = ("sha1", "sha256", "md5")
NEEDS_A_VERSION = (
    "calls hash, whose results changed in Snowbridge 6. At the top of the config, set snowbridge_version = 5 for the "
    "results of Snowbridge 5 and earlier (PBKDF2), or snowbridge_version = 6 for those of 6 and later (the plain "
    "digest, or the HMAC with a salt). The variable SNOWBRIDGE_VERSION does the same"
)


def script_hash(version: int, text: str, digest: str, salt: str) -> str:
    if version == 5:
        return hashlib.pbkdf2_hmac(digest, text.encode(), salt.encode(), 1000, 24).hex()
    if salt:
        return hmac.digest(salt.encode(), text.encode(), digest).hex()
    return hashlib.new(digest, text.encode()).hexdigest()
