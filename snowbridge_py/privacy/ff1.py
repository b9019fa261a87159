"""FF1, the format-preserving cipher of NIST SP 800-38G. Only encryption is here, since nothing reverses a pseudonym."""

from collections.abc import Callable

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

BLOCK = 16
SMALLEST_DOMAIN = 1_000_000
_ROUNDS = 10

BlockCipher = Callable[[bytes], bytes]


def aes(key: bytes) -> BlockCipher:
    """Returns a function that encrypts each block of its argument alone."""
    return Cipher(algorithms.AES(key), modes.ECB()).encryptor().update


class FF1:
    """Permutes the strings of `length` numerals, each given as the number that it spells.

    The one-letter names are those of algorithm 7 in the standard.
    """

    def __init__(self, cipher: BlockCipher, radix: int, length: int, tweak: bytes) -> None:
        if radix**length < SMALLEST_DOMAIN:
            raise ValueError(f"FF1 is not safe on fewer than {SMALLEST_DOMAIN} values")
        self._cipher = cipher
        u = length // 2
        self._moduli: tuple[int, int] = (radix**u, radix ** (length - u))
        self._b = ((self._moduli[1] - 1).bit_length() + 7) // 8
        self._d = 4 * ((self._b + 3) // 4) + 4
        p = bytes([1, 2, 1]) + radix.to_bytes(3) + bytes([_ROUNDS, u % 256]) + length.to_bytes(4)
        start = p + len(tweak).to_bytes(4) + tweak + bytes((-len(tweak) - self._b - 1) % BLOCK)
        # The whole blocks before the round's number are the same in every round, so their MAC is computed once.
        fixed = len(start) - len(start) % BLOCK
        self._state = int.from_bytes(self._mac(0, start[:fixed]))
        self._round_starts = [start[fixed:] + bytes([i]) for i in range(_ROUNDS)]

    def encrypt(self, number: int) -> int:
        a, b = divmod(number, self._moduli[1])
        for i, start in enumerate(self._round_starts):
            s = r = self._mac(self._state, start + b.to_bytes(self._b))
            while len(s) < self._d:
                s += self._cipher((int.from_bytes(r) ^ (len(s) // BLOCK)).to_bytes(BLOCK))
            a, b = b, (a + int.from_bytes(s[: self._d])) % self._moduli[i % 2]
        return a * self._moduli[1] + b

    def _mac(self, state: int, blocks: bytes) -> bytes:
        """Continues a CBC-MAC from `state`."""
        while True:
            mac = self._cipher((state ^ int.from_bytes(blocks[:BLOCK])).to_bytes(BLOCK))
            if not (blocks := blocks[BLOCK:]):
                return mac
            state = int.from_bytes(mac)
