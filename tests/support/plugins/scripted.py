"""A source, a step and a target that do as a test says, and note all that happens in one journal."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from snowbridge_py.plugin import (
    ACCEPTED,
    FILTERED,
    Batch,
    Failure,
    FatalError,
    Limits,
    Message,
    Oversized,
    Retry,
    RetryLaterError,
    Settings,
    Source,
    StepError,
    Target,
    TargetSettings,
    Transform,
    option,
)


def note(what, items):
    with open("journal", "a") as journal:
        journal.write(json.dumps([what, items]) + "\n")


class SourceScript(Settings):
    messages: list[str] = option("What to yield.")
    repeat: int = option("How often; each message then gets its number.", default=1)
    per_read: int = option("Messages in a batch.", default=1000)
    then: str = option("end, wait or fail", default="end")
    in_hex: bool = option("Whether the messages are binary.", default=False)


class ScriptedSource(Source):
    settings_class = SourceScript

    async def open(self):
        texts = self.settings.messages
        if self.settings.repeat > 1:
            texts = (f"{text} {number}" for number in range(self.settings.repeat) for text in self.settings.messages)
        self._texts = iter(texts)

    async def read(self):
        if texts := [text for _, text in zip(range(self.settings.per_read), self._texts, strict=False)]:
            note("read", texts)
            decode = bytes.fromhex if self.settings.in_hex else str.encode
            return Batch([Message(decode(text), receipt=text) for text in texts])
        if self.settings.then == "fail":
            raise FatalError("the queue is gone")
        if self.settings.then == "wait":
            await asyncio.Event().wait()
        return None

    def ack(self, receipts):
        if "cannot commit" in receipts:
            raise FatalError("the offsets are gone")
        note("ack", receipts)

    async def close(self):
        note("closed", [])


class TargetScript(TargetSettings):
    default_limits = Limits(max_batch_messages=100, max_concurrent_batches=1)

    answers: dict[str, list[str]] = option("For messages that hold a text: the answer to each attempt.", factory=dict)
    gate: str = option("Writes wait until this file exists.", default="")
    gate_for: str = option("But only those with a message that holds this text.", default="")


class ScriptedTarget(Target):
    settings_class = TargetScript

    async def open(self):
        self._answers = {text: list(answers) for text, answers in self.settings.answers.items()}

    async def write(self, messages):
        texts = [message.data.decode() for message in messages]
        note(f"try {self.role}", texts)
        gated = self.settings.gate and any(self.settings.gate_for in text for text in texts)
        while gated and not os.path.exists(self.settings.gate):  # noqa: ASYNC110, ASYNC240
            await asyncio.sleep(0.01)
        outcomes = [self._answer(text) for text in texts]
        note(self.role, [text for text, outcome in zip(texts, outcomes, strict=True) if outcome is ACCEPTED])
        return outcomes if "forgotten" not in texts else outcomes[:-1]

    def _answer(self, text):
        answer = next((answers.pop(0) for part, answers in self._answers.items() if part in text and answers), "ok")
        if answer == "fatal":
            raise FatalError("the sink is gone")
        if answer == "raise":
            raise ValueError(f"cannot write {text}")
        failure = Failure.at_target("scripted refusal", text, "E42")
        return {"ok": ACCEPTED, "invalid": failure, "oversized": Oversized(1, 2)}.get(answer, Retry(failure, answer))


class StepScript(Settings):
    suffix: str = option("Appended to each message that passes.", default="")
    obeys: bool = option("Whether to act on a message's first word.", default=True)
    starts: bool = option("Whether it can be built in a worker.", default=True)
    hangs_in_worker: bool = option("Whether building it in a worker never ends.", default=False)
    drops_repeats: bool = option("Whether it filters a message that it has seen.", default=False)
    alone: bool = option("Whether only the first worker can build it.", default=False)


class ScriptedStep(Transform):
    settings_class = StepScript

    def __init__(self, settings):
        super().__init__(settings)
        self._hoard, self._seen = [], set()
        if sys.argv[0].endswith("worker_main.py"):
            if not settings.starts:
                os._exit(3)
            if settings.hangs_in_worker:
                time.sleep(1000)
            if settings.alone:
                Path("taken").touch(exist_ok=False)

    def apply(self, message):
        if self.settings.drops_repeats:
            if message.data in self._seen:
                return FILTERED
            self._seen.add(message.data)
        word, _, rest = message.data.decode().partition(" ")
        match word if self.settings.obeys else "":
            case "filter":
                return FILTERED
            case "fail":
                raise StepError("scripted failure", "as asked")
            case "bug":
                raise KeyError(rest)
            case "split":
                return [message.with_data(piece.encode()) for piece in rest.split(",") if piece]
            case "forge":
                return [Message(piece.encode(), receipt="forge " + rest) for piece in rest.split(",")]
            case "explode":
                return [message.with_data(bytes(1 << 20))] * 65
            case "die":
                os.kill(os.getpid(), signal.SIGKILL)
            case "abort":
                os.abort()
            case "die-once" if not Path("died").exists():
                Path("died").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            case "down" if not Path("up").exists():
                Path("waiting").touch()
                raise RetryLaterError("no registry")
            case "hog":
                hoard = b"x" * (300 << 20)
                time.sleep(len(hoard))
            case "leak":
                self._hoard.append(b"x" * (5 << 20))
                time.sleep(0.03)
            case "fork-and-die":
                if os.fork() == 0:
                    while not Path("over").exists():
                        time.sleep(0.05)
                os._exit(4)
            case "stop-a-program":
                program = subprocess.Popen(["sleep", "3"])
                program.terminate()
                return message.with_data(b"%d" % program.wait())
            case "mistype":
                return message.with_attributes({"n": 1})
            case "spin":
                Path("spinning").write_text(str(os.getpid()))
                while True:
                    pass
            case "slow":
                time.sleep(0.05)
            case "print":
                print("noise")
        return message.with_data(message.data + self.settings.suffix.encode())


class BatchStep(ScriptedStep):
    def apply_batch(self, messages):
        return [self.apply(message) for message in messages]


class PlainTarget(ScriptedTarget):
    settings_class = StepScript
