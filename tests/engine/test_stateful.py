"""Random splits, routes, outcomes, worker deaths and stops, against a model of where each message must end."""

import json
import re
from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from snowbridge_py.config.top_level import EngineSettings, RetryRule, RetrySettings
from snowbridge_py.plugin import (
    ACCEPTED,
    FILTERED,
    Failure,
    Message,
    Retry,
    RetryLaterError,
    Settings,
    StepError,
    Transform,
    option,
)
from tests.support.simulation import Crash, ListTarget, Simulation

ERROR = Failure.at_target("no")
# A message is "<number> <a letter for each step> <a letter for each route's target> <its pieces' path>".
STEP_FATES = {"k": "keep", "c": "change", "s": "split", "f": "filter", "x": "fail", "b": "bug", "d": "die", "w": "wait"}
TARGET_FATES = {"a": "accepted", "i": "invalid", "p": "refuses its whole write"}
MOST_STEPS, MOST_ROUTES = 8, 3


class FateSettings(Settings):
    index: int = option("Which of a message's letters is this step's.")


class Fate(Transform):
    settings_class = FateSettings

    def __init__(self, settings):
        super().__init__(settings)
        self._seen, self._waited_for = set(), set()

    def apply(self, message):
        fate = STEP_FATES[chr(message.data.split()[1][self.settings.index])]
        if fate == "wait" and message.data not in self._waited_for:
            self._waited_for.add(message.data)
            raise RetryLaterError("down")
        assert message.data not in self._seen  # this would fail the message, where the model does not
        self._seen.add(message.data)
        match fate:
            case "change":
                return Message(message.data + b"!", receipt="not the engine's")
            case "split":
                return [Message(message.data + piece, receipt=message.receipt) for piece in (b"0", b"1")]
            case "filter":
                return FILTERED
            case "fail":
                raise StepError("as asked")
            case "bug":
                raise KeyError
            case "die":
                raise Crash
        return message


def through(text, indexes):
    """What these steps keep, filter and fail."""
    kept, filtered, failed = [text], [], []
    for index in indexes:
        fate, given = STEP_FATES[text.split()[1][index]], kept
        kept = [one + suffix for one in given for suffix in {"change": ["!"], "split": ["0", "1"]}.get(fate, [""])]
        if fate in ("filter", "fail", "bug", "die"):
            (filtered if fate == "filter" else failed).extend(given)
            kept = []
    return kept, filtered, failed


def letters(alphabet, usual, length):
    return st.text(st.sampled_from([usual] * 6 + list(alphabet)), min_size=length, max_size=length)


