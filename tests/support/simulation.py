"""The real engine in this process, on a clock that jumps, with workers and plugins that a test controls."""

import asyncio
import json
import random
import selectors

from snowbridge_py.config.top_level import TopLevel
from snowbridge_py.engine.pipeline import Pipeline
from snowbridge_py.engine.reload.scheduling import Peers
from snowbridge_py.engine.reload.takeover import Takeover
from snowbridge_py.engine.workers import frames
from snowbridge_py.engine.workers.chain import Chain
from snowbridge_py.engine.workers.encoding import encode
from snowbridge_py.engine.workers.worker import WorkerDiedError
from snowbridge_py.plan.model import Built, Plan, Planned, Route, Step
from snowbridge_py.plugin import (
    ACCEPTED,
    Batch,
    Effects,
    Encoded,
    Encoder,
    EncodingTarget,
    Failure,
    Limits,
    Message,
    NoSettings,
    RetryLaterError,
    Source,
    StagedTarget,
    Target,
    TargetSettings,
    Transform,
    Window,
)
from snowbridge_py.plugin.batching import Batching
from snowbridge_py.support.progress import MESSAGE, STEP, progress


class _JumpingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits for another"
        self.now += timeout and max(timeout, 1e-6)
        return []


class JumpingLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(selector := _JumpingSelector())
        self.time = lambda: selector.now


class Crash(BaseException):
    """A step or an encoder raises this to end its worker."""


# While this set holds a text, the service is down that `Marking` or `Shouting` needs for that text.
SERVICES_DOWN = set()


class InProcessWorker:
    """It runs the real chain, and its frames are really encoded."""

    killed_for = None

    def __init__(self, is_doomed):
        self._is_doomed, self._is_killed = is_doomed, False

    async def start(self, plan):
        await asyncio.sleep(0.25)
        self._chain = Chain(plan)

    async def run(self, request, timeouts):
        await asyncio.sleep(100 if isinstance(request, frames.Encode) and b"slow" in request.lines else 0.01)
        if self._is_killed or self._is_doomed():
            raise WorkerDiedError("it was killed")
        if isinstance(request, frames.Request):
            self._running = self._chain.run(frames.decode_request(frames.encode(request)))
        try:
            if isinstance(request, frames.Encode):
                return frames.decode_reply(frames.encode(encode(frames.decode_request(frames.encode(request)))))
            return frames.ServiceDown(next(self._running))
        except StopIteration as end:
            return frames.decode_reply(frames.encode(end.value))
        except Crash:
            raise WorkerDiedError("it crashed", (progress.cells[STEP], progress.cells[MESSAGE])) from None

    def kill(self):
        self._is_killed = True


class QueueSource(Source):
    """Each message is its own receipt."""

    def __init__(self):
        super().__init__(NoSettings())
        self.taken, self.acknowledged = [], []
        self.on_ack = lambda receipt: None
        self._batches = asyncio.Queue()

    def put(self, texts):
        """None ends the input."""
        self._batches.put_nowait(texts)

    async def read(self):
        texts = await self._batches.get()
        self.taken += texts or []
        return texts and Batch([Message(text.encode(), receipt=text) for text in texts])

    def ack(self, receipts):
        self.acknowledged += receipts
        for receipt in receipts:
            self.on_ack(receipt)


class _TargetSettings(TargetSettings):
    default_limits = Limits(max_batch_messages=50)


class ListTarget(Target):
    """`answer` gives the outcomes for a list of texts."""

    def __init__(self, role="target", rate=0, **batching):
        super().__init__(_TargetSettings(batching=Batching(**batching), max_requests_per_second=rate), role)
        self.answer = lambda texts: [ACCEPTED] * len(texts)
        self.stored, self.writes = [], []
        self.seconds, self.most_at_once, self.at_once = 0.01, 0, 0

    async def write(self, messages):
        texts = [message.data.decode() for message in messages]
        self.at_once += 1
        self.most_at_once = max(self.most_at_once, self.at_once)
        await asyncio.sleep(self.seconds)
        self.at_once -= 1
        outcomes = self.answer(texts)
        self.writes.append(texts)
        self.stored += [text for text, outcome in zip(texts, outcomes, strict=True) if outcome is ACCEPTED]
        return outcomes


class Marking(Transform):
    """Appends "!" to each message, and ends its worker on "step kills"."""

    masks_personal_data = False

    def __init__(self, settings=None):
        super().__init__(settings or NoSettings())

    def apply(self, message):
        if message.data == b"step kills":
            raise Crash
        if message.data.decode() in SERVICES_DOWN:
            raise RetryLaterError("no registry")
        return Message(message.data + b"!")


