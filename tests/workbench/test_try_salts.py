import base64
import json

import pytest

from tests.support.command import chain, step
from tests.support.events import line
from tests.support.payloads import post, put_enrichment, put_schema


@pytest.mark.parametrize("plugin", ["opensnowcat", "scrub", "enrich"])
@pytest.mark.parametrize(
    ("salt", "said"), [("zq" + "x" * 13, "A salt of under 16 bytes in step 1"), ("zq" + "é" * 7, None), ("", "No salt")]
)
@pytest.mark.slow
def test_try_points_out_a_short_salt_without_showing_it(daemon, plugin, salt, said):
    put_schema(daemon.folder / "iglu", "a/b", {})
    strategy = {"pseudonymize": {"hashFunction": "SHA-256", "salt": salt}}
    parameters = {"pii": [{"pojo": {"field": "user_id"}}], "strategy": strategy}
    put_enrichment(daemon.folder / "more", "pii_enrichment_config", parameters)
    options = {
        "opensnowcat": {"filters": {"transform": {"salt": salt, "fields": {"user_id": {"strategy": "hash"}}}}},
        "scrub": {"salt": salt, "detect": {"email": "hash"}},
        "enrich": {"schemas_path": "iglu", "enrichments_path": "more"},
    }
    config, sample = chain(step(plugin, **options[plugin])), post({}) if plugin == "enrich" else line(user_id="u")
    text = daemon.run(config, base64.b64encode(sample), "try", "--base64", "-").stdout.decode()
    assert (said in text if said else "salt" not in text, "zq" in text) == (True, False)
    report = json.loads(daemon.run(config, base64.b64encode(sample), "try", "--base64", "--json", "-").stdout)
    assert report["short_salts"] == ([{"step": 1, "is_empty": not salt}] if said else [])
