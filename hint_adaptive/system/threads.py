"""Process-wide settings that several threads need at once."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, _GeneratorContextManager, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


def shared(
    setting: Callable[[], AbstractContextManager[object]],
) -> Callable[[], _GeneratorContextManager[None]]:
    """The first thread in enters `setting`, and the last one out leaves it."""
    lock, entered, holders = threading.Lock(), ExitStack(), 0

    @contextmanager
    def hold() -> Iterator[None]:
        nonlocal holders
        try:
            with lock:
                holders += 1
                if holders == 1:
                    entered.enter_context(setting())
            yield
        finally:
            with lock:
                holders -= 1
                if not holders:
                    entered.close()

    return hold


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own, which must be loaded to be found)

    return ThreadpoolController()


one_blas_thread = shared(lambda: _libraries().limit(limits=1, user_api="blas"))
"""For our own linear algebra: the cores belong to the simulators, and sums keep their order."""
