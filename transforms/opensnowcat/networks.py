"""Ranges of IP addresses, for drop rules."""

import ipaddress
import re
import socket
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from snowbridge_py.snowplow.requests import bare_address

# An address that was anonymized ends in groups of `x`.
_ANONYMIZED = re.compile(r"([0-9a-f.:]+?)((?:\.x){1,3}|(?::x){1,7})", re.IGNORECASE)
_LONGEST_ANONYMIZED = 45
_MAPPED_PREFIX = bytes(10) + b"\xff\xff"


@dataclass(frozen=True)
class AddressRange:
    """An IPv4 network that is written as IPv6, as in `::ffff:10.0.0.0/104`, counts as IPv4."""

    address_bits: int
    first: int
    free_bits: int

    @classmethod
    def from_text(cls, text: str) -> "AddressRange":
        try:
            written = ipaddress.ip_interface(text)
        except ValueError:
            raise ValueError(
                f'"{text}" is not a network such as "192.168.0.0/16" or "2001:db8::/32", nor one address'
            ) from None
        network = written.network
        if int(written.ip) != int(network.network_address):
            raise ValueError(
                f'"{text}" is not the start of its network; write "{network}", or "{written.ip}" for that address alone'
            )
        return cls(*_range(network.network_address.packed, network.max_prefixlen - network.prefixlen))


def network_test(networks: Iterable[AddressRange]) -> Callable[[str], bool]:
    """The test costs one look-up for each size of network, so a list may hold thousands."""
    starts: dict[tuple[int, int], set[int]] = {}
    for one in networks:
        starts.setdefault((one.address_bits, one.free_bits), set()).add(one.first >> one.free_bits)

    def is_inside(text: str) -> bool:
        if not (found := _range_of(text)):
            return False
        address_bits, first, hidden_bits = found
        for (bits, free_bits), prefixes in starts.items():
            if bits == address_bits and free_bits >= hidden_bits and first >> free_bits in prefixes:
                return True
        return False

    return is_inside


def _range_of(text: str) -> tuple[int, int, int] | None:
    """Returns the addresses that the text may stand for, in the form of a `AddressRange`."""
    hidden_bits = 0
    if text.endswith(("x", "X")) and len(text) <= _LONGEST_ANONYMIZED and (match := _ANONYMIZED.fullmatch(text)):
        separator, groups = match[2][0], len(match[2]) // 2
        text, hidden_bits = match[1] + f"{separator}0" * groups, groups * (8 if separator == "." else 16)
    if not (address := bare_address(text)):
        return None
    return _range(socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address), hidden_bits)


def _range(packed: bytes, free_bits: int) -> tuple[int, int, int]:
    packed = packed.removeprefix(_MAPPED_PREFIX)
    return 8 * len(packed), int.from_bytes(packed), free_bits
