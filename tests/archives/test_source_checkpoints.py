"""What a backfill's checkpoint holds through rewrites, other numbers of pipelines and upgrades."""

import hashlib
import json
import os
import random
import time
from collections import Counter

import psutil
import pytest

from tests.support.command import DATA_ONLY, block, hcl, own_mb, wait_until

pytestmark = pytest.mark.slow


def source(**options):
    return block("source", "archive", hcl(**{"url": "in", "checkpoint": "progress"} | options))


def put(daemon, objects):
    (daemon.folder / "in").mkdir(exist_ok=True)
    for key, data in objects.items():
        (daemon.folder / "in" / key).write_bytes(data)


def to_http(receiver, pipelines, **options):
    target = block("target", "http", hcl(url=receiver.url, **options)) + block("failure_target", "silent")
    return f"engine {{\n{hcl(pipelines=pipelines, shutdown_timeout_seconds=1)}}}\n{target}"


def write_state(daemon, folder, **state):
    (path := daemon.folder / "progress" / folder / "state.json").parent.mkdir(parents=True)
    path.write_text(json.dumps({"url": str(daemon.folder / "in")} | state))
    return path


def id_in_format_1(key, size):
    return int.from_bytes(hashlib.blake2b(f"{size} {key}".encode(), digest_size=8).digest())


def test_a_file_that_is_rewritten_at_its_size_is_read_again(daemon):
    put(daemon, {"a": b"old", "b": b"kept"})
    daemon.run(source())
    put(daemon, {"a": b"new"})
    assert [daemon.run(source() + DATA_ONLY).lines for _ in range(2)] == [[b"new"], []]


def test_in_a_bucket_the_content_decides_and_not_the_time(daemon, minio_bucket):
    def run_after(objects):
        for key, data in objects.items():
            minio_bucket.store.put(f"events/{key}", data)
        return daemon.run(source(**minio_bucket.options()) + DATA_ONLY).lines

    assert run_after({"a": b"old", "b": b"kept"}) == [b"old", b"kept"]
    assert (run_after({"a": b"new", "b": b"kept"}), run_after({})) == ([b"new"], [])


def test_an_object_that_is_rewritten_halfway_starts_at_its_first_line(daemon):
    put(daemon, {"a": b"1\n2\n\x1f\x8b\x08\0"})
    assert daemon.run(source() + DATA_ONLY).lines == [b"1", b"2"]
    put(daemon, {"a": b"3\n4\n5\n6\n"})
    assert daemon.run(source() + DATA_ONLY).lines == [b"3", b"4", b"5", b"6"]


def test_finished_objects_stay_finished_with_any_number_of_pipelines(daemon, receiver):
    for pipelines in (1, 3, 2, 1):
        start = len(list(daemon.folder.glob("in/*")))
        put(daemon, {str(number): b"%d" % number for number in range(start, start + 20)})
        done = daemon.run(source() + to_http(receiver, pipelines))
        assert (done.status, done.totals["read"]) == (0, 20)


def test_finished_objects_stay_finished_with_any_number_of_machines(daemon):
    put(daemon, {str(number): b"%d" % number for number in range(60)})
    shards = [(0, 2), (1, 3), (3, 4), (0, 1)]
    runs = [daemon.run(source(shard_index=index, shard_count=count) + DATA_ONLY).lines for index, count in shards]
    assert (all(runs), sorted(int(line) for lines in runs for line in lines)) == (True, list(range(60)))


def test_begun_objects_go_on_at_their_line_with_any_number_of_pipelines(daemon, receiver):
    put(daemon, {str(key): b"".join(b"%d\n" % (key * 1000 + n) for n in range(1000)) for key in range(6)})
    arrived = Counter()

    def answer(request):
        if arrived.total() >= most:
            return 503
        arrived.update(json.loads(request.body))
        return 200

    receiver.answer = answer
    options = {"batching": {"max_batch_messages": 100, "max_concurrent_batches": 1}}
    for pipelines, most in [(2, 700), (3, 1500), (2, 2300)]:
        process = daemon.start(source() + to_http(receiver, pipelines, **options))
        wait_until(lambda most=most: arrived.total() >= most)
        process.terminate()
        assert daemon.finish(process).status == 1
    most = 10**9
    assert (daemon.run(source() + to_http(receiver, 1)).status, arrived) == (0, Counter(range(6000)))


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_checkpoint_holds_for_what_has_not_changed_since(daemon, version):
    """Such a checkpoint knows an object by its key and size alone."""
    put(daemon, {"done": b"1", "in a file": b"2", "begun": b"3\n4", "later": b"5", "begun later": b"6\n7", "new": b"8"})
    lines = {id_in_format_1("begun", 3): 1, id_in_format_1("begun later", 3): 1}
    done = [id_in_format_1("done", 1), id_in_format_1("later", 1)]
    state = write_state(daemon, "shard-0-of-1", format=version, done=done, done_files=1, lines=lines)
    state.with_name("done-000000").write_bytes(id_in_format_1("in a file", 1).to_bytes(8))
    for path in (daemon.folder / "in").iterdir():
        os.utime(path, (3000, 3000) if "later" in path.name else (1000, 1000))
    os.utime(state, (2000, 2000))
    assert [daemon.run(source() + DATA_ONLY).stdout for _ in range(2)] == [b"4\n6\n7\n5\n8\n", b""]
    os.utime(daemon.folder / "in" / "done", (2500, 2500))
    assert daemon.run(source() + DATA_ONLY).lines == [b"1"]


def test_a_newer_format_is_refused_with_any_number_of_pipelines(daemon):
    put(daemon, {"a": b"a"})
    write_state(daemon, "shard-1-of-2", format=3)
    assert "progress/shard-1-of-2 has format 3, which needs a newer" in daemon.run(source()).cause


def test_other_files_beside_the_checkpoint_are_left_alone(daemon):
    put(daemon, {"a": b"a"})
    for name in ("shard-0-of-0", "shard-notes", "shard-0-of-1.old", "zzz"):
        write_state(daemon, name, format="other")
    (daemon.folder / "progress" / "lost+found").mkdir(mode=0)
    assert [daemon.run(source() + DATA_ONLY).lines for _ in range(2)] == [[b"a"], []]


def test_a_checkpoint_of_three_million_objects_opens_soon_and_in_little_memory(daemon):
    put(daemon, {"done": b"1", "new": b"2"})
    rng = random.Random(1)
    for index in range(3):
        state = write_state(daemon, f"shard-{index}-of-3", format=1, done_files=500)
        for number in range(500):
            state.with_name(f"done-{number:06}").write_bytes(rng.randbytes(8 * 2000))
    state.with_name("done-000499").write_bytes(id_in_format_1("done", 1).to_bytes(8))
    process, peak_mb, cpu_seconds = daemon.start(source() + DATA_ONLY), 0, 0
    while process.poll() is None:
        watched = psutil.Process(process.pid)
        peak_mb, cpu_seconds = max(peak_mb, own_mb(watched)), watched.cpu_times().user
        time.sleep(0.02)
    assert (daemon.finish(process).lines, peak_mb < 150, cpu_seconds < 15) == ([b"2"], True, True)
    assert sum(path.stat().st_size for path in daemon.folder.glob("progress/shard-0-of-1/*")) < 1000
