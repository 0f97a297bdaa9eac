"""Notices which files a Python model's runs change, themselves or through the programs that they start."""

import os
import re
import stat
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

_TICK = 0.02
"""A file's time comes from a coarse clock, which lags by up to this."""
_SKEW = 60
"""How far a file server's clock may be ahead."""
_HARMLESS = re.compile(r"^/(proc|sys)/|/(__pycache__|\.cache)/|\.lock$")
"""Made to be shared."""
_APPENDED = re.compile(r">>\s*\S+")
_WORD = re.compile(r"[^\s<>|&;,='\"()]+")
_SCRIPT_BYTES = 2**16


class FileTracker:
    """It listens to the interpreter's audit events for the rest of the process's life."""

    def __init__(self) -> None:
        self._temporary: deque[Path] = deque(maxlen=64)
        listeners: dict[str, Callable[..., None]] = {
            "open": self._opened,
            "os.remove": self._removed,
            "os.rename": self._renamed,
            "os.system": self._started,
            "subprocess.Popen": lambda _, words, folder, __: self._started(words, folder),
            "tempfile.mkdtemp": self._made,
            "tempfile.mkstemp": self._made,
        }
        self.begin()

        def hear(event: str, arguments: tuple[Any, ...]) -> None:
            if event in listeners:
                with suppress(OSError, TypeError, ValueError):  # The model's own call reports what is wrong.
                    listeners[event](*arguments)

        sys.addaudithook(hear)

    def begin(self) -> None:
        self._since = time.time() - _TICK
        self._written: set[Path] = set()
        self._named: set[Path] = set()
        """Read, or mentioned to a program. If one changes meanwhile, a program wrote it."""
        self._arguments: set[tuple[Path, str]] = set()
        """The words of commands, each with the folder in which its command ran."""

    def changed(self) -> frozenset[str]:
        """Since `begin`, leaving out files that were only appended to, and temporary ones."""
        for folder, argument in list(self._arguments):
            for word in (argument, *_words_in(folder / argument)):
                with suppress(OSError, ValueError):
                    if (folder / word).is_file():
                        self._add(self._named, word, folder)
        found, latest = [], time.time() + _SKEW
        for path in self._written | self._named:
            try:
                status = path.stat()
                counts = stat.S_ISREG(status.st_mode) and (
                    path in self._written or self._since <= status.st_mtime <= latest
                )
            except (OSError, ValueError):
                counts = path in self._written
            if counts:
                with suppress(OSError, ValueError):
                    found.append(os.path.realpath(path))
        return frozenset(path for path in found if not _HARMLESS.search(path))

    def _add(self, paths: set[Path], name: Any, folder: Path | str = ".") -> None:
        path = Path(folder, os.fsdecode(name)).absolute()
        text = f"{path}/"
        if not any(text.startswith(f"{own}/") for own in reversed(self._temporary)):
            paths.add(path)

    def _made(self, name: Any) -> None:
        self._temporary.append(Path(os.fsdecode(name)).absolute())

    def _opened(self, name: Any, _: Any, flags: int) -> None:
        if not flags & os.O_APPEND:
            self._add(self._written if flags & (os.O_WRONLY | os.O_RDWR) else self._named, name)

    def _removed(self, name: Any, folder: int | None) -> None:
        if folder is None or folder < 0:
            self._add(self._written, name)

    def _renamed(self, source: Any, target: Any, source_folder: int, target_folder: int) -> None:
        self._removed(source, source_folder)
        self._removed(target, target_folder)

    def _started(self, command: Any, folder: Any = None) -> None:
        place = Path(os.fsdecode(folder or ".")).absolute()
        for argument in map(os.fsdecode, command if isinstance(command, list | tuple) else [command]):
            self._arguments.update((place, word) for word in {argument, *_words(argument)})


def _words(text: str) -> set[str]:
    return set(_WORD.findall(_APPENDED.sub("", text)))


def _words_in(path: Path) -> set[str]:
    """A script or an input deck names the files that its program will write."""
    with suppress(OSError, ValueError):
        if (
            path.is_file()
            and path.stat().st_size <= _SCRIPT_BYTES
            and b"\0" not in (text := path.read_bytes())
        ):
            return {word for word in _words(os.fsdecode(text)) if word.strip("0123456789+-.eE")}
    return set()
