"""Every `hcl` example in the docs must load, and every `console` example must run and print what it shows."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from docs.write_destinations import with_tables
from snowbridge_py.plan.loading import load_config
from tests.support.command import ROOT, free_port, wait_until

ENVIRONMENT = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "ACCEPT_LIMITED_USE_LICENSE": "yes"}
DATABASE = {"DATABASE_URL": "postgresql://loader@127.0.0.1/shop"}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(language):
    found = [(page, text) for page in PAGES for text in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)]
    return [pytest.param(text, id=f"{page.stem}-{number}") for number, (page, text) in enumerate(found)]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copy(ROOT / "config.hcl.example", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("text", examples("hcl"))
def test_config_examples(checkout, text):
    (checkout / "config.hcl").write_text(text)
    variables = dict.fromkeys(re.findall(r"env\.(\w+)", text), "a-value-of-19-bytes")
    assert load_config("config.hcl", variables | DATABASE).warnings == []


@pytest.mark.parametrize("text", examples("console"))
def test_console_examples(checkout, text):
    commands = [line[2:] for line in text.splitlines() if line.startswith("$ ")]
    script = "\n".join(re.sub(r"(.*?) +# exits 1$", r"\1 && exit 9 || test $? = 1", line) for line in commands)
    done = subprocess.run(["bash", "-ec", script], env=ENVIRONMENT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    for shown in (line for line in text.splitlines() if not line.startswith("$ ")):
        assert shown in done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / path if path else page
        titles = re.findall(r"#+ (.*)", linked.read_text()) if anchor else []
        assert linked.exists()
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/collector/*.hcl")), ids=lambda path: path.name)
def test_the_collector_examples_load(checkout, path):
    assert load_config(str(path), {"PII_SALT": "pepper"} | DATABASE).warnings == []


@contextlib.contextmanager
def after_the_first_request(page, example):
    """Runs a page's first two scripts: a daemon, and a request to it. Yields the daemon and the other scripts."""
    address, example = f"127.0.0.1:{free_port()}", Path("examples", "collector", example)
    example.write_text(example.read_text().replace("localhost:8080", address))
    serve, send, *others = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(["bash", "-c", serve], env=ENVIRONMENT, **pipes) as daemon:
        try:
            assert any(b"Listening" in line for line in daemon.stderr)
            subprocess.run(["bash", "-c", send.replace("localhost:8080", address)], env=ENVIRONMENT, check=True)
            yield daemon, others
        finally:
            daemon.send_signal(signal.SIGINT)


def test_the_parquet_page_answers_its_query(checkout):
    with after_the_first_request("parquet.md", "lake.hcl") as (_, (query,)):
        wait_until(lambda: list(checkout.glob("lake/date=*/*.parquet")))
        printed = subprocess.check_output(["bash", "-c", query], env=ENVIRONMENT, text=True)
    assert re.fullmatch(r"\[\('/shoes', '[0-9a-f]{64}'\)\]\n", printed)


def test_the_postgresql_page_counts_its_sessions(checkout, real_postgresql, monkeypatch):
    monkeypatch.setitem(ENVIRONMENT, "DATABASE_URL", real_postgresql.url())
    with after_the_first_request("postgresql.md", "postgresql.hcl") as (_, (query,)):
        wait_until(lambda: len(real_postgresql.rows()) == 3)
        printed = subprocess.check_output(["bash", "-c", query], env=ENVIRONMENT, text=True)
    assert re.fullmatch(r"day,sessions,page_views\n[\d/-]{10},2,3\n", printed)


def test_the_collector_page_produces_an_event(checkout):
    with after_the_first_request("enrich.md", "offline.hcl") as (daemon, _):
        event = json.loads(daemon.stdout.readline())
    assert (event["event"], event["mkt_source"], event["user_ipaddress"]) == ("page_view", "news", "127.0.x.x")
    assert len(event["contexts_com_acme_user_1"][0]["email"]) == 64


def test_the_plugin_on_its_page_is_the_example():
    shown = re.findall(r"```(?:toml|python)\n(.*?)```", (ROOT / "docs" / "plugins.md").read_text(), re.S)
    files = [path.read_text() for pattern in ("*.py", "*.toml") for path in (ROOT / "examples/plugin").rglob(pattern)]
    assert len(shown) >= 2
    assert all(any(text in whole for whole in files) for text in shown)


def test_the_vendors_page_has_the_current_fields_and_the_example_plugin():
    page = (ROOT / "docs" / "destinations.md").read_text()
    assert with_tables(page) == page, "run `make docs`"
    assert page.count("| field | default |") == 5
    toml, python = re.findall(r"```(?:toml|python)\n(.*?)```", page, re.S)
    assert toml in (ROOT / "examples/vendor_plugin/pyproject.toml").read_text()
    assert python == (ROOT / "examples/vendor_plugin/acme_vendor.py").read_text()


def test_the_option_reference_is_current():
    written = subprocess.check_output([sys.executable, "-m", "docs.write_options"], cwd=ROOT, text=True)
    assert (ROOT / "docs" / "options.md").read_text() == written, "run `make docs`"
