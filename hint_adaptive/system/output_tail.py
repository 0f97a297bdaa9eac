"""The end of what a process prints."""

import os
import select
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

KEPT_BYTES = 2**18
"""More than a program's longest argument, so that the cut never leaves the end of a secret in a message."""


class OutputTail:
    """A pipe, of which only the last bytes are kept."""

    def __init__(self) -> None:
        self._tail = bytearray()
        self._open = False
        self._lock = threading.Lock()

    @contextmanager
    def inlet(self) -> Iterator[int]:
        """A descriptor to hand to a process. The pipe is read until every copy of it is closed."""
        self._outlet, inlet = os.pipe()
        os.set_blocking(self._outlet, False)
        self._open = True
        threading.Thread(target=self._follow, name="hint-output", daemon=True).start()
        try:
            yield inlet
        finally:
            os.close(inlet)

    def clear(self) -> None:
        self._read()
        with self._lock:
            self._tail.clear()

    def text(self) -> str:
        self._read()
        return bytes(self._tail).decode(errors="replace")

    def _follow(self) -> None:
        waiting = select.poll()
        waiting.register(self._outlet, select.POLLIN)
        while self._open:
            waiting.poll()
            self._read()
        os.close(self._outlet)

    def _read(self) -> None:
        with self._lock, suppress(BlockingIOError):
            if self._open:
                chunk = os.read(self._outlet, 4 * KEPT_BYTES)
                self._tail += chunk
                del self._tail[:-KEPT_BYTES]
                self._open = bool(chunk)
