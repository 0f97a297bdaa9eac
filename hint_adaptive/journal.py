"""The store: an append-only SQLite journal of a study's raw facts."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from hint_adaptive.errors import StoreError
from hint_adaptive.readouts.packing import pack, unpack
from hint_adaptive.records import Cores, Failure, Note, Quads, Record, Results, Round, Rows
from hint_adaptive.spec import Study

FORMAT = 1
_APPLICATION = int.from_bytes(b"HINT")
_SCHEMA = f"""
    PRAGMA application_id = {_APPLICATION};
    PRAGMA user_version = {FORMAT};
    CREATE TABLE study (spec TEXT NOT NULL, simulator TEXT NOT NULL);
    CREATE TABLE records (
        id INTEGER PRIMARY KEY, kind TEXT NOT NULL, header TEXT NOT NULL, data BLOB NOT NULL
    )
"""
_TABLES = (Cores, Rows, Quads)
_PACKED = "packed"


class Journal:
    """The one writer of a store. Opening creates the store, or checks that it holds the same study."""

    def __init__(self, path: Path, study: Study, fingerprint: Mapping[str, str]) -> None:
        self.path = path
        if path.is_dir():
            raise StoreError(f"the store {path} is a folder; give the path of a file")
        self._lock = FileLock(f"{path.resolve()}.lock", blocking=False, thread_local=False)
        with _explained(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire()
            except Timeout:
                raise StoreError(f"the store {path} is in use by another running study") from None
            try:
                self._db = sqlite3.connect(path, check_same_thread=False)
            except BaseException:
                self._lock.release()
                raise
            try:
                self._adopt(study, dict(fingerprint))
            except BaseException:
                self.close()
                raise

    def _adopt(self, study: Study, fingerprint: dict[str, str]) -> None:
        fresh = not self._db.execute("SELECT 1 FROM sqlite_master").fetchone()
        if not fresh:
            stored, stored_fingerprint = _header(self._db, self.path)
            # Until a run has succeeded there is nothing to mix up, and the user is likely mending the model.
            if self._db.execute("SELECT 1 FROM records WHERE kind = 'results' LIMIT 1").fetchone():
                _refuse_other(
                    self.path, stored.identity() | stored_fingerprint, study.identity() | fingerprint
                )
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = FULL")
        with self._db:
            self._db.execute("BEGIN")
            if fresh:
                for statement in _SCHEMA.split(";"):
                    self._db.execute(statement)
            self._db.execute(
                "DELETE FROM records WHERE NOT EXISTS (SELECT 1 FROM records WHERE kind = 'results')"
            )
            self._db.execute("DELETE FROM study")
            self._db.execute(
                "INSERT INTO study VALUES (?, ?)", (study.model_dump_json(), json.dumps(fingerprint))
            )

    def replay(self) -> Iterator[Record]:
        with _explained(self.path):
            yield from _records(self._db)

    def append(self, *records: Record) -> None:
        """Returns once the records are on disk."""
        with _explained(self.path), self._db:
            self._db.executemany("INSERT INTO records VALUES (NULL, ?, ?, ?)", map(_encode, records))

    def update(self, study: Study) -> None:
        with _explained(self.path), self._db:
            self._db.execute("UPDATE study SET spec = ?", (study.model_dump_json(),))

    def close(self) -> None:
        self._db.close()
        self._lock.release()


@contextmanager
def read(path: Path) -> Iterator[tuple[Study, Iterator[Record]]]:
    """A store's study and records. It may be in use by a writer."""
    if not path.is_file():
        raise StoreError(f"there is no store at {path}")
    # Without a write-ahead log beside it nobody is writing, and `immutable` opens it on a read-only disk too.
    mode = "mode=ro" if Path(f"{path.resolve()}-wal").exists() else "immutable=1"
    with _explained(path), closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)) as db:
        yield _header(db, path)[0], _records(db)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise StoreError(f"cannot use the store {path}: {error}") from error


def _header(db: sqlite3.Connection, path: Path) -> tuple[Study, dict[str, str]]:
    if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
        raise StoreError(f"{path} is not a hint-adaptive store")
    if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
        raise StoreError(f"{path} has store format {version}, and this version reads up to {FORMAT}; upgrade")
    try:
        spec, fingerprint = db.execute("SELECT spec, simulator FROM study").fetchone()
        return Study.model_validate_json(spec), json.loads(fingerprint)
    except (TypeError, ValueError) as error:
        raise sqlite3.DatabaseError("its description of the study is damaged") from error


def _refuse_other(path: Path, stored: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
    differences = [
        f"{key} was {stored.get(key, 'absent')} and is now {asked.get(key, 'absent')}"
        for key in {**stored, **asked}
        if stored.get(key) != asked.get(key)
    ]
    if differences:
        raise StoreError(
            f"the store {path} holds a different study: {'; '.join(differences[:5])}. "
            "Undo the change, or give another store."
        )


def _encode(record: Record) -> tuple[str, str, bytes]:
    arrays: dict[str, NDArray[Any]]
    if isinstance(record, Round):
        kind, facts = "round", {}
        arrays = {
            f"{type(table).__name__}.{name}": array
            for table in record
            for name, array in table._asdict().items()
        }
    elif isinstance(record, Results):
        kind = "results" if len(record.failures) < len(record.runs) else "failures"
        facts = {"seconds": record.seconds, "failures": record.failures}
        arrays = {"runs": record.runs} | {f"output.{name}": x for name, x in record.outputs.items()}
    else:
        kind, facts, arrays = "note", record.facts, record.arrays
    layout, parts = [], []
    for name, array in arrays.items():
        packed = kind != "round" and array.ndim == 2
        parts.append(pack(array) if packed else array.tobytes())
        layout.append((name, _PACKED if packed else array.dtype.str, array.shape, len(parts[-1])))
    return kind, json.dumps([facts, layout]), b"".join(parts)


def _decode(kind: str, header: str, data: bytes) -> Record:
    facts, layout = json.loads(header)
    arrays: dict[str, NDArray[Any]] = {}
    offset = 0
    for name, dtype, shape, size in layout:
        part, offset = data[offset : offset + size], offset + size
        arrays[name] = (unpack(part) if dtype == _PACKED else np.frombuffer(part, dtype)).reshape(shape)
    if kind == "round":
        tables: list[Any] = [
            table(*(arrays[f"{table.__name__}.{name}"] for name in table._fields)) for table in _TABLES
        ]
        return Round(*tables)
    if kind == "note":
        return Note(facts, arrays)
    runs = arrays.pop("runs")
    outputs = {name.removeprefix("output."): array for name, array in arrays.items()}
    return Results(runs, outputs, facts["seconds"], [Failure(*failure) for failure in facts["failures"]])


def _records(db: sqlite3.Connection) -> Iterator[Record]:
    for number, *record in db.execute("SELECT id, kind, header, data FROM records ORDER BY id"):
        try:
            yield _decode(*record)
        except (KeyError, TypeError, ValueError) as error:
            raise sqlite3.DatabaseError(f"record {number} is damaged") from error
