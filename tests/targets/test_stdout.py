import os
import subprocess

from tests.support.command import DATA_ONLY, block, chain, use, wait_until


def test_a_closed_pipe_is_fatal(daemon):
    read_end, write_end = os.pipe()
    os.close(read_end)
    done = daemon.finish(daemon.start(DATA_ONLY, stdout=write_end), b"a\n")
    os.close(write_end)
    assert (done.status, done.totals["unacknowledged"]) == (1, 1)
    assert "Broken pipe" in done.stderr.splitlines()[-1]


def test_a_pipe_that_nobody_reads_cannot_hold_up_the_exit(daemon):
    source = block("source", "scripted", 'messages = ["m"]\nrepeat = 100000000')
    process = daemon.start(source + "engine { shutdown_timeout_seconds = 1 }", stdout=subprocess.PIPE)
    wait_until(lambda: (journal := daemon.folder / "journal").exists() and journal.read_text().count("read") >= 20)
    process.terminate()
    assert process.wait(60) == 0  # the source delivers the rest again


def test_data_and_records_never_share_a_line(daemon):
    config = chain(use("scripted")) + DATA_ONLY + block("failure_target", "stdout", "data_only_output = true")
    process = daemon.start(config, stdout=subprocess.PIPE)
    output, _ = process.communicate((b"fail " + b"x" * 900_000 + b'\n"' + b"y" * 900_000 + b'"\n') * 10)
    assert sorted(line[:1] + line[-1:] for line in output.splitlines()) == [b'""'] * 10 + [b"{}"] * 10


def test_silent_discards(daemon):
    done = daemon.run(block("target", "silent"), b"a\n")
    assert (done.stdout, done.totals["kept"]) == (b"", 1)
