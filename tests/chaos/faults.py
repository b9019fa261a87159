"""Each takes the stage and how long it should last."""

import contextlib
import resource
import time

import psutil

from tests.support.command import is_gone, wait_until

_SECONDS_TO_START = 3


def kill_daemon(stage, _):
    processes = stage.pipelines() + stage.workers()
    stage.daemon.kill()
    wait_until(lambda: all(map(is_gone, processes)))  # none may be left behind


def kill_pipeline(stage, _):
    """The others must drain, and the daemon must end."""
    daemon, (*_, last) = stage.daemon, wait_until(stage.pipelines)
    with contextlib.suppress(psutil.NoSuchProcess):
        last.kill()
    wait_until(lambda: stage.daemon is not daemon, 90)


def change_the_number_of_pipelines(stage, _):
    """From two to three, to one and to two again, with a backlog in any buffer."""
    with stage.sink_proxy.down():
        for count in (3, 1, 2):
            stage.put_more()
            time.sleep(_SECONDS_TO_START)
            stage.pipelines_from_the_next_start = count
            terminate(stage, 0)


def kill_worker(stage, _):
    for worker in stage.workers():
        with contextlib.suppress(psutil.NoSuchProcess):
            worker.kill()


def terminate(stage, _):
    daemon = stage.daemon
    daemon.terminate()
    wait_until(lambda: stage.daemon is not daemon, 90)


def reload(stage, _):
    stage.reload()


def reload_a_broken_config(stage, _):
    stage.reload(spoil=lambda text: text.replace("step.py", "absent.py"))


def reload_half_a_config(stage, _):
    """It is valid, and would print every event."""
    stage.reload(spoil=lambda text: text.partition("transform {")[0])


def restart_peer(stage, seconds):
    with stage.feed.restarted():
        time.sleep(seconds)


def restart_target(stage, seconds):
    with stage.sink_proxy.down():
        time.sleep(seconds)


def cut_connections(stage, _):
    stage.feed.proxy.cut()
    stage.sink_proxy.cut()


def stall_source(stage, seconds):
    with stage.feed.proxy.stalled():
        time.sleep(2 * seconds)


def stall_target(stage, seconds):
    with stage.sink_proxy.stalled():
        time.sleep(seconds)


def throttle(stage, seconds):
    stage.throttling = True
    with stage.feed.throttled():
        time.sleep(seconds)
    stage.throttling = False


@contextlib.contextmanager
def _disk_is(stage, other):
    """The daemon reaches its folder through a link, so the swap is one step."""

    def link_to(folder):
        (new := stage.link.with_name("new")).symlink_to(folder)
        new.rename(stage.link)

    link_to(other)
    yield
    link_to(stage.disk)


def fill_disk(stage, seconds):
    if not (full := stage.disk.with_name("full")).exists():
        full.mkdir()
        for name in ("failed", "kept"):
            (full / name).symlink_to("/dev/full")
    with _disk_is(stage, full):
        _last(stage, seconds)


@contextlib.contextmanager
def _files_end_at(stage, size):
    pipelines = stage.pipelines()

    def limit(to):
        for pipeline in pipelines:
            with contextlib.suppress(ProcessLookupError):
                resource.prlimit(pipeline.pid, resource.RLIMIT_FSIZE, (to, resource.RLIM_INFINITY))

    limit(size)
    yield
    limit(resource.RLIM_INFINITY)


def tear_a_write(stage, seconds):
    """As a disk does that fills in the middle of a line."""
    size = (stage.disk / "failed").stat().st_size if (stage.disk / "failed").exists() else 0
    with _files_end_at(stage, size + 50):
        _last(stage, seconds)


def lose_failure_target(stage, seconds):
    with _disk_is(stage, "nowhere"):
        _last(stage, seconds)


def close_pipe(stage, _):
    stage.close_pipe()


def kill_thrice_while_the_target_is_down(stage, seconds):
    """A buffer keeps all this from the senders."""
    wait_until(stage.feed.is_all_accepted)
    refused = stage.feed.statuses[503]
    with stage.sink_proxy.down():
        for _ in range(3):
            accepted, daemon = stage.feed.statuses[200], stage.daemon
            for _ in range(3):
                stage.put_more()
            wait_until(lambda: stage.feed.statuses[200] > accepted)  # noqa: B023
            kill_daemon(stage, seconds)
            wait_until(lambda: stage.daemon is not daemon)  # noqa: B023
        stage.put_more()
        wait_until(stage.feed.is_all_accepted)
    assert stage.feed.statuses[503] == refused, "a request got 503 while the buffer had room"


def fill_the_buffers_disk(stage, seconds):
    """No write to any file succeeds, so senders must be refused, and must lose nothing by it."""
    refused, daemon = stage.feed.statuses[503], stage.daemon
    with _files_end_at(stage, 1):
        _last(stage, seconds)
        wait_until(lambda: stage.feed.statuses[503] > refused or stage.daemon is not daemon)
    wait_until(stage.feed.is_all_accepted)


def _kill_when_a_file_appears(stage, pattern):
    def files():
        return set(stage.feed.folder.glob(pattern))

    before, deadline = files(), time.monotonic() + 60
    stage.put_more()
    while not files() - before and time.monotonic() < deadline:
        time.sleep(0.001)
    kill_daemon(stage, 0)


def kill_among_uploads(stage, _):
    _kill_when_a_file_appears(stage, "table/data/*/*/*.parquet")


def kill_in_a_commit(stage, _):
    _kill_when_a_file_appears(stage, "table/metadata/*.avro")


def _last(stage, seconds):
    """Let a fault of the failure target last, with new events that it can hit."""
    stage.put_more()
    time.sleep(seconds)


CLEAN_FAULTS = [terminate, reload, reload_a_broken_config, reload_half_a_config]
FAULTS = [
    *(kill_daemon, kill_worker, restart_peer, restart_target, cut_connections, stall_source, stall_target),
    *(throttle, fill_disk, tear_a_write, lose_failure_target, close_pipe),
    *CLEAN_FAULTS,
]
BUFFER_FAULTS = [kill_thrice_while_the_target_is_down, fill_the_buffers_disk]
PIPELINE_FAULTS = [
    *(fault for fault in FAULTS if fault not in (fill_disk, close_pipe)),  # they have no such file and no pipe
    *(kill_pipeline, change_the_number_of_pipelines),
]
ARCHIVE_FAULTS = [kill_among_uploads, kill_in_a_commit]
