"""Steps that remember, hang or meddle, through the real command."""

import psutil
import pytest

from snowbridge_py.engine.workers.cpus import usable_cpus
from snowbridge_py.engine.workers.growth import Growth, Workload
from tests.support.command import DATA_ONLY, FAILURE_FILE, chain, read_lines, step, use, wait_until
from tests.support.journal import Journal, scripted

DROPS_REPEATS = "drops_repeats = true"


@pytest.mark.parametrize("name", ["scripted", "batchwise"])
def test_an_exception_costs_a_step_that_remembers_no_other_message(daemon, journal, name):
    daemon.run(scripted(["a", "bug b", "c"]) + chain(use(name, DROPS_REPEATS)))
    assert (journal["target"], journal["filter target"], len(journal.records)) == (["a", "c"], [], 1)


def test_a_retry_resumes_at_the_step_and_the_message_that_asked(daemon, journal):
    steps = use("scripted", f"obeys = false\n{DROPS_REPEATS}") + use("scripted", 'suffix = "!"')
    process = daemon.start(scripted(["a", "down", "b"]) + chain(steps))
    wait_until(lambda: "no registry" in process.log())
    (daemon.folder / "up").touch()
    assert (daemon.finish(process).status, journal["target"]) == (0, ["a!", "down!", "b!"])


def test_a_python_step_can_ask_for_a_retry_and_its_text_is_not_logged(daemon):
    (daemon.folder / "ask.py").write_text("""
from snowbridge_py.transforms.python import RetryLaterError
seen = []
def main(message):
    seen.append(message.data)
    if seen.count(b"private") in (1, 2) and message.data == b"private":
        raise RetryLaterError("cannot look up private")
    message.data = b",".join(seen)
    return message
""")
    done = daemon.transform(step("python", script_path="ask.py"), [b"a", b"private", b"b", b""])
    assert (done.lines[-1], len(done.lines), done.failures) == (b"a,private,private,private,b", 3, [])
    assert ("ask.py asked for a retry" in done.stderr, "private" in done.stderr) == (True, False)


def test_a_receipt_that_a_step_sets_is_ignored(daemon):
    journal = Journal(daemon.folder)
    config = scripted(["forge a,filter"], filter_target='gate = "open"') + chain(use("scripted"), use("scripted"))
    process = daemon.start(config)
    wait_until(lambda: journal["target"] == ["a"] and journal["try filter target"])
    assert journal["ack"] == []
    (daemon.folder / "open").touch()
    assert (daemon.finish(process).status, journal["ack"]) == (0, ["forge a,filter"])


@pytest.mark.parametrize("command", [(), ("validate",)])
@pytest.mark.parametrize("hang", ["import time; time.sleep(1000)", "import ctypes; ctypes.PyDLL(None).sleep(1000)"])
@pytest.mark.slow
def test_a_script_that_hangs_at_import_stops_the_start(daemon, hang, command):
    (daemon.folder / "hang.py").write_text(hang)
    done = daemon.run(
        chain(step("python", script_path="hang.py")) + "engine { start_timeout_seconds = 2 }", b"", *command
    )
    assert done.status == 1
    assert "ctypes" in hang or 'config.hcl:2:1: the transform "python" was not built in 2 s' in done.stderr


def test_a_step_that_hangs_in_a_starting_worker_stops_the_run(daemon):
    done = daemon.run(chain(use("scripted", "hangs_in_worker = true")) + "engine { start_timeout_seconds = 2 }", b"a")
    assert "A worker cannot start: its steps were not built in 2 s" in done.cause


@pytest.mark.slow
def test_a_plugin_that_hangs_on_a_message_fails_that_message(daemon, journal):
    done = daemon.run(scripted(["a", "spin", "b"]) + chain(use("scripted")) + "engine { step_timeout_seconds = 1 }")
    assert (done.status, journal["target"]) == (0, ["a", "b"])
    assert journal.records[0]["data"]["failure"]["errors"][0] == "transformation crashed: runtime deadline exceeded"


@pytest.mark.slow
def test_the_time_limit_is_for_one_message_and_spares_a_step_with_its_own(daemon):
    (daemon.folder / "nap.py").write_text("import time\ndef main(m):\n time.sleep(2 * (m.data == b'nap'))\n return m")
    steps = use("scripted") + step("python", script_path="nap.py")
    done = daemon.transform(steps, [b"slow"] * 60 + [b"nap", b""], "engine { step_timeout_seconds = 1 }")
    assert (len(done.lines), "Replacing" in done.stderr) == (61, False)


def workers_after(daemon, work, count):
    (daemon.folder / "work.py").write_text(f"import time\ndef main(message):\n {work}\n return message")
    source = scripted(["m"], source=f'repeat = {count}\nper_read = 5\nthen = "wait"').split("target {")[0]
    process = daemon.start(
        source + chain(step("python", script_path="work.py"), "worker_pool = 32") + DATA_ONLY + FAILURE_FILE
    )
    wait_until(lambda: len(read_lines(process.out)) == count, 100)
    return len(psutil.Process(process.pid).children())


@pytest.mark.slow
def test_steps_that_wait_get_more_workers_than_there_are_cpus(daemon):
    assert workers_after(daemon, "time.sleep(0.02)", 300 * usable_cpus()) > min(usable_cpus(), 31)


def test_a_large_pool_is_not_started_for_a_light_load(daemon):
    assert workers_after(daemon, "pass", 50) <= max(usable_cpus(), 2)


def test_the_pool_grows_only_while_cpus_are_idle_and_the_last_growth_paid():
    def add(growth, workers, busy_cpus, rate, at=0):
        return growth.workers_to_add(workers, Workload(at, 0, 0), Workload(at + 1, busy_cpus, rate))

    assert add(Growth(2), 2, busy_cpus=1.7, rate=9000) == 0
    growth = Growth(2)
    assert [add(growth, workers, 0.1, rate) for workers, rate in [(2, 100), (3, 150), (4, 200), (6, 205)]] == [
        1,
        1,
        2,
        0,
    ]
    assert add(growth, 6, 0.1, 205, at=400) == 3
