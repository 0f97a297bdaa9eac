"""The kinds of simulator, and how a user's description of one becomes a `Backend`."""

import importlib
import site
import sysconfig
from collections.abc import Callable, Mapping
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from hint_adaptive.errors import SpecError
from hint_adaptive.simulators import targets
from hint_adaptive.simulators.base import Backend, Simulator
from hint_adaptive.simulators.python import PythonBackend
from hint_adaptive.study.validation import checked

__all__ = [
    "Backend",
    "PythonBackend",
    "Simulator",
    "as_backend",
    "backend_class",
    "from_array",
    "parse_backend",
]

_GROUP = "hint_adaptive.simulators"
BUILT_IN = {
    kind: EntryPoint(kind, f"{_GROUP}.{kind}:{kind.capitalize()}Backend", _GROUP)
    for kind in ("python", "command", "umbridge", "sbml", "petab", "fmu", "onnx")
} | {"external": EntryPoint("external", f"{_GROUP}.told:ToldBackend", _GROUP)}


def see_new_packages() -> None:
    """Makes packages importable that were installed since this process started, editable ones too."""
    site.addsitedir(sysconfig.get_path("purelib"))
    importlib.invalidate_caches()


def backend_class(kind: object) -> type[Backend]:
    """A built-in kind, or one that an installed package provides."""
    kinds = BUILT_IN
    if not isinstance(kind, str) or kind not in kinds:
        see_new_packages()
        kinds = {entry.name: entry for entry in entry_points(group=_GROUP)} | BUILT_IN
    if not isinstance(kind, str) or kind not in kinds:
        raise SpecError(f"the simulator's kind must be one of {', '.join(sorted(kinds))}, not {kind!r:.80}")
    try:
        found = kinds[kind].load()
    except Exception as error:
        raise SpecError(f"the kind {kind!r} cannot be loaded from {kinds[kind].value}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, Backend)):
        raise SpecError(f"the kind {kind!r} must be a subclass of Backend, and {kinds[kind].value} is not")
    return found


def parse_backend(keys: Mapping[str, Any], folder: Path) -> Backend:
    """Checks a `[simulator]` table and resolves its paths from `folder`. None of the model's code runs."""
    if not isinstance(keys, Mapping):
        raise SpecError(f"the simulator must be a table with a kind and its keys, not {keys!r:.80}")
    with checked():
        return _resolved(backend_class(keys.get("kind")).model_validate(dict(keys)), folder)


def as_backend(
    model: Any, vectorized: bool = False, reference: Callable[..., Any] | str | None = None
) -> Backend:
    """The backend for a callable, a target such as "model.py:f", a `[simulator]` table or a `Backend`."""
    changes: dict[str, Any] = {"vectorized": vectorized} if vectorized else {}
    if reference is not None:
        changes["reference"] = reference
    if isinstance(model, Backend):
        with checked():
            return _resolved(model.model_validate(dict(model) | changes) if changes else model, Path.cwd())
    if callable(model) or isinstance(model, str) or targets.is_estimator(model):
        model = {"kind": "python", "target": model}
    if not isinstance(model, Mapping):
        raise SpecError(
            "the model must be a function, a class, a fitted estimator or a dict of [simulator] keys, "
            f"not {model!r:.80}"
        )
    return parse_backend({**model, **changes}, Path.cwd())


def from_array(function: Callable[..., Any], vectorized: bool = False) -> Backend:
    """The backend for a function of one array, whose entries are in the order of the parameters.

    It gets a (parameters,) array, as in scipy; with `vectorized`, an (n, parameters) array, as in SALib.
    """
    return as_backend({"kind": "python", "target": function, "array": True}, vectorized)


def _resolved(backend: Backend, folder: Path) -> Backend:
    folder = Path(folder).absolute()
    backend = backend.resolved(folder)
    if backend.reference is None:
        return backend
    reference, sources = targets.resolve(backend.reference, folder, backend.sources)
    return backend.model_copy(update={"reference": reference, "sources": sources})
