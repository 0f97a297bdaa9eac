"""Where sandboxes live: on Ray actors, or under this process."""

import math
import pickle
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from hint_adaptive.errors import SimulatorError, SpecError
from hint_adaptive.records import FailureKind
from hint_adaptive.workers.cores import MAX_WORKERS, check_workers, usable_cores
from hint_adaptive.workers.sandbox import Sandbox
from hint_adaptive.workers.startup import ensure_ray, has_users_ray

_NODES_SECONDS = 2.0
_spares: dict[str, list["Actor"]] = {}
"""Idle actors of our own Ray, by its node, for the next study in this process."""
_spares_lock = threading.Lock()


class Resources(NamedTuple):
    cpus: float
    gpus: float

    def __str__(self) -> str:
        return f"{self.cpus:g} CPUs and {self.gpus:g} GPUs"

    def fits(self, each: "Resources") -> int:
        """How many times."""
        shares = [have / need for have, need in zip(self, each, strict=True) if need]
        return math.floor(min([*shares, MAX_WORKERS]) + 1e-9)


class LostError(Exception):
    """A host is gone, with whatever it was running."""

    def __init__(self, message: str, kind: FailureKind = "lost") -> None:
        super().__init__(message)
        self.kind = kind


class StarvedError(SimulatorError):
    """Ray did not start an actor."""


class Host:
    """A sandbox under this process."""

    START_SECONDS = 120.0
    reserved = Resources(0, 0)

    def __init__(self) -> None:
        self._sandbox = Sandbox(quiet=False)

    def wait_until_ready(self, wanted: Callable[[], bool]) -> bool:
        """Returns False if it stopped being wanted first."""
        return True

    def call(self, method: str, *arguments: Any) -> Any:
        """Calls a method of the sandbox. Raises its `SimulatorError`, or `LostError`."""
        try:
            return getattr(self._sandbox, method)(*arguments)
        except OSError as error:
            raise LostError(f"the worker was lost: {error}") from None

    def kill(self) -> None:
        """Ends it at once, from any thread."""
        self._sandbox.kill()

    def close(self) -> None:
        self._sandbox.close()


class Worker:
    """The Ray actor. Calls travel as plain pickles, which Ray neither inspects nor keeps in its store."""

    def __init__(self) -> None:
        self._sandbox = Sandbox()

    def call(self, request: bytes) -> bytes:
        method, arguments = pickle.loads(request)
        try:
            return pickle.dumps(getattr(self._sandbox, method)(*arguments))
        except SimulatorError as error:
            return pickle.dumps(error)


class Actor(Host):
    """A sandbox on a Ray actor."""

    _remote_class: Any = None

    def __init__(self, needs: Resources) -> None:
        Actor._remote_class = Actor._remote_class or _ray().remote(Worker)
        self.reserved = needs
        self._handle = self._remote_class.options(
            num_cpus=needs.cpus,
            num_gpus=needs.gpus,
            max_restarts=0,
            max_task_retries=0,
            enable_task_events=False,
            scheduling_strategy="SPREAD",
        ).remote()
        self._started = self._handle.call.remote(pickle.dumps(("unload", ())))

    def wait_until_ready(self, wanted: Callable[[], bool]) -> bool:
        deadline = time.monotonic() + self.START_SECONDS
        while not _ray().wait([self._started], timeout=0.1)[0]:
            if not wanted():
                return False
            if time.monotonic() > deadline:
                raise StarvedError(
                    f"Ray started no worker with {self.reserved} in {self.START_SECONDS:g} s; "
                    "other work holds them, or the nodes that had them are gone"
                )
        return True

    def call(self, method: str, *arguments: Any) -> Any:
        errors = _ray().exceptions
        try:
            answer = pickle.loads(_ray().get(self._handle.call.remote(pickle.dumps((method, arguments)))))
        except errors.OutOfMemoryError:
            raise LostError("Ray ended the worker because its node ran low on memory", "memory") from None
        except errors.RayError as error:
            raise LostError(f"the worker was lost: {str(error).strip()[-600:]}") from None
        if isinstance(answer, SimulatorError):
            raise answer
        return answer

    def kill(self) -> None:
        with suppress(Exception):
            _ray().kill(self._handle)

    def close(self) -> None:
        self.kill()


class Site:
    """The machines that a pool may use, and the source of its hosts."""

    def __init__(self, workers: int | None, address: str | None) -> None:
        check_workers(workers, local=not address and not has_users_ray())
        if address and workers == 0:
            raise SpecError("workers=0 runs without Ray, so it takes no Ray address")
        self._workers = workers
        self.uses_ray = workers != 0
        self._own_node = ensure_ray(address) if self.uses_ray else None
        self.local = not self.uses_ray or self._own_node is not None
        """Whether every worker is on this machine, and ours to hand out."""
        self._nodes: list[Resources] = []
        self._looked = -math.inf
        self.refresh()

    def refresh(self) -> bool:
        """Notices nodes that have joined or left, and returns whether it looked."""
        if time.monotonic() < self._looked + _NODES_SECONDS or (self.local and self._nodes):
            return False
        self._looked = time.monotonic()
        found: list[dict[str, float]] = [{"GPU": math.inf}]
        if self.uses_ray:
            try:
                found = [node["Resources"] for node in _ray().nodes() if node["Alive"]]
            except Exception:
                return False  # The next call to an actor reports what is wrong.
        own = max(self._workers or 0, usable_cores()) if self.local else 0
        self._nodes = [Resources(own or node.get("CPU", 0), node.get("GPU", 0)) for node in found]
        return True

    @property
    def width(self) -> int:
        """The most hosts at once."""
        return max(1, int(self.total.cpus) if self._workers is None else int(self._workers))

    @property
    def total(self) -> Resources:
        return Resources(sum(node.cpus for node in self._nodes), sum(node.gpus for node in self._nodes))

    def room(self, needs: Resources) -> int:
        """How many hosts of this size can run at once."""
        return min(self.width, sum(node.fits(needs) for node in self._nodes))

    def check(self, needs: Resources) -> None:
        self.refresh()
        if not self.room(needs):
            sizes = "; ".join(sorted({str(node) for node in self._nodes}))
            raise SimulatorError(
                f"the simulator asks for {needs}, and no node has that much (they have {sizes})"
            )

    def reserved(self, needs: Resources) -> Resources:
        """What to ask of Ray. Our own Ray's CPUs are fixed at its start, so the pool alone counts those."""
        if not self.uses_ray:
            return Host.reserved
        return Resources(0, needs.gpus) if self.local else needs

    def host(self, needs: Resources) -> Host:
        if not self.uses_ray:
            return Host()
        with _spares_lock:
            if not needs.gpus and (spares := _spares.get(self._own_node or "")):
                return spares.pop()
        return Actor(self.reserved(needs))

    def give_back(self, host: Host) -> None:
        """Takes a sound host with nothing loaded."""
        if self._own_node and isinstance(host, Actor) and not host.reserved.gpus:
            with _spares_lock:
                spares = _spares.setdefault(self._own_node, [])
                if len(spares) < min(self.width, usable_cores()):
                    spares.append(host)
                    return
        host.close()


def _ray() -> Any:
    import ray

    # Once Ray is shut down, any call to it would start a new one, with Ray's own defaults.
    if not ray.is_initialized():
        raise SimulatorError("Ray was shut down while a study was using it")
    return ray
