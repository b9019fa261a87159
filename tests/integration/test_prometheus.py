"""The shipped alert rules and dashboard, judged by Prometheus's own programs."""

import json
import math
import re
import subprocess

import pytest
import requests
import yaml

from tests.support.command import DATA_ONLY, FAILURE_FILE, ROOT, block, chain, free_port, hcl, use, wait_until
from tests.support.tools import listening

pytestmark = pytest.mark.integration

FOLDER = ROOT / "deploy" / "monitoring"
RULES = {rule["alert"]: rule for rule in yaml.safe_load((FOLDER / "alerts.yaml").read_text())["groups"][0]["rules"]}
# Each series has a value for each of 100 minutes, in promtool's notation.
HEALTHY = {
    "up{}": "1x100",
    "snowbridge_info{}": "1x100",
    'snowbridge_state{state="stuck"}': "0x100",
    'snowbridge_route_stuck{route="a"}': "0x100",
    "snowbridge_messages_read_total{}": "0+10000x100",
    'snowbridge_failures_total{cause="old"}': "50+50x100",
    # Two replicas have an old cause, which has reached ten only in their sum.
    'snowbridge_failures_total{cause="rare",pod="1"}': "6x100",
    'snowbridge_failures_total{cause="rare",pod="2"}': "6x100",
    "snowbridge_source_lag_seconds{}": "600x100",
    'snowbridge_kafka_offset_lag{topic="t"}': "90000-100x100",
    'snowbridge_buffer_oldest_age_seconds{route="a"}': "5x100",
    'snowbridge_buffer_bytes{route="a"}': "70x100",
    'snowbridge_buffer_max_bytes{route="a"}': "100x100",
    'snowbridge_buffer_damaged_rows_total{route="a"}': "2x100",
    'snowbridge_collector_requests_total{status="200"}': "0+1000x100",
    'snowbridge_collector_requests_total{status="503"}': "0+5x100",
    'snowbridge_collector_request_seconds_bucket{le="1.0"}': "0+995x100",
    'snowbridge_collector_request_seconds_bucket{le="5.0"}': "0+1000x100",
    'snowbridge_collector_request_seconds_bucket{le="+Inf"}': "0+1000x100",
    "snowbridge_workers_replaced_total{}": "0x90 1x10",
    "snowbridge_config_is_stale{}": "0x95 1x5",
}
INCIDENTS = [
    ("SnowbridgeGone", {"up{}": "1x80 0x20", "snowbridge_info{}": "1x80 stale"}),
    ("SnowbridgeStuck", {'snowbridge_state{state="stuck"}': "1x100", 'snowbridge_route_stuck{route="a"}': "1x100"}),
    ("SnowbridgeRouteWaits", {'snowbridge_route_stuck{route="a"}': "1x100"}),
    ("SnowbridgeFailures", {'snowbridge_failures_total{cause="old"}': "50+200x100"}),
    ("SnowbridgeNewCause", {'snowbridge_failures_total{cause="new"}': "_x80 208x20"}),
    ("SnowbridgeBehind", {"snowbridge_source_lag_seconds{}": "0+60x100"}),
    ("SnowbridgeBehind", {'snowbridge_buffer_oldest_age_seconds{route="a"}': "0+60x100"}),
    ("SnowbridgeKafkaLagGrows", {'snowbridge_kafka_offset_lag{topic="t"}': "0+1000x100"}),
    ("SnowbridgeBufferFills", {'snowbridge_buffer_bytes{route="a"}': "0+1x100"}),
    ("SnowbridgeBufferDamaged", {'snowbridge_buffer_damaged_rows_total{route="a"}': "0x90 1x10"}),
    # The daemon found the damage before the first scrape.
    ("SnowbridgeBufferDamaged", {'snowbridge_buffer_damaged_rows_total{route="b"}': "_x90 1x10"}),
    ("SnowbridgeCollectorRefuses", {'snowbridge_collector_requests_total{status="503"}': "0+20x100"}),
    ("SnowbridgeCollectorSlow", {'snowbridge_collector_request_seconds_bucket{le="1.0"}': "0+900x100"}),
    ("SnowbridgeWorkersDie", {"snowbridge_workers_replaced_total{}": "0+1x100"}),
    ("SnowbridgeConfigStale", {"snowbridge_config_is_stale{}": "0x80 1x20"}),
]


