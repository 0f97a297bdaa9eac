"""A study's queue of runs, cut into batches by their measured cost."""

import math
from collections import deque

import numpy as np

from hint_adaptive.study.records import Ints, Job, Results

_BATCH_SECONDS = (0.1, 0.4)
"""Enough work to hide the cost of a call and a commit, and little enough to lose."""
_SHARE_AT_RISK = 0.02
"""Within those limits, a batch is this much of the work so far."""
_CALLS_A_SECOND = 150
"""Over all the workers. Each call costs the controller about a millisecond."""
_MAX_BATCH = 20_000
_MAX_BATCH_BYTES = 32_000_000


class Backlog:
    def __init__(self, timeout: float | None = None, width: int = 1) -> None:
        self.width = width
        self.timeout = timeout
        self._fastest = math.inf
        self._jobs: deque[Job] = deque()
        self.batch = 1
        """How many runs take about `_aim` seconds."""
        self._runs = self._seconds = self._worked = 0.0

    def __len__(self) -> int:
        return sum(map(len, self._jobs))

    @property
    def _aim(self) -> float:
        least, most = _BATCH_SECONDS
        return max(least, min(_SHARE_AT_RISK * self._worked, most), self.width / _CALLS_A_SECOND)

    @property
    def time_limit(self) -> float:
        """The seconds after which a worker hands back what is left of its batch."""
        return 2 * self._aim

    def put(self, job: Job, *, first: bool = False) -> None:
        if len(job):
            self._jobs.insert(0 if first else len(self._jobs), job)

    def peek(self, runs: int) -> Job:
        """The next runs: as many as asked for, or fewer."""
        return self._jobs[0][:runs]

    def drop(self, runs: int) -> None:
        """Removes runs that `peek` showed."""
        if runs < len(self._jobs[0]):
            self._jobs[0] = self._jobs[0][runs:]
        else:
            self._jobs.popleft()

    def clear(self) -> Ints:
        runs = np.concatenate([np.empty(0, int), *(job.runs for job in self._jobs)])
        self._jobs.clear()
        return runs

    def measure(self, made: list[Results], vectorized: bool) -> None:
        if not (runs := sum(len(results.runs) for results in made)):
            return
        self._runs = self._runs * 0.7 + runs
        self._worked += (taken := sum(results.seconds for results in made))
        self._seconds = self._seconds * 0.7 + taken
        size = sum(output.nbytes for results in made for output in results.outputs.values()) / runs
        seconds = self._aim
        if vectorized:
            # A call may cost much the same for one run as for thousands, so it must dwarf the fastest seen.
            whole = [results.seconds for results in made if not results.failures]
            self._fastest = min([self._fastest, *whole])
            if self._fastest < math.inf:
                seconds = min(max(seconds, 10 * self._fastest), (self.timeout or math.inf) / 2)
        by_time = seconds * self._runs / max(self._seconds, 1e-9)
        # It grows by steps, since the first runs may have been cheap by chance.
        self.batch = max(1, int(min(by_time, _MAX_BATCH_BYTES / max(size, 1), 16 * self.batch, _MAX_BATCH)))
