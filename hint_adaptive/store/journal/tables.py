"""The store's tables, laid out so that a copy of the one file is whole whenever it was taken.

There is no write-ahead log, so every commit is in the file. A copy may still catch a commit half written, or
see later commits in its later pages. So one of the first pages says which records came before the latest
commit. Those must be there; of the latest commit's, a reader takes as many as it finds.
"""

import json
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from hint_adaptive.errors import StoreError
from hint_adaptive.study.spec import Study
from hint_adaptive.system.digest import digest

FORMAT = 3
"""Format 2 dropped the write-ahead log. Format 3 added records and settings, so a writer only copies the rest."""
Row = tuple[str, str, bytes]

_APPLICATION = int.from_bytes(b"HINT")
_SCHEMA = f"""
    PRAGMA application_id = {_APPLICATION};
    PRAGMA user_version = {FORMAT};
    CREATE TABLE commits (previous INTEGER NOT NULL, latest INTEGER NOT NULL);
    CREATE TABLE study (spec TEXT NOT NULL, simulator TEXT NOT NULL);
    CREATE TABLE records (
        id INTEGER PRIMARY KEY, kind TEXT NOT NULL, header TEXT NOT NULL, data BLOB NOT NULL
    );
    INSERT INTO commits VALUES (0, 0);
"""
_BUSY_SECONDS = 120
_TURN_BYTES = 2**23
"""A reader keeps the writer waiting only for as long as it takes to fetch this much."""


def connect(path: Path, options: str) -> sqlite3.Connection:
    # SQLite takes no host, so that of a Windows share must be part of the path.
    uri = re.sub("^file://(?!/)", "file:////", path.as_uri())
    db = sqlite3.connect(f"{uri}?{options}", _BUSY_SECONDS, uri=True, check_same_thread=False)
    # Without it, SQLite reads nothing of a file that is shorter than its first page says.
    db.execute("PRAGMA writable_schema = ON")
    return db


def version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def header(db: sqlite3.Connection, path: Path) -> tuple[Study, dict[str, str]]:
    """The study, and its simulator's fingerprint."""
    if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
        raise StoreError(f"{path} is not a hint-adaptive store")
    if version(db) > FORMAT:
        raise StoreError(
            f"{path} has store format {version(db)}, and this version reads up to {FORMAT}; upgrade"
        )
    if path.stat().st_size % db.execute("PRAGMA page_size").fetchone()[0]:
        raise sqlite3.DatabaseError("it has been cut short")
    try:
        spec, fingerprint = db.execute("SELECT spec, simulator FROM study").fetchone()
        labels = dict(json.loads(fingerprint))
        # Format 1 spelt out a program's arguments.
        if str(command := labels.get("the command")).startswith("["):
            labels["the command"] = digest(str(command))
        return Study.model_validate_json(spec), labels
    except (TypeError, ValueError) as error:
        raise sqlite3.DatabaseError("its description of the study is damaged") from error


def rows(db: sqlite3.Connection) -> Iterator[Row]:
    """The records committed so far, in order."""
    bounds = (
        "SELECT previous, latest FROM commits" if version(db) > 1 else "SELECT max(id), max(id) FROM records"
    )
    previous, latest = (bound or 0 for bound in db.execute(bounds).fetchone())
    taken = 0
    while taken < latest:
        turn, size = [], 0
        with db:
            db.execute("BEGIN")
            while taken < latest and size < _TURN_BYTES:
                if row := _row(db, taken + 1):
                    turn.append(row)
                    taken, size = taken + 1, size + len(row[2])
                elif taken < previous:
                    raise sqlite3.DatabaseError(f"record {taken + 1} is damaged")
                else:
                    latest = taken
            db.rollback()
        yield from turn


def _row(db: sqlite3.Connection, number: int) -> Row | None:
    try:
        row: Row | None = db.execute(
            "SELECT kind, header, data FROM records WHERE id = ?", (number,)
        ).fetchone()
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorname", "") != "SQLITE_CORRUPT":
            raise
        return None
    return row


def is_sound(db: sqlite3.Connection) -> bool:
    """Whether records can be added as it is: it has today's format, and no commit half written."""
    try:
        return bool(
            version(db) == FORMAT
            and db.execute("PRAGMA quick_check(1)").fetchone() == ("ok",)
            and db.execute("SELECT latest = (SELECT max(id) FROM records) FROM commits").fetchone()[0]
        )
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError:
        return False


def create(
    db: sqlite3.Connection, study: Study, fingerprint: Mapping[str, str], records: Iterable[Row]
) -> None:
    """Fills an empty database."""
    db.executescript(_SCHEMA)
    with db:
        db.execute("INSERT INTO study VALUES (?, ?)", (study.model_dump_json(), json.dumps(fingerprint)))
        add(db, records)
        db.execute("UPDATE commits SET previous = latest")


def add(db: sqlite3.Connection, records: Iterable[Row]) -> None:
    db.executemany("INSERT INTO records VALUES (NULL, ?, ?, ?)", records)
    db.execute("UPDATE commits SET previous = latest, latest = (SELECT ifnull(max(id), 0) FROM records)")


def describe(db: sqlite3.Connection, study: Study, fingerprint: Mapping[str, str]) -> None:
    db.execute("UPDATE study SET spec = ?, simulator = ?", (study.model_dump_json(), json.dumps(fingerprint)))