class Engine(RuleBasedStateMachine):
    simulation = None

    @initialize(
        shared=st.integers(0, 2),
        routes=st.lists(st.tuples(st.integers(0, 2), st.integers(1, 6), st.integers(1, 3)), min_size=1, max_size=3),
        budget=st.sampled_from([3, 20_000]),
        attempts=st.sampled_from([0, 0, 2]),
    )
    def start(self, shared, routes, budget, attempts):
        indexes = iter(range(MOST_STEPS))
        self.shared = [next(indexes) for _ in range(shared)]
        self.routes = {str(at): [next(indexes) for _ in range(steps)] for at, (steps, _, _) in enumerate(routes)}
        self.targets = {
            str(at): ListTarget(max_batch_messages=size, max_concurrent_batches=slots)
            for at, (_, size, slots) in enumerate(routes)
        }
        self.simulation = Simulation(
            {
                name: ([Fate(FateSettings(index=i)) for i in own], self.targets[name])
                for name, own in self.routes.items()
            },
            [Fate(FateSettings(index=index)) for index in self.shared],
            engine=EngineSettings(max_in_flight_messages=budget, shutdown_timeout_seconds=2000),
            retry=RetrySettings(transient=RetryRule(max_attempts=attempts)),
        )
        self.simulation.source.on_ack = self.check_acknowledgement
        self.targets |= {"filtered": self.simulation.filtered, "failed": self.simulation.failed}
        self.sent, self.early, self.was_stopped, self.may_stop_itself = [], [], False, bool(attempts)
        self.mend_targets()

    def ends_of(self, text):
        """Each (target, text). What a target refuses ends as a record of its route."""
        kept, filtered, failed = through(text, self.shared)
        ends = [("filtered", one) for one in filtered] + [("failed on None", one) for one in failed]
        for piece in kept:
            before = len(ends)
            for name, own in self.routes.items():
                written, _, failed = through(piece, own)
                is_refused = text.split()[2][int(name)] != "a"
                ends += [(f"failed on {name}" if is_refused else name, one) for one in written]
                ends += [(f"failed on {name}", one) for one in failed]
            ends += [("filtered", piece)] * (len(ends) == before)
        return Counter(ends)

    def stored(self):
        ends = [(name, text) for name, target in self.targets.items() if name != "failed" for text in target.stored]
        for record in (json.loads(line)["data"] for line in self.simulation.failed.stored):
            route = re.search(r"of route (\d)", " ".join(record["failure"]["errors"]))
            ends.append((f"failed on {route and route[1]}", record["payload"]))
        return Counter(ends)

    def check_acknowledgement(self, text):
        self.early += self.ends_of(text) - self.stored()

    @rule(
        fates=st.lists(
            st.tuples(letters(STEP_FATES, "k", MOST_STEPS), letters("ip", "a", MOST_ROUTES)), min_size=1, max_size=8
        )
    )
    def send(self, fates):
        texts = [f"{number} {steps} {targets} ." for number, (steps, targets) in enumerate(fates, len(self.sent))]
        self.sent += texts
        self.simulation.source.put(texts)

    @rule(seconds=st.sampled_from([0.001, 0.012, 0.3, 2, 20]))
    def wait(self, seconds):
        self.simulation.wait(seconds)

    @rule(data=st.data(), fault=st.sampled_from(["down", "half down", "slow"]))
    def break_a_target(self, data, fault):
        target = self.targets[name := data.draw(st.sampled_from(list(self.targets)))]
        if fault == "slow":
            target.seconds = 5
        else:
            usual, step = self.answerer(name), 1 if fault == "down" else 2
            target.answer = lambda texts: [Retry(ERROR) if at % step == 0 else o for at, o in enumerate(usual(texts))]

    @rule()
    def mend_targets(self):
        for name, target in self.targets.items():
            target.answer, target.seconds = self.answerer(name), 0.01

    def answerer(self, name):
        def answer(texts):
            fates = [text.split()[2][int(name)] if name.isdigit() else "a" for text in texts]
            if "p" in fates:
                return [Retry(ERROR, answered=True)] * len(texts)
            return [ERROR if fate == "i" else ACCEPTED for fate in fates]

        return answer

    @rule()
    def kill_a_worker(self):
        self.simulation.doomed_workers = 1
        self.simulation.wait(5)
        self.simulation.doomed_workers = 0

    @rule(really=st.integers(0, 3))
    def stop(self, really):
        if not really:
            self.was_stopped = True
            self.simulation.pipeline.stop()

    @invariant()
    def nothing_is_acknowledged_early_or_twice(self):
        if self.simulation:
            acknowledged = self.simulation.source.acknowledged
            assert (self.early, len(acknowledged)) == ([], len(set(acknowledged)))

    def teardown(self):
        if self.simulation:
            try:
                self.check_the_end(self.simulation)
            finally:
                self.simulation.close()

    def check_the_end(self, simulation):
        bad = [text for text in self.sent if "p" in text]
        self.mend_targets()
        for _ in range(12 * len(bad)):  # witnesses
            self.send([("k" * MOST_STEPS, "a" * MOST_ROUTES)])
            simulation.wait(3)
        is_tight = (
            simulation.pipeline.plan.settings.engine.max_in_flight_messages == 3
        )  # suspects may leave no room for witnesses
        if bad and not (simulation.run.done() or simulation.pipeline.budgets.are_empty()):
            self.stop(0)
        succeeded = simulation.finish()
        self.nothing_is_acknowledged_early_or_twice()
        expected = sum(map(self.ends_of, simulation.source.taken), Counter())
        assert not self.stored() - expected
        if not (bad and is_tight):
            assert {(budget.messages, budget.bytes) for budget in simulation.pipeline.budgets.all} == {(0, 0)}
        if not (self.may_stop_itself or (bad and self.was_stopped)):
            assert (succeeded, self.stored()) == (True, expected)
            assert sorted(simulation.source.acknowledged) == sorted(simulation.source.taken)
            assert self.was_stopped or simulation.source.taken == self.sent
            assert not simulation.pipeline.counters.reads.open


TestEngine = Engine.TestCase
TestEngine.settings = settings(settings.default, max_examples=150, stateful_step_count=20)
