"""Runs that die and start again on one log, on the simulated clock. Nothing is lost, and nothing noted is repeated."""

import asyncio
import gzip
import json
import random
from collections import Counter
from dataclasses import replace

import pytest

from snowbridge_py.config.top_level import RetryRule, RetrySettings
from snowbridge_py.connectors.progress.by_route import RouteProgress, look_up
from snowbridge_py.connectors.progress.notes import Note, read_note, write_note
from snowbridge_py.connectors.progress.positions import Positions
from snowbridge_py.plugin import (
    ACCEPTED,
    FILTERED,
    Batch,
    Ended,
    Failure,
    Message,
    NoSettings,
    Oversized,
    Settings,
    Source,
    Transform,
    option,
)
from tests.support.simulation import ListTarget, Simulation

NO = Failure.in_step("no")
FOR_EVER = RetrySettings(transient=RetryRule(max_attempts=0))
PLACES = ("a", "b", "filtered", "failed")


class Log(Source):
    """`stored` is a position and its note. Offsets have gaps."""

    keeps_route_progress = True

    def __init__(self, records, stored, per_read):
        super().__init__(NoSettings())
        self.stored, self.positions, self._per_read = stored, Positions(), per_read
        self._unread = [(3 * at, record) for at, record in enumerate(records) if 3 * at >= stored[0]]
        self.positions.progress = RouteProgress(read_note(str(stored[0]), stored[1]).finished)

    async def read(self):
        if not self._unread:
            await asyncio.Event().wait()
        taken, self._unread = self._unread[: self._per_read], self._unread[self._per_read :]
        read = [Message(data, receipt=(self.positions, self.positions.hand_out(at), at)) for at, data in taken]
        oversized = [(one, Oversized(1, 2)) for one in read if one.data.startswith(b"huge")]
        return Batch([one for one in read if not one.data.startswith(b"huge")], oversized)

    def ack(self, receipts):
        self.positions.finish(receipt[1:] for receipt in receipts)

    def finished_before(self, receipts):
        return look_up(receipts)

    def commit(self, most_bytes):
        for route, receipts in self.newly_finished().items():
            self.positions.finish_on(route, [receipt[1:] for receipt in receipts])
        if (at := self.positions.resume_at) is not None:
            self.stored = at, write_note(str(at), Note(self.positions.progress.spans_from(at)), most_bytes)


class WordSettings(Settings):
    place: str = option("`shared`, or the route's name.")
    is_faulty: bool = option("Whether it fails the messages that are flaky.", default=False)


class ByWords(Transform):
    """It splits at commas. A piece with `drop-a` is filtered on the route a, and so on."""

    def apply(self, message):
        place, outcomes = self.settings.place, []
        for text in message.data.decode().split(","):
            piece = message.with_data(text.encode())
            fails = f"fail-{place}" in text or (f"flaky-{place}" in text and self.settings.is_faulty)
            fails |= f"steady-{place}" in text and not self.settings.is_faulty
            drops = f"drop-{place}" in text or f"{'odd' if self.settings.is_faulty else 'even'}-{place}" in text
            outcomes.append(Ended(piece, NO) if fails else Ended(piece, FILTERED) if drops else piece)
        return outcomes


def run(records, stored=(0, ""), *, down=(), seconds=60, faulty=False, per_read=7, most_bytes=10**6, prepare=None):
    """Returns what each place got, and what the source has stored. A place that is down never ends a write."""

    def step(place):
        return [ByWords(WordSettings(place=place, is_faulty=faulty))]

    source, targets = Log(records, stored, per_read), {name: ListTarget() for name in "ab"}
    simulation = Simulation(
        {name: (step(name), targets[name]) for name in "ab"}, step("shared"), source, retry=FOR_EVER
    )
    targets |= {"filtered": simulation.filtered, "failed": simulation.failed}
    targets["b"].answer = lambda texts: [NO if "refused-b" in text else ACCEPTED for text in texts]
    for name in down:
        targets[name].seconds = 10**6
    if prepare:
        prepare(simulation.pipeline)
    for _ in range(10):
        simulation.wait(seconds / 10)
        source.commit(most_bytes)
    got, stored = {name: Counter(target.stored) for name, target in targets.items()}, source.stored
    got["failed"] = Counter(json.loads(record)["data"]["payload"] for record in simulation.failed.stored)
    simulation.close()
    return got, stored


