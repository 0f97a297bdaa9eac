"""The workers that a process's studies share, and who gets which."""

import atexit
import logging
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from typing import Self

from hint_adaptive.errors import SimulatorError
from hint_adaptive.simulators import Backend
from hint_adaptive.study.spec import Study
from hint_adaptive.workers.cluster import Cluster
from hint_adaptive.workers.conflicts import Batch, FileConflicts
from hint_adaptive.workers.cores import MAX_WORKERS
from hint_adaptive.workers.demand import Demand
from hint_adaptive.workers.hosts import Host, LostError, Resources
from hint_adaptive.workers.slot import WorkerSlot
from hint_adaptive.workers.study_queue import StudyQueue
from hint_adaptive.workers.worker_spec import WorkerSpec

IDLE_SECONDS = 30.0
"""How long a simulator stays built with nothing to do, if nobody else wants its worker."""
_PROBE_SECONDS = 600.0
_TURN_SECONDS = 10.0
"""How long a probe waits for a GPU."""
_QUIET_SECONDS = 20.0
_LOST_NODE_SECONDS = 120.0
_NEW_NODE_SECONDS = 900.0
"""A cloud may take many minutes to start a machine."""
_WATCH_SECONDS = 0.5
_QUANTUM_SECONDS = 0.5
_QUANTUM_BUILDS = 5
"""A study keeps a worker this many times as long as building the simulator did, so that taking turns stays cheap."""
_CLOSED = "the workers have been shut down"
_log = logging.getLogger(__name__)


