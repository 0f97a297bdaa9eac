"""Our own linear algebra keeps to one thread: the cores belong to the simulators, and sums keep their order."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()
_holders = 0


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own, which must be loaded to be found)

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is process-wide, so the first thread in sets it and the last one out lifts it."""
    global _holders
    with _lock:
        if not _holders:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()
