"""One study's share of a pool."""

import math
import threading
import time
from collections.abc import Callable

from hint_adaptive.errors import SimulatorError
from hint_adaptive.study.records import Ints, Job, Results
from hint_adaptive.workers.backlog import Backlog
from hint_adaptive.workers.hosts import Resources
from hint_adaptive.workers.worker_spec import Recipe


class Share:
    """The `Runner` that a pool hands out. The pool's lock guards all of it."""

    def __init__(
        self,
        recipe: Recipe,
        needs: Resources,
        most: int,
        width: int,
        lock: "threading.RLock",
        changed: Callable[["Share"], None],
    ) -> None:
        self.recipe = recipe
        self.needs = needs
        self.most = most
        """The most instances that the backend allows."""
        self.width = width
        self.backlog = Backlog(recipe.timeout, width)
        self.instances = 0
        self.running = 0
        """Batches under way."""
        self.last_served = -math.inf
        self.used = 0.0
        """Worker seconds so far."""
        self.files: frozenset[str] = frozenset()
        """What its latest batch changed."""
        self.contested: frozenset[str] = frozenset()
        """Files over which it has clashed. Its batches go one at a time for as long as they change these."""
        self.has_clashed = False
        self.closed = False
        self._warming = False
        self._error: SimulatorError | None = None
        self._finished: list[Results] = []
        self._news = threading.Condition(lock)
        self._changed = changed

    def submit(self, job: Job, *, urgent: bool = False) -> None:
        with self._news:
            self.backlog.put(job, first=urgent)
            self._changed(self)

    def collect(self, timeout: float) -> list[Results]:
        with self._news:
            self._news.wait_for(lambda: self._finished or self._error, min(timeout, threading.TIMEOUT_MAX))
            if self._error and not self._finished:
                raise self._error
            finished, self._finished = self._finished, []
            return finished

    def recall(self) -> Ints:
        with self._news:
            return self.backlog.clear()

    def close(self) -> None:
        with self._news:
            self.closed = True
            self._changed(self)
            self._news.wait_for(lambda: not self.instances, timeout=15)

    def wait_until_built(self) -> None:
        """Starts its workers, and raises `SimulatorError` if the simulator cannot be built."""
        with self._news:
            self._warming = True
            self._changed(self)
            self._news.wait_for(lambda: not self._warming or self._error)
            if self._error:
                raise self._error

    # The rest is for the pool and its seats.

    @property
    def open(self) -> bool:
        return not self.closed and not self._error

    @property
    def hungry(self) -> bool:
        return self.open and (self._warming or bool(self.backlog))

    def take(self) -> Job:
        """The next batch; towards the end of the queue a smaller one, so that the workers end together."""
        even = math.ceil(len(self.backlog) / max(self.width, 1))
        job = self.backlog.peek(min(self.backlog.batch, max(even, self.backlog.batch // 8)))
        self.backlog.drop(len(job))
        self.running += 1
        return job

    def served(self, job: Job, made: list[Results], since: float) -> None:
        """Queues again the runs of a job that its worker did not come to."""
        with self._news:
            self.running -= 1
            self.last_served = time.monotonic()
            self.used += self.last_served - since
            if not self.closed and len(rest := job[sum(len(results.runs) for results in made) :]):
                self.submit(rest, urgent=True)

    def deliver(self, job: Job, made: list[Results], spoiled: bool) -> None:
        """Takes the results of a job's first runs, or queues those runs again."""
        with self._news:
            if self.closed:
                return  # Runs that closing cut short are no failures.
            if spoiled:
                self.submit(job[: sum(len(results.runs) for results in made)], urgent=True)
            else:
                self._finished += made
                self._news.notify_all()

    def built(self) -> None:
        with self._news:
            self._warming = False
            self._news.notify_all()

    def fail(self, error: SimulatorError) -> None:
        with self._news:
            self._error = self._error or error
            self._news.notify_all()

    def left(self) -> None:
        """A seat has closed its instance."""
        with self._news:
            self.instances -= 1
            self._changed(self)
            self._news.notify_all()
