"""A model file and the neighbours that it imports, kept as text, and imported from that text anywhere."""

import ast
import builtins
import importlib
import importlib.util
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any

from pydantic import field_validator

from hint_adaptive.errors import SpecError
from hint_adaptive.study.validation import Frozen

MAX_SOURCE_BYTES = 50_000_000
SCRATCH = "HINT_ADAPTIVE_SCRATCH"
"""A worker's variable that names a folder which is removed even after a crash."""
_importing = threading.RLock()


class Snapshot(Frozen):
    root: str
    """The folder that imports start from."""
    entry: str
    """The model's own file."""
    files: dict[str, str]
    """Source text, by path from the root."""

    @field_validator("files")
    @classmethod
    def _inside(cls, files: dict[str, str]) -> dict[str, str]:
        if any(file.startswith("/") or ".." in file.split("/") or not file.endswith(".py") for file in files):
            raise ValueError("must be Python files inside the root")
        return files


def read_source(path: Path) -> str:
    """Decoded as Python would, with plain line ends."""
    if path.stat().st_size > MAX_SOURCE_BYTES:
        raise SpecError(f"{path} is over the limit of {MAX_SOURCE_BYTES:,} bytes for a model's source file")
    try:
        return importlib.util.decode_source(path.read_bytes())
    except (SyntaxError, UnicodeError) as error:
        raise SpecError(f"{path} is not text that Python can read; save it as UTF-8 ({error})") from None


def take_snapshot(root: Path, entry: Path) -> Snapshot:
    """Follows import statements from `entry` for as long as they lead to files under `root`."""
    files: dict[str, str] = {}
    first = entry.relative_to(root)
    waiting = [first, *_files_of(root, first.parent.parts)]
    while waiting:
        file = waiting.pop()
        if file.as_posix() not in files:
            text = files[file.as_posix()] = read_source(root / file)
            # A syntax error is reported, with its line, if the file is really imported.
            with suppress(SyntaxError, ValueError):
                for parts in _imports(ast.parse(text), file.parent.parts):
                    waiting += _files_of(root, parts)
    return Snapshot(root=str(root), entry=first.as_posix(), files=dict(sorted(files.items())))


def _imports(tree: ast.AST, package: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else ()
            start += tuple(node.module.split(".")) if node.module else ()
            yield from ((*start, alias.name) for alias in node.names)


def _files_of(root: Path, parts: tuple[str, ...]) -> Iterator[Path]:
    """The files that importing a dotted name runs."""
    if parts[:1] == ("hint_adaptive",):
        return
    for end in range(1, len(parts) + 1):
        for file in (Path(*parts[:end], "__init__.py"), Path(*parts[: end - 1], f"{parts[end - 1]}.py")):
            if (root / file).is_file():
                yield file
                break


def _module_name(file: str) -> str:
    parts = PurePosixPath(file).with_suffix("").parts
    return ".".join(part.replace(".", "_") for part in parts).removesuffix(".__init__")


class SnapshotImporter(Loader):
    """Imports a snapshot under its real module names, without keeping them from anyone else.

    Its modules stand in `sys.modules` while they are being imported, and afterwards only under names that
    are free. So two models that both have a `helpers.py` each get their own, even in one process.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._root = Path(snapshot.root)
        self._files = {_module_name(file): file for file in snapshot.files}
        self._tops = {name.partition(".")[0] for name in self._files}
        self._modules: dict[str, ModuleType] = {}
        self._held = ExitStack()
        self._inside = False

    @contextmanager
    def imported(self) -> Iterator[ModuleType]:
        """The model's own module."""
        # For what no import statement names, such as compiled modules, where the disk is shared.
        sys.path.append(str(self._root))
        try:
            with self.in_front():
                module = importlib.import_module(_module_name(self._snapshot.entry))
            yield module
        finally:
            with _importing, self._held, suppress(ValueError):
                for name, ours in self._modules.items():
                    if sys.modules.get(name) is ours:
                        del sys.modules[name]
                sys.path.pop(len(sys.path) - 1 - sys.path[::-1].index(str(self._root)))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        folder = str(self._root.joinpath(*name.split(".")))
        if name in self._files:
            file = self._root / self._files[name]
            places = [folder] if file.stem == "__init__" else None
            return importlib.util.spec_from_file_location(
                name, file, loader=self, submodule_search_locations=places
            )
        if any(other.startswith(f"{name}.") for other in self._files):
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [folder]
            return spec
        return None

    def exec_module(self, module: ModuleType) -> None:
        file = self._files[module.__name__]
        text, path = self._snapshot.files[file], self._root / file
        if not path.is_file() or read_source(path) != text:
            # Tracebacks and Numba's cache go by the code's file name, so that file must hold this text.
            folder = tempfile.TemporaryDirectory(dir=os.environ.get(SCRATCH))
            path = Path(self._held.enter_context(folder)) / path.name
            path.write_text(text, encoding="utf-8")
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        exec(compile(text, path, "exec", dont_inherit=True), vars(module))

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        """Serves import statements inside the model's functions, which run long after it was loaded."""
        module = self._modules.get(name)
        in_place = module and module is sys.modules.get(name) and not hasattr(module, "__path__")
        if not level and (name.partition(".")[0] not in self._tops or (in_place and "." not in name)):
            return builtins.__import__(name, globals, locals, fromlist, level)
        with self.in_front():
            return builtins.__import__(name, globals, locals, fromlist, level)

    @contextmanager
    def in_front(self) -> Iterator[None]:
        """Meanwhile, any import of one of the snapshot's names gets the snapshot's module."""
        with _importing:
            if self._inside:
                yield
                return
            displaced = self._withdraw()
            sys.modules.update(self._modules)
            sys.meta_path.insert(0, self)
            self._inside = True
            try:
                yield
            finally:
                self._inside = False
                sys.meta_path.remove(self)
                self._modules = self._withdraw()
                sys.modules.update(self._modules | displaced)

    def _withdraw(self) -> dict[str, ModuleType]:
        names = [name for name in list(sys.modules) if name.partition(".")[0] in self._tops]
        return {name: sys.modules.pop(name) for name in names}
