"""A failure here means that users' joins would break. Mend the code, and never the pinned results."""

import hashlib
import hmac
import ipaddress
import math
import re
import subprocess
import sys
import time
import unicodedata
import uuid
from functools import cache

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from hypothesis import given, settings
from hypothesis import strategies as st

from snowbridge_py.privacy.ff1 import FF1, aes
from snowbridge_py.privacy.pseudonyms import Pseudonyms, is_pseudonymous_address
from tests.support.command import ROOT

SECRET = "0123456789abcdef"
PSEUDONYMS = Pseudonyms(SECRET)
PINNED = {
    "Ada@Example.com": "68aa7423d5d08b3beeeb3903cb8bb30f@pseudonym.invalid",
    "c6ef3124-b53a-4b13-a233-0088f79dcbcb": "d2161127-e0d3-4c40-a3d7-97de4f8eb2ad",
    "bc2e92ec6c204a14": "dfbd9725-7b43-456a-a3c8-1ac93fc73b3c",
    "48213": "88958",
    "-2000000000": "-1145081119",
    "03012345678": "06737837022",
    "2001:db8::1": "497e5499018b7c1860347cf949d6b23b",
    "cust-1001": "f0c9c2200fc95fee3ef83755c03c9d88",
    "0": "0",
    "-0": "-0",
    "7": "8",
    "-7": "-6",
    "42": "39",
    "007": "050",
    "32767": "21610",
    "-32768": "-16142",
    "482130": "910198",
    "2147483648": "9405928858",
    "4111111111111111": "2961591869293792",
    "9223372036854775807": "1912493891923029691",
    "1234567890" * 7: "9320251570691571523800943627108120693200886062696126571622556814406973",
    "203.0.113.7": "597d61b09eeb56f50d5f2400b0b740a1",
    "Zoë": "a41f48f9b1d6715e814bebc3313ef5c9",
}

NIST_KEY = bytes.fromhex("2B7E151628AED2A6ABF7158809CF4F3CEF4359D8D580AA4F7F036D6F04FC6A94")
NIST_INPUTS = [
    (10, "", "0123456789"),
    (10, "39383736353433323130", "0123456789"),
    (36, "3737373770717273373737", "0123456789abcdefghi"),
]
NIST_RESULTS = {
    16: ["2433477484", "6124200773", "a9tv40mll9kdu509eum"],
    24: ["2830668132", "2496655549", "xbj3kv35jrawxv32ysr"],
    32: ["6657667009", "1001623463", "xs8a0azh2avyalyzuwd"],
}


# What follows is docs/pseudonyms.md and the standard, step by step. It shares no code with the product.


def key(purpose):
    return hmac.digest(SECRET.encode(), b"snowbridge-py pseudonym " + purpose.encode(), "sha256")


def mac(purpose, data):
    return hmac.digest(key(purpose), data, "sha256")


def encrypted(aes_key, data, mode=None):
    return Cipher(algorithms.AES(aes_key), mode or modes.ECB()).encryptor().update(data)


def plain_ff1(bits, tweak):
    n, t, u = len(bits), len(tweak), len(bits) // 2
    left, right = bits[:u], bits[u:]
    b = math.ceil((n - u) / 8)
    d = 4 * math.ceil(b / 4) + 4
    p = bytes([1, 2, 1, 0, 0, 2, 10, u % 256]) + n.to_bytes(4) + t.to_bytes(4)
    for i in range(10):
        q = tweak + bytes((-t - b - 1) % 16) + bytes([i]) + int(right, 2).to_bytes(b)
        r = encrypted(key("digits"), p + q, modes.CBC(bytes(16)))[-16:]
        s = r + b"".join(encrypted(key("digits"), (int.from_bytes(r) ^ j).to_bytes(16)) for j in range(1, 3))
        m = n - u if i % 2 else u
        left, right = right, f"{(int(left, 2) + int.from_bytes(s[:d])) % 2**m:0{m}b}"
    return left + right


@cache
def plain_table(name, size):
    blocks = b"".join(hashlib.sha256(name).digest()[:12] + rank.to_bytes(4) for rank in range(size))
    weights = encrypted(key("few digits"), blocks)
    return sorted(range(size), key=lambda rank: weights[16 * rank : 16 * rank + 16])


def plain_digits(sign, digits):
    head, tail = digits[:64], digits[64:]
    n, number = len(head), int(head)
    if head[0] == "0":
        low, high = 0, 10 ** (n - 1)
    else:
        cuts = [10 ** (n - 1), 10**n, *(2**power + len(sign) for power in (15, 31, 53, 63))]
        low, high = max(cut for cut in cuts if cut <= number), min(cut for cut in cuts if cut > number)
    name, rank, b = f"{sign or '+'}{low}:{high}".encode(), number - low, (high - low - 1).bit_length()
    if b < 20:
        rank = plain_table(name, high - low)[rank]
    else:
        tweak = name + (mac("tail", tail.encode()) if tail else b"")
        while (rank := int(plain_ff1(f"{rank:0{b}b}", tweak), 2)) >= high - low:
            pass
    new = f"{sign}{low + rank:0{n}}"
    stream = hashlib.shake_256(mac("stream", new.encode())).digest(4 * len(tail))
    for at, digit in enumerate(tail):
        new += str((int(digit) + int.from_bytes(stream[4 * at : 4 * at + 4])) % 10)
    return new


def is_white_space(character):
    return character.isspace() and character not in "\x1c\x1d\x1e\x1f"


