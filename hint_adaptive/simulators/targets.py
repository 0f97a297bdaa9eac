"""A target is a Python callable, or names one as "model.py:name" or "package.module:name"."""

import functools
import importlib
import importlib.util
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from hint_adaptive.errors import SimulatorError, SpecError
from hint_adaptive.simulators.snapshot import Snapshot, SnapshotImporter, read_source, take_snapshot
from hint_adaptive.system.digest import code_digest, file_digest, is_installed, source_digest

Sources = dict[str, Snapshot]
"""By the part of a resolved target before its colon."""


def title(target: Any) -> str:
    """A target as text."""
    return target if isinstance(target, str) else getattr(target, "__qualname__", type(target).__qualname__)


def is_estimator(model: Any) -> bool:
    """Whether a model is evaluated by its `predict` method, as scikit-learn's are."""
    return not callable(model) and callable(getattr(model, "predict", None))


def _valid(target: Any) -> Any:
    if isinstance(target, str):
        place, _, name = target.strip().rpartition(":")
        names = name.split(".") + ([] if place.endswith(".py") else place.split("."))
        if all(part.isidentifier() for part in names) and place.isprintable():
            return target.strip()
    elif callable(target) or is_estimator(target):
        return target
    raise ValueError(f'must be "model.py:name" or "package.module:name", not {target!r:.80}')


Target = Annotated[
    str | Callable[..., Any],
    PlainValidator(_valid),
    PlainSerializer(title, when_used="json"),
    WithJsonSchema({"type": "string"}),
]


def resolve(target: Target, folder: Path, sources: Sources) -> tuple[Target, Sources]:
    """The target with an absolute path, and `sources` with its files. A snapshot already taken stays."""
    if not isinstance(target, str):
        return target, sources
    place, _, name = target.rpartition(":")
    if place in sources:
        return target, sources
    try:
        if place.endswith(".py"):
            path = (folder / Path(place).expanduser()).resolve()
            if not path.is_file():
                raise SpecError(f"the model file {path} does not exist")
            place, root = str(path), path.parent
            while _is_package(root) and "from ." in read_source(path):
                root = root.parent
        else:
            path = _find(place, folder)
            if is_installed(path):
                return target, sources
            root = path.parents[place.count(".") + (path.stem == "__init__")]
        return f"{place}:{name}", sources | {place: take_snapshot(root, path)}
    except (OSError, RuntimeError) as error:
        raise SpecError(f"the model {place} cannot be read: {error}") from None


def identify(target: Target, sources: Sources, what: str) -> dict[str, str]:
    """Fingerprint labels for a resolved target."""
    if is_estimator(target):
        return {f"the {what}'s class": title(target)}
    if not isinstance(target, str):
        return {f"the {what}'s code": code_digest(target)}
    place, _, name = target.rpartition(":")
    if place in sources:
        files = {f"the {what}'s {file}": source_digest(text) for file, text in sources[place].files.items()}
    else:
        files = {place: file_digest(_find(place))}
    return {f"the {what}'s name": name} | {f"the content of {file}": mark for file, mark in files.items()}


@contextmanager
def loaded(target: Target, sources: Sources) -> Iterator[Any]:
    """What a resolved target names. Its module is imported from the snapshot, if there is one."""
    if not isinstance(target, str):
        yield target
        return
    place, _, name = target.rpartition(":")
    with ExitStack() as held:
        if place in sources:
            module = held.enter_context(SnapshotImporter(sources[place]).imported())
        else:
            module = importlib.import_module(place)
        try:
            found = functools.reduce(getattr, name.split("."), module)
        except AttributeError:
            offered = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
            raise SimulatorError(f"{place} has no {name!r}; it has {', '.join(offered) or 'none'}") from None
        yield found


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file() and folder.name.isidentifier()


def _find(module: str, *folders: Path) -> Path:
    """A module's file, in `folders` or where Python would find it, without importing any of it."""
    importlib.invalidate_caches()
    top, *parts = module.split(".")
    spec = PathFinder.find_spec(top, [str(folder) for folder in folders])
    if top != "__main__" and not (spec and spec.origin):
        spec = importlib.util.find_spec(top) or spec
    path = spec and spec.has_location and spec.origin
    places = [Path(place) for place in spec.submodule_search_locations or ()] if spec else []
    for part in parts:
        spec = PathFinder.find_spec(part, [str(place) for place in places])
        path, places = spec and spec.origin, [place / part for place in places]
    if not path:
        raise SpecError(f"there is no module {module!r}; install it, or name a file as in 'model.py:name'")
    return Path(path)
