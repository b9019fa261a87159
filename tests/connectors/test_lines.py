import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py.connectors.files.lines import MAX_LINE_BYTES, READ_BYTES, LineSplitter

BOM = b"\xef\xbb\xbf"


def split(stream, size):
    splitter = LineSplitter()
    batches = [splitter.feed(stream[at : at + size]) for at in range(0, len(stream), size)] + [splitter.finish()]
    return [m.data for b in batches for m in b.messages], [r.actual_bytes for b in batches for _, r in b.oversized]


@given(st.lists(st.sampled_from([b"a", b"\xff", b" ", b"\t", b"\n", b"\r\n", BOM])).map(b"".join), st.integers(1, 9))
def test_chunking_changes_nothing(stream, size):
    lines = [line.removeprefix(BOM).removesuffix(b"\r") for line in stream.split(b"\n")]
    assert split(stream, size) == ([line for line in lines if line.strip()], [])


@pytest.mark.parametrize(("start", "end"), [(b"", b"\n"), (BOM, b"\r\n")])
@pytest.mark.parametrize("extra", [0, 1, 5])
def test_the_limit_is_exact(start, end, extra):
    long = b"x" * (MAX_LINE_BYTES + extra)
    lines, oversized = split(start + long + end + b"b", READ_BYTES)
    assert (list(map(len, lines)), oversized) == (([1], [len(long)]) if extra else ([len(long), 1], []))


def test_a_longer_line_is_not_held():
    splitter = LineSplitter()
    tracemalloc.start()
    for _ in range(200):
        splitter.feed("é".encode() * (READ_BYTES // 2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    ((message, reason),) = splitter.finish().oversized
    assert peak < 3 * MAX_LINE_BYTES
    assert reason.actual_bytes == 200 * READ_BYTES
    assert set(message.data.decode()) == {"é"}
