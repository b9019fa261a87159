"""One daemon under a supervisor, its three targets, and the count of what has reached them."""

import contextlib
import json
import os
import re
import signal
import subprocess
import threading
import time
from collections import Counter
from pathlib import Path

import psutil

from tests.chaos.proxy import Proxy
from tests.chaos.step import is_refused, number_of
from tests.support.command import Command, block, chain, hcl, read_lines, route, step, wait_until
from tests.support.object_stores import all_lines_in
from tests.support.receiver import Receiver

# The routes that a feed with `has_lagging_routes` gets.
SLOW, LATE = "slow", "late"
# The events that are sent for one clean stop or kill, at most.
FEW = 2000

_WRITE_SECONDS = 0.05
_LAGGING_WRITE_SECONDS = 0.5
_WRITES_FOR_A_PUT = 30
_INVALID = {"rule": [{"type": "invalid", "http_codes": [400], "body": "bad event"}]}
_PIPE_AND_FILE = block("filter_target", "stdout", "data_only_output = true") + block(
    "failure_target", "file", 'path = "link/failed"'
)
_ARCHIVES = "".join(
    block(role, "archive", hcl(url=f"link/archive/{fate}", max_file_seconds=1))
    for role, fate in [("filter_target", "filtered"), ("failure_target", "failed")]
)


