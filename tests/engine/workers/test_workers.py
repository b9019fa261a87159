import base64
import resource

import psutil
import pytest

from snowbridge_py.engine.workers.cpus import usable_cpus
from tests.support.command import DATA_ONLY, block, chain, is_gone, read_lines, use, wait_until
from tests.support.journal import scripted

pytestmark = pytest.mark.slow

STEP = chain(use("scripted", 'suffix = "!"'))


def errors(journal):
    return [record["data"]["failure"]["errors"][0] for record in journal.records]


def test_order_is_kept_across_workers(daemon, journal):
    config = scripted(["slow", "a", "b"], source="repeat = 30\nper_read = 1")
    daemon.run(config + chain(use("scripted"), "worker_pool = 4"))
    assert len(journal["target"]) == 90
    assert journal["target"] == journal["read"]


def test_a_killed_worker_is_replaced_and_nothing_fails(daemon, journal):
    done = daemon.run(scripted(["a", "die-once", "b"]) + STEP)
    assert (done.status, journal["target"]) == (0, ["a!", "die-once!", "b!"])


def test_a_message_that_kills_workers_fails_alone_as_it_stood(daemon, journal):
    steps = chain(use("scripted", 'obeys = false\nsuffix = "!"'), use("scripted"))
    done = daemon.run(scripted(["a", "die now", "b"]) + steps)
    assert (done.status, journal["target"]) == (0, ["a!", "b!"])
    assert journal.records[0]["data"]["payload"] == "die now!"
    assert errors(journal) == ["transformation crashed: the worker ended with signal 9"]


def test_a_piece_that_kills_workers_does_not_cost_its_siblings(daemon, journal):
    daemon.run(scripted(["split a,die,b"]) + chain(use("scripted"), use("scripted")))
    assert (journal["target"], journal["ack"]) == (["a", "b"], ["split a,die,b"])


def test_runaway_memory_fails_one_message(daemon, journal):
    daemon.run(scripted(["a", "hog"]) + STEP + "engine { max_worker_memory_mb = 200 }")
    assert journal["target"] == ["a!"]
    assert errors(journal) == ["transformation crashed: the worker used more than 200 MB of memory"]


def test_a_bug_in_a_step_fails_one_message_and_quotes_nothing(daemon, journal):
    done = daemon.run(scripted(["a", "bug private", "b"]) + STEP)
    assert journal["target"] == ["a!", "b!"]
    assert "KeyError" in errors(journal)[0]
    assert "private" not in done.stderr + errors(journal)[0]


def test_a_batch_whose_service_is_down_keeps_its_place(daemon, journal):
    process = daemon.start(scripted(["down", "a"], source="per_read = 1") + chain(use("scripted"), "worker_pool = 2"))
    wait_until(lambda: "no registry" in process.log())
    assert journal["target"] == []
    (daemon.folder / "up").touch()
    assert daemon.finish(process).status == 0
    assert journal["target"] == ["down", "a"]


def test_a_worker_that_cannot_start_stops_the_daemon(daemon, journal):
    done = daemon.run(scripted(["a"]) + chain(use("scripted", "starts = false")))
    assert (done.status, journal["ack"]) == (1, [])
    assert "cannot start" in done.stderr.splitlines()[-1]


def test_what_a_step_prints_stays_out_of_the_data(daemon):
    done = daemon.run(STEP + DATA_ONLY, b"print")
    assert done.stdout == b"print!\n"
    assert "noise" in done.stderr


def test_a_busy_worker_ends_with_a_killed_daemon(daemon):
    process = daemon.start(scripted(["spin"]) + STEP)
    marker = daemon.folder / "spinning"
    worker = psutil.Process(int(wait_until(lambda: marker.exists() and marker.read_text())))
    process.kill()
    assert wait_until(lambda: is_gone(worker))


def test_the_default_pool_obeys_the_containers_quota(tmp_path):
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    assert usable_cpus(tmp_path) == 1
    (tmp_path / "cpu.max").write_text("max 100000\n")
    assert usable_cpus(tmp_path) == usable_cpus(tmp_path / "none")


def test_batches_larger_than_the_shared_memory_arrive_intact(daemon):
    lines = [b"small", b"x" * 7_000_000, b"y" * 9_000_000, b"last"]  # the second outgrows it on the way back
    big = block("target", "file", 'path = "out"\nbatching = { max_message_bytes = 2e7, max_batch_bytes = 2e7 }')
    daemon.transform(use("base64Encode"), lines, big)
    assert read_lines(daemon.folder / "out") == list(map(base64.b64encode, lines))


def test_a_slow_leak_costs_a_worker_and_no_message(daemon, journal):
    config = scripted(["leak"], source="repeat = 40\nper_read = 1") + chain(use("scripted"), "worker_pool = 1")
    done = daemon.run(config + "engine { max_worker_memory_mb = 128 }")
    assert (done.status, len(journal["target"])) == (0, 40)
    assert "Replacing a worker: the worker used more than 128 MB" in done.stderr


def test_a_death_is_noticed_though_a_fork_of_the_worker_lives_on(daemon, journal):
    process = daemon.start(scripted(["a", "fork-and-die", "b"]) + STEP)
    try:
        wait_until(lambda: len(journal["ack"]) == 3)
    finally:
        (daemon.folder / "over").touch()
    assert (daemon.finish(process).status, journal["target"]) == (0, ["a!", "b!"])


def test_a_step_can_stop_a_program_that_it_started(daemon):
    assert daemon.run(STEP + DATA_ONLY, b"stop-a-program").stdout == b"-15\n"


def test_an_attribute_of_the_wrong_type_fails_one_message(daemon, journal):
    done = daemon.run(scripted(["a", "mistype", "b"]) + STEP)
    assert (done.status, journal["target"]) == (0, ["a!", "b!"])
    assert "not text" in errors(journal)[0]


def test_a_spare_worker_that_cannot_start_is_done_without(daemon, journal):
    config = scripted(["slow"], source='repeat = 20\nper_read = 1\nthen = "wait"')
    process = daemon.start(config + chain(use("scripted", "alone = true"), "worker_pool = 2"))
    wait_until(lambda: "one worker fewer" in process.log() and len(journal["ack"]) == 20)
    process.terminate()
    assert daemon.finish(process).status == 0


def test_a_limit_of_the_system_that_keeps_a_worker_from_starting_is_named(daemon):
    process = daemon.start(STEP + DATA_ONLY)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    process.stdin.write(b"a\n")
    done = daemon.finish(process)
    assert (done.status, "A worker cannot start: [Errno 27] File too large" in done.stderr) == (1, True)


def test_a_crash_leaves_no_core_file(daemon, journal):
    def allow_core_files():
        resource.setrlimit(resource.RLIMIT_CORE, (resource.getrlimit(resource.RLIMIT_CORE)[1],) * 2)

    process = daemon.start(scripted(["abort", "a"], source='then = "wait"') + STEP, preexec_fn=allow_core_files)
    wait_until(lambda: len(journal["ack"]) == 2)
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children()]
    assert [member.rlimit(psutil.RLIMIT_CORE) for member in family] == [(0, 0)] * 2
    assert not list(daemon.folder.glob("core*"))


def test_workers_need_no_memfd_create(daemon):
    (daemon.folder / "sitecustomize.py").write_text("import os\ndel os.memfd_create")
    path = f"{daemon.folder}:{daemon.environment['PYTHONPATH']}"
    assert daemon.run(STEP + DATA_ONLY, b"a", env={"PYTHONPATH": path}).stdout == b"a!\n"
