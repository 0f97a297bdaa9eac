"""Which files a batch changed that another worker could be using."""

# A model's call waits meanwhile, and pathlib takes eight times as long.
# ruff: noqa: PTH116, PTH118, PTH120

import fnmatch
import os
import signal
import stat
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from cachetools import LRUCache

from hint_adaptive.system.seccomp import Access, UntraceableError, accesses
from hint_adaptive.workers.python_files import Noted

_MADE_TO_BE_SHARED = ("__pycache__/*", ".cache/*", "*.lock")
_NO_FILES = ("/proc/", "/sys/", "/dev/fd/", "/dev/std")
_TICK = 0.02
"""A file's time comes from a coarse clock, so a second change within this may not move it."""


class FileTracker:
    """For one child of a sandbox. It lives outside, since compiled code may hold the child's GIL while it waits."""

    def __init__(self) -> None:
        self._ignored = [*_MADE_TO_BE_SHARED]
        self._lock = threading.Lock()
        self._changed: set[str] = set()
        self._opened: LRUCache[str, int | None] = LRUCache(256)
        """The times of files that were opened as they were, and so may be written later, or only read."""
        self._private: set[str] = set()
        self._traced = False
        self.gave_up = False
        """Whether it killed the child, because the model cannot run while it is traced."""

    def trace(self, listener: int, child: int) -> None:
        self._traced = True
        threading.Thread(target=self._listen, args=(listener, child), name="hint-files", daemon=True).start()

    def ignore(self, patterns: Sequence[str]) -> None:
        self._ignored += map(os.path.expanduser, patterns)

    def take(self, noted: Noted) -> frozenset[str]:
        """The files changed since the last call, given what the child noted of them."""
        self._private |= noted.private
        with self._lock:
            self._look_at_opened()
            changed, self._changed = self._changed | noted.changed, set()
        shared = frozenset(filter(self._is_shared, changed))
        self._private -= {path for path in noted.private if not os.path.lexists(path)}
        return shared

    def so_far(self) -> frozenset[str] | None:
        """The same while a batch runs, and None if only the child knows."""
        with self._lock:
            self._look_at_opened()
            changed = list(self._changed)
        return frozenset(filter(self._is_shared, changed)) if self._traced else None

    def _look_at_opened(self) -> None:
        for path, before in list(self._opened.items()):
            if (now := _modified(path)) != before:
                self._opened[path] = now
                self._changed.add(path)
            if now is None:
                del self._opened[path]

    def _listen(self, listener: int, child: int) -> None:
        try:
            for access in accesses(listener):
                with self._lock:
                    self._note(access)
        except UntraceableError:
            self.gave_up = True
            with suppress(ProcessLookupError):
                os.killpg(child, signal.SIGKILL)
        finally:
            os.close(listener)

    def _note(self, access: Access) -> None:
        # A file without a name is opened by its folder's.
        if access.path.startswith(_NO_FILES) or access.flags & os.O_DIRECTORY:
            return
        if access.action == "replace":
            folder, name = os.path.split(access.path)
            self._changed.add(os.path.join(os.path.realpath(folder), name))
            return
        path = os.path.realpath(access.path)
        if (modified := _modified(path)) is None:
            if access.flags & os.O_CREAT and os.access(os.path.dirname(path), os.W_OK):
                self._changed.add(path)
        elif os.access(path, os.W_OK):
            if access.flags & os.O_TRUNC or abs(time.time() - modified / 1e9) < _TICK:
                self._changed.add(path)
        else:
            return
        # Fortran opens even its input for writing, and may keep a scratch file open from run to run.
        if (access.flags & os.O_RDWR or not access.flags & os.O_TRUNC) and path not in self._opened:
            self._opened[path] = modified

    def _is_shared(self, path: str) -> bool:
        if not self._private.isdisjoint(_with_parents(path)) or path.startswith(_NO_FILES):
            return False
        with suppress(OSError):
            if stat.S_ISCHR(os.lstat(path).st_mode):  # Such as /dev/null, or a GPU.
                return False
        return not any(fnmatch.fnmatch(path, f"{start}{x}") for x in self._ignored for start in ("", "*/"))


def _modified(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None


def _with_parents(path: str) -> Iterable[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]
