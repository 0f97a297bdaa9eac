"""One output over the whole box, in its own units, as fitted to all of its runs."""

from functools import cached_property

import numpy as np
from scipy import linalg

from hint_adaptive.analysis import slices
from hint_adaptive.analysis.differences import Differences
from hint_adaptive.study.records import Floats

_KNOTS = 256
_CHUNK = 2000


class Emulator:
    """Points are in unit coordinates. Nothing but `ready` may be asked unless it is ready."""

    def __init__(self, differences: Differences) -> None:
        self.slice = slices.whole(differences, planning=False)

    @property
    def ready(self) -> bool:
        """Whether there are runs enough, and they differ."""
        return len(self.slice.axes) <= slices.LARGEST and self.slice.ready

    def _output(self, warped: Floats) -> Floats:
        warp = self.slice.fit.warp
        return self.slice.origin + self.slice.unit * (
            warp.low + warp.inverse(warped) - warp.inverse(np.zeros(1))
        )

    def mean(self, points: Floats) -> Floats:
        parts = np.array_split(points, 1 + len(points) // _CHUNK)
        return self._output(np.concatenate([self.slice.fit.warped(part) for part in parts]))

    def draws(self, points: Floats, count: int, rng: np.random.Generator) -> Floats:
        """(count, points): functions from the posterior, as they would be fitted after a few hundred more runs."""
        fit = self.slice.fit
        knots = self.slice.snap(rng.random((_KNOTS, len(self.slice.axes))))
        both = np.vstack([fit.points, knots])
        cross, among = np.split(fit.covariance(both, knots), [len(fit.points)])
        explained = linalg.cho_solve((fit.root, True), cross)
        variances, directions = linalg.eigh(among - cross.T @ explained)
        kept = variances > 1e-9 * among.diagonal().max()
        dual = directions[:, kept] / np.sqrt(variances[kept]) @ rng.standard_normal((kept.sum(), count))
        dual = np.vstack([fit.dual[:, None] - explained @ dual, dual])
        parts = np.array_split(points, 1 + len(points) // _CHUNK)
        return self._output(fit.level + np.vstack([fit.covariance(part, both) @ dual for part in parts]).T)

    @cached_property
    def left_out(self) -> tuple[Floats, Floats, Floats]:
        """The fitted points, the mean output at each, and what a fit without that point predicts there."""
        fit, runs = self.slice.fit, self.slice.runs
        values = runs.means[: len(fit.points)]
        return (
            fit.points,
            self.slice.origin + self.slice.unit * values,
            self._output(fit.warp(values) - fit.misfit),
        )