def random_records(rng, words, *, are_split=True):
    numbers = iter(range(10**6))

    def text():
        count = rng.choice([1, 1, 2, 3]) if are_split else 1
        return ",".join(f"{rng.choice(words)} {next(numbers)}" for _ in range(count)).encode()

    def packed():
        return gzip.compress(b"\1\1" + b"".join(len(one).to_bytes(4) + one for one in (text(), text())))

    kinds = [text] * 6 + [lambda: b"huge %d" % next(numbers)] + [packed] * are_split
    return [rng.choice(kinds)() for _ in range(40)]


WORDS = ["kept"] * 3 + ["drop-shared", "drop-a", "drop-a drop-b", "fail-shared", "fail-a", "fail-a fail-b", "refused-b"]


def total(runs):
    return {place: sum((got[place] for got in runs), Counter()) for place in PLACES}


@pytest.mark.parametrize("seed", range(40))
def test_places_that_are_down_cause_no_repeat_anywhere(seed):
    rng = random.Random(seed)
    # A message whose pieces wait for a failure record is unfinished on the routes too.
    places = PLACES if seed % 2 else PLACES[:3]
    records, stored, runs = random_records(rng, WORDS, are_split=places != PLACES), (0, ""), []
    for down in [rng.sample(places, rng.randint(1, 2)), rng.sample(places, 1), ()]:
        got, stored = run(records, stored, down=down, per_read=rng.choice([1, 7, 40]))
        runs.append(got)
    whole, end = run(records)
    got = total(runs)
    if places != PLACES:  # The record of a piece is written again, while other pieces of its message are unwritten.
        got["failed"] = Counter(got["failed"].keys())
        whole["failed"] = Counter(whole["failed"].keys())
    assert (got, stored) == (whole, end)


@pytest.mark.parametrize("seed", range(60))
def test_nothing_is_lost_to_a_crash_a_short_note_or_a_step_that_fails_only_sometimes(seed):
    rng = random.Random(seed)
    records, stored, runs = random_records(rng, [*WORDS, "flaky-shared", "flaky-shared", "flaky-a"]), (0, ""), []
    for _ in range(3):
        chance = {"seconds": rng.choice([0.28, 0.3, 0.35, 5]), "most_bytes": rng.choice([0, 150, 4000, 4000])}
        got, stored = run(
            records, stored, down=rng.sample(PLACES, rng.randrange(3)), faulty=rng.random() < 0.5, **chance
        )
        runs.append(got)
    got, (whole, _) = total([*runs, run(records, stored, faulty=rng.random() < 0.5)[0]]), run(records)
    for place in PLACES:
        missing = whole[place].keys() - got[place].keys()
        assert all("flaky" in text and text in got["failed"] for text in missing), place


@pytest.mark.parametrize("down", PLACES)
@pytest.mark.parametrize("has_other_steps", [False, True])
@pytest.mark.parametrize(
    "record",
    ["odd-shared 1", "even-shared 1", "odd-a even-b 1", "flaky-shared 1,steady-shared 2", "kept 1,even-shared 2"],
)
def test_a_step_that_decides_otherwise_after_a_restart_loses_nothing(record, has_other_steps, down):
    first, stored = run([record.encode()], down=[down])
    second, _ = run([record.encode()], stored, faulty=True, prepare=with_other_steps if has_other_steps else None)
    assert {piece for got in total([first, second]).values() for piece in got} == set(record.split(","))


def with_other_steps(pipeline):
    routes = tuple(replace(route, digest="other") for route in pipeline.plan.routes)
    pipeline.adopt(replace(pipeline.built, plan=replace(pipeline.plan, routes=routes)))


def test_a_route_whose_steps_have_changed_gets_only_what_it_had_not_stored():
    first, stored = run([b"kept 1", b"drop-a 2"], down=["b"])
    second, _ = run([b"kept 1", b"kept now 2"], stored, prepare=with_other_steps)
    assert (list(first["a"]), list(second["a"]), list(second["b"])) == (
        ["kept 1"],
        ["kept now 2"],
        ["kept 1", "kept now 2"],
    )


def test_a_batch_that_passes_two_versions_of_the_steps_is_noted_only_where_it_was_stored():
    def change_after_the_first_slice(pipeline):
        submit = pipeline.destinations["a"].submit
        pipeline.destinations["a"].submit = lambda batch: (submit(batch), with_other_steps(pipeline))

    records = [b"kept %d" % number for number in range(2500)]
    first, stored = run(records, down=["b"], per_read=2500, prepare=change_after_the_first_slice)
    assert (len(first["a"]), list(read_note("0", stored[1]).finished)) == (2500, ["a"])
