"""Everything that another process needs to build a study's simulator."""

import functools
import io
import os
import pickle
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from hint_adaptive.errors import SimulatorError
from hint_adaptive.simulators import Backend, see_new_packages
from hint_adaptive.system.digest import is_users
from hint_adaptive.workers.evaluator import cause
from hint_adaptive.workers.shipping import Manifest

_registry = threading.Lock()


@dataclass(frozen=True)
class WorkerSpec:
    pickles: tuple[bytes, ...]
    """The backend with the user's modules copied in; then, as a fallback, with only their names."""
    parameters: tuple[str, ...]
    timeout: float | None
    threads: int
    folder: str
    import_path: tuple[str, ...]
    environment: dict[str, str] | None
    """The caller's, for workers on the caller's machine."""
    manifest: Manifest
    """The model's files, for workers elsewhere."""

    @classmethod
    def of(
        cls,
        backend: Backend,
        parameters: Sequence[str],
        timeout: float | None,
        local: bool,
        manifest: Manifest,
    ) -> "WorkerSpec":
        return cls(
            pickles=_pickles(backend),
            parameters=tuple(parameters),
            timeout=timeout,
            threads=max(1, int(backend.cpus)),
            folder=str(Path.cwd()),
            import_path=tuple(str(Path(place).absolute()) for place in sys.path),
            environment=dict(os.environ) if local else None,
            manifest=manifest,
        )

    def backend(self) -> Backend:
        """Unpacks it in a process of its own, which takes on the caller's folder and import path."""
        with suppress(OSError):
            os.chdir(self.folder)
        others = [place for place in sys.path if place not in self.import_path]
        local = self.environment is not None
        sys.path[:] = [*self.import_path, *others] if local else [*sys.path, *self.import_path]
        see_new_packages()
        errors = []
        for pickled in self.pickles:
            try:
                backend: Backend = pickle.loads(pickled)
            except Exception as error:
                errors.append(cause(error))
            else:
                return backend
        raise SimulatorError(f"the simulator cannot be loaded in a worker: {errors[0]}")


def _cached(function: Any, settings: dict[str, Any]) -> Any:
    return functools.lru_cache(**settings)(function)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # A cached function pickles as a name, which means nothing to a worker if it is a script's.
        if isinstance(value, functools._lru_cache_wrapper) and is_users(sys.modules.get(value.__module__)):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _pickles(backend: Backend) -> tuple[bytes, ...]:
    pickles, errors = [], []
    with _registry:
        copied = cloudpickle.list_registry_pickle_by_value()
        own = [
            module
            for name, module in list(sys.modules.items())
            if module and is_users(module) and module.__name__ == name and name not in copied
        ]
        for modules in (own, []):
            with ExitStack() as undo, io.BytesIO() as file:
                for module in modules:
                    cloudpickle.register_pickle_by_value(module)
                    undo.callback(cloudpickle.unregister_pickle_by_value, module)
                try:
                    _Pickler(file).dump(backend)
                    pickles.append(file.getvalue())
                except Exception as error:
                    errors.append(cause(error))
    if not pickles:
        raise SimulatorError(
            f"the model cannot be sent to a worker: {errors[0]}. Create such objects in a class's "
            "__init__ and pass the class, or use workers=0 without a timeout"
        )
    return tuple(dict.fromkeys(pickles))
