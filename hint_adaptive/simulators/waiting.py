"""Tells the user of a long wait that is no failure."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_log = logging.getLogger(__name__)
_QUIET_SECONDS = 20.0
_announcing = threading.Lock()
"""Workers that wait together are announced once."""


@contextmanager
def announced(message: str) -> Iterator[None]:
    if not _announcing.acquire(blocking=False):
        yield
        return
    timer = threading.Timer(_QUIET_SECONDS, _log.warning, [message])
    timer.daemon = True
    try:
        timer.start()
        yield
    finally:
        timer.cancel()
        _announcing.release()
