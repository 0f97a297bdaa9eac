"""Why a store cannot be used, in the system's own words."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hint_adaptive.errors import StoreError
from hint_adaptive.system.unix import IS_UNIX

_VAGUE = ("SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")
_MARGIN = 2**16


@contextmanager
def explained(path: Path, writing: int | None = None) -> Iterator[None]:
    """Raises `StoreError` from the real cause. `writing` is the number of bytes being added, if any are."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        cause, text = error, str(error)
        if (code := getattr(error, "sqlite_errorname", "")).startswith(_VAGUE):
            # SQLite keeps the system's error to itself, so do what it was doing and see.
            try:
                _imitate(path, writing)
                text += f" ({code})"
            except OSError as real:
                cause, text = real, real.strerror or str(real)
        raise StoreError(f"cannot use the store {path}: {text}") from cause


def _imitate(path: Path, writing: int | None) -> None:
    # The store itself stays closed: closing it would drop the locks of this process's other connections.
    if writing is not None:
        with tempfile.TemporaryFile(dir=path.parent) as file:
            file.seek(path.stat().st_size if path.exists() else 0)
            file.write(os.urandom(writing + _MARGIN))
            file.flush()
            os.fsync(file.fileno())
            if IS_UNIX:
                _try_lock(file.fileno())
    path.stat()
    if not os.access(path, os.R_OK if writing is None else os.R_OK | os.W_OK):
        raise PermissionError("Permission denied")


def _try_lock(descriptor: int) -> None:
    import fcntl

    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        raise OSError(f"its file system cannot lock files ({error.strerror})") from error
