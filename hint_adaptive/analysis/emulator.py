"""One output over the whole box, in its own units, as fitted to all of its runs."""

from functools import cached_property

import numpy as np

from hint_adaptive.analysis import slices
from hint_adaptive.analysis.differences import Differences
from hint_adaptive.study.records import Floats


class Emulator:
    """Points are in unit coordinates. Nothing but `ready` may be asked unless it is ready."""

    def __init__(self, differences: Differences, part: slices.Slice | None = None) -> None:
        """With `part`, it is over that slice's axes alone."""
        self.slice = part or slices.whole(differences, planning=False)

    @property
    def ready(self) -> bool:
        """Whether there are runs enough, and they differ."""
        return len(self.slice.axes) <= slices.LARGEST and self.slice.ready

    def _output(self, fitted: Floats) -> Floats:
        return self.slice.origin + self.slice.unit * fitted

    def mean(self, points: Floats) -> Floats:
        return self._output(self.slice.fit.mean(points))

    def draws(self, points: Floats, count: int, rng: np.random.Generator) -> Floats:
        """(count, points): functions from the posterior, as they would be fitted after a few hundred more runs."""
        return self._output(self.slice.fit.draws(points, count, rng))

    def stencils(self, base: Floats, far: Floats) -> tuple[Floats, Floats, Floats]:
        """As `Committee.stencils`."""
        none, singles, mixed = self.slice.fit.stencils(base, far)
        return self._output(none), self.slice.unit * singles, self.slice.unit * mixed

    @cached_property
    def left_out(self) -> tuple[Floats, Floats, Floats]:
        """The fitted points, the mean output at each, and what a fit without that point's core predicts there."""
        fit = self.slice.fit
        errors = fit.misfit_without(self.slice.cores[: len(fit.points)])
        return fit.points, self._output(fit.process.values), self._output(fit.process.values - errors)
