"""Data files that change or vanish under a running daemon."""

import shutil

import psutil
import pytest

from tests.support.command import read_lines, wait_until
from tests.support.enrichments import put_mmdb, send_payloads, start_enrich
from tests.support.events import columns_of
from tests.support.payloads import post, put_enrichment, put_schema

pytestmark = pytest.mark.slow

FROM_GB = post({"ip": "192.0.2.7"})


@pytest.fixture
def database(daemon):
    put_schema(daemon.folder / "iglu", "com.shop/item", {})
    put_mmdb(path := daemon.folder / "geo.mmdb", {"192.0.2.0/24": {"country": {"iso_code": "GB"}}})
    return path


def start(daemon, folder, uri):
    put_enrichment(folder, "ip_lookups", {"geo": {"uri": uri, "database": "geo.mmdb"}})
    (daemon.folder / "tmp").mkdir()
    process = start_enrich(daemon, FROM_GB, env={"TMPDIR": str(daemon.folder / "tmp")})
    wait_until(lambda: read_lines(process.out))
    return process


def send_to_a_new_worker(process):
    (worker,) = psutil.Process(process.pid).children()
    worker.kill()
    send_payloads(process, FROM_GB)


def countries(daemon, process):
    done = daemon.finish(process)
    assert (done.status, done.failures) == (0, [])
    return {columns_of(line).get("geo_country") for line in done.lines}


@pytest.mark.parametrize("share", [0, 0.5])
def test_half_a_file_is_reported_and_a_new_worker_waits_for_the_whole(daemon, folder, database, share):
    process, whole = start(daemon, folder, "."), database.read_bytes()
    database.unlink()
    database.write_bytes(whole[: int(len(whole) * share)])
    wait_until(lambda: "keeps its old data" in process.log() or send_payloads(process, FROM_GB))
    send_to_a_new_worker(process)
    wait_until(lambda: "its batch waits: geo.mmdb is not a file of the right kind" in process.log())
    database.write_bytes(whole)
    assert countries(daemon, process) == {"GB"}


def test_a_fetched_file_that_was_deleted_is_fetched_again(daemon, folder, database, receiver):
    receiver.answer = lambda request: (200, database.read_bytes())
    process = start(daemon, folder, receiver.url)
    (copy,) = daemon.folder.glob("tmp/*/" + "?" * 64)
    shutil.rmtree(copy.parent)
    send_to_a_new_worker(process)
    assert (countries(daemon, process), len(receiver.requests)) == ({"GB"}, 2)
