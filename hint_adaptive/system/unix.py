"""What Windows lacks. Whatever uses more of Unix than this asks `IS_UNIX` first."""

import ctypes
import functools
import os
import sys
from importlib.util import find_spec


def has_module(name: str) -> bool:
    """Without importing it."""
    try:
        return bool(sys.modules.get(name) or find_spec(name))
    except ImportError:  # An import hook may refuse it.
        return False


IS_UNIX = hasattr(os, "fork") and all(map(has_module, ("fcntl", "resource")))
KILLED = -9
"""The exit status after SIGKILL."""


@functools.cache
def c_library() -> ctypes.CDLL:
    """On Unix it also has the symbols that other libraries have exported."""
    return ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