def is_address(text):
    local, _, domain = text.partition("@")
    labels = domain.split(".")
    if any(map(is_white_space, text)) or not local or set(local) & set('"(),:;<>[\\]') or len(labels) < 2:
        return False
    return all(labels) and all(one.isalnum() or one in "-_" or not one.isascii() for one in "".join(labels))


def plain_pseudonym(text):
    text = unicodedata.normalize("NFC", text.strip("".join(filter(is_white_space, text))))
    if not text:
        return ""
    if match := re.fullmatch("(-?)([0-9]+)", text):
        return plain_digits(*match.groups())
    if re.sub("[0-9a-fA-F]", "0", text) in ("0" * 16, str(uuid.UUID(int=0))):
        return str(uuid.UUID(bytes=mac("uuid", text.lower().encode())[:16], version=4))
    if is_address(text):
        return mac("address", text.lower().encode())[:16].hex() + "@pseudonym.invalid"
    try:
        return mac("ipv6", ipaddress.IPv6Address(text.replace("%", "?")).packed)[:16].hex()
    except ValueError:
        return mac("text", text.encode())[:16].hex()


NEAR_A_LIMIT = st.builds(
    lambda sign, power, offset: sign * (2**power + offset),
    st.sampled_from([1, -1]),
    st.sampled_from([15, 31, 53, 63]),
    st.integers(-2, 2),
)
VALUES = st.one_of(
    st.text(),
    st.text("aB1.@:-_ \xa0\xe9/%", max_size=9),
    st.from_regex(r"-?[0-9]{1,80}", fullmatch=True),
    st.text("0123456789", min_size=60, max_size=80),
    st.text("0123456789abcDEF", min_size=16, max_size=16),
    st.one_of(NEAR_A_LIMIT, st.uuids(), st.ip_addresses(), st.emails()).map(str),
)


@pytest.mark.parametrize("key_length", NIST_RESULTS)
def test_ff1_gives_the_results_of_nists_samples(key_length):
    for (radix, tweak, text), result in zip(NIST_INPUTS, NIST_RESULTS[key_length], strict=True):
        cipher = FF1(aes(NIST_KEY[:key_length]), radix, len(text), bytes.fromhex(tweak))
        assert cipher.encrypt(int(text, radix)) == int(result, radix)


def test_results_never_change():
    assert {value: PSEUDONYMS.of(value) for value in PINNED} == PINNED
    assert {value: plain_pseudonym(value) for value in PINNED} == PINNED


def test_the_manuals_examples_are_true():
    examples = re.findall(r"\| `(\S+)` \| `(\S+)` \|", (ROOT / "docs/pseudonyms.md").read_text())
    assert len(examples) == 8
    assert all(PINNED[value] == result for value, result in examples)


@given(VALUES)
@settings(max_examples=600, deadline=None)
def test_the_manual_describes_the_method(value):
    assert PSEUDONYMS.of(value) == plain_pseudonym(value)


def test_no_two_runs_of_digits_share_a_result():
    short = [f"{sign}{number:0{count}}" for sign in ("", "-") for count in range(1, 5) for number in range(10**count)]
    assert sorted(map(PSEUDONYMS.of, short)) == sorted(short)
    # Random results for this many values would have about 55 collisions.
    assert len({PSEUDONYMS.of(str(number)) for number in range(100_000, 110_000)}) == 10_000


@given(NEAR_A_LIMIT | st.integers())
@settings(deadline=None)
def test_an_integer_keeps_its_length_and_its_type(number):
    text = PSEUDONYMS.of(str(number))
    assert text == str(int(text))
    assert len(text) == len(str(number))
    for limit in (2**15, 2**31, 2**53, 2**63):
        assert (-limit <= int(text) < limit) == (-limit <= number < limit)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (" Ada@Example.COM\n", "ada@example.com"),
        ("C6EF3124-B53A-4B13-A233-0088F79DCBCB", "c6ef3124-b53a-4b13-a233-0088f79dcbcb"),
        ("2001:0DB8:0:0:0:0:0:1", "2001:db8::1"),
        ("Zoe\u0308", "Zo\xeb"),
        (" ", ""),
    ],
)
def test_spellings_of_one_value_share_a_result(one, other):
    assert PSEUDONYMS.of(one) == PSEUDONYMS.of(other)


def test_other_text_keeps_its_letter_case_and_another_secret_gives_other_results():
    assert PSEUDONYMS.of("https://a.example/@Ada.L") != PSEUDONYMS.of("https://a.example/@ada.l")
    other = Pseudonyms(SECRET + "!")
    assert all(other.of(value) != result for value, result in PINNED.items() if len(value) > 4)


@pytest.mark.parametrize("text", ["7" * 500_000, "a@" + "a." * 250_000, "a" * 500_000], ids=["digits", "dots", "text"])
def test_a_long_value_costs_linear_time(text):
    started = time.process_time()
    PSEUDONYMS.of(text)
    assert time.process_time() - started < 2


def test_a_short_secret_is_refused():
    Pseudonyms("\xe9" * 8)
    with pytest.raises(ValueError, match="16 bytes"):
        Pseudonyms("a" * 15)


def test_only_our_addresses_count_as_pseudonymous():
    assert is_pseudonymous_address(PSEUDONYMS.of("ada@example.com"))
    assert not is_pseudonymous_address("ada.lovelace@pseudonym.invalid")


def test_aes_is_imported_only_for_digits():
    code = "from snowbridge_py.privacy.pseudonyms import *; Pseudonyms('s' * 16).of('a')"
    code += "; import sys; print(*sys.modules)"
    assert b"cryptography" not in subprocess.check_output([sys.executable, "-c", code])
