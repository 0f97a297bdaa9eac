"""One study's queue in a pool."""

import math
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from hint_adaptive.errors import SimulatorError
from hint_adaptive.study.records import Ints, Job, Results
from hint_adaptive.workers.backlog import Backlog
from hint_adaptive.workers.base import Load
from hint_adaptive.workers.hosts import Resources
from hint_adaptive.workers.sandbox import Orders, UnderWay
from hint_adaptive.workers.worker_spec import WorkerSpec


class StudyQueue:
    """The `Runner` that a pool hands out. The pool's lock guards all of it."""

    def __init__(
        self,
        spec: WorkerSpec,
        model_files: Any,
        needs: Resources,
        most: int,
        lock: "threading.RLock",
        changed: Callable[["StudyQueue"], None],
    ) -> None:
        self.spec = spec
        self.model_files = model_files
        """From `Cluster.share`."""
        self.needs = needs
        self.most = most
        """The most instances that the backend allows."""
        self.probing = False
        """Whether it only tries the simulator, in one worker."""
        self.width = 0
        self.backlog = Backlog(spec.timeout)
        self.timeout = spec.timeout
        self.instances = 0
        self.running = 0
        """Batches under way."""
        self.last_served = -math.inf
        self.last_content = time.monotonic()
        """When it last had a worker, or needed none."""
        self.last_placeable = self.last_content
        """When a node last had its size, or it needed none."""
        self.announced = False
        self.used = 0.0
        """Worker seconds so far."""
        self.files: frozenset[str] | None = None
        """What its latest batch changed."""
        self.contested: frozenset[str] = frozenset()
        """Files that two of its batches changed at once. Batches that change these go one at a time."""
        self.warned = False
        self.closed = False
        self._slow: dict[int, tuple[int, float]] = {}
        """By a batch's first run: the run that it has come to, and when that began."""
        self._ending: set[int] = set()
        self._withheld = 0
        self._warming = False
        self._error: SimulatorError | None = None
        self._finished: list[Results] = []
        self._condition = threading.Condition(lock)
        self._changed = changed

    def submit(self, job: Job, *, urgent: bool = False) -> None:
        with self._condition:
            self.backlog.put(job, first=urgent)
            self._changed(self)

    def collect(self, timeout: float) -> list[Results]:
        with self._condition:
            self._condition.wait_for(
                lambda: self._finished or self._error, min(timeout, threading.TIMEOUT_MAX)
            )
            if self._error and not self._finished:
                raise self._error
            finished, self._finished = self._finished, []
            return finished

    def recall(self) -> Ints:
        with self._condition:
            return self.backlog.clear()

    def load(self) -> Load:
        with self._condition:
            slow = {run: time.monotonic() - start for run, start in self._slow.values()}
            return Load(len(self.backlog), self.running, slow, self._withheld > 0)

    def end(self, runs: Iterable[int]) -> None:
        with self._condition:
            self._ending |= set(runs) & {run for run, _ in self._slow.values()}

    def set_timeout(self, timeout: float | None) -> None:
        with self._condition:
            self.timeout = self.backlog.timeout = timeout

    def close(self) -> None:
        with self._condition:
            self.closed = True
            self._changed(self)
            self._condition.wait_for(lambda: not self.instances, timeout=15)

    def wait_until_built(self, wanted: Callable[[], bool] = lambda: True) -> None:
        """Starts its workers, and raises `SimulatorError` if the simulator cannot be built."""
        with self._condition:
            self._warming = True
            self._changed(self)
            while self._warming and not self._error and wanted():
                self._condition.wait(0.25)
            if self._error:
                raise self._error

    # The rest is for the pool and its slots.

    @property
    def open(self) -> bool:
        return not self.closed and not self._error

    @property
    def has_work(self) -> bool:
        return self.open and (self._warming or bool(self.backlog))

    def take(self) -> Job:
        """The next batch; towards the end of the queue a smaller one, so that the workers end together."""
        even = math.ceil(len(self.backlog) / max(self.width, 1))
        job = self.backlog.peek(min(self.backlog.batch, max(even, self.backlog.batch // 8)))
        self.backlog.drop(len(job))
        self.running += 1
        return job

    def orders(self, job: Job, under_way: UnderWay) -> Orders:
        """Notes how far a slow batch has come, and says how it is to go on."""
        with self._condition:
            run, seconds, _ = under_way
            self._slow[int(job.runs[0])] = run, time.monotonic() - seconds
            if run not in self._ending:
                return Orders(self.timeout)
            self._ending.remove(run)
            del self._slow[int(job.runs[0])]
            return Orders(self.timeout, end=run)

    def served(self, job: Job, made: list[Results], since: float) -> None:
        """Queues again the runs of a job that its worker did not come to."""
        with self._condition:
            self.running -= 1
            self._withheld += 1
            self._slow.pop(int(job.runs[0]), None)
            self._ending &= {run for run, _ in self._slow.values()}
            self.last_served = time.monotonic()
            self.used += self.last_served - since
            if not self.closed and len(rest := job[sum(len(results.runs) for results in made) :]):
                self.submit(rest, urgent=True)

    def deliver(self, job: Job, made: list[Results], invalid: bool) -> None:
        """Takes the results of a job's first runs, or queues those runs again."""
        with self._condition:
            self._withheld -= 1
            if self.closed:
                return  # Runs that closing cut short are no failures.
            if invalid:
                self.submit(job[: sum(len(results.runs) for results in made)], urgent=True)
            else:
                self._finished += made
                self._condition.notify_all()

    def built(self) -> None:
        with self._condition:
            self._warming = False
            self._condition.notify_all()

    def fail(self, error: SimulatorError) -> None:
        with self._condition:
            self._error = self._error or error
            self._condition.notify_all()

    def left(self) -> None:
        """A slot has closed its instance."""
        with self._condition:
            self.instances -= 1
            self._changed(self)
            self._condition.notify_all()
