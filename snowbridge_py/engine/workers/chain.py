"""Runs the shared steps and each route's steps over one batch, synchronously and inside a worker."""

from bisect import bisect_right
from collections.abc import Generator, Iterable, Iterator
from itertools import accumulate, compress, pairwise
from operator import not_
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from snowbridge_py.engine.workers.calls import Calls, crash_failure
from snowbridge_py.engine.workers.frames import Output, Request, Result, StepReport, Traced
from snowbridge_py.engine.workers.recipes import ChainRecipe, Noting
from snowbridge_py.monitoring.tally import Tally
from snowbridge_py.plugin import (
    FILTERED,
    SUPPRESSED,
    Discoverer,
    Diverted,
    Ended,
    Failure,
    Message,
    RetryLater,
    StepOutcome,
)
from snowbridge_py.plugin.columnar import Extras, as_lines, common_format, extras_of, split_lines
from snowbridge_py.plugin.outcomes import BYTES_PER_PIECE, MAX_YIELD_BYTES, Mark
from snowbridge_py.privacy.earlier_steps import EarlierMasking
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.formats import Format
from snowbridge_py.support.progress import NO_STEP, STEP, progress

T = TypeVar("T")
# Pausing work yields a reason whenever a step's service is down, and goes on from there when it is resumed.
Pausing = Generator[str, None, T]

_ENOUGH_OUTPUT_BYTES = 6 * 1024 * 1024
_KEPT_OR_MARKED = {Message, Mark}
_TOO_MUCH = Failure.in_step("transformation output is too large", f"one message may yield {MAX_YIELD_BYTES} bytes")


class Chain:
    def __init__(self, recipe: ChainRecipe) -> None:
        self.recipe = recipe
        self.steps = [step.step_class(step.settings, *step.arguments) for step in recipe.steps]
        self.discoverers = {at: step for at, step in enumerate(self.steps) if isinstance(step, Discoverer)}
        # `shared`, `routes` and `outputs` hold the indexes of the steps, the last two by the index of their route.
        self.shared = [index for index, step in enumerate(recipe.steps) if step.route is None]
        self.routes: dict[int, list[int]] = {}
        for index, step in enumerate(recipe.steps):
            if step.route is not None:
                self.routes.setdefault(step.route, []).append(index)
        self.outputs = {route: self.routes.pop(route, []) for route in recipe.outputs.values()}

    def run(self, request: Request) -> Pausing[Result]:
        """Raises BatchBrokeError and StopRunError."""
        return _Run(self, request).result()

    def suppressors_after(self, index: int) -> list[list[int]]:
        """Return the later steps that suppress, for each route that a message can take from that step."""
        steps = self.recipe.steps
        ways = [self.shared + own for route, own in self.routes.items() if steps[index].route in (None, route)]
        if steps[index].route is None and len(self.routes) < max(self.recipe.route_count, 1):
            ways.append(self.shared)
        return [[at for at in way if at > index and steps[at].suppresses] for way in ways]


class _Passing(NamedTuple):
    """Messages with their ids. An id is the position of an input or, past the last input, the key of a piece."""

    messages: list[Message]
    ids: list[int]

    def add(self, message: Message, identity: int) -> None:
        self.messages.append(message)
        self.ids.append(identity)


class _Leavers:
    """Messages that have left the chain at one place, kept as columns so that their parsed events are freed."""

    def __init__(self) -> None:
        self.ids: list[int] = []
        self.data: list[bytes] = []
        self.extras: list[Extras | None] = []
        self.formats: set[Format] = set()
        self.bytes = 0

    def extend(self, messages: list[Message], ids: Iterable[int]) -> None:
        self.ids += ids
        self.data += (data := [message.data for message in messages])
        self.bytes += sum(map(len, data))
        self.extras += extras_of(messages)
        self.formats.update([message.format for message in messages])

    def add(self, message: Message, identity: int) -> None:
        self.extend([message], [identity])


class _Piece(NamedTuple):
    origin: int
    parent: int
    step: int
    data: bytes


