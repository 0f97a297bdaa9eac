"""A digest of a callable in memory that is the same in every process, and follows what it computes."""

import dis
import functools
import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, timedelta
from enum import Enum
from numbers import Number
from pathlib import Path, PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

_INSTALLED = tuple(
    f"{Path(folder).resolve()}/"
    for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), str(Path(__file__).parents[1]))
)
_CHANGING_METHODS = {"append", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "clear"}
_CHANGING_OPERATIONS = {"STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR"}
_MAX_DEPTH = 60


@functools.cache
def is_installed(file: str | Path) -> bool:
    """Whether a file is part of Python, of this package or of an installed one, and not a user's own."""
    path = Path(file).resolve()
    packaged = {"site-packages", "dist-packages"} & set(path.parts)
    return bool(packaged) or str(path).startswith(_INSTALLED) or str(file).startswith("<frozen")


def is_users(module: ModuleType | None) -> bool:
    """Whether a module is a script, a notebook or other source that was not installed."""
    if module is None or module is sys.modules.get("__main__"):
        return True
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    return isinstance(file, str) and file.endswith(".py") and not is_installed(file)


def digest(value: Any) -> str:
    """Covers code, the user's helpers and the values they read, but no state that they change."""
    first = _Walk([], set())
    first.text(value)
    return _hash(_Walk(first.functions, first.bound).text(value).encode(errors="backslashreplace"))


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _steps(function: FunctionType) -> list[dis.Instruction]:
    return [step for code in _codes(function.__code__) for step in dis.get_instructions(code)]


def _changes(function: FunctionType) -> Iterator[str]:
    """What a function assigns to or changes in place: `variable`, `.attribute` or `=argument`."""
    # Every step of `self.log[k].append` starts at the same place in the source.
    last: dict[Any, str] = {}
    for step in _steps(function):
        place = step.positions and (step.positions.lineno, step.positions.col_offset)
        attribute = step.opname in ("LOAD_ATTR", "LOAD_METHOD")
        if step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
            yield step.argval
        elif step.opname == "STORE_ATTR":
            yield f".{step.argval}"
        elif step.opname in _CHANGING_OPERATIONS or (attribute and step.argval in _CHANGING_METHODS):
            yield last.get(place, "")
        elif attribute:
            last[place] = f".{step.argval}"
        elif step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            last[place] = step.argval
        elif step.opname.startswith("LOAD_FAST"):
            # Python 3.13 loads two locals in one step, which has the first one's place.
            last[place] = f"={step.argval[0] if isinstance(step.argval, tuple) else step.argval}"


