"""A monotone change of the output's scale, under which it is easier to fit (Snelson and others, 2003)."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from hint_adaptive.study.records import Floats

STRAIGHT = 8.0
"""The logarithm of a margin so wide that the warp is a straight line."""


class Warp(NamedTuple):
    """Johnson's bounded transform, log((y - lower) / (upper - y)), for bounds beyond the values seen.

    With one bound far off it is a logarithm, and with both, a straight line.
    """

    low: float
    span: float
    below: float
    above: float
    """The margins from the least and the greatest value to the bounds, as shares of their span."""

    @property
    def width(self) -> float:
        return float(np.log1p(1 / self.below) + np.log1p(1 / self.above))

    def __call__(self, values: Floats) -> Floats:
        """From 0 to 1 over the values seen."""
        share = (values - self.low) / self.span
        rise = np.log1p(share / self.below) - np.log((1 - share + self.above) / (1 + self.above))
        return np.asarray(rise / self.width)

    def _logit(self, warped: Floats) -> Floats:
        # An exponential must not run far past the values seen.
        inside = np.clip(warped * self.width, -3, self.width + 3)
        return np.asarray(inside + np.log(self.below / (1 + self.above)))

    def inverse(self, warped: Floats) -> Floats:
        share = (1 + self.below + self.above) * expit(self._logit(warped)) - self.below
        return np.asarray(self.low + self.span * share)

    def slope(self, warped: Floats) -> Floats:
        """Of the inverse."""
        logit, reach = self._logit(warped), self.span * (1 + self.below + self.above)
        return np.asarray(reach * expit(logit) * expit(-logit) * self.width)

    def straightened(self) -> "Warp":
        return Warp(self.low, self.span, np.exp(STRAIGHT), np.exp(STRAIGHT))


def least_margins(values: Floats, noise: float) -> Floats:
    """The likelihood grows without limit as a bound nears a value, and fastest where many values tie there.

    A warp would also bias the mean of a noisy output, so a bound stays well clear of the noise.
    """
    levels, counts = np.unique(values, return_counts=True)
    last = len(levels) - 1
    gaps = levels[min(counts[0], last)] - levels[0], levels[-1] - levels[max(last - counts[-1], 0)]
    return np.asarray(np.clip((np.array(gaps) / 4 + 30 * noise) / np.ptp(levels), 1e-12, np.exp(STRAIGHT)))
