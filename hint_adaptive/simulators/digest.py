"""A digest of a callable in memory that is the same in every process, and follows what it computes."""

import dis
import functools
import hashlib
import inspect
import site
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_INSTALLED = tuple(
    f"{Path(folder).resolve()}/"
    for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), Path(__file__).parents[1])
)
_CHANGING_METHODS = frozenset(
    {
        "append",
        "appendleft",
        "extend",
        "insert",
        "add",
        "update",
        "setdefault",
        "pop",
        "clear",
        "put",
        "write",
    }
)


@functools.cache
def is_installed(file: str | Path) -> bool:
    """Whether a file is part of Python, of this package or of an installed one, and not a user's own."""
    path = Path(file).resolve()
    packaged = {"site-packages", "dist-packages"} & set(path.parts)
    return bool(packaged) or str(path).startswith(_INSTALLED) or str(file).startswith("<frozen")


def digest(value: Any, mutable: bool = False) -> str:
    """Covers code, constants and the user's helpers. State that the code changes, such as a log, is left out."""
    walk = _Walk(mutable)
    return hashlib.sha256(walk.text(value).encode(errors="backslashreplace")).hexdigest()[:12]


class _Walk:
    def __init__(self, mutable: bool) -> None:
        self.mutable = mutable

    def text(self, value: Any) -> str:
        return repr(
            value.__code__.co_code
            if hasattr(value, "__code__")
            else value
            if self.mutable or isinstance(value, str | bytes)
            else type(value)
        )