class Stage:
    """Kept events go to an HTTP server, filtered ones to a pipe, and failed ones to a file.

    Several pipelines can share neither of the last two, so they have an archive for each.

    The slow route makes one request at a time. Until the stage is impatient, the late route's archive is finished
    only by a stop.
    """

    def __init__(self, folder, stack, feed, at_once):
        self.feed, self.disk, self.link = feed, folder / "disk", folder / "link"
        self.disk.mkdir()
        self.link.symlink_to(self.disk)
        self.sent, self._at_once = 0, at_once
        self.writing, self.throttling = threading.Event(), False
        self.slow_route_has_written, self._is_lagging = threading.Event(), False
        self.other_routes = (*feed.other_routes, *[SLOW, LATE] * feed.has_lagging_routes)
        self.exits = Counter()
        self._arrivals, self._pipe_lock, self._ended = [], threading.Lock(), False
        self._sink = stack.enter_context(Receiver())
        self._sink.answer = self._answer
        self.sink_proxy = stack.enter_context(Proxy(self._sink.server_port))
        self._command = Command(folder)
        self._command.environment |= feed.environment
        self._version = 0
        # From the next start on, requests and drains run out of time. Until then, only a fault repeats a message.
        self.is_impatient = False
        self.pipelines_from_the_next_start = feed.pipelines
        self._log = stack.enter_context((folder / "log").open("ab"))
        self._start()
        supervisor = threading.Thread(target=self._supervise)
        supervisor.start()
        stack.callback(self._end, supervisor)

    def put_more(self, most=None):
        count = min(self._at_once, most or self._at_once)
        put = self.feed.put if self.is_impatient else self.feed.put_singly
        put(range(self.sent, self.sent + count))
        self.sent += count

    @contextlib.contextmanager
    def lagging(self):
        """The slow route then needs longer for one `put_more` than a stop may take."""
        self._is_lagging = True
        self.slow_route_has_written.clear()
        yield
        self._is_lagging = False

    def wait_for_a_lull(self):
        """Counting millions of events holds up the sink for longer than the daemon waits for it."""
        count, deadline = None, time.monotonic() + self.sent / 5000
        while count != (count := len(self._arrivals)) and time.monotonic() < deadline:
            time.sleep(self.sent / 500_000)

    def arrived(self):
        """How often each (fate, number) has."""
        stored = [("filtered", number_of(line)) for line in all_lines_in(self.disk / "archive" / "filtered")]
        for line in read_lines(self.disk / "failed") + all_lines_in(self.disk / "archive" / "failed"):
            with contextlib.suppress(ValueError):  # half a line, whose message was not acknowledged
                stored.append(("failed", _number_in_record(line)))
        for fate, number in map(json.loads, all_lines_in(self.disk.with_name(LATE))):
            stored.append((f"{fate} on {LATE}", number))
        return Counter(self._arrivals + stored + self.feed.arrived_elsewhere())

    def pipelines(self):
        """The processes that read and write."""
        with contextlib.suppress(psutil.Error):
            daemon = psutil.Process(self.daemon.pid)
            return daemon.children() if self._pipelines > 1 else [daemon]
        return []

    def workers(self):
        workers = []
        for pipeline in self.pipelines():
            with contextlib.suppress(psutil.Error):
                workers += pipeline.children()
        return workers

    def close_pipe(self):
        """What is in it is read first: it was acknowledged, so losing it would be the reader's doing."""
        with contextlib.suppress(psutil.Error), self._pipe_lock:
            process = psutil.Process(self.daemon.pid)
            process.suspend()
            while any(psutil.Process(t.id).status() not in ("stopped", "zombie") for t in process.threads()):
                time.sleep(0.01)
            self._read_pipe()
            self.daemon.stdout.close()
            process.resume()

    def reload(self, spoil=None):
        """To a config with another step and another target, unless `spoil` makes something else of its text."""
        # A good one is refused too if an impatient daemon cannot drain in time.
        outcome = "The reload was refused" if spoil else "Reloaded the config" + "|was refused" * self.is_impatient
        before = len(re.findall(outcome, self.log()))

        def signalled():
            with self._pipe_lock:
                # One that is still starting would take a spoilt config for its first.
                if b"Starting snowbridge-py" not in Path(self._log.name).read_bytes()[self._logged_before :]:
                    return None
                self._version += not spoil
                self.disk.with_name("config.hcl").write_text((spoil or str)(self._config()))
                self.daemon.send_signal(signal.SIGHUP)
                return self.daemon

        daemon = wait_until(signalled, 90)
        wait_until(lambda: len(re.findall(outcome, self.log())) > before or self.daemon is not daemon, 90)

    def log(self):
        return Path(self._log.name).read_text(errors="replace")

    def _config(self):
        sink = hcl(
            url=f"http://{self.sink_proxy.address}/{self._version}",
            request_timeout_in_millis=self._request_millis,
            batching={"max_batch_messages": max(self._at_once // _WRITES_FOR_A_PUT, 1)},
            response_rules=_INVALID,
        )
        last_step = step("python", script_path=str(Path(__file__).with_name("step.py")))
        for_nothing = [step("base64Encode"), step("base64Decode")] * (self._version % 2)
        drain_seconds = 3 if self.is_impatient else 6 if self.feed.has_lagging_routes else None
        drain = hcl(shutdown_timeout_seconds=drain_seconds) if drain_seconds else ""
        return (
            self.feed.source
            + chain(self.feed.first_steps, last_step, *for_nothing)
            + self.feed.targets(block("target", "http", sink))
            + (self._lagging_routes() if self.feed.has_lagging_routes else "")
            + (_ARCHIVES if self.feed.pipelines > 1 else _PIPE_AND_FILE)
            # Some outages outlast these retries, and some drains this time.
            + "retry {\n transient { delay_ms = 50 }\n throttle { delay_ms = 100 }\n}\n"
            + f"engine {{\n pipelines = {self._pipelines}\n{drain}}}\n"
        )

    @property
    def _request_millis(self):
        return 1500 if self.is_impatient else 20_000

    def _lagging_routes(self):
        put = self._at_once if self.is_impatient else min(self._at_once, FEW)
        slow = hcl(
            url=f"http://{self.sink_proxy.address}/{SLOW}",
            request_timeout_in_millis=self._request_millis,
            batching={"max_batch_messages": max(put // _WRITES_FOR_A_PUT, 1), "max_concurrent_batches": 1},
        )
        late = hcl(url=LATE, max_file_seconds=3 if self.is_impatient else 3600)
        return route(SLOW, block("target", "http", slow)) + route(LATE, block("target", "archive", late))

    def _answer(self, request):
        self._sink.requests.clear()
        if self.throttling:
            return 429
        events = json.loads(request.body)
        if request.path == f"/{SLOW}":
            time.sleep(_LAGGING_WRITE_SECONDS if self._is_lagging else _WRITE_SECONDS if self.is_impatient else 0)
            self._arrivals += [(f"{fate} on {SLOW}", number) for fate, number in events]
            self.slow_route_has_written.set()
            return 200
        self.writing.set()
        if any(is_refused(number) for _, number in events):
            return 400, b"bad event"
        time.sleep(_WRITE_SECONDS)
        self._arrivals += map(tuple, events)
        return 200

    def _start(self):
        self._pipelines = self.pipelines_from_the_next_start
        self._rest, self._logged_before = b"", Path(self._log.name).stat().st_size
        self.daemon = self._command.start(self._config(), stdout=subprocess.PIPE, stderr=self._log, bufsize=0)
        os.set_blocking(self.daemon.stdout.fileno(), False)

    def _read_pipe(self):
        while not self.daemon.stdout.closed and (data := self.daemon.stdout.read(1 << 20)):
            *lines, self._rest = (self._rest + data).split(b"\n")
            self._arrivals += [("filtered", number_of(line)) for line in lines]

    def _supervise(self):
        while not self._ended:
            time.sleep(0.02)
            with self._pipe_lock:
                status = self.daemon.poll()
                self._read_pipe()
                if status is not None:
                    self.exits[status] += 1
                    self.daemon.stdout.close()
                    self.daemon.stdin.close()
                    self.feed.daemon_died()
                    self._start()

    def _end(self, supervisor):
        self._ended = True
        supervisor.join()
        self._command.kill_all()


def _number_in_record(line):
    payload = json.loads(line)["data"]["payload"]
    return json.loads(payload)[1] if payload.startswith("[") else number_of(payload.encode())