class Shouting(Encoder):
    """Encodes a text in capitals, unless the text is "invalid", "raises" or "kills"."""

    def encode(self, messages):
        texts = [message.data.decode() for message in messages]
        if SERVICES_DOWN.intersection(texts):
            raise RetryLaterError("no registry")
        if "raises" in texts:
            raise KeyError
        if "kills" in texts:
            raise Crash
        failures = {at: Failure.at_target("no such row") for at, text in enumerate(texts) if text == "invalid"}
        return Encoded([text.upper() for text in texts if text != "invalid"], failures)


class EncodingListTarget(EncodingTarget, ListTarget):
    encoder = Shouting

    @classmethod
    def describe(cls, settings):
        return Effects(gives="anything", encoder=cls.encoder)

    async def write_encoded(self, messages, encoded):
        return await ListTarget.write(self, [Message(text.encode()) for part in encoded for text in part])


class ListWindow(Window):
    def __init__(self, target):
        self._target, self._texts = target, []

    @property
    def is_full(self):
        return False

    async def take(self, messages, encoded):
        self._texts += [text for part in encoded for text in part]
        return [ACCEPTED] * len(messages)

    async def store(self):
        self._target.tried_at.append(asyncio.get_running_loop().time())
        await asyncio.sleep(self._target.seconds)
        if not (problem := self._target.problem):
            self._target.stored += self._texts
        return problem


class StagedListTarget(StagedTarget):
    """Each attempt to store a window takes `seconds`, and returns `problem`."""

    max_window_seconds = 60

    def __init__(self):
        super().__init__(_TargetSettings(), "target")
        self.stored, self.tried_at, self.seconds, self.problem = [], [], 0.01, None

    @classmethod
    def describe(cls, settings):
        return Effects(gives="anything", encoder=Shouting)

    def new_window(self):
        return ListWindow(self)


def built_of(top, source, shared, routes, filtered, failed, *, buffers=(), known=None, workers=1):
    """A plan for plugins that exist already. Those that are `known` from an earlier one count as unchanged."""
    plugins, known = {}, {} if known is None else known

    def planned(plugin):
        kind, settings = type(plugin), plugin.settings
        one = known.setdefault(plugin, Planned("fate", kind, settings, kind.describe(settings), digest=str(len(known))))
        plugins[one] = plugin
        return one

    def steps(transforms, first, route=None):
        return tuple(Step(planned(one), number, route) for number, one in enumerate(transforms, first))

    first, buffers = len(shared) + 1, dict(buffers)
    own_routes = tuple(
        Route(name, steps(own, first, name), planned(target), first + len(own), top.retry, buffer=buffers.get(name))
        for name, (own, target) in routes.items()
    )
    plan = Plan(top, planned(source), steps(shared, 1), own_routes, planned(filtered), planned(failed), True, workers)
    return Built(plan, plugins)


class Simulation:
    """`routes` has a list of transforms and a target for each name."""

    def __init__(self, routes, shared=(), source=None, workers=1, **settings):
        random.seed(0)  # the jitter of retries decides the order of writes
        self.loop = JumpingLoop()
        self.source = source or QueueSource()
        self.filtered, self.failed = ListTarget("filter target"), ListTarget("failure target", max_message_bytes=1200)
        self.doomed_workers = 0
        self._known, self._top, self._workers = {}, TopLevel(**settings), workers
        self.pipeline = Pipeline(self._built(routes, shared), lambda *_: InProcessWorker(self._takes_a_doom))
        self.run = self.loop.create_task(self.pipeline.run())

    @property
    def failed_payloads(self):
        return [json.loads(record)["data"]["payload"] for record in self.failed.stored]

    def reload(self, routes, shared=(), agree=Peers().agree):  # noqa: B008
        """A plugin that the last config had too counts as unchanged. Raises FatalError."""
        self.loop.run_until_complete(Takeover(self.pipeline, self._built(routes, shared), agree).run())

    def _built(self, routes, shared):
        return built_of(
            self._top, self.source, shared, routes, self.filtered, self.failed, known=self._known, workers=self._workers
        )

    def wait(self, seconds):
        """Returns sooner if the run ends."""
        self.loop.run_until_complete(asyncio.wait([self.run], timeout=seconds))

    def finish(self):
        """Ends the input, and says whether the run succeeded."""
        self.source.put(None)
        self.wait(3000)
        return self.run.result()

    def close(self):
        for task in (tasks := asyncio.all_tasks(self.loop)):
            task.cancel()
        if tasks:
            self.loop.run_until_complete(asyncio.wait(tasks))
        self.loop.close()

    def _takes_a_doom(self):
        is_doomed, self.doomed_workers = self.doomed_workers > 0, max(self.doomed_workers - 1, 0)
        return is_doomed
