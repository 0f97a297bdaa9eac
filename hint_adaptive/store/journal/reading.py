"""Reading a store, which may be in use by a writer."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from hint_adaptive.errors import StoreError
from hint_adaptive.store.journal import tables
from hint_adaptive.store.journal.codec import decode
from hint_adaptive.store.journal.faults import explained
from hint_adaptive.study.records import Record
from hint_adaptive.study.spec import Study


@contextmanager
def read(path: Path) -> Iterator[tuple[Study, Iterator[Record]]]:
    """A store's study and records."""
    with _opened(path) as db:
        yield tables.header(db, path)[0], records(db)


def copy(path: Path, target: Path, *, with_fingerprint: bool) -> None:
    """Writes what a store holds now to a new file, without holding up its study."""
    with _opened(path) as db, closing(sqlite3.connect(target)) as new:
        study, fingerprint = tables.header(db, path)
        tables.create(new, study, fingerprint if with_fingerprint else {}, tables.rows(db))


def records(db: sqlite3.Connection) -> Iterator[Record]:
    for number, row in enumerate(tables.rows(db), 1):
        try:
            yield decode(*row)
        except (KeyError, TypeError, ValueError) as error:
            raise sqlite3.DatabaseError(f"record {number} is damaged") from error


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    if not path.is_file():
        raise StoreError(f"there is no store at {path}")
    real = path.resolve()
    logged = Path(f"{real}-wal").exists()
    # Undoing a commit that a kill cut short takes leave to write. Format 1's log is left to its writer.
    with explained(path), closing(tables.connect(real, "mode=ro" if logged else "mode=rw")) as db:
        try:
            tables.version(db)
        except sqlite3.OperationalError as error:
            if logged or error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise
        else:
            yield db
            return
        # The disk is read-only, or has no locks.
        with closing(tables.connect(real, "immutable=1")) as frozen:
            yield frozen
