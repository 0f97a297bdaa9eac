"""What a model's own process can tell of its files, from the interpreter's audit events."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple


class Noted(NamedTuple):
    private: frozenset[str] = frozenset()
    """New temporary files and folders, whose names no other worker has."""
    changed: frozenset[str] = frozenset()


class PythonFiles:
    """It listens for the rest of the process's life."""

    def __init__(self, scratch: str, traced: bool) -> None:
        """Changes are noted only if the kernel's are not `traced`."""
        self._private, self._changed = {os.path.realpath(scratch)}, set[str]()
        listeners: dict[str, Callable[..., None]] = {
            "tempfile.mkdtemp": self._made,
            "tempfile.mkstemp": self._made,
        }
        if not traced:
            listeners |= {
                "open": self._opened,
                "os.remove": self._removed,
                "os.rename": self._renamed,
                "os.system": lambda _: self._started(None),
                "subprocess.Popen": lambda _, __, folder, ___: self._started(folder),
            }

        def hear(event: str, arguments: tuple[Any, ...]) -> None:
            if event in listeners:
                with suppress(OSError, TypeError, ValueError):  # The model's own call reports what is wrong.
                    listeners[event](*arguments)

        sys.addaudithook(hear)

    def take(self) -> Noted:
        """Since the last call."""
        noted = Noted(frozenset(self._private), frozenset(self._changed))
        self._private, self._changed = set(), set()
        return noted

    def _made(self, name: Any) -> None:
        self._private.add(_real(name))

    def _opened(self, name: Any, _: Any, flags: int) -> None:
        # A temporary file is opened by its folder's name.
        if flags & (os.O_WRONLY | os.O_RDWR) and not flags & os.O_APPEND and not Path(_real(name)).is_dir():
            self._changed.add(_real(name))

    def _removed(self, name: Any, folder: int | None) -> None:
        if folder is None or folder < 0:
            self._changed.add(_real(name))

    def _renamed(self, source: Any, target: Any, source_folder: int, target_folder: int) -> None:
        self._removed(source, source_folder)
        self._removed(target, target_folder)

    def _started(self, folder: Any) -> None:
        """Nothing says what the program does, so it is taken to change its whole folder."""
        self._changed.add(_real(folder or "."))


def _real(name: Any) -> str:
    return os.path.realpath(os.fsdecode(name))
