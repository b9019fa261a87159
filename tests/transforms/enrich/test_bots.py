import base64

import pytest

from tests.support.command import ROOT, chain
from tests.support.enrichments import derived, enrich_steps, put_iab, put_mmdb, run_enrich
from tests.support.events import entity, wrap
from tests.support.payloads import SP, payload, post, put_enrichment, put_schema

BROWSER = ("BROWSER", "PASSED_ALL", "NONE")
NOT_A_BROWSER = ("SPIDER_OR_ROBOT", "FAILED_UA_INCLUDE", "UNKNOWN")
LISTED_ADDRESS = ("SPIDER_OR_ROBOT", "FAILED_IP_EXCLUDE", "UNKNOWN")
FIREFOX = "Mozilla/5.0 Firefox/132.0"


def test_iab(daemon, folder):
    put_iab(folder, includeUseragents=["Our-Monitor"], excludeUseragents=["scraper"])
    cases = [
        ({"ua": "our-monitor scraper", "ip": "198.51.100.3"}, BROWSER),
        ({"ua": f"{FIREFOX} SCRAPER"}, ("SPIDER_OR_ROBOT", "FAILED_UA_EXCLUDE", "UNKNOWN")),
        ({"ua": FIREFOX, "ip": "198.51.100.3"}, LISTED_ADDRESS),
        ({"ua": FIREFOX, "ip": "::ffff:198.51.100.3"}, LISTED_ADDRESS),
        ({"ip": "2001:DB8:0::7"}, LISTED_ADDRESS),
        ({"ip": "198.51.101.3"}, BROWSER),
        ({"ua": "OldBrowser/1"}, NOT_A_BROWSER),
        ({"ua": "x Mozilla/5.0"}, NOT_A_BROWSER),
        ({"ua": "once-fine"}, BROWSER),
        ({"ua": "once-fine", "ttm": "1767398400000"}, NOT_A_BROWSER),
        ({"ua": "Mozilla/5.0 (ShopBot)"}, ("ACTIVE_SPIDER_OR_ROBOT", "FAILED_UA_EXCLUDE", "PAGE_AND_AD_IMPRESSIONS")),
        ({"ua": "Mozilla/5.0 (ShopBotanist)"}, BROWSER),
        ({"ua": "Mozilla/5.0 RetiredCrawler"}, ("INACTIVE_SPIDER_OR_ROBOT", "FAILED_UA_EXCLUDE", "PAGE_IMPRESSIONS")),
        (
            {"ua": "Mozilla/5.0 RetiredCrawler", "ttm": "0"},
            ("ACTIVE_SPIDER_OR_ROBOT", "FAILED_UA_EXCLUDE", "PAGE_IMPRESSIONS"),
        ),
        ({"ua": "Mozilla/5.0 CAFÉ|BOT"}, ("ACTIVE_SPIDER_OR_ROBOT", "FAILED_UA_EXCLUDE", "AD_IMPRESSIONS")),
        ({"ua": " "}, None),
    ]
    events = run_enrich(daemon, post(*(item for item, _ in cases), ip_address="unknown")).events
    for event, (item, expected) in zip(events, cases, strict=True):
        found = derived(event, "spiders_and_robots")
        assert (found and tuple(found.values())) == (expected and (expected != BROWSER, *expected)), item


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("ip_exclude_current_cidr.txt", b"\n10.0.0.0/33", "line 2 is neither an address nor a CIDR block"),
        ("exclude_current.txt", b"bot|1||0|7", "the fifth field of line 1"),
        ("include_current.txt", "mozilla|1|1".encode("utf-16"), "in ISO-8859-1"),
        ("include_current.txt", b"# an export that failed", "every visitor would count as a robot"),
    ],
)
def test_a_bad_line_stops_the_start(daemon, folder, name, content, said):
    put_iab(folder)
    (folder / name).write_bytes(content)
    assert said in daemon.run(chain(enrich_steps(daemon.folder)), b"", "validate").stderr


@pytest.mark.parametrize("row", [' 64502 ,"Cloud, Inc."', '"64502";Cloud'])
def test_asn_lookups_and_bot_detection(daemon, folder, row):
    networks = {f"192.0.{at}.0/24": {"autonomous_system_number": 64500 + at} for at in range(3)}
    put_enrichment(folder, "ip_lookups", {"asn": put_mmdb(folder / "GeoLite2-ASN.mmdb", networks)})
    (folder / "asns.csv").write_text(f'ASN,Entity\r\n\r\n1,"Open\r\n{row}\r\n')
    listed = {"botAsns": [{"asn": 64500}], "botAsnsFile": {"uri": "enrichments", "database": "asns.csv"}}
    put_enrichment(folder, "asn_lookups", listed | {"bypassPlatforms": ["srv"]})
    put_iab(folder)
    switches = dict.fromkeys(["useIab", "useYauaa", "useAsnLookups", "useClientSideDetection"], True)
    put_enrichment(folder, "bot_detection_enrichment_config", switches, version="1-0-1")
    put_schema(daemon.folder / "iglu", f"{SP}/client_side_bot_detection", {})
    says_so = wrap([entity(f"{SP}/client_side_bot_detection", {"bot": True})])
    items = [
        {"ip": "192.0.0.1"},
        {"ip": "192.0.1.1"},
        {"ip": "192.0.0.1", "p": "srv"},
        {"ip": "192.0.2.1", "ua": "curl", "co": says_so},
    ]

    done = run_enrich(daemon, post(*items, user_agent=FIREFOX))
    assert [derived(event, "asn") for event in done.events] == [
        {"number": 64500, "likelyBot": True},
        {"number": 64501, "likelyBot": False},
        {"number": 64500},
        {"number": 64502, "likelyBot": True},
    ]
    fired = [["asnLookups"], [], [], ["clientSideDetection", "iab", "asnLookups"]]
    assert [derived(event, "bot_detection") for event in done.events] == [
        {"bot": bool(one), "indicators": one} for one in fired
    ]
    assert "Bot detection never finds yauaa" in done.stderr


def test_an_asn_with_a_thousands_separator_is_not_cut_short(daemon, folder):
    put_enrichment(folder, "asn_lookups", {"botAsnsFile": {"uri": "enrichments", "database": "asns.csv"}})
    (folder / "asns.csv").write_text('ASN,Entity\n"64,502",Cloud\n')
    done = daemon.run(chain(enrich_steps(daemon.folder)))
    assert done.status == 1
    assert "the first cell of line 2 is not a number in plain digits" in done.stderr


def test_the_example_drops_robots(daemon, folder):
    put_iab(folder)
    script = base64.b64encode((ROOT / "examples" / "scripts" / "drop_robots.js").read_bytes()).decode()
    put_enrichment(folder, "javascript_script_config", {"script": script})
    nobody = payload(querystring="e=pv&aid=none", ip_address="unknown")
    done = run_enrich(daemon, post({"ua": "Mozilla/5.0 ShopBot"}, {"ua": FIREFOX, "aid": "person"}), nobody)
    assert ([event["app_id"] for event in done.events], done.totals["filtered"]) == (["person", "none"], 1)
