"""Which code is the user's own, and digests that show when it has been edited.

A digest is only a hint: whether a model still gives the stored results is found by running it.
"""

import ast
import functools
import hashlib
import inspect
import site
import sys
import sysconfig
import warnings
from collections.abc import Callable
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

_INSTALLED = tuple(
    Path(folder).resolve()
    for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), str(Path(__file__).parents[1]))
)


@functools.cache
def is_installed(file: str | Path) -> bool:
    """Whether a file is part of Python, of this package or of an installed one, and not a user's own."""
    path = Path(file).resolve()
    packaged = {"site-packages", "dist-packages"} & set(path.parts)
    return bool(packaged) or any(map(path.is_relative_to, _INSTALLED)) or str(file).startswith("<frozen")


def is_users(module: ModuleType | None) -> bool:
    """Whether a module is a script, a notebook or other source that was not installed."""
    if module is None or module is sys.modules.get("__main__"):
        return True
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    return isinstance(file, str) and file.endswith(".py") and not is_installed(file)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]


def source_digest(source: str) -> str:
    """Of Python source, whatever its comments and layout."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return digest(ast.dump(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return digest(source)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


def code_digest(model: Callable[..., Any]) -> str:
    """Of a callable's own instructions, the same in every process. It covers nothing that they read or call."""
    while isinstance(model, functools.partial):
        model = model.func
    model = inspect.unwrap(model)
    call = model if hasattr(model, "__code__") else model.__call__
    return digest(_spelled(getattr(call, "__code__", None)))


def _spelled(constant: Any) -> str:
    if isinstance(constant, CodeType):
        return repr([constant.co_code, constant.co_names, *map(_spelled, constant.co_consts)])
    return repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)