class _Run:
    def __init__(self, chain: Chain, request: Request) -> None:
        self._chain, self._request = chain, request
        self._inputs = split_lines(request.lines, request.sizes)
        self._pieces: dict[int, _Piece] = {}
        # `_yielded` counts the bytes that each split input has become on the route at hand.
        self._yielded: dict[int, int] = {}
        self._tallies = [Tally() for _ in chain.steps]
        self._calls = Calls(chain.steps, chain.recipe.steps, self._tallies, request)
        self._kept, self._filtered, self._failed = _Leavers(), _Leavers(), _Leavers()
        self._kept_by_route = {route: _Leavers() for route in (*chain.routes, *chain.outputs)}
        # `_diverted` maps the id of a diverted piece to the route of its output.
        self._diverted: dict[int, int] = {}
        self._failures: list[tuple[int | None, Failure]] = []
        # `_withheld` has the ids that a step has suppressed, and `_suppressed` the inputs that ended that way.
        self._withheld: list[int] = []
        self._suppressed: list[int] = []
        self._trace: list[Traced] = []

    def result(self) -> Pausing[Result]:
        chain, extras = self._chain, self._request.extras
        outputs, stopped_after = [self._kept, self._filtered, self._failed, *self._kept_by_route.values()], 0
        for start, end in pairwise(self._slice_ends()):
            if self._request.may_stop_early and max([output.bytes for output in outputs]) > _ENOUGH_OUTPUT_BYTES:
                stopped_after = start
                break
            pairs = zip(self._inputs[start:end], extras[start:end], strict=True)
            messages = [extra.on(data) if extra else Message(data) for data, extra in pairs]
            flow = _Passing(messages, list(range(start, start + len(messages))))
            for index in chain.shared:
                flow = yield from self._step(index, flow, self._filtered)
            self._suppressed += map(self._origin, self._withheld)
            self._withheld.clear()
            if self._diverted:
                flow = yield from self._without_the_diverted(flow)
            if len(chain.routes) < chain.recipe.route_count:
                self._kept.extend(*flow)
            if chain.routes:
                yield from self._fan_out(flow)
        progress.cells[STEP] = NO_STEP
        routes = {route: self._output(flow) for route, flow in self._kept_by_route.items()}
        kept, filtered, failed = map(self._output, (self._kept, self._filtered, self._failed))
        result = Result(kept, routes, filtered, failed, self._failures, self._suppressed, stopped_after=stopped_after)
        result.trace = self._trace
        for step, tally in zip(chain.steps, self._tallies, strict=True):
            tally.counts = dict(step.counters)
            result.reports.append(StepReport(tally, sorted(step.warnings_to_log)))
            step.counters.clear()
            step.warnings_to_log.clear()
        result.findings = {at: found for at, step in chain.discoverers.items() if (found := step.take_findings())}
        return result

    def _slice_ends(self) -> Iterator[int]:
        """Yield 0, and then the end of each run of inputs that the steps get at once."""
        steps, sizes, end = [step.handling for step in self._chain.recipe.steps], self._request.sizes, 0
        at_once = max(step.messages_at_once for step in steps)
        most_bytes = min(filter(None, [step.bytes_at_once for step in steps]), default=None)
        yield end
        while next_sizes := sizes[end : end + at_once]:
            end += max(bisect_right(list(accumulate(next_sizes)), most_bytes), 1) if most_bytes else len(next_sizes)
            yield end

    def _without_the_diverted(self, shared: _Passing) -> Pausing[_Passing]:
        """Run the diverted pieces through their outputs' routes, and return the other messages."""
        others, by_route = _Passing([], []), {route: _Passing([], []) for route in self._chain.outputs}
        for message, identity in zip(*shared, strict=True):
            (by_route[self._diverted[identity]] if identity in self._diverted else others).add(message, identity)
        for route, flow in by_route.items():
            for index in self._chain.outputs[route]:
                flow = yield from self._step(index, flow, _Leavers())
            self._kept_by_route[route].extend(*flow)
        self._diverted.clear()
        return others

    def _fan_out(self, shared: _Passing) -> Pausing[None]:
        """Messages are immutable, so all routes start from the same messages and share what is parsed already."""
        failed_before, yielded, reached = len(self._failed.ids), self._yielded, []
        for route, indexes in self._chain.routes.items():
            flow, self._yielded = shared, yielded.copy()
            for index in indexes:
                flow = yield from self._step(index, flow, _Leavers())
            self._kept_by_route[route].extend(*flow)
            reached += flow.ids
        self._yielded, withheld, self._withheld = {}, self._withheld, []
        if len(self._chain.routes) == self._chain.recipe.route_count:
            taken = self._with_parents(reached + self._failed.ids[failed_before:])
            suppressed = self._with_parents(withheld)
            for message, identity in zip(*shared, strict=True):
                if identity in taken:
                    continue
                if identity in suppressed:
                    self._suppressed.append(self._origin(identity))
                else:
                    self._filtered.add(message, identity)

    def _with_parents(self, ids: list[int]) -> set[int]:
        found = set(ids)
        if not self._pieces:
            return found
        for identity in ids:
            while piece := self._pieces.get(identity):
                found.add(identity := piece.parent)
        return found

    def _step(self, index: int, given: _Passing, filtered: _Leavers) -> Pausing[_Passing]:
        """Return the messages that go on to the next step. The others end as they were given to this step."""
        if not given.ids:
            return given
        outcomes, kinds = yield from self._apply(index, given.messages)
        if kinds != {Message} and (ways := self._chain.suppressors_after(index)) and all(ways):
            for at, message in enumerate(given.messages):
                outcomes[at] = yield from self._unless_suppressed(message, outcomes[at], ways)
            kinds = set(map(type, outcomes))
        noting = self._chain.recipe.steps[index].noting
        if noting or (index and any(one.copy_maskings or one.earlier_maskings for one in given.messages)):
            outcomes = [_with_notes(*pair, noting) for pair in zip(given.messages, outcomes, strict=True)]
        tally, filtered_before = self._tallies[index], len(filtered.ids)
        if kinds == {Message} and self._are_plain(outcomes):
            kept = _Passing(outcomes, given.ids)  # type: ignore[arg-type]
        elif kinds <= _KEPT_OR_MARKED and (passed := self._without_filtered(given, outcomes, filtered)) is not None:
            kept = passed
        else:
            kept = self._sort_out(index, given, outcomes, filtered)
        tally.given += len(given.ids)
        tally.kept += len(kept.ids)
        tally.filtered += len(filtered.ids) - filtered_before
        if self._request.traces:
            self._trace.append(_traced(index, given.messages, outcomes, kept.messages, tally.filtered))
        return kept

    def _apply(self, index: int, messages: list[Message]) -> Pausing[tuple[list[StepOutcome], set[type]]]:
        """Return the outcomes and their types."""
        outcomes = self._calls.apply(index, messages)
        while RetryLater in (kinds := set(map(type, outcomes))):
            waiting = {at: outcome for at, outcome in enumerate(outcomes) if isinstance(outcome, RetryLater)}
            yield waiting[min(waiting)].reason
            again = self._calls.apply(index, [messages[at] for at in waiting])
            for at, outcome in zip(waiting, again, strict=True):
                outcomes[at] = outcome
        return outcomes, kinds

    def _unless_suppressed(self, given: Message, outcome: Any, ways: list[list[int]]) -> Pausing[Any]:
        """What fails or is filtered never reaches `suppress`, and would be stored whole. So it is shown to it here."""
        if isinstance(outcome, list) and outcome:
            for at, piece in enumerate(outcome):
                if isinstance(piece, Ended) and not isinstance(piece.outcome, Diverted):
                    about = [Message(event.to_tsv()) for event in piece.about()] if piece.about else [piece.message]
                    if about and (yield from self._are_suppressed(about, ways)):
                        outcome[at] = Ended(piece.message, SUPPRESSED)
        elif not isinstance(outcome, Message) and outcome is not SUPPRESSED:
            return SUPPRESSED if (yield from self._are_suppressed([given], ways)) else outcome
        return outcome

    def _are_suppressed(self, messages: list[Message], ways: list[list[int]]) -> Pausing[bool]:
        """Whether no route would take any of the messages."""
        said: dict[int, list[StepOutcome]] = {}
        for index in sorted({index for way in ways for index in way}):
            said[index], _ = yield from self._apply(index, messages)
        return all(any(said[index][at] is SUPPRESSED for index in way) for way in ways for at in range(len(messages)))

    def _are_plain(self, messages: list[Any]) -> bool:
        """Whether the messages are within the limit of what one input may become, without any counting."""
        return not self._yielded and max([len(one.data) for one in messages], default=0) <= MAX_YIELD_BYTES

    def _without_filtered(self, given: _Passing, outcomes: list[Any], filtered: _Leavers) -> _Passing | None:
        """Do the work of `_sort_out` quickly if messages were only kept or filtered, and otherwise return None."""
        if self._diverted:
            return None
        are_kept = [outcome is not FILTERED for outcome in outcomes]
        messages = list(compress(outcomes, are_kept))
        if Mark in map(type, messages) or not self._are_plain(messages):
            return None
        are_filtered = list(map(not_, are_kept))
        filtered.extend(list(compress(given.messages, are_filtered)), compress(given.ids, are_filtered))
        return _Passing(messages, list(compress(given.ids, are_kept)))

    def _sort_out(self, index: int, given: _Passing, outcomes: list[StepOutcome], filtered: _Leavers) -> _Passing:
        kept, step = _Passing([], []), self._chain.recipe.steps[index]

        def end(message: Message, identity: int, outcome: object) -> None:
            # The filter target is for the ordinary routes, so it gets no diverted piece.
            if identity in self._diverted and (isinstance(outcome, Mark) or outcome == []):
                self._tallies[index].filtered += 1
                return
            if outcome is FILTERED or outcome == []:
                filtered.add(message, identity)
                return
            if outcome is SUPPRESSED:
                self._tallies[index].filtered += 1
                self._withheld.append(identity)
                return
            if not isinstance(outcome, Failure):
                outcome = crash_failure(step, "the step gave no outcome")
            self._tallies[index].failed += 1
            # A replay must not send a diverted piece to the other routes.
            route = self._diverted.get(identity, step.route)
            self._failures.append((route, replace(outcome, step=step.number)))
            self._failed.add(message, identity)

        for message, identity, outcome in zip(*given, outcomes, strict=True):
            if isinstance(outcome, Message):
                if outcome.data is message.data or self._may_become(message, identity, len(outcome.data)):
                    kept.add(outcome, identity)
                else:
                    end(message, identity, _TOO_MUCH)
            elif not (isinstance(outcome, list) and outcome):
                end(message, identity, outcome)
            elif not self._may_become(message, identity, _size_of_pieces(outcome), splits=True):
                end(message, identity, _TOO_MUCH)
            else:
                for piece in outcome:
                    key = len(self._inputs) + len(self._pieces)
                    self._pieces[key] = _Piece(self._origin(identity), identity, step.number, piece.data)
                    if identity in self._diverted:
                        self._diverted[key] = self._diverted[identity]
                    if not isinstance(piece, Ended):
                        kept.add(piece, key)
                    elif not isinstance(piece.outcome, Diverted):
                        end(piece.message, key, piece.outcome)
                    elif step.route is None and piece.outcome.output in self._chain.recipe.outputs:
                        self._diverted[key] = self._chain.recipe.outputs[piece.outcome.output]
                        kept.add(piece.message, key)
        return kept

    def _may_become(self, message: Message, identity: int, size: int, *, splits: bool = False) -> bool:
        origin = self._origin(identity)
        total = self._yielded.get(origin, len(message.data)) - len(message.data) + size
        if total <= MAX_YIELD_BYTES and (splits or origin in self._yielded):
            self._yielded[origin] = total
        return total <= MAX_YIELD_BYTES

    def _origin(self, identity: int) -> int:
        return identity if identity < len(self._inputs) else self._pieces[identity].origin

    def _output(self, ended: _Leavers) -> Output:
        inputs, ids, data, extras = self._inputs, ended.ids, ended.data, ended.extras
        output = Output(
            origins=list(map(self._origin, ids)) if self._pieces else ids,
            unchanged=[at for at, one in enumerate(ids) if one < len(inputs) and data[at] == inputs[one]],
            extras=extras if any(extras) else [],
            format=common_format(ended.formats),
        )
        if len(output.unchanged) < len(ids):
            output.lines, output.sizes = as_lines(data)
        else:
            output.unchanged = []
        if self._chain.recipe.keeps_originals:
            pieces = ((at, self._pieces[one]) for at, one in enumerate(ids) if one in self._pieces)
            output.pieces = {at: (one.step, None if one.data is data[at] else one.data) for at, one in pieces}
        return output


def _size_of_pieces(pieces: list[Any]) -> int:
    return sum([len(one.data) + BYTES_PER_PIECE for one in pieces])


def _with_notes(given: Message, outcome: Any, noting: Noting | None) -> Any:
    """A step that makes a new `Message` must not hide from later steps what earlier ones have masked."""
    if isinstance(outcome, list):
        return [_with_notes(given, piece, noting) for piece in outcome]
    if isinstance(outcome, Ended):
        return replace(outcome, message=_with_notes(given, outcome.message, noting))
    if not isinstance(outcome, Message):
        return outcome
    notes = given.earlier_maskings
    if noting:
        notes += (EarlierMasking(given if noting.keeps_input else None, outcome, noting.masks),)
    return replace(outcome, copy_maskings=outcome.copy_maskings or given.copy_maskings, earlier_maskings=notes)


def _traced(step: int, given: list[Message], outcomes: list[StepOutcome], kept: list[Message], filtered: int) -> Traced:
    failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
    shown = next((one for one, outcome in zip(given, outcomes, strict=True) if isinstance(outcome, Mark)), given[0])
    event = shown.carried.to_tsv() if isinstance(shown.carried, Event) else shown.data
    return Traced(step, [message.data for message in kept], filtered, failures, shown.data, event)
