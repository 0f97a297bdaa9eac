"""Every combination of a few discrete parameters."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from hint_adaptive.study.axis import Axis
from hint_adaptive.study.records import Bools, Floats, Ints

MOST_COMBINATIONS = 2**18


class Lattice:
    """A combination is its flat index in an array of `shape`."""

    def __init__(self, axes: Sequence[Axis], valid: Callable[[Floats], Bools]) -> None:
        self._axes = axes
        self.shape = tuple(int(axis.high - axis.low) + 1 for axis in axes)
        self.probabilities = [axis.probabilities() for axis in axes]
        """By axis and level."""
        every = np.arange(math.prod(self.shape))
        self.valid = np.concatenate([valid(self.points(part)) for part in np.array_split(every, 16)])

    @staticmethod
    def fits(axes: Sequence[Axis]) -> bool:
        counts = (axis.high - axis.low + 1 if axis.discrete else math.inf for axis in axes)
        return math.prod(counts) <= MOST_COMBINATIONS

    def points(self, combinations: Ints) -> Floats:
        levels = np.unravel_index(combinations, self.shape)
        return np.column_stack([a.unit(a.low + level) for a, level in zip(self._axes, levels, strict=True)])

    def locate(self, points: Floats) -> Ints:
        levels = [
            (a.numbers(column) - a.low).astype(int) for a, column in zip(self._axes, points.T, strict=True)
        ]
        return np.asarray(np.ravel_multi_index(levels, self.shape))

    def probability(self, combinations: Ints) -> Floats:
        levels = np.unravel_index(combinations, self.shape)
        return np.asarray(np.prod([p[k] for p, k in zip(self.probabilities, levels, strict=True)], axis=0))

    def stencils(self, pair: Ints, step: float) -> Ints:
        """(stencils, 4): the corners of each one of these two axes that is valid."""
        base, moves = np.flatnonzero(self.valid), []
        for k in pair.tolist():
            axis, stride = self._axes[k], math.prod(self.shape[k + 1 :])
            lower = axis.low + base // stride % self.shape[k]
            upper = axis.above(lower, step)
            moves.append(np.where(upper <= axis.high, upper - lower, 0).astype(int) * stride)
        corners = base[:, None] + np.column_stack([0 * base, *moves, sum(moves)])
        corners = corners[(moves[0] > 0) & (moves[1] > 0)]
        return np.asarray(corners[self.valid[corners].all(axis=1)])
