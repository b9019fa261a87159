import ipaddress
import random
import re

import pytest

from snowbridge_py.snowplow.masking import anonymize_ip
from snowbridge_py.transforms.opensnowcat.networks import AddressRange, network_test
from tests.support.command import DATA_ONLY, ROOT, chain, step
from tests.support.events import entity, line, wrap

BOTH_PATHS = pytest.mark.parametrize("env", [{}, {"SNOWBRIDGE_PY_ACCELERATOR": "off"}], ids=["native", "python"])


def dropping(rules):
    return step("opensnowcat", filters={"drop": rules})


def user(**data):
    return line(contexts=[entity("com.acme/user", data)])


def assert_drops(daemon, env, rules, dropped, kept):
    done = daemon.transform(dropping(rules), dropped + kept, env=env)
    assert (done.lines, done.totals["filtered"]) == (kept, len(dropped))


@BOTH_PATHS
def test_networks(daemon, env):
    networks = ["192.168.0.0/16", "10.1.2.0/24", "127.0.0.1", "2001:db8::/32", "::ffff:172.16.0.0/108"]
    inside = ["192.168.0.0", "192.168.255.255", "127.0.0.1", "172.31.0.1", "2001:DB8::1", "2001:db8::1%eth0"]
    inside += ["::ffff:192.168.0.1", "::ffff:c0a8:1", "192.168.0.1:443", "[2001:db8::1]:443", " 10.1.2.3"]
    inside += ["192.168.x.x", "10.1.2.x", "::ffff:192.168.x.x", "2001:db8:0:x:x:x:x:x"]
    outside = ["73.192.168.40", "192.169.0.0", "127.0.0.10", "172.32.0.1", "2001:db9::1", "::c0a8:1", "", "unknown"]
    outside += ["10.1.x.x", "192.x.x.x", "x.x.x.x", "192.168.x", "192.168.0.1, 8.8.8.8", "192.168.0.256", "192.168.0.é"]
    dropped, kept = ([line(app_id="a", user_ipaddress=one) for one in some] for some in (inside, outside))
    rules = {"user_ipaddress": {"networks": networks}, "com.acme.user.ip": {"networks": "10.0.0.0/8"}}
    assert_drops(
        daemon, env, rules, [*dropped, user(ip=["a", "10.0.0.1"])], [*kept, user(ip=["10.0.0.1\0", 167772161])]
    )


@BOTH_PATHS
def test_equals_regex_and_several_tests_in_one_rule(daemon, env):
    rules = {
        "app_id": {"equals": ["qa", "é"], "contains": ["TEST"], "regex": ["^dev-", r"^\pL\d$"]},
        "user_id": {"equals": "7"},
        "com.acme.user.a": {"equals": [True, 12], "regex": r"(?i)@acme\.com$"},
    }
    dropped = [*(line(app_id=one) for one in ("qa", "é", "a-test", "dev-shop", "ж1")), line(user_id="7")]
    dropped += [user(a=True), user(a=12), user(a={"b": ["x", "Ann@ACME.com"]})]
    kept = [*(line(app_id=one) for one in ("QA", "aqaba", "qa ", "DEV-shop", "my-dev-shop")), line(user_id="77")]
    kept += [user(a=False), user(a=120), user(a=None), user(a="ann@acme.com.au"), user(a="ann@acme.com\n")]
    assert_drops(daemon, env, rules, dropped, kept)


def test_a_typed_column_equals_its_text_or_its_json(daemon):
    rules = {"br_cookies": {"equals": ["false"]}, "se_value": {"equals": ["1.50"]}, "txn_id": {"regex": "^7$"}}
    dropped = [line(br_cookies="0"), line(se_value="1.50"), line(txn_id="7")]
    assert_drops(daemon, {}, rules, dropped, [line(br_cookies="1"), line(se_value="11.50"), line(txn_id="70")])


