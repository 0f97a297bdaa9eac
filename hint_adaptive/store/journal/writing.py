"""The one writer of a store."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from hint_adaptive.errors import StoreError
from hint_adaptive.store.journal import tables
from hint_adaptive.store.journal.codec import encode
from hint_adaptive.store.journal.faults import explained
from hint_adaptive.store.journal.reading import records as stored_records
from hint_adaptive.study.records import Record
from hint_adaptive.study.spec import Study

_CONTENT = ("the content of ", "the model's ", "the reference model's ")
"""Labels of a fingerprint that may change while the model's results stay the same."""
_TOLD = {"the simulator's kind": "external"}
_WORTH_KEEPING = ("results", "imported", "asked")


def lock(path: Path) -> BaseFileLock:
    """What a store's writer holds."""
    return FileLock(f"{path.resolve()}.lock", blocking=False, thread_local=False)


class Journal:
    """Opening creates the store, or checks that it holds the same study.

    A store with results goes on describing the study and the model that gave them until `adopt`.
    """

    def __init__(self, path: Path, study: Study, fingerprint: Mapping[str, str], patience: float = 0) -> None:
        """`patience` is the seconds to wait for another writer."""
        self.path = path.resolve()
        self._study, self._fingerprint = study, dict(fingerprint)
        with explained(self.path, writing=0), ExitStack() as held:
            if path.exists() and not path.is_file():
                what = "a folder" if path.is_dir() else "not a plain file"
                raise StoreError(f"the store {path} is {what}; give the path of a file")
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._lock, self._patience = lock(path), patience
            self._acquire()
            held.callback(self._lock.release)
            logged = Path(f"{self.path}-wal").exists()
            self._db = held.enter_context(closing(tables.connect(self.path, "mode=rwc")))
            self._open(logged)
            self._seen = self._data_version()
            self.close = held.pop_all().close

    def _open(self, logged: bool) -> None:
        db, resumed = self._db, False
        self._stored, self._stored_fingerprint = self._study, self._fingerprint
        if db.execute("SELECT 1 FROM sqlite_master").fetchone():
            stored = tables.header(db, self.path)
            # Until a run has succeeded there is nothing to mix up, and the user is likely mending the model.
            if resumed := any(kind in _WORTH_KEEPING for kind, _, _ in tables.rows(db)):
                self._stored, self._stored_fingerprint = stored
                # Runs that are told may be any model's, so only their results can tell two apart.
                if self._fingerprint == _TOLD:
                    self._fingerprint = self._stored_fingerprint
                elif self._stored_fingerprint == _TOLD:
                    self._stored_fingerprint = self._fingerprint
                self._refuse_other()
        elif not logged and db.execute("PRAGMA journal_mode").fetchone() == ("wal",):
            raise StoreError(
                f"{self.path} is only the start of a store: its runs are in a file whose name ends in -wal, "
                "beside the original. Copy that too, or give another store."
            )
        # This also takes in the write-ahead log of format 1.
        db.execute("PRAGMA journal_mode = DELETE")
        db.execute("PRAGMA synchronous = EXTRA")
        if not (resumed and tables.is_sound(db)):
            with closing(sqlite3.connect("")) as draft:
                tables.create(
                    draft, self._stored, self._stored_fingerprint, tables.rows(db) if resumed else ()
                )
                draft.backup(db)
        self._described = tables.header(db, self.path)
        # A commit then reaches the file all at once, and not page by page while it is being made.
        db.execute("PRAGMA cache_spill = OFF")

    def _refuse_other(self) -> None:
        stored = self._stored.identity() | self._stored_fingerprint
        asked = self._study.identity() | self._fingerprint
        differences = [
            f"{key} was {stored.get(key, 'absent')} and is now {asked.get(key, 'absent')}"
            for key in _differing(stored, asked)
            if not key.startswith(_CONTENT)
        ]
        if differences:
            raise self.refusal("; ".join(differences[:5]))

    def refusal(self, difference: str) -> StoreError:
        return StoreError(
            f"the store {self.path} holds a different study: {difference}. "
            "Undo the change, or give another store."
        )

    @property
    def edits(self) -> list[str]:
        """The parts of the model that are known to differ from the one that gave the stored results."""
        return _differing(self._stored_fingerprint, self._fingerprint)

    @property
    def timeout_raised(self) -> bool:
        before, now = self._stored.timeout, self._study.timeout
        # Without a timeout, only runs that seemed hung were ended.
        return now != before and (now is None or now > (before or 0))

    def replay(self) -> Iterator[Record]:
        with explained(self.path):
            yield from stored_records(self._db)

    def append(self, *records: Record) -> None:
        """Returns once the records are on disk."""
        rows = [encode(record) for record in records]
        with explained(self.path, writing=sum(len(row[1]) + len(row[2]) for row in rows)), self._db:
            tables.add(self._db, rows)

    def adopt(self) -> None:
        """From now on the store describes the study and the model that it was opened with."""
        self._describe(self._study, self._fingerprint)

    def set_budget(self, budget: int | None) -> None:
        self._describe(self._stored.changed(budget=budget), self._stored_fingerprint)
        self._study = self._study.changed(budget=budget)

    def set_timeout(self, timeout: float | None) -> None:
        """A longer one is stored by `adopt`, once the runs that timed out have been taken back."""
        self._study = self._study.changed(timeout=timeout)
        if not self.timeout_raised:
            self._describe(self._stored.changed(timeout=timeout), self._stored_fingerprint)

    @contextmanager
    def turn(self) -> Iterator[bool]:
        """Takes the store again after `release`. Yields whether nobody else has written to it since."""
        with explained(self.path):
            self._acquire()
        try:
            with explained(self.path):
                unchanged = self._data_version() == self._seen
            yield unchanged
        finally:
            self._lock.release()

    def refresh(self) -> Study:
        """Takes on the budget and the timeout that other writers have left, and returns the study."""
        with explained(self.path, writing=0):
            stored = tables.header(self._db, self.path)[0]
            self._study = self._study.changed(budget=stored.budget, timeout=stored.timeout)
            self._open(logged=False)
            self._seen = self._data_version()
        return self._study

    def release(self) -> None:
        """Lets other writers take their turns."""
        self._lock.release()

    def _data_version(self) -> int:
        return int(self._db.execute("PRAGMA data_version").fetchone()[0])

    def _acquire(self) -> None:
        try:
            self._lock.acquire(self._patience, blocking=self._patience > 0)
        except Timeout:
            raise StoreError(f"the store {self.path} is in use by another running study") from None

    def _describe(self, study: Study, fingerprint: dict[str, str]) -> None:
        # Writing the same again would make every other writer read the whole store anew.
        if (study, fingerprint) == self._described:
            return
        with explained(self.path, writing=0), self._db:
            tables.describe(self._db, study, fingerprint)
        self._stored, self._stored_fingerprint = self._described = study, fingerprint


def _differing(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    return [key for key in {**one, **other} if one.get(key) != other.get(key)]
