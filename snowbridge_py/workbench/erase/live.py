"""Erases from a config's buffers, and from the memory of the daemons that write to its stores."""

import contextlib
import socket
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import msgspec

from snowbridge_py.engine.buffer.erasure import sifting_steps
from snowbridge_py.engine.buffer.parts import parts_in
from snowbridge_py.engine.buffer.space import Space
from snowbridge_py.engine.buffer.store import BufferStore
from snowbridge_py.engine.control.card import BEFORE_THE_STEPS, FORMAT_VERSION, Card, card_of
from snowbridge_py.engine.control.erase_requests import MEMORY, EraseOrder, EraseProgress
from snowbridge_py.engine.control.presence import daemons_at
from snowbridge_py.engine.control.private_socket import FirstLine, card_path, connect, is_private, socket_folder
from snowbridge_py.plan.model import Plan, buffer_name
from snowbridge_py.plan.people import PeopleByPlace
from snowbridge_py.plugin import FatalError, Findings
from snowbridge_py.support import framing

# A daemon reports its progress twice a second.
_SILENCE_SECONDS = 60


class Live:
    """`erase` must come before the targets' stores are erased, since it has daemons store their open windows."""

    def __init__(self, plan: Plan, config_path: str | None, people: PeopleByPlace) -> None:
        self._plan, self._people, self._card = plan, people, card_of(plan, config_path)
        self._folder = socket_folder(plan.settings.tap.folder)
        in_memory = {BEFORE_THE_STEPS: people.as_read, **people.targets}
        self._by_place = {place: in_memory[name] for name, place in self._card.memory.items() if name in in_memory}
        self._by_place |= {self._card.buffers[name]: one for name, one in people.buffers.items()}
        # These are the findings of the latest call, by the name of a buffer or MEMORY.
        self.findings: dict[str, Findings] = {}

    def search(self) -> dict[str, Findings]:
        return self._run(erases=False)

    def erase(self) -> dict[str, Findings]:
        return self._run(erases=True)

    def _run(self, *, erases: bool) -> dict[str, Findings]:
        self.findings = {name: Findings() for name in [*map(buffer_name, self._people.buffers), MEMORY]}
        memory, present = self.findings[MEMORY], daemons_at(self._card.stores)
        # A card that a killed daemon has left holds nothing, so only a daemon that answers counts.
        asked = {path.stem: card for path, card in self._related_daemons() if self._ask(path, card, erases)}
        for name in sorted(present - Counter(asked.keys())):
            problem = f"writes to these stores and cannot be asked, since no socket of it answers in {self._folder}"
            advice = "stop it, or run this as its user and with its TMPDIR while tap.enabled is true"
            _add_once(memory.undone, f"{_daemon_called(name)} {problem}; {advice}")
        if not (asked or present):
            advice = "one on another machine or in another container needs a run there"
            memory.remarks.append(f"no daemon of this config was asked, since none was found here; {advice}")
        for name in self._people.buffers:
            held = {card.part for card in asked.values() if self._card.buffers[name] in card.buffers.values()}
            if not ((parts := parts_in(self._plan.buffers[name].folder)) or held):
                self.findings[buffer_name(name)].note_missing(f"a buffer in {self._plan.buffers[name].folder}")
            for index, folder in parts.items():
                if index not in held:
                    self._in_idle_part(name, folder, erases)
        return self.findings

    def _related_daemons(self) -> Iterator[tuple[Path, Card]]:
        paths = []
        with contextlib.suppress(OSError):
            paths = sorted(self._folder.glob("*.tap")) if is_private(self._folder) else []
        for path in paths:
            try:
                card = msgspec.json.decode(card_path(path).read_bytes(), type=Card)
            except (OSError, msgspec.DecodeError):
                continue
            if card.stores & self._card.stores:
                yield path, card

    def _ask(self, path: Path, card: Card, erases: bool) -> bool:
        """Return whether a daemon listens there. It is told only of the people in the places that it shares."""
        if not (client := connect(path)):
            return False
        memory, daemon = self.findings[MEMORY], _daemon_called(path.stem)
        with client:
            if card.version > FORMAT_VERSION:
                memory.undone.append(f"{daemon} is of a newer version than this command")
                return True
            self._compare(card, daemon)
            people = [(place, one) for place, one in self._by_place.items() if place in card.places]
            try:
                self._follow(client, EraseOrder(card, people, erases))
            except (OSError, EOFError, msgspec.DecodeError):
                memory.undone.append(f"{daemon} has ended or does not answer; run this again")
        return True

    def _compare(self, card: Card, daemon: str) -> None:
        memory, own = self.findings[MEMORY], self._card
        if not (others := card.places - own.places):
            return
        if card.config == own.config or any(place.store in own.stores for place in others):
            advice = "reload it, or run this with its config and variables"
            _add_once(memory.undone, f"{daemon} writes to these stores with other steps or settings; {advice}")
        else:
            _add_once(memory.remarks, f"{daemon} shares a store but runs another config; erase with that one too")

    def _follow(self, client: socket.socket, order: EraseOrder) -> None:
        """Send the order, and add the daemon's counts to those of the daemons before it."""
        client.settimeout(_SILENCE_SECONDS)
        earlier: dict[str, Findings] = {}
        with client.makefile("rwb") as stream:
            stream.write(msgspec.json.encode(FirstLine("erase")) + b"\n")
            framing.send(stream, msgspec.msgpack.encode(order))  # type: ignore[arg-type]
            while True:
                progress = msgspec.msgpack.decode(framing.receive(stream), type=EraseProgress)  # type: ignore[arg-type]
                for name, now in progress.findings.items():
                    _add_growth(self.findings.setdefault(name, Findings()), earlier.get(name, Findings()), now)
                if progress.is_last:
                    return
                earlier = progress.findings

    def _in_idle_part(self, name: str, folder: Path, erases: bool) -> None:
        findings = self.findings[buffer_name(name)]
        try:
            store = BufferStore(folder, buffer_name(name), Space(self._plan.buffers[name].max_bytes))
        except FatalError as error:
            findings.undone.append(str(error))
            return
        with contextlib.closing(store):
            for _ in sifting_steps(store, self._people.buffers[name], findings, erases=erases):
                pass


def _daemon_called(name: str) -> str:
    """The name of a pipeline begins with the process id of its supervisor."""
    return f"the daemon {name.partition('.')[0]}"


def _add_growth(findings: Findings, before: Findings, now: Findings) -> None:
    for count in ("matches", "total", "unreadable", "files"):
        setattr(findings, count, getattr(findings, count) + getattr(now, count) - getattr(before, count))
    for text in now.undone:
        _add_once(findings.undone, text)
    for text in now.remarks:
        _add_once(findings.remarks, text)


def _add_once(texts: list[str], text: str) -> None:
    if text not in texts:
        texts.append(text)