@BOTH_PATHS
@pytest.mark.parametrize("test", ["equals", "regex"])
def test_both_paths_see_a_number_as_it_is_written(daemon, env, test):
    def with_number(text):
        return line(contexts=wrap([entity("com.acme/user", {"a": 0})]).replace(":0", f":{text}"))

    listed = ["1.50", "1E3", "1e-07", "-0.0", "9007199254740993", "1" + "0" * 30]
    others = ["1.5", "1000", "1e3", "1e-7", "0", "0.0", "9007199254740992", "1e30"]
    rule = {test: listed if test == "equals" else [f"^{re.escape(one)}$" for one in listed]}
    assert_drops(daemon, env, {"com.acme.user.a": rule}, *(list(map(with_number, one)) for one in (listed, others)))


def test_networks_agree_with_the_standard_library():
    rng, matches = random.Random(1), 0
    for _ in range(3000):
        bits, kind, group_bits = rng.choice([(32, ipaddress.IPv4Address, 8), (128, ipaddress.IPv6Address, 16)])
        address = kind(rng.getrandbits(bits))
        near = [kind(int(address) ^ rng.getrandbits(rng.randint(0, bits))) for _ in range(2)]
        networks = [ipaddress.ip_network((one, rng.randint(0, bits)), strict=False) for one in near]
        hidden = rng.choice([0, 0, 1, 2, 3])
        possible = ipaddress.ip_network((address, bits - hidden * group_bits), strict=False)
        is_inside = network_test(AddressRange.from_text(str(one)) for one in networks)
        matches += (expected := any(map(possible.subnet_of, networks)))
        assert is_inside(anonymize_ip(str(address), hidden, hidden)) == expected, (address, hidden, networks)
    assert 500 < matches < 2500


def test_a_network_holds_only_its_own_kind_of_address():
    tests = [network_test([AddressRange.from_text(one)]) for one in ("0.0.0.0/0", "::/0")]
    assert [[test(one) for one in ("0.0.0.1", "::ffff:0.0.0.1", "::1")] for test in tests] == [
        [True, True, False],
        [False, False, True],
    ]


def test_mistakes(daemon):
    mistakes = [
        ("user_ipaddress", {"networks": ["192.168."]}, '"192.168." is not a network such as "192.168.0.0/16"'),
        ("page_url", {"networks": ["192.168.1.5/16"]}, 'write "192.168.0.0/16", or "192.168.1.5" for that address'),
        ("txn_id", {"networks": ["10.0.0.0/8"]}, "txn_id is not a text column, so networks would never match"),
        ("app_id", {"equals": [""]}, "an empty field never matches"),
        ("useragent", {"regex": "bot|"}, 'the regex "bot|" is found in any value'),
        ("se_label", {"regex": ["^a*"]}, 'the regex "^a*" is found in any value'),
        ("se_action", {"regex": "(?<!cu)bot"}, "invalid regular expression (RE2 syntax)"),
        ("user_id", {}, "needs at least one text in contains, equals, regex or networks"),
        ("platform", {"equal": ["a"]}, 'did you mean "equals"?'),
    ]
    done = daemon.run(chain(dropping({name: rule for name, rule, _ in mistakes})), b"", "validate")
    assert (done.status, [text for _, _, text in mistakes if text not in done.stderr]) == (1, [])


def test_the_examples_of_the_manual_keep_an_address_that_only_looks_internal(daemon):
    first, second = re.findall(r"```hcl\n(.*?)```", (ROOT / "docs" / "opensnowcat.md").read_text(), re.S)[:2]
    events = [line(app_id=one, user_ipaddress=one) for one in ("192.168.40.1", "73.192.168.40")]
    done = daemon.run(first + DATA_ONLY, b"\n".join(events), env={"PII_SALT": "sixteen bytes or more"})
    assert [one["user_ipaddress"] for one in done.objects] == ["73.192.x.x"]
    events += [line(app_id="qa"), user(email="Ann@Acme.com")]
    assert daemon.run(second + DATA_ONLY, b"\n".join(events)).lines == [events[1]]
