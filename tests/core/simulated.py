"""Workers on a simulated clock, which also runs while the controller thinks."""

import heapq
import time
from collections import deque

import numpy as np

from hint_adaptive.study.records import Results
from hint_adaptive.workers.base import Load


class SimulatedWorkers:
    """A `Runner` for a vectorized model whose runs take `duration()` seconds each."""

    def __init__(self, model, width, duration):
        self.width, self._model, self._duration = width, model, duration
        self._queue, self._running, self._finished = deque(), [], []
        self.spans = []
        """Each run's start and end."""
        self._now, self._real = 0.0, time.thread_time()

    @property
    def use(self):
        """The share of the workers' time that was spent on runs, until the last one started."""
        starts, ends = np.array(self.spans).T
        return (np.minimum(ends, starts.max()) - starts).sum() / (self.width * starts.max())

    def _advance(self, until=None):
        until = self._now + time.thread_time() - self._real if until is None else until
        while True:
            while self._queue and len(self._running) < self.width:
                job, seconds = self._queue.popleft(), self._duration()
                self.spans.append((self._now, self._now + seconds))
                results = Results(job.runs, {"y": np.array(self._model(**job.inputs), float)}, seconds)
                heapq.heappush(self._running, (self._now + seconds, len(self.spans), results))
            if not self._running or self._running[0][0] > until:
                break
            self._now, _, results = heapq.heappop(self._running)
            self._finished.append(results)
        self._now, self._real = until, time.thread_time()

    def submit(self, job, *, urgent=False):
        self._advance()
        singles = [job[k : k + 1] for k in range(len(job))]
        self._queue = deque([*singles, *self._queue] if urgent else [*self._queue, *singles])
        self._advance()

    def collect(self, timeout):
        self._advance()
        if timeout and self._running and not self._finished:
            self._advance(self._running[0][0])
        finished, self._finished = self._finished, []
        return finished

    def recall(self):
        runs = np.array([job.runs[0] for job in self._queue], int)
        self._queue.clear()
        return runs

    def load(self):
        self._advance()
        return Load(len(self._queue), len(self._running), {})
