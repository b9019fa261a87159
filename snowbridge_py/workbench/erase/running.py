"""The order of a run: search, refuse a list that matches too much, ask the daemon, erase, and search again."""

import contextlib
from collections.abc import Callable, Iterator

from snowbridge_py.engine.control.erase_requests import MEMORY
from snowbridge_py.monitoring.wording import counted
from snowbridge_py.plan.model import Plan, buffer_name
from snowbridge_py.plan.people import ListedPeople
from snowbridge_py.plugin import Findings
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.workbench.erase.live import Live
from snowbridge_py.workbench.erase.parts_journal import PartsJournal
from snowbridge_py.workbench.erase.receipt import Receipt, StoreReceipt
from snowbridge_py.workbench.erase.stores import Holding, StoreToErase, Whereabouts

MOST_ROWS, MOST_PERCENT = 1000, 1
# A match may arrive while a store is erased. If they keep coming, the people are not suppressed.
_MOST_ROUNDS = 3


class ErasureRun:
    def __init__(self, plan: Plan, config_path: str | None, whereabouts: Whereabouts, receipt: Receipt) -> None:
        self._receipt, self._whereabouts = receipt, whereabouts
        self._stores = [_StoreJob(plan, store, self._begin) for store in whereabouts.stores]
        self._live = Live(plan, config_path, whereabouts.people_by_place())
        self._doubtful_live = Live(plan, config_path, whereabouts.doubtful_in_buffers())
        self._held = {buffer_name(key): _Account(buffer_name(key), [], one) for key, one in whereabouts.buffers.items()}
        self._held[MEMORY] = _Account(MEMORY, [], whereabouts.as_read)
        self._all = [*(job.account for job in self._stores), *self._held.values()]
        receipt.stores = [one.receipt for one in self._all]
        self._activity = "starting"
        self._counted: Findings | None = None

    def now(self) -> tuple[str, list[Findings]]:
        """Another thread asks here what the run is doing, and what it has counted."""
        return self._activity, [self._counted] if self._counted else list(self._live.findings.values())

    def run(self, *, applies: bool, is_forced: bool) -> None:
        receipt = self._receipt
        for job in self._stores:
            job.search_first()
        for account, found in self._ask("searching buffers and memory", self._live.search):
            account.note_first(found)
        receipt.people_without_a_match = receipt.people - len({at for one in self._all for at in one.holding.met()})
        receipt.undone += () if is_forced else _refusals(receipt.stores)
        if applies and not receipt.undone:
            receipt.applied = True
            self._erase()
        for job in self._stores:
            job.count_doubtful()
        if self._whereabouts.doubtful_in_buffers().buffers:
            for account, found in self._ask("searching buffers", self._doubtful_live.search):
                account.receipt.doubtful = found.matches
        for account in self._all:
            account.conclude()
        receipt.complete = not (receipt.undone or any(store.undone for store in receipt.stores))

    def _erase(self) -> None:
        """A daemon stores what it has on its way before it answers, so the stores come after it."""
        for job in self._stores:
            job.save_journal()
        for account, erased in self._ask("erasing from buffers and memory", self._live.erase):
            account.note_erased(erased)
        for job in self._stores:
            job.erase()
        for account, found in self._ask("searching buffers and memory", self._live.search):
            account.note_last(found)

    def _ask(self, activity: str, call: Callable[[], dict[str, Findings]]) -> list[tuple["_Account", Findings]]:
        self._activity, self._counted = activity, None
        with _noting_errors(self._receipt.undone):
            return [(self._held[name], found) for name, found in call().items() if name in self._held]
        return []

    def _begin(self, activity: str) -> Findings:
        self._activity, self._counted = activity, (findings := Findings())
        return findings


def _refusals(stores: list[StoreReceipt]) -> Iterator[str]:
    for store in stores:
        if store.matches > MOST_ROWS and store.matches * 100 > store.total * MOST_PERCENT:
            yield (
                f"nothing is erased without --force, since the list matches {store.matches:,} of the "
                f"{store.total:,} rows of {store.name}; does it hold a placeholder, such as the id of all guests?"
            )


