"""New evaluations of one output, held to a budget."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from hint_adaptive.explanations.recorded import Stencils, row_values, upright
from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.records import Floats, Ints
from hint_adaptive.study.spec import Study


class Runs(Protocol):
    """The part of a controller that is needed here."""

    @property
    def study(self) -> Study: ...
    @property
    def evaluations(self) -> int: ...
    def drain(self, seconds: float) -> bool: ...
    def run_points(self, points: Floats) -> tuple[Ints, Evidence]: ...
    def run_stencils(self, pair: int, centres: Floats, step: float) -> tuple[Ints, Evidence]: ...


class BudgetedEvaluator:
    """Callers plan within `room`. A run that fails, or that retries have left no budget for, gives NaN."""

    def __init__(self, controller: Runs, output: str, budget: int) -> None:
        controller.drain(np.inf)  # a running study's own runs are not ours to pay for
        self._controller, self._output, self._start = controller, output, controller.evaluations
        self.budget = budget

    @property
    def spent(self) -> int:
        return self._controller.evaluations - self._start

    @property
    def room(self) -> int:
        """The points that it can still pay for, keeping back what a retry of the last stencil would cost."""
        return max(self._left - 4, 0)

    @property
    def _left(self) -> int:
        return (self.budget - self.spent) // self._controller.study.copies

    def _batches(self, count: int, cost: int) -> Iterator[slice]:
        """A run that crashes is tried once more, so no batch takes over half of what is left."""
        start = 0
        while start < count and (size := self._left // (2 * cost)) > 0:
            yield slice(start, start + size)
            start += size

    def points(self, points: Floats, repeats: int = 1) -> Floats:
        """The mean of that many runs at each point."""
        points = points.repeat(repeats, axis=0)
        values = np.full(len(points), np.nan)
        for batch in self._batches(len(points), 1):
            rows, evidence = self._controller.run_points(points[batch])
            values[batch] = row_values(evidence, self._output)[rows]
        return np.asarray(values.reshape(-1, repeats).mean(axis=1))

    def stencils(self, pair: int, centres: Floats, step: float) -> Stencils:
        found = Stencils(centres.copy(), centres.copy(), np.full((len(centres), 4), np.nan))
        for batch in self._batches(len(centres), 4):
            rows, evidence = self._controller.run_stencils(pair, centres[batch], step)
            outputs = row_values(evidence, self._output)[rows]
            found.lower[batch], found.upper[batch], found.outputs[batch] = upright(
                evidence, pair, rows, outputs
            )
        return found


def mean_and_error(repeats: Floats) -> tuple[float, float | None]:
    error = float(repeats.std(ddof=1) / np.sqrt(len(repeats))) if len(repeats) > 1 else None
    return float(repeats.mean()), error