class _Walk:
    """Describes a value. `functions` are the user's that an earlier walk reached; `bound`, its methods."""

    def __init__(self, functions: list[FunctionType], bound: set[str]) -> None:
        self.bound: set[str] = set()
        self.functions: list[FunctionType] = []
        self._seen: dict[int, tuple[int, Any]] = {}
        self._depth = 0
        self._names: set[str] = set()
        file = Path(functions[0].__code__.co_filename if functions else "")
        self._folder = str(file.parent) if file.is_absolute() else ""
        used = {name for f in functions for code in _codes(f.__code__) for name in code.co_names}
        used = (used | bound | {"__call__"}) - {"__init__", "__post_init__"}
        self._changed: set[tuple[int, str]] = set()
        for function in functions:
            owner = function.__qualname__.rpartition(".")[0]
            is_method = owner and not owner.endswith("<locals>")
            if not is_method or function.__name__ in used:
                self._changed |= {self._key(function, name) for name in _changes(function)}

    @staticmethod
    def _key(function: FunctionType, name: str) -> tuple[int, str]:
        code = function.__code__
        if name.startswith("="):
            return id(function), name
        if name in code.co_freevars and function.__closure__:
            return id(function.__closure__[code.co_freevars.index(name)]), ""
        return (0 if name.startswith(".") or name in code.co_cellvars else id(function.__globals__)), name

    def text(self, value: Any) -> str:
        if isinstance(value, str | PurePath):
            # Paths beside the model move with it.
            return repr(str(value).removeprefix(self._folder))
        if value is None or isinstance(value, Number | bytes | Enum | range | slice | date | timedelta):
            return repr(value)
        if isinstance(value, set | frozenset):
            return repr(sorted(map(self.text, value)))
        if self._depth > _MAX_DEPTH:
            return "..."
        if not isinstance(value, tuple | ModuleType):
            if id(value) in self._seen:
                return f"#{self._seen[id(value)][0]}"
            self._seen[id(value)] = len(self._seen), value
        self._depth += 1
        parts = [self.text(part) for part in self._parts(value)]
        self._depth -= 1
        return f"({_hash(repr(parts).encode())})"

    def _parts(self, value: Any) -> list[Any]:
        kind = type(value)
        if isinstance(value, list | tuple):
            return list(value)
        if isinstance(value, dict):
            return list(value.items())
        if isinstance(value, CodeType):
            arguments = value.co_varnames[: value.co_argcount + value.co_kwonlyargcount]
            return [value.co_code, value.co_consts, value.co_names, arguments]
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, MethodType):
            self.bound.add(getattr(value, "__name__", ""))
            return [value.__func__, value.__self__]
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, property | functools.cached_property):
            return [value.fget if isinstance(value, property) else value.func]
        if isinstance(value, BuiltinFunctionType | np.ufunc):
            return [value.__name__]
        if isinstance(value, type):
            if not is_users(sys.modules.get(value.__module__)):
                return [value.__qualname__]
            return [*value.__bases__, *self._attributes(vars(value))]
        # Numba functions, caches, static methods and other wrappers.
        for inner in ("py_func", "__wrapped__", "pyfunc"):
            with suppress(Exception):
                if isinstance(wrapped := getattr(value, inner), FunctionType):
                    return [wrapped]
        return [kind, *self._state(value)]

    def _state(self, value: Any) -> list[Any]:
        home = type(value).__module__
        # Locks, files, queues and random generators hold nothing but passing state.
        passing = home.partition(".")[0] in sys.stdlib_module_names or home.startswith("numpy.random")
        if passing and home != "__main__" and not isinstance(value, SimpleNamespace):
            return []
        with suppress(Exception):
            if hasattr(type(value), "__array__"):
                array = np.asarray(value)
                content = array.tolist() if array.dtype.hasobject else _hash(array.tobytes())
                return [str(array.dtype), array.shape, content]
        with suppress(Exception):
            state = value.__getstate__()
            parts = state if isinstance(state, tuple) else (state,)
            return [self._attributes(part) if isinstance(part, dict) else part for part in parts if part]
        return []

    def _attributes(self, attributes: Mapping[str, Any]) -> list[Any]:
        return [
            (name, value)
            for name, value in sorted(attributes.items(), key=lambda item: str(item[0]))
            if (0, f".{name}") not in self._changed
            and not isinstance(value, ModuleType)
            and (not str(name).startswith(("__", "_abc_")) or isinstance(value, FunctionType | dict))
            and name not in ("__annotations__", "__dataclass_fields__")
        ]

    def _module(self, module: ModuleType) -> list[Any]:
        if not is_users(module) or self._depth > _MAX_DEPTH / 2:
            return [module.__name__]
        names, self._names = self._names, self._names - {module.__name__.rpartition(".")[2]}
        changed = {name for owner, name in self._changed if owner == id(vars(module))}
        texts = [
            self.text((name, value))
            for name, value in sorted(vars(module).items())
            if name in self._names and name not in changed and (0, f".{name}") not in self._changed
        ]
        self._names = names
        return texts

    def _function(self, function: FunctionType) -> list[Any]:
        code = function.__code__
        cells = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The cell is empty.
                cells[name] = cell.cell_contents
        if is_installed(code.co_filename):
            return [function.__module__, function.__qualname__, [x for x in cells.values() if callable(x)]]
        self.functions.append(function)
        steps = _steps(function)
        read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")} - {"__file__"}
        values = {
            name: function.__globals__[name] for name in sorted(read & set(function.__globals__))
        } | cells
        arguments = reversed(code.co_varnames[: code.co_argcount])
        defaults = dict(zip(arguments, reversed(function.__defaults__ or ()), strict=False))
        values |= {f"={name}": x for name, x in (defaults | (function.__kwdefaults__ or {})).items()}
        outer, self._names = self._names, {name for inner in _codes(code) for name in inner.co_names}
        texts = [
            self.text((name, value))
            for name, value in values.items()
            if self._key(function, name) not in self._changed or isinstance(value, ModuleType)
        ]
        self._names = outer
        return [code, *texts]