def case(alert, changes):
    """In the last minute, that alert fires and no other does."""
    series = [
        {"series": name.replace("{", '{job="j",instance="i",'), "values": values}
        for name, values in (HEALTHY | changes).items()
    ]
    firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
    check = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "100m", "exp_samples": firing}
    return {"interval": "1m", "input_series": series, "promql_expr_test": [check]}


def test_each_alert_fires_for_its_incident_alone(tmp_path):
    assert {alert for alert, _ in INCIDENTS} == RULES.keys()
    cases = [case(None, {}), *(case(*incident) for incident in INCIDENTS)]
    (tmp_path / "cases.yaml").write_text(yaml.safe_dump({"rule_files": [str(FOLDER / "alerts.yaml")], "tests": cases}))
    done = subprocess.run(["promtool", "test", "rules", tmp_path / "cases.yaml"], capture_output=True, text=True)
    assert (done.returncode, "SUCCESS" in done.stdout) == (0, True), done.stdout + done.stderr


def test_each_alert_has_its_section_in_the_runbook():
    assert re.findall(r"^## (.*)", (ROOT / "docs" / "runbook.md").read_text(), re.MULTILINE) == list(RULES)
    assert all(rule["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}" for name, rule in RULES.items())


def test_each_query_of_the_dashboard_and_each_metric_of_the_alerts_has_data(daemon, mock_kafka, receiver, tmp_path):
    def probes(port):
        return f'monitoring {{\n server {{ address = "127.0.0.1:{port}" }}\n}}\n'

    def has_data(query):
        requests.get(f"http://127.0.0.1:{collector}/i?e=pv")
        answer = requests.get(f"http://127.0.0.1:{prometheus}/api/v1/query", {"query": query})
        assert answer.status_code != 400, answer.text
        return answer.ok and any(math.isfinite(float(one["value"][1])) for one in answer.json()["data"]["result"])

    collector, prometheus, *ports = (free_port() for _ in range(4))
    receiver.answer = lambda request: 200 if len(receiver.requests) > 1 else 503
    source, topic = block("source", "collector", hcl(url=f"127.0.0.1:{collector}")), mock_kafka.new_topic()
    target = block("target", "http", hcl(url=receiver.url, raw_body=True))
    first = daemon.start(probes(ports[0]) + source + 'buffer { path = "spool" }\n' + target)
    wait_until(lambda: "name=source port=" in first.log())
    mock_kafka.put(topic, [b"no event"])
    daemon.start(
        probes(ports[1]) + mock_kafka.source(topic) + chain(use("spEnrichedToJson")) + DATA_ONLY + FAILURE_FILE
    )

    job = {"job_name": "j", "scrape_interval": "1s", "static_configs": [{"targets": [f"127.0.0.1:{p}" for p in ports]}]}
    (tmp_path / "prometheus.yaml").write_text(yaml.safe_dump({"scrape_configs": [job]}))
    options = {
        "config.file": tmp_path / "prometheus.yaml",
        "storage.tsdb.path": tmp_path / "series",
        "web.listen-address": f"127.0.0.1:{prometheus}",
    }
    panels = json.loads((FOLDER / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    queries = [query.replace("$job", "j").replace("$__rate_interval", "1m") for query in queries]
    with listening(["prometheus", *(f"--{name}={value}" for name, value in options.items())], prometheus):
        for query in [*queries, *(series for series in HEALTHY if not re.search("route|topic|cause", series))]:
            wait_until(lambda query=query: has_data(query))
        for metric in set(re.findall(r"snowbridge_\w+", (FOLDER / "alerts.yaml").read_text())):
            assert has_data(metric), metric
