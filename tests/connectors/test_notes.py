"""The note of each route's progress: its text, and the sets of positions behind it."""

import base64
import gzip
import random

import pytest
from confluent_kafka import TopicPartition

from snowbridge_py.connectors.kafka.commits import Claim
from snowbridge_py.connectors.progress.by_route import RouteProgress, look_up, spans_of
from snowbridge_py.connectors.progress.notes import Note, read_note, write_note
from snowbridge_py.connectors.progress.positions import Positions
from snowbridge_py.plugin.source import EVERY_ROUTE


def random_note(rng):
    start, scale = rng.choice([(0, 1), (10**9, 1), (10**55, 10**20)])
    finished = {}
    for route in rng.sample([EVERY_ROUTE, "api@1f", "filter target@", "é"], rng.randint(1, 3)):
        edges = [start + scale * edge for edge in sorted(rng.sample(range(10_000), 2 * rng.choice([1, 3, 300])))]
        finished[route] = list(zip(edges[::2], edges[1::2], strict=True))
    return Note(finished, rng.randrange(3))


def pairs(note):
    return {(route, span) for route, spans in note.finished.items() for span in spans}


def test_a_note_fits_its_limit_by_leaving_out_the_shortest_spans():
    rng = random.Random(1)
    for _ in range(300):
        note, limit = random_note(rng), rng.choice([0, 50, 200, 1000, 10**6])
        read = read_note("here", text := write_note("here", note, limit))
        assert len(text) <= limit
        assert read == note if limit == 10**6 else pairs(read) <= pairs(note)
        assert read.finished or limit < 1000
        lengths = [[end - start for _, (start, end) in some] for some in (pairs(note) - pairs(read), pairs(read))]
        assert max(lengths[0], default=0) <= min(lengths[1], default=10**99)
        assert not read_note("there", text).finished


def test_a_cut_or_damaged_note_says_nothing_new():
    rng = random.Random(2)
    for _ in range(200):
        text = write_note("here", note := random_note(rng), 10**6)
        for at in [*rng.sample(range(len(text)), 20), *range(len(text) - 12, len(text))]:
            other = rng.choice("AZaz09+/=\0é\ud800 ")
            assert read_note("here", text[:at]) == Note({})
            for damaged in (text[:at] + other + text[at + 1 :], text[:at] + text[at + 1 :]):
                assert read_note("here", damaged) in (note, Note({}))


def packed(body, version=1):
    return f"snowbridge-py:{version}:" + base64.b64encode(gzip.compress(body)).decode()


def test_the_first_format_is_read():
    assert read_note("here", packed(b'["here",7,{"a":[5,2,1,1]}]')) == Note({"a": [(5, 7), (8, 9)]}, 7)


@pytest.mark.parametrize(
    "text",
    [
        *(None, 5, ["a"], "", "AgAAAAAAAAAB"),
        packed(b'["here",0,{"a":[5,2]}]', version=2),
        *map(packed, [b"null", b"\xff", b"[" * 100_000, b" " * 10**7, b'["here",0,{"a":[%s,1]}]' % (b"9" * 5000)]),
        *(packed(b'["here",0,{"a":%s}]' % spans) for spans in (b"[5]", b"[5,-2]", b"[5,1.5]", b"[5,true]", b"null")),
    ],
    ids=lambda _: "",
)
def test_any_other_text_is_no_note(text):
    assert read_note("here", text) == Note({})


def test_progress_matches_plain_sets():
    rng = random.Random(3)
    for _ in range(300):
        progress, model = RouteProgress(), {EVERY_ROUTE: set(), "a": set(), "b": set()}
        for _ in range(rng.randrange(12)):
            route, positions = rng.choice(list(model)), rng.sample(range(20), rng.randrange(8))
            progress.add(route, spans_of(positions))
            model[route].update(positions)
            start = rng.randrange(20)
            again = RouteProgress(progress.spans_from(start))
            for at in range(21):
                routes = [route for route in model if at in model[route]]
                expected = [EVERY_ROUTE] if EVERY_ROUTE in routes else routes
                assert sorted(progress.routes_that_finished(at)) == expected
                assert sorted(again.routes_that_finished(at)) == (expected if at >= start else [])


def test_gaps_in_a_log_do_not_break_a_span():
    positions = Positions()
    messages = [(positions.hand_out(position), position) for position in (5, 9, 10**56, 10**57)]
    for message in reversed(messages):
        positions.finish_on("a", [message])
    assert positions.progress.spans_from(5)["a"] == [(5, 10**57 + 1)]


def test_what_was_finished_before_a_log_went_back_is_not_noted():
    positions = Positions()
    messages = [(positions.hand_out(position), position) for position in (5, 6, 7, 6, 7, 8)]
    positions.finish_on("a", messages[:2])
    positions.finish(messages[2:3])
    positions.finish_on("a", messages[5:])
    assert positions.progress.spans_from(positions.resume_at) == {EVERY_ROUTE: [], "a": [(8, 9)]}


@pytest.mark.parametrize(
    ("committed", "records", "skipped"),
    [
        (10, [(10, 2), (11, 3), (12, 3), (13, 4)], {1, 2}),
        (11, [(11, 3), (12, 3)], set()),
        (10, [(0, 0), (11, 0), (12, 0)], set()),
        (10, [(10, 3), (11, 4), (12, 4)], set()),
    ],
    ids=["the same log", "another offset", "a log that started again", "a log that a new leader cut"],
)
def test_a_kafka_note_is_trusted_only_for_the_records_that_it_was_written_for(committed, records, skipped):
    first, second, receipts = Claim("t", 0), Claim("t", 0), []
    first.check_note(10, 3)
    first.finish_on("a", [(first.hand_out(offset), offset) for offset in (10, 11, 12)][1:])
    second.resume(TopicPartition("t", 0, committed, first.commit(4000).note))
    for offset, epoch in records:
        second.check_note(offset, epoch)
        receipts.append((second, second.hand_out(offset), offset))
    assert look_up(receipts).get("a", set()) == skipped
