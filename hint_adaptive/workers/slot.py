"""A worker as its pool sees it: a thread that feeds one host with the runs of one study at a time."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from hint_adaptive.errors import SimulatorError
from hint_adaptive.simulators.waiting import announced
from hint_adaptive.workers.cluster import Cluster
from hint_adaptive.workers.conflicts import Batch, FileConflicts
from hint_adaptive.workers.hosts import Host, LostError
from hint_adaptive.workers.sandbox import UnderWay
from hint_adaptive.workers.study_queue import StudyQueue

_MAX_LOST_STARTS = 3
_SLOW_BUILD = "still waiting for the simulator to be built; a server may have queued a job to answer"


class WorkerSlot:
    def __init__(
        self,
        cluster: Cluster,
        lock: "threading.RLock",
        conflicts: FileConflicts,
        assign: Callable[["WorkerSlot"], tuple[StudyQueue | None, Batch | None]],
    ) -> None:
        """`assign` waits for something to do: a batch, a simulator to build, or another queue than the slot's."""
        self._cluster = cluster
        self._lock = lock
        self._conflicts = conflicts
        self._assign = assign
        self._host: Host | None = None
        self._calling = False
        self._vectorized = False
        self._lost_starts = 0
        self.queue: StudyQueue | None = None
        self.started = False
        """Whether it has a host that Ray has found room for."""
        self.loaded = False
        self.retired = False
        self.build_seconds = 0.0
        self.loaded_at = self.last_ran = time.monotonic()
        self.thread = threading.Thread(target=self._serve, name="hint-worker-slot", daemon=True)

    def interrupt(self) -> None:
        """Ends the call under way, if there is one. The caller holds the lock."""
        if self._calling and self._host:
            self._calling = False
            self._host.kill()

    def _serve(self) -> None:
        while not self.retired:
            queue, batch = self._assign(self)
            if queue is None or queue is not self.queue:
                self._leave(keep_host=queue is not None)
                continue
            try:
                if batch is None:
                    self._load(queue)
                else:
                    self._run(queue, batch)
            except SimulatorError as error:
                queue.fail(error)
            except Exception as error:
                # Whatever went wrong, no study may wait for results that will never come.
                self._drop_host()
                queue.fail(SimulatorError(f"a worker failed: {error!r}"))

    @contextmanager
    def _interruptible(self, queue: StudyQueue) -> Iterator[None]:
        with self._lock:
            self._calling = True
            if queue.closed:
                self.interrupt()
        try:
            yield
        finally:
            with self._lock:
                sound, self._calling = self._calling, False
                self.last_ran = time.monotonic()
            if not sound:
                self._drop_host()

    def _load(self, queue: StudyQueue) -> None:
        if self._host and self._host.reserved != self._cluster.reserved(queue.needs):
            self._drop_host()
        host = self._host = self._host or self._cluster.host(queue.needs)
        try:
            self.started = host.wait_until_ready(
                lambda: queue.has_work and self._cluster.room(queue.needs) > 0
            )
            if not self.started:
                return
            start = time.monotonic()
            with self._interruptible(queue), announced(_SLOW_BUILD):
                self._vectorized = host.load(queue.spec, queue.model_files)
        except LostError as error:
            self._drop_host()
            self._lost_starts += 1
            if self._lost_starts % _MAX_LOST_STARTS == 0:
                raise SimulatorError(f"the simulator cannot be built: {error}") from None
        else:
            self.loaded_at, self.build_seconds = self.last_ran, self.last_ran - start
            self.loaded, self._lost_starts = self._host is not None, 0
            queue.built()

    def _run(self, queue: StudyQueue, batch: Batch) -> None:
        assert self._host
        host, job, start = self._host, batch.job, time.monotonic()
        made, files = [], queue.files or frozenset()
        try:
            with self._interruptible(queue):
                answer = host.call("run", job, queue.backlog.time_limit, queue.timeout)
                while isinstance(answer, UnderWay):
                    with self._lock:
                        self._conflicts.check_in(batch, answer.files)
                    answer = host.call("go_on", queue.orders(job, answer))
                made, files = answer
            with self._lock:
                queue.backlog.measure(made, self._vectorized)
        except LostError as error:
            made = host.recover(job, self._vectorized, error.fault)
            self._drop_host()
        finally:
            with self._lock:
                queue.served(job, made, start)
                self._conflicts.end(batch, made, files)

    def _leave(self, keep_host: bool) -> None:
        """Closes the simulator. Only then may another instance of it take this one's place."""
        try:
            if self._host and self.loaded:
                self._host.call("unload")
        except Exception:
            self._drop_host()
        if self._host and not keep_host:
            self._cluster.release(self._host)
            self._host, self.started = None, False
        with self._lock:
            queue, self.queue, self.loaded = self.queue, None, False
            if queue:
                queue.left()

    def _drop_host(self) -> None:
        host, self._host, self.loaded, self.started = self._host, None, False, False
        if host:
            with suppress(OSError):
                host.close()
