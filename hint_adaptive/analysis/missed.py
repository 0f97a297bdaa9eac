"""What a fit misses of an output, and how far that can move the fit's Sobol indices."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hint_adaptive.analysis.indices import Index, nearest
from hint_adaptive.study.records import Bools, Floats, Ints

ERRORS = 2.5
_UNSEEN = 2.0
"""How many times more a fit may miss than its left-out runs show: they seldom meet a narrow peak or a kink."""
_LOST = 3.0
_POINTS = 512


class Missed(NamedTuple):
    """The output is taken as its fit plus an error that is nearly uncorrelated with it."""

    variance: float
    """Of the error, over the fit's."""
    drift: float
    """The standard deviation of its chance correlation with the fit. That is the same for any arcsin √index."""
    involvement: Floats
    """By axis, the error's own total index. Axes are taken to be involved independently."""

    @property
    def lost(self) -> bool:
        """Whether the fit misses so much that its indices say nothing of the output's."""
        return self.variance > _LOST

    def expected(self, sets: Bools, members: Ints) -> tuple[Floats, Floats, Floats]:
        """For (indices, order) members of the sets: the error's whole share, its own part, and a cautious share."""
        logs = np.log1p(-self.involvement.clip(max=1 - 1e-12))
        untouched = (sets @ logs)[members]
        whole = (-np.expm1(untouched)).prod(axis=1)
        return whole, whole * np.exp(logs.sum() - untouched.sum(axis=1)), np.sqrt(whole)

    def widened(self, index: Index, expected: Floats, most: Floats) -> Floats:
        """(3, indices): the output's own indices and their intervals, from the fit's.

        The error's indices are `expected`, and at `most` so much.
        """
        value = np.clip(index.value, 0, 1)
        angle, turn = np.arcsin(np.sqrt(value)), ERRORS * self.drift * np.sqrt(most)
        ends = np.sin(np.clip([angle - turn, angle + turn], 0, np.pi / 2)) ** 2
        below, above = np.hypot(ends - value, ERRORS * index.error)
        # The worse a fit is, the less it knows of its own error.
        unseen = _UNSEEN * self.variance / max(1 - _UNSEEN * self.variance, 0.01)
        # A fit also invents effects, by as much as its error.
        low = (value - below - most * self.variance) / (1 + unseen)
        high = (value + above + most * unseen) / (1 + most * unseen)
        estimate = (value + expected * self.variance) / (1 + self.variance)
        if self.lost:
            estimate, low, high = np.full((3, len(value)), np.nan)
        return np.array([estimate, np.nan_to_num(low).clip(0), np.nan_to_num(high, nan=1).clip(max=1)])

    def along(self, axis: int, draws: Floats, variance: float) -> Floats:
        """The standard deviation of a main effect, from the (draws, places, backgrounds) of a fit of this variance.

        What the runs show to be missed, beyond the scatter of the draws, may all lie along the axis.
        """
        beyond = max(self.variance * variance - draws.var(axis=0, ddof=1).mean(), 0) * self.involvement[axis]
        return np.asarray(np.sqrt(draws.mean(axis=2).var(axis=0, ddof=1) + beyond + self.drift**2 * variance))


def posterior(draws: Callable[[Floats], Floats], x: Floats, z: Floats) -> tuple[float, Floats]:
    """The mean variance among (draws, points) of a fit, and by axis the total index of their departures."""
    size = x.shape[1]
    count = min(max(2 * _POINTS // (size + 1), 16), _POINTS)
    moved = np.where(np.eye(size, dtype=bool), z[:count, None], x[:count, None])
    found = draws(np.vstack([x[:_POINTS], moved.reshape(-1, size)]))
    spread, there = found.var(axis=0, ddof=1), found[:, _POINTS:].reshape(len(found), count, size)
    changes = (there - found[:, :count, None]).var(axis=0, ddof=1).mean(axis=0)
    both = spread[:count].mean() + spread[_POINTS:].reshape(count, size).mean(axis=0)
    return float(spread[:_POINTS].mean()), np.clip(changes / (both + 1e-300), 0, 1)


def left_out(points: Floats, centred: Floats, residuals: Floats, x: Floats) -> Floats:
    """The residuals' mean square, the variance of their mean product with the output, and 1 / their effective count.

    The output has a variance of 1. Runs crowd where pairs interact, so each counts for the draws nearest to it.
    """
    weights = np.bincount(nearest(x, points), minlength=len(points)) / len(x)
    product = weights**2 @ (residuals**2 * np.maximum(centred**2, 1))
    return np.array([weights @ residuals**2, product, weights @ weights])
