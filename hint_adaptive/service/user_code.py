"""Stand-ins for readout functions and plug-ins, so that users' code never runs in the service's process."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hint_adaptive import simulators
from hint_adaptive.inputs.functions import functions_loaded
from hint_adaptive.readouts import named
from hint_adaptive.readouts.priors import Measured
from hint_adaptive.readouts.source import TraceBatch
from hint_adaptive.readouts.trace import RemoteFunction
from hint_adaptive.service.folder import as_json
from hint_adaptive.service.isolation import IMPORT_SECONDS, ChildProcess
from hint_adaptive.simulators import Backend, Simulator
from hint_adaptive.simulators.targets import Sources
from hint_adaptive.study.records import Floats
from hint_adaptive.study.spec import Readout, Study

READOUT_SECONDS = 30.0
"""For one call of a function, unless the study's timeout is longer."""

Heartbeat = Callable[[], None]


class PluginBackend(Backend):
    """What the service needs to know of an installed package's kind. It unpickles as the real backend."""

    keys: str
    """As JSON, with absolute paths."""
    labels: dict[str, str]

    def fingerprint(self) -> dict[str, str]:
        return self.labels

    def build(self, parameters: Sequence[str]) -> Simulator:
        return _parsed(self.keys).build(parameters)

    def __reduce__(self) -> tuple[Any, ...]:
        return _parsed, (self.keys,)


def parse_backend(keys: Mapping[str, Any], folder: Path, cancelled: Callable[[], bool]) -> Backend:
    """As `simulators.parse_backend`, but a plug-in is imported in a child process."""
    if keys["kind"] in simulators.BUILT_IN:
        return simulators.parse_backend(keys, folder)
    with closing(ChildProcess(cancelled)) as child:
        described = child.call(f"the kind {keys['kind']!r:.80}", IMPORT_SECONDS, _describe, keys, folder)
    return PluginBackend.model_validate_json(described)


def keys_of(backend: Backend) -> str:
    """The JSON from which `parse_backend` gives this backend again."""
    return backend.keys if isinstance(backend, PluginBackend) else as_json(backend.model_dump())


def check_functions(study: Study, sources: Sources, cancelled: Callable[[], bool]) -> None:
    """Raises the cause if a readout function cannot be imported."""
    with closing(ChildProcess(cancelled)) as child:
        for readout in functions_remote(study, sources, child).readouts:
            if readout.function and isinstance(readout.function.call, _Function):
                readout.function.call.load()


def functions_remote(study: Study, sources: Sources, child: ChildProcess) -> Study:
    """The study with functions that `child` imports when they are first called."""

    def remote(readout: Readout) -> Readout:
        if not readout.function:
            return readout
        call = _Function(study, sources, readout.function.target, child)
        return readout.model_copy(update={"function": replace(readout.function, call=call)})

    return study.model_copy(update={"readouts": tuple(map(remote, study.readouts))})


@dataclass
class _Function(RemoteFunction):
    study: Study
    sources: Sources
    target: str
    child: ChildProcess
    loaded: bool = False

    def load(self) -> None:
        what = f"importing the readout {self.target!r}"
        self.child.call(what, IMPORT_SECONDS, _load, self.study, self.sources, self.target)
        self.loaded = True

    def __call__(self, batch: TraceBatch, faults: list[str]) -> Measured:
        if not self.loaded:
            self.load()
        what, seconds = f"the readout {self.target!r}", max(READOUT_SECONDS, self.study.timeout or 0)
        measured, faults[:] = self.child.call(what, seconds, _apply, self.target, batch, faults)
        return measured


# The rest runs in a child process, or in a worker.

_readers: dict[str, named.Reader] = {}
_imported = ExitStack()


def _parsed(keys: str) -> Backend:
    return simulators.parse_backend(json.loads(keys), Path.cwd())


def _describe(_: Heartbeat, keys: Mapping[str, Any], folder: Path) -> str:
    backend = simulators.parse_backend(keys, folder)
    needs = backend.model_dump(include={"kind", "cpus", "gpus", "concurrency"})
    return as_json(needs | {"keys": keys_of(backend), "labels": backend.fingerprint()})


def _load(_: Heartbeat, study: Study, sources: Sources, target: str) -> None:
    own = [readout for readout in study.readouts if readout.function and readout.function.target == target]
    alone = study.model_copy(update={"readouts": tuple(own[:1])})
    reader = named.reader(_imported.enter_context(functions_loaded(alone, sources)).readouts[0])
    assert reader
    _readers[target] = reader


def _apply(
    heartbeat: Heartbeat, target: str, batch: TraceBatch, faults: list[str]
) -> tuple[Measured, list[str]]:
    def read(trace: Floats, times: Floats) -> float:
        heartbeat()
        return _readers[target](trace, times)

    return batch.apply(read, faults), faults
