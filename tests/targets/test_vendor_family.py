"""What the vendors' targets share, through the real command."""

import json
import shutil
import tomllib

from prometheus_client.parser import text_string_to_metric_families

from tests.support.command import FAILURE_FILE, QUICK_RETRIES, ROOT, block, hcl, wait_until
from tests.support.reporters import probe
from tests.support.vendors import VENDORS
from tests.support.vendors.events import described, failed_ids, ids, page_view, page_views

SERVER = 'monitoring {\n server { address = "127.0.0.1:0" }\n}\n'


def samples(process, name):
    families = text_string_to_metric_families(probe(process, "/metrics")[1] + "\n")
    return [one for family in families for one in family.samples if one.name == f"snowbridge_{name}"]


def test_values_that_are_cut_or_left_out_count_once_however_often_they_are_sent(daemon):
    events = [
        page_view(1, page_title="t" * 256, user_ipaddress="198.51.x.x"),
        page_view(2, page_title="t" * 300, user_id="[REDACTED]"),
        described(3, "com.acme/click", {"ann@example.com": "x" * 256}),
        page_view(4),
    ]
    with VENDORS["mixpanel"]() as mock:
        mock.answer_first(503, 503)
        process = daemon.start(SERVER + mock.target_block() + QUICK_RETRIES + FAILURE_FILE)
        process.stdin.write(b"".join(one + b"\n" for one in events))
        process.stdin.flush()
        wait_until(lambda: len(mock.stored) == 4 and samples(process, "messages_acknowledged_total")[0].value == 4)
        counted = samples(process, "route_values_changed_total")
    assert {(one.labels["route"], one.labels["field"], one.labels["change"]): one.value for one in counted} == {
        ("default", "properties.page_title", "cut"): 2,
        ("default", "properties.*", "cut"): 1,
        ("default", "properties.ip", "left_out"): 1,
        ("default", "properties.$user_id", "left_out"): 1,
    }


def test_the_example_plugin_adds_a_vendor(daemon, receiver):
    site = shutil.copytree(ROOT / "examples" / "vendor_plugin", daemon.folder / "site")
    (installed := site / "acme-1.0.dist-info").mkdir()
    ((group, points),) = tomllib.loads((site / "pyproject.toml").read_text())["project"]["entry-points"].items()
    (installed / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text(f"[{group}]\nacme = {points['acme']}\n")
    stored = []

    def answer(request):
        events = json.loads(request.body)["events"]
        stored.extend(event for event in events if event["user"]["id"] != "eve")
        reason = f"not for {request.headers['Authorization']}"
        rejected = [{"index": at, "reason": reason} for at, event in enumerate(events) if event["user"]["id"] == "eve"]
        return 200, json.dumps({"rejected": rejected}).encode()

    receiver.answer = answer
    options = hcl(url=receiver.url, api_key="s3cret", fields={"user.language": ".br_lang"})
    lines = [*page_views(150), page_view(150, user_id="eve"), page_view(151, geo_country="DE", br_lang="de")]
    done = daemon.run(block("target", "acme", options) + FAILURE_FILE, b"\n".join(lines), env={"PYTHONPATH": str(site)})
    assert (done.status, len(stored), failed_ids(done)) == (0, 151, ids([150]))
    assert {"id": "ann", "country": "DE", "language": "de"} in [event["user"] for event in stored]
    assert "not for Bearer <hidden>" in json.dumps(done.failures)
    assert {request.path for request in receiver.requests} == {"/v1/events"}
