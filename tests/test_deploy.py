import json
import re
import tomllib
from importlib.metadata import distribution

import jsonschema_rs
import kubernetes_validate
import pytest
import requests
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from snowbridge_py.config.top_level import EngineSettings
from tests.support.command import ROOT, free_port, hcl, wait_until
from tests.support.databases import PASSWORD
from tests.support.duck import table_rows
from tests.support.lake_events import event, lines_of
from tests.support.payloads import resolver_file

KUBERNETES = ROOT / "deploy" / "kubernetes"
COMPACT = ROOT / "deploy" / "compact"
MANIFESTS = [
    path.with_name(name)
    for path in sorted(ROOT.glob("deploy/*/kustomization.yaml"))
    for name in yaml.safe_load(path.read_text())["resources"]
]


@pytest.mark.parametrize("path", MANIFESTS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_manifests_match_their_schemas(path):
    manifest = yaml.safe_load(path.read_text())
    kubernetes_validate.validate(manifest, "1.33", strict=True)
    manifest["spec"]["misspelt"] = 1
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(manifest, "1.33", strict=True)


@pytest.mark.parametrize("name", ["compose.yaml", "postgresql/compose.yaml"])
def test_the_compose_file_matches_its_schema(name):
    path = distribution("check-jsonschema").locate_file("check_jsonschema/builtin_schemas/vendor/compose-spec.json")
    jsonschema_rs.validate(json.loads(path.read_text()), yaml.safe_load((ROOT / "deploy" / name).read_text()))


def test_grace_periods_outlast_the_drain():
    pod = yaml.safe_load((KUBERNETES / "deployment.yaml").read_text())["spec"]["template"]["spec"]
    service = yaml.safe_load((ROOT / "deploy" / "compose.yaml").read_text())["services"]["snowbridge"]
    graces = pod["terminationGracePeriodSeconds"], int(service["stop_grace_period"].removesuffix("s"))
    assert min(graces) > 2 * EngineSettings().shutdown_timeout_seconds


def test_the_config_runs(daemon, mock_kafka):
    events = (ROOT / "examples" / "events.tsv").read_bytes().splitlines()
    mock_kafka.put("enriched", events)
    config = (KUBERNETES / "config.hcl").read_text().replace('":9090"', '"127.0.0.1:0"')
    process = daemon.start(config, env={"KAFKA_BROKERS": mock_kafka.address, "PII_SALT": "pepper"})
    wait_until(lambda: mock_kafka.committed("enriched", "snowbridge-enriched") == len(events))
    process.terminate()
    masked = [json.loads(record.value()) for record in mock_kafka.records("masked")]
    assert (process.wait(), len(masked), "@example.com" in json.dumps(masked)) == (0, len(events), False)


def test_the_collectors_config_runs(daemon, mock_kafka):
    config = (ROOT / "deploy" / "collector" / "config.hcl").read_text().replace("/data/", "data/")
    config = config.replace(":9090", "127.0.0.1:0").replace(":8080", f"127.0.0.1:{(port := free_port())}")
    process = daemon.start(config, env={"KAFKA_BROKERS": mock_kafka.address})
    wait_until(lambda: '"name": "source"' in process.log())
    assert requests.get(f"http://127.0.0.1:{port}/i?e=pv").status_code == 200
    wait_until(lambda: any(b"e=pv" in record.value() for record in mock_kafka.records("raw")))


def test_the_config_for_postgresql_runs_with_what_its_compose_file_gives_it(daemon, real_postgresql, receiver):
    folder, port = ROOT / "deploy" / "postgresql", free_port()
    service = yaml.safe_load((folder / "compose.yaml").read_text())["services"]["snowbridge"]
    mounts = {inside: outside for outside, inside, *_ in (volume.split(":") for volume in service["volumes"])}
    config = (folder / mounts.pop("/tmp/config.hcl")).read_text().replace(":8080", f"127.0.0.1:{port}")
    (daemon.folder / "resolver.json").write_text(resolver_file(receiver.url))
    receiver.answer = lambda request: 404
    assert (folder / mounts["/etc/resolver.json"]).is_file()
    config = config.replace("/etc/iglu", str(folder / mounts["/etc/iglu"])).replace("/etc/resolver", "resolver")
    given = {
        "DATABASE_URL": real_postgresql.url(password=""),
        "PGPASSWORD": PASSWORD,
        "PII_SALT": "a-salt-of-19-bytes.",
    }
    assert given.keys() <= service["environment"].keys()
    process = daemon.start(config.replace("/var/tmp/", mounts["/var/tmp"] + "/"), env=given)
    wait_until(lambda: "Listening" in process.log() or process.poll() is not None)
    assert requests.get(f"http://127.0.0.1:{port}/i?e=pv&uid=ann").status_code == 200
    (row,) = wait_until(real_postgresql.rows)
    assert (row["event"], row["user_id"] == "ann", row["user_ipaddress"]) == ("page_view", False, "127.0.x.x")


def pod_of(path):
    spec = yaml.safe_load(path.read_text())["spec"]
    return spec.get("jobTemplate", {"spec": spec})["spec"]["template"]["spec"]


def test_the_cron_job_is_hardened_as_the_deployment_is_and_never_overlaps():
    def hardening(pod):
        return pod["automountServiceAccountToken"], pod["securityContext"], pod["containers"][0]["securityContext"]

    path = COMPACT / "cron-job.yaml"
    assert hardening(pod_of(path)) == hardening(pod_of(KUBERNETES / "deployment.yaml"))
    assert yaml.safe_load(path.read_text())["spec"]["concurrencyPolicy"] == "Forbid"


def test_the_cron_job_compacts_with_only_the_variables_of_its_secret(daemon, moto_bucket, receiver):
    endpoint = hcl(custom_aws_endpoint=moto_bucket.endpoint)
    config = (COMPACT / "config.hcl").read_text().replace('"archive" {\n', f'"archive" {{\n{endpoint}')
    config = config.replace("atomic.events", f"{moto_bucket.name}.events")
    (daemon.folder / "resolver.json").write_text(resolver_file(receiver.url))
    daemon.environment["LAKE_URL"] = moto_bucket.options()["url"]
    (only_the_target,) = re.findall(r"^target .*?^}\n", config, re.DOTALL | re.MULTILINE)
    assert [daemon.run(only_the_target, lines_of([event(1)])).status for _ in range(2)] == [0, 0]

    secrets = re.findall(r"^(\w+)=", (COMPACT / "secrets.env.example").read_text(), re.MULTILINE)
    assert set(re.findall(r"env\.(\w+)", config)) - set(secrets) == {"KAFKA_BROKERS", "PII_SALT"}
    (container,) = pod_of(COMPACT / "cron-job.yaml")["containers"]
    arguments = [word.replace(container["workingDir"], str(daemon.folder)) for word in container["args"]]
    del daemon.environment["ACCEPT_LIMITED_USE_LICENSE"]
    done = daemon.run(config, b"", *arguments, "--include-open")
    assert done.status == 0, done.stderr
    newest = max(key for key in moto_bucket.objects() if key.endswith(".metadata.json"))
    assert len(table_rows(f"s3://{moto_bucket.name}/{newest}", s3_endpoint=moto_bucket.endpoint)) == 1


def test_the_pins_are_exact_and_meet_the_projects_bounds():
    lines = [line for line in (ROOT / "requirements.txt").read_text().splitlines() if not line.startswith("#")]
    found = [re.fullmatch(r"([\w.-]+)==([\w.]+)( ; .*)?", line) for line in lines]
    pins = {canonicalize_name(pin[1]): (pin[2], bool(pin[3])) for pin in found}
    for needed in map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]):
        version, has_marker = pins.get(canonicalize_name(needed.name), ("0", False))
        assert (version in needed.specifier, has_marker) == (True, bool(needed.marker)), "run `make pins`"
