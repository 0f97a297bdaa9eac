"""Tells the user of a long wait that is no failure."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_log = logging.getLogger(__name__)
_QUIET_SECONDS = 20.0
_said: dict[str, float] = {}
"""When each message was last shown, so that workers which wait together are announced once."""


@contextmanager
def announced(message: str) -> Iterator[None]:
    def say() -> None:
        if time.monotonic() - _said.get(message, -math.inf) > _QUIET_SECONDS:
            _said[message] = time.monotonic()
            _log.warning(message)

    timer = threading.Timer(_QUIET_SECONDS, say)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