class Pool:
    """Workers for any number of studies. Any thread may use it; close it, or use it in a `with` block.

    `workers` is the most at once: None for every core (every CPU of a cluster), 0 for one child process and
    no Ray. The pool uses the Ray that this process has, else the one at `address`, else starts a private one.
    """

    def __init__(self, workers: int | None = None, address: str | None = None) -> None:
        self._cluster = Cluster(workers, address)
        self._lock = threading.RLock()
        self._work = threading.Condition(self._lock)
        self._queues: list[StudyQueue] = []
        self._slots: list[WorkerSlot] = []
        self._conflicts = FileConflicts()
        self._demand = Demand()
        self._probes: set[Host] = set()
        self._closed = False
        self._ended = threading.Event()
        self._watchdog = threading.Thread(target=self._watch, name="hint-watchdog", daemon=True)
        self._watchdog.start()
        atexit.register(self.close)

    @property
    def fault(self) -> str | None:
        """Why it can run nothing more, once Ray has died. It never waits."""
        return self._cluster.fault

    @property
    def width(self) -> int:
        """How many workers it can run at once."""
        return self._cluster.width

    def probe(self, backend: Backend, parameters: Sequence[str] = ()) -> None:
        """Builds the simulator in an extra worker. Raises `SimulatorError` with the cause if that fails.

        One that needs a GPU takes its turn with the studies, and is left untried if none comes free soon.
        """
        queue = self._queue(backend, parameters, None)
        if backend.gpus and self._cluster.uses_ray:
            return self._probe_in_turn(queue)
        # It reserves no CPU, so that it never waits for a long run to end.
        host = self._cluster.host(Resources(0, 0))
        self._probes.add(host)
        limit = threading.Timer(_PROBE_SECONDS, host.kill)
        limit.daemon = True
        limit.start()
        try:
            host.wait_until_ready(lambda: not self._closed)
            host.load(queue.spec, queue.model_files)
            host.call("unload")
        except BaseException as error:
            host.close()
            if isinstance(error, LostError):
                why = f"it took over {_PROBE_SECONDS:g} s" if not limit.is_alive() else error
                raise SimulatorError(f"the simulator cannot be built: {why}") from None
            raise
        finally:
            limit.cancel()
            self._probes.discard(host)
        self._cluster.release(host)
        return None

    def _probe_in_turn(self, queue: StudyQueue) -> None:
        start = time.monotonic()

        def wanted() -> bool:
            if (waited := time.monotonic() - start) > _PROBE_SECONDS:
                raise SimulatorError(f"the simulator cannot be built: it took over {_PROBE_SECONDS:g} s")
            return self._has_worker(queue) or (waited < _TURN_SECONDS and self._limit(queue) > 0)

        queue.probing = True
        with closing(self._admit(queue)):
            queue.wait_until_built(wanted)

    def runner(self, backend: Backend, study: Study) -> StudyQueue:
        """A study's `Runner`. It takes workers only when it has runs; `collect` raises a failure to build."""
        return self._admit(self._queue(backend, list(study.parameters), study.timeout))

    def close(self) -> None:
        """Abandons whatever is running. Ray itself stays up until the process exits."""
        atexit.unregister(self.close)
        self._ended.set()
        with self._lock:
            self._closed = True
            for queue in list(self._queues):
                queue.fail(SimulatorError(_CLOSED))
                queue.closed = True
                self._changed(queue)
            self._work.notify_all()
            threads = [slot.thread for slot in self._slots]
        for host in list(self._probes):
            host.kill()
        for thread in () if self.fault else (*threads, self._watchdog):  # A dead Ray may never answer them.
            thread.join(15)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _watch(self) -> None:
        """Follows the nodes that come and go, and tells the studies if Ray dies."""
        while self._cluster.uses_ray and not self._ended.wait(_WATCH_SECONDS):
            looked, fault = self._cluster.refresh(), self.fault
            with self._lock:
                if fault:
                    for queue in self._queues:
                        queue.fail(SimulatorError(fault))
                elif looked:
                    for queue in self._queues:
                        self._resize(queue)
                        self._review_wait(queue)
                    self._add_slots()
                missing = self._missing()
            if looked and not self._cluster.local:
                self._demand.set(missing)
        self._demand.set({})

    def _missing(self) -> Counter[Resources]:
        """The workers that the studies would use if the cluster had room for them."""
        now, wanted, missing = time.monotonic(), self._cluster.wanted, Counter[Resources]()
        spare = wanted - sum(queue.instances for queue in self._queues)
        for queue in self._queues:
            # A queue is empty while its next round is planned.
            active = queue.has_work or (queue.open and now < queue.last_served + _QUIET_SECONDS)
            if active and not queue.probing:
                count = max(min(queue.most - queue.instances, spare), 0 if self._limit(queue) else 1)
                missing[queue.needs] += count
                spare -= count
        return missing

    def _review_wait(self, queue: StudyQueue) -> None:
        """A study waits for as long as other work holds what it needs, but not for a node that never comes."""
        now, placeable = time.monotonic(), self._limit(queue) > 0
        if not queue.has_work or self._has_worker(queue):
            queue.last_content = now
        if not queue.has_work or placeable:
            queue.last_placeable = now
        patience = _NEW_NODE_SECONDS if self._cluster.may_grow else _LOST_NODE_SECONDS
        if now > queue.last_placeable + patience:
            queue.fail(SimulatorError(f"{self._cluster.shortage(queue.needs)}; none came in {patience:g} s"))
        elif now > queue.last_content + _QUIET_SECONDS and not queue.announced:
            queue.announced = True
            what = "its turn: other work holds the" if placeable else "a node with"
            _log.warning("A study is waiting for %s %s that it needs.", what, queue.needs)

    def _has_worker(self, queue: StudyQueue) -> bool:
        return any(slot.queue is queue and slot.started for slot in self._slots)

    def _queue(self, backend: Backend, parameters: Sequence[str], timeout: float | None) -> StudyQueue:
        if self._closed:
            raise SimulatorError(_CLOSED)
        self._cluster.check(needs := Resources(backend.cpus, backend.gpus))
        manifest, files = self._cluster.share(backend)
        spec = WorkerSpec.of(backend, parameters, timeout, self._cluster.local, manifest)
        return StudyQueue(spec, files, needs, backend.concurrency or MAX_WORKERS, self._lock, self._changed)

    def _admit(self, queue: StudyQueue) -> StudyQueue:
        with self._lock:
            self._resize(queue)
            self._queues.append(queue)
        return queue

    def _resize(self, queue: StudyQueue) -> None:
        if self._cluster.uses_ray:
            queue.width = queue.backlog.width = max(1, self._limit(queue))

    def _changed(self, queue: StudyQueue) -> None:
        if queue.closed and queue in self._queues:
            self._queues.remove(queue)
            for slot in self._slots:
                if slot.queue is queue:
                    slot.interrupt()
        if not queue.instances:
            # A study that was idle gets no extra time to make up for it.
            queue.used = max(queue.used, min((s.used for s in self._queues if s.instances), default=0))
        self._add_slots()
        self._work.notify_all()

    def _add_slots(self) -> None:
        wanted = sum(self._limit(queue) if queue.has_work else queue.instances for queue in self._queues)
        self._slots = [slot for slot in self._slots if not slot.retired or slot.thread.is_alive()]
        for _ in range(min(wanted, self._cluster.width) - sum(not slot.retired for slot in self._slots)):
            self._slots.append(WorkerSlot(self._cluster, self._lock, self._conflicts, self._assign))
            self._slots[-1].thread.start()

    def _limit(self, queue: StudyQueue) -> int:
        return min(1 if queue.probing else queue.most, self._cluster.room(queue.needs))

    def _assign(self, slot: WorkerSlot) -> tuple[StudyQueue | None, Batch | None]:
        with self._lock:
            while True:
                queue = self._choose(slot)
                if queue and not slot.queue:
                    slot.queue = queue
                    queue.instances += 1
                if queue is not slot.queue or (queue and not slot.loaded):
                    return queue, None
                if queue and queue.backlog and self._conflicts.allow(queue):
                    return queue, self._conflicts.take(queue)
                if not queue and (self._closed or time.monotonic() > slot.last_ran + IDLE_SECONDS):
                    slot.retired = True
                    return None, None
                self._work.wait(0.25)

    def _choose(self, slot: WorkerSlot) -> StudyQueue | None:
        """The queue with the fewest other slots, then the least time used; the slot's own if none has work."""
        now, mine = time.monotonic(), slot.queue

        def others(queue: StudyQueue) -> int:
            return queue.instances - (queue is mine)

        def has_room(queue: StudyQueue) -> bool:
            if others(queue) >= self._limit(queue):
                return False
            # Studies of one simulator share its limit on instances.
            alike = (other for other in self._queues if other.spec.pickles == queue.spec.pickles)
            return queue.most == MAX_WORKERS or sum(map(others, alike)) < queue.most

        keep = mine if mine and mine.open and has_room(mine) else None
        asking = [queue for queue in self._queues if queue.has_work and has_room(queue)]
        if not asking:
            return keep if now < slot.last_ran + IDLE_SECONDS else None
        best = min(asking, key=lambda queue: (others(queue), queue.used))
        quantum = max(_QUANTUM_SECONDS, _QUANTUM_BUILDS * slot.build_seconds)
        in_quantum = slot.loaded and now < slot.loaded_at + quantum
        # Just after a queue has emptied, its next round is probably being planned.
        planning = now < slot.last_ran + slot.build_seconds
        if keep and in_quantum and others(best) >= others(keep) and (keep.has_work or planning):
            return keep
        taken = [other.queue.needs for other in self._slots if other.queue and other is not slot]
        free = Resources(*(have - sum(x[k] for x in taken) for k, have in enumerate(self._cluster.total)))
        # A slot that cannot fit the best stays empty, or a large simulator would never get its turn.
        return best if not taken or free.fits(best.needs) > 0 else None
