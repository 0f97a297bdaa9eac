"""The end of what a model prints."""

import os
import select
import threading
from contextlib import suppress

_KEPT = 2**16
_LAST_WORDS = 600


class Printed:
    """A pipe, of which only the last bytes are kept. It is read until every copy of `inlet` is closed."""

    def __init__(self) -> None:
        self._outlet, self.inlet = os.pipe()
        os.set_blocking(self._outlet, False)
        self._tail = b""
        self._open = True
        self._lock = threading.Lock()
        threading.Thread(target=self._follow, name="hint-printed", daemon=True).start()

    def clear(self) -> None:
        self._read()
        self._tail = b""

    def last_words(self) -> str:
        self._read()
        # Of the stack that Python prints for a crash, only the innermost frame is worth showing.
        printed, _, stack = self._tail.decode(errors="replace").partition("Fatal Python error:")
        frames = [line.strip() for line in stack.splitlines() if line.startswith("  File ")]
        words = " ".join([printed.strip()[-_LAST_WORDS:], *frames[:1]]).strip()
        return words and f"Its last output: {words}"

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
                chunk = os.read(self._outlet, 16 * _KEPT)
                self._tail, self._open = (self._tail + chunk)[-_KEPT:], bool(chunk)
