"""A study without a store is kept all the same, once it has cost enough to be missed."""

import logging
import secrets
import time
from contextlib import suppress
from pathlib import Path

from hint_adaptive.errors import StoreError
from hint_adaptive.store.journal.writing import Journal, lock
from hint_adaptive.study.records import Record, Results
from hint_adaptive.study.spec import Study
from hint_adaptive.system.files import state_home

WORTH_SECONDS = 60.0
MOST_STUDIES = 20
MOST_BYTES = 2 * 10**9
_MEMORY_BYTES = 2**26
_log = logging.getLogger(__name__)


class Autosave:
    """Takes a study's records, as a journal does. No fault of the disk ends the study."""

    def __init__(self, study: Study, fingerprint: dict[str, str]) -> None:
        self.path: Path | None = None
        """The store, while it holds everything."""
        self._study, self._fingerprint = study, fingerprint
        self._journal: Journal | None = None
        self._waiting: list[Record] = []
        self._start = time.monotonic()
        self._seconds = 0.0
        self._bytes = 0
        self._given_up = False

    def append(self, *records: Record) -> None:
        if self._given_up:
            return
        self._waiting += records
        for record in records:
            if isinstance(record, Results):
                self._seconds += record.seconds
                self._bytes += sum(values.nbytes for values in record.outputs.values())
        worth = max(self._seconds, time.monotonic() - self._start) > WORTH_SECONDS
        # Long traces go to disk early, and are removed if the study ends within its minute.
        if worth or self._bytes > _MEMORY_BYTES:
            try:
                self._write(worth)
            except (StoreError, OSError, RuntimeError) as error:
                self._give_up(str(error))

    def _write(self, worth: bool) -> None:
        if not self._journal:
            (folder := state_home() / "kept").mkdir(0o700, parents=True, exist_ok=True)
            name = f"{time.strftime('%Y-%m-%d-%H%M%S')}-{secrets.token_hex(2)}.hint"
            self._journal = Journal(folder / name, self._study, self._fingerprint)
        waiting, self._waiting = self._waiting, []
        self._journal.append(*waiting)
        path = self._journal.path
        if path.stat().st_size > MOST_BYTES:
            raise StoreError(f"it has outgrown the {MOST_BYTES / 1e9:g} GB of {path.parent}")
        if worth:
            _prune(path.parent)
        if worth and not self.path:
            self.path = path
            _log.warning("This study is being kept in %s. To resume it, give that path as `store`.", path)

    def _give_up(self, cause: str) -> None:
        so_far = f" The runs so far are in {self.path}." if self.path else ""
        _log.warning("This study cannot be kept: %s. Give it a `store`.%s", cause, so_far)
        self.close()
        self.path, self._waiting, self._given_up = None, [], True

    def close(self) -> None:
        journal, self._journal = self._journal, None
        if journal:
            journal.close()
            if not self.path:
                _remove(journal.path)


def _prune(folder: Path) -> None:
    """Removes the studies that were written longest ago, until the folder is within its bounds."""
    with suppress(FileNotFoundError):  # Another process is pruning it.
        stores = {path: path.stat() for path in folder.glob("*.hint")}
        count, size = len(stores), sum(status.st_size for status in stores.values())
        for path in sorted(stores, key=lambda path: stores[path].st_mtime):
            if (count > MOST_STUDIES or size > MOST_BYTES) and _remove(path):
                count, size = count - 1, size - stores[path].st_size


def _remove(store: Path) -> bool:
    """Unless its study is running."""
    with suppress(OSError), lock(store):
        for ending in ("", "-journal"):
            Path(f"{store}{ending}").unlink(missing_ok=True)
        with suppress(OSError):  # Windows removes no open file.
            Path(f"{store}.lock").unlink()
        return True
    return False
