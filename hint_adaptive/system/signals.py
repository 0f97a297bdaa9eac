"""Ctrl-C and SIGTERM."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds both back until the block has ended."""
    caught: list[int] = []
    try:
        with ExitStack() as undo:
            for number in (signal.SIGINT, signal.SIGTERM):
                handler = signal.getsignal(number)
                if threading.current_thread() is threading.main_thread() and handler is not None:
                    signal.signal(number, lambda number, _: caught.append(number))
                    undo.callback(signal.signal, number, handler)
            yield
    finally:
        if caught:
            signal.raise_signal(caught[0])


@contextmanager
def sigterm_as_ctrl_c() -> Iterator[list[int]]:
    """For a command's main thread. Yields a list that SIGTERM joins when it arrives."""
    caught: list[int] = []
    ours = os.getpid()

    def interrupt(number: int, _: object) -> None:
        if os.getpid() != ours:  # A process that the model forked inherits the handler.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        # Schedulers and wrappers often send it twice, which must not cut the clean end short.
        elif not caught:
            caught.append(number)
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield caught
    finally:
        signal.signal(signal.SIGTERM, before)
