import hashlib
import json

from tests.support.command import chain
from tests.support.enrichments import REFERRERS, enrich_steps, put_mmdb, run_enrich
from tests.support.payloads import post, put_enrichment


def test_version_1_of_the_enrichments_that_have_a_second(daemon, folder):
    put_enrichment(folder, "referer_parser", {"internalDomains": ["shop.test"]}, version="1-0-0")
    hashing = {"pii": [{"pojo": {"field": "user_id"}}], "strategy": {"pseudonymize": {"hashFunction": "SHA-1"}}}
    put_enrichment(folder, "pii_enrichment_config", hashing, version="1-0-0")
    names = {"geo": "GeoLiteCity.dat", "organization": "GeoIPOrg.dat", "netspeed": "GeoIPNetSpeed.dat"}
    places = {kind: {"uri": str(folder), "database": name} for kind, name in names.items()}
    put_enrichment(folder, "ip_lookups", places, version="1-0-0")

    def refusal(**options):
        return daemon.run(chain(enrich_steps(daemon.folder, **options)), b"", "validate").stderr

    assert "name your copy in referers_path" in refusal()
    (folder / "referers-latest.json").write_text(json.dumps(REFERRERS))
    options = {"referers_path": "enrichments/referers-latest.json"}
    assert "retired GeoLiteCity.dat, so GeoLite2-City.mmdb is read in its place; cannot read" in refusal(**options)
    record = {"country": {"iso_code": "GB"}, "organization": "Shop", "connection_type": "Cellular"}
    for name in ("GeoLite2-City", "GeoIP2-ISP", "GeoIP2-Connection-Type"):
        put_mmdb(folder / f"{name}.mmdb", {"192.0.2.0/24": record})

    (event,) = run_enrich(daemon, post({"uid": "ann", "refr": "https://search.example.org/?q=hat"}), **options).events
    assert [event[name] for name in ("geo_country", "ip_organization", "ip_netspeed")] == ["GB", "Shop", "Cellular"]
    assert (event["refr_term"], event["user_id"]) == ("hat", hashlib.sha1(b"ann").hexdigest())
