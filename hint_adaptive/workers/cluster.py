"""The machines that a pool may use."""

import math
import threading
import time
from typing import Any

from hint_adaptive.errors import SimulatorError, SpecError
from hint_adaptive.simulators import Backend
from hint_adaptive.workers.cores import check_workers, possible_workers, usable_cores
from hint_adaptive.workers.hosts import Actor, Host, Resources
from hint_adaptive.workers.shipping import Manifest, pack
from hint_adaptive.workers.startup import ensure_ray, has_users_ray, live_nodes, ray_fault, running_ray

_NODES_SECONDS = 2.0
_NODE_TYPE = "ray.io/node-group"
"""A label of the nodes that an autoscaler manages."""
_spares: dict[str, list[Actor]] = {}
"""Idle actors of our own Ray, by its node, for the next study in this process."""
_spares_lock = threading.Lock()


class Cluster:
    """Knows what fits where, and hands out hosts."""

    def __init__(self, workers: int | None, address: str | None) -> None:
        check_workers(workers, local=not address and not has_users_ray())
        if address and workers == 0:
            raise SpecError("workers=0 runs without Ray, so it takes no Ray address")
        self._workers = workers = possible_workers(workers, address)
        self.uses_ray = workers != 0
        self._own_node = ensure_ray(address) if self.uses_ray else None
        self.local = not self.uses_ray or self._own_node is not None
        """Whether every worker is on this machine, and ours to hand out."""
        self.may_grow = False
        """Whether nodes are to be expected: it has an autoscaler, or nothing but a head without CPUs."""
        self._nodes: list[Resources] = []
        self._looked = -math.inf
        self._fault: str | None = None
        self.refresh()

    def refresh(self) -> bool:
        """Notices nodes that have joined or left, and returns whether it looked."""
        if time.monotonic() < self._looked + _NODES_SECONDS or (self._nodes and not self.uses_ray):
            return False
        self._looked = time.monotonic()
        found: list[dict[str, Any]] = [{"Resources": {"GPU": math.inf}}]
        if self.uses_ray:
            try:
                found = live_nodes()
            except Exception:
                return False  # The next call to an actor reports what is wrong.
        own = max(self._workers or 0, usable_cores()) if self.local else 0
        sizes = [node["Resources"] for node in found]
        self._nodes = [Resources(own or size.get("CPU", 0), size.get("GPU", 0)) for size in sizes]
        self.may_grow = not self.local and (
            not self.total.cpus or any(_NODE_TYPE in node["Labels"] for node in found)
        )
        return True

    @property
    def fault(self) -> str | None:
        """Why it can run nothing more, once Ray has died."""
        self._fault = self._fault or (ray_fault() if self.uses_ray else None)
        return self._fault

    @property
    def width(self) -> int:
        """The most hosts at once."""
        return max(1, int(self.total.cpus) if self._workers is None else int(self._workers))

    @property
    def wanted(self) -> int:
        """How many workers to ask an autoscaler for. Without a number, no more than the first."""
        return int(self._workers or 1)

    @property
    def total(self) -> Resources:
        return Resources(sum(node.cpus for node in self._nodes), sum(node.gpus for node in self._nodes))

    def room(self, needs: Resources) -> int:
        """How many hosts of this size can run at once."""
        return min(self.width, sum(node.fits(needs) for node in self._nodes))

    def check(self, needs: Resources) -> None:
        self.refresh()
        if fault := self.fault:
            raise SimulatorError(fault)
        if not self.room(needs) and not self.may_grow:
            raise SimulatorError(self.shortage(needs))

    def shortage(self, needs: Resources) -> str:
        sizes = "; ".join(sorted({str(node) for node in self._nodes}))
        return f"the simulator asks for {needs}, and no node has that much (they have {sizes})"

    def share(self, backend: Backend) -> tuple[Manifest, Any]:
        """What other nodes need of a model's files, and a reference that keeps them in Ray's store."""
        if self.local or not (paths := backend.portable_files()):
            return Manifest(), None
        manifest, contents = pack(paths)
        ray = running_ray()
        try:
            return manifest, ray.put(contents)
        except ray.exceptions.RayError as error:
            raise SimulatorError(f"Ray cannot hold the model's files: {error}") from None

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

    def release(self, host: Host) -> None:
        """Takes a working host with nothing loaded."""
        if self._own_node and isinstance(host, Actor) and not host.reserved.gpus:
            with _spares_lock:
                spares = _spares.setdefault(self._own_node, [])
                if len(spares) < min(self.width, usable_cores()):
                    spares.append(host)
                    return
        host.close()