class _Account:
    """Fills in one store's receipt."""

    def __init__(self, name: str, places: list[str], holding: Holding) -> None:
        self.holding, self.receipt = holding, StoreReceipt(name=name, places=places)
        # It is None unless a search has come to its end since the last change.
        self.latest: Findings | None = None

    def note_first(self, found: Findings) -> None:
        self.latest, receipt = found, self.receipt
        receipt.total, receipt.matches, receipt.files = found.total, found.matches, found.files
        receipt.remarks += found.remarks

    def note_erased(self, erased: Findings) -> None:
        self.latest, self.receipt.left = None, None
        self.receipt.erased += erased.matches
        self.receipt.undone += erased.undone
        self.receipt.remarks += erased.remarks

    def note_last(self, found: Findings) -> None:
        self.latest, self.receipt.left = found, found.matches

    def conclude(self) -> None:
        holding, receipt = self.holding, self.receipt
        if not holding.people:
            receipt.undone += [f"it was left alone, since {obstacle}" for obstacle in holding.obstacles]
        elif found := self.latest:
            receipt.unreadable = found.unreadable + len(holding.people.unjoined)
            receipt.undone += found.undone
            if receipt.unreadable if holding.has_records else found.total:
                receipt.undone += [f"some rows cannot be matched, since {obstacle}" for obstacle in holding.obstacles]
        sentences = {
            "the last search still finds {}; does suppress stop these people's new events?": receipt.left,
            "{} may be a listed person's, but cannot be read or matched with certainty": receipt.unreadable,
            "{} may be a listed person's, but the masked value may be somebody else's": receipt.doubtful,
        }
        for sentence, count in sentences.items():
            receipt.undone += [sentence.format(counted(count, "row"))] if count else []
        receipt.undone, receipt.remarks = list(dict.fromkeys(receipt.undone)), list(dict.fromkeys(receipt.remarks))


class _StoreJob:
    """Trouble with one store is noted in its receipt, and does not keep the others from being erased."""

    def __init__(self, plan: Plan, store: StoreToErase, begin: Callable[[str], Findings]) -> None:
        self._store, self._begin, self._journal = store, begin, PartsJournal(plan, store.name)
        self.account = _Account(store.name, store.places, store.holding)
        self._undone = self.account.receipt.undone
        # A store whose search has broken off has not passed the guard, so nothing is erased from it.
        self._people: ListedPeople | None = None

    def search_first(self) -> None:
        if people := self._store.holding.people:
            with _noting_errors(self._undone):
                people.rejoined |= self._journal.read()
                self.account.note_first(self._search(people))
                self._people = people

    def save_journal(self) -> None:
        people, self._people = self._people, None
        if people:
            with _noting_errors(self._undone):
                self._journal.write(people.rejoined)
                self._people = people

    def erase(self) -> None:
        if not (people := self._people):
            return
        with _noting_errors(self._undone):
            if self._store.holding.has_records:  # The daemon may just have stored more parts.
                self._search(people)
            for _ in range(_MOST_ROUNDS):
                self._journal.write(people.rejoined)
                erased = self._begin(f"erasing from {self._store.name}")
                try:
                    self._store.erasable.erase(people, erased)
                finally:
                    self.account.note_erased(erased)
                self.account.note_last(found := self._search(people))
                if erased.undone or not found.matches:
                    break
            if not (found.matches or found.undone or erased.undone):
                self._journal.remove()

    def count_doubtful(self) -> None:
        if (doubtful := self._store.holding.doubtful).by_field and self.account.latest:
            with _noting_errors(self._undone):
                self._store.erasable.search(doubtful, found := self._begin(f"searching {self._store.name}"))
                self.account.receipt.doubtful = found.matches

    def _search(self, people: ListedPeople) -> Findings:
        """A search that has joined the parts of a match has not yet counted them all, so it is repeated."""
        for _ in range(_MOST_ROUNDS):
            known = len(people.rejoined)
            people.unjoined.clear()
            self._store.erasable.search(people, found := self._begin(f"searching {self._store.name}"))
            if len(people.rejoined) == known:
                break
        return found


@contextlib.contextmanager
def _noting_errors(undone: list[str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        undone.append(describe_safely(error))
