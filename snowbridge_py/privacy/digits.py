"""The keyed permutation of runs of digits. Its results are frozen, and docs/pseudonyms.md states the method."""

import hashlib
import struct
from array import array
from collections.abc import Callable

from snowbridge_py.privacy.ff1 import FF1, SMALLEST_DOMAIN, aes
from snowbridge_py.privacy.keyed import KeyedDigest, derived_key

# SMALLINT, INTEGER, JavaScript's exact integers and BIGINT end at these numbers.
_TYPE_LIMITS = (2**15, 2**31, 2**53, 2**63)
# FF1's arithmetic costs quadratic time, so it gets only the head of a longer run.
_HEAD = 64

_Permutation = Callable[[int], int]


class DigitPermutation:
    def __init__(self, secret: str) -> None:
        self._ff1_cipher = aes(derived_key(secret, "pseudonym digits"))
        self._table_cipher = aes(derived_key(secret, "pseudonym few digits"))
        self._tail_digest = KeyedDigest(secret, "pseudonym tail")
        self._stream_digest = KeyedDigest(secret, "pseudonym stream")
        # There are under 300 classes, so this needs no bound.
        self._permutations: dict[tuple[str, range], _Permutation] = {}

    def of(self, sign: str, digits: str) -> str:
        """`sign` is "-" or empty, and `digits` are ASCII."""
        head, tail = digits[:_HEAD], digits[_HEAD:]
        numbers = _class_of(sign, head)
        if tail:
            # The head's tweak covers the tail, so a change in any digit changes the whole result.
            permute = self._walk(numbers, _name(sign, numbers) + self._tail_digest.of(tail.encode()))
        else:
            permute = self._permutation(sign, numbers)
        new_head = sign + str(numbers[permute(int(head) - numbers.start)]).zfill(len(head))
        return new_head + self._shifted(tail, new_head) if tail else new_head

    def _permutation(self, sign: str, numbers: range) -> _Permutation:
        if not (permute := self._permutations.get((sign, numbers))):
            make = self._walk if 2 ** _bits_for(numbers) >= SMALLEST_DOMAIN else self._table
            permute = self._permutations[sign, numbers] = make(numbers, _name(sign, numbers))
        return permute

    def _walk(self, numbers: range, tweak: bytes) -> _Permutation:
        """Cycle-walking. In radix 2, over half of FF1's results are ranks of the class, so a walk is short."""
        encrypt, size = FF1(self._ff1_cipher, 2, _bits_for(numbers), tweak).encrypt, numbers.stop - numbers.start

        def permute(rank: int) -> int:
            rank = encrypt(rank)
            while rank >= size:
                rank = encrypt(rank)
            return rank

        return permute

    def _table(self, numbers: range, name: bytes) -> _Permutation:
        """Black and Rogaway's prefix cipher, which sorts the ranks by their encryptions."""
        prefix = hashlib.sha256(name).digest()[:12]
        ranks = sorted(range(len(numbers)), key=lambda rank: self._table_cipher(prefix + rank.to_bytes(4)))
        return array("I", ranks).__getitem__

    def _shifted(self, tail: str, new_head: str) -> str:
        stream = hashlib.shake_256(self._stream_digest.of(new_head.encode())).digest(4 * len(tail))
        shifts = struct.iter_unpack("!I", stream)
        return "".join([str((int(digit) + shift) % 10) for digit, (shift,) in zip(tail, shifts, strict=True)])


def _class_of(sign: str, digits: str) -> range:
    """The numbers among which these digits are permuted."""
    low = 10 ** (len(digits) - 1)
    if digits.startswith("0"):
        return range(low)
    high, number = low * 10, int(digits)
    for limit in _TYPE_LIMITS:
        # A signed type holds one more negative number than positive ones.
        first_outside = limit + 1 if sign else limit
        if number < first_outside:
            return range(low, min(high, first_outside))
        low = max(low, first_outside)
    return range(low, high)


def _bits_for(numbers: range) -> int:
    return (numbers.stop - numbers.start - 1).bit_length()


def _name(sign: str, numbers: range) -> bytes:
    return f"{sign or '+'}{numbers.start}:{numbers.stop}".encode()
