import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py.snowplow.masking import anonymize_ip


@pytest.mark.parametrize(
    ("address", "octets", "segments", "expected"),
    [
        ("203.0.113.77", 2, 4, "203.0.x.x"),
        ("203.0.113.77", 4, 4, "x.x.x.x"),
        ("203.0.113.77", 0, 4, "203.0.113.77"),
        ("203.0.113.x", 2, 4, "203.0.x.x"),
        ("2001:DB8::0a:1", 2, 3, "2001:db8:0:0:0:x:x:x"),
        ("2001:DB8::0a:1", 2, 0, "2001:DB8::0a:1"),
        ("2001:db8:0:0:0:x:x:x", 2, 4, "2001:db8:0:0:x:x:x:x"),
        ("::ffff:203.0.113.77", 2, 0, "::ffff:203.0.x.x"),
        ("::ffff:cb00:714d", 2, 0, "::ffff:203.0.x.x"),
        *[
            (other, 1, 1, "x.x.x.x")
            for other in ["203.0.113.77:443", "203.0.113.77, 192.0.2.1", "[::1]:80", "fe80::1%eth0", "1.2.3.256", "é\0"]
        ],
    ],
)
def test_anonymize_ip(address, octets, segments, expected):
    assert anonymize_ip(address, octets, segments) == expected


@given(st.ip_addresses(v=6).filter(lambda address: not address.ipv4_mapped), st.integers(1, 8))
def test_only_the_leading_groups_survive(address, segments):
    masked = anonymize_ip(str(address), 2, segments)
    assert ipaddress.ip_address(masked.replace("x", "0")) == type(address)(
        int(address) >> 16 * segments << 16 * segments
    )
    assert anonymize_ip(masked, 2, segments) == masked
