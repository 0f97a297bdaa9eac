"""When to plan without waiting for runs that are still out, and how far ahead."""

import math
import statistics
import time
from collections import deque

from hint_adaptive.study.records import Results
from hint_adaptive.workers.base import Load

_QUICK_SECONDS = 0.02
"""Waiting for runs this short costs less than planning does."""
_PATIENCE_SECONDS = 5.0
_FEWEST_TIMES = 8
"""The first runs of each worker may pay for its imports."""


class Lookahead:
    """Plans see a fixed set of runs, and so repeat exactly, until that would leave a worker idle.

    From then on it is `eager`: a plan sees whatever has finished.
    """

    def __init__(self) -> None:
        self.eager = False
        self._run_seconds: deque[float] = deque(maxlen=256)
        self._plan_seconds: deque[float] = deque([0.0], maxlen=2)
        self._idle_since = math.inf

    def note(self, results: Results) -> None:
        self._run_seconds.append(results.seconds / len(results.runs))

    def planned(self, seconds: float) -> None:
        self._plan_seconds.append(seconds)
        self._idle_since = math.inf

    def blocked(self, load: Load, width: int) -> None:
        """A plan is waiting for a run."""
        if load.queued or load.busy >= width:
            self._idle_since = math.inf
            return
        self._idle_since = min(self._idle_since, now := time.monotonic())
        times = self._run_seconds
        slow = len(times) >= _FEWEST_TIMES and statistics.median(times) >= _QUICK_SECONDS
        self.eager = slow or now - self._idle_since > _PATIENCE_SECONDS

    def shortfall(self, load: Load, width: int) -> int:
        """The runs that are lacking to keep every worker busy while two plans are made."""
        each = statistics.fmean(self._run_seconds) if self._run_seconds else math.inf
        # The lesser of two, because a first plan also pays for imports.
        meanwhile = width * 2 * min(self._plan_seconds) / max(each, _QUICK_SECONDS)
        return width + math.ceil(meanwhile + math.sqrt(meanwhile) + 1) - load.busy - load.queued
