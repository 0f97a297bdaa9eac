"""A fit that stands in for an output: its own indices, and what it misses."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from hint_adaptive.analysis import missed
from hint_adaptive.analysis.composite import Composite
from hint_adaptive.analysis.differences import Differences
from hint_adaptive.analysis.emulator import Emulator
from hint_adaptive.analysis.missed import Missed
from hint_adaptive.analysis.sampled import Inputs, Sampled
from hint_adaptive.analysis.surrogate import EXACT
from hint_adaptive.study.records import Floats

_WORK = (8e6, 3e7)
"""Draws times fitted points times axes, at first and at most."""
_DRAWS = (2**10, 2**12, 2**15)
"""The fewest, the usual and the most."""
_TOLERANCE = 0.005
_POSTERIOR_DRAWS = 32
_BACKGROUNDS = 16


class Approximation:
    """All is of the output less `origin`, over `unit`. Nothing but `coarse` may be asked while that is None."""

    def __init__(
        self,
        fit: Emulator | Composite,
        differences: Differences,
        inputs: Callable[[int], Inputs | None],
        origin: float,
        unit: float,
    ) -> None:
        self._fit, self._differences, self._inputs = fit, differences, inputs
        self._origin, self._unit = origin, unit
        self._cost, self._pairs = (
            (fit.cost, fit.pairs)
            if isinstance(fit, Composite)
            else (fit.slice.fit.points.size, differences.space.pairs)
        )

    def _scaled(self, values: Floats) -> Floats:
        return (values - self._origin) / self._unit

    def _stencils(self, base: Floats, far: Floats) -> tuple[Floats, Floats, Floats]:
        none, singles, mixed = self._fit.stencils(base, far)
        return self._scaled(none), singles / self._unit, mixed / self._unit

    def _draws(self, points: Floats) -> Floats:
        return self._scaled(self._fit.draws(points, _POSTERIOR_DRAWS, np.random.default_rng(0)))

    def _affordable(self, wanted: float, work: float) -> int:
        return int(2 ** int(np.log2(np.clip(min(wanted, work / self._cost), _DRAWS[0], _DRAWS[2]))))

    def _sampled(self, count: int) -> Sampled | None:
        if not (inputs := self._inputs(count)):
            return None
        found = Sampled(lambda x: self._scaled(self._fit.mean(x)), self._stencils, self._pairs, inputs)
        return found if found.variance > 0 else None

    @cached_property
    def coarse(self) -> Sampled | None:
        """On a first few draws. None if the fit is flat, or hardly any point is valid."""
        return self._sampled(self._affordable(_DRAWS[1], _WORK[0]))

    @cached_property
    def fine(self) -> Sampled:
        """More draws are worth their cost until the error of summing is small, or less than the fit's own."""
        assert self.coarse
        error = float(np.nanmax([each.error for each in self.coarse.parameters], initial=0))
        count = len(self.coarse.inputs.x)
        more = self._affordable(count * (error / max(_TOLERANCE, self.missed.drift)) ** 1.5, _WORK[1])
        return (more > 2 * count and self._sampled(more)) or self.coarse

    def _left_out(self, runs: tuple[Floats, Floats, Floats], x: Floats) -> Floats:
        assert self.coarse
        (points, values, predicted), deviation = runs, math.sqrt(self.coarse.variance)
        centred = (self._scaled(values) - self.coarse.mean) / deviation
        return missed.left_out(points, centred, (values - predicted) / self._unit / deviation, x)

    @cached_property
    def missed(self) -> Missed:
        assert self.coarse
        d, (x, z, *_), deviation = self._differences, self.coarse.inputs, math.sqrt(self.coarse.variance)
        doubt, involvement = missed.posterior(lambda points: self._draws(points) / deviation, x, z)
        points, values, predicted = runs = self._fit.left_out
        found = [self._left_out(runs, x)]
        # A slice's runs predict each other, which says nothing of the rest of the box.
        if (apart := ~(points == d.anchor)[:, ~d.space.discrete].any(axis=1)).any():
            found.append(self._left_out((points[apart], values[apart], predicted[apart]), x))
        # The rest seldom meet a slice's jump or peak, where its own runs crowd.
        if isinstance(self._fit, Composite) and self._fit.parts:
            own = [self._left_out(part.left_out, x[:, part.slice.axes]) for part in self._fit.parts]
            found.append(np.sum(own, axis=0) * [1, 1, 0])
        square, product, crowding = np.max(found, axis=0).tolist()
        # Noise is no part of the variance of a stochastic output's mean.
        variance = doubt if d.noisy else max(doubt, square)
        return Missed(variance, math.sqrt(max(product, variance * crowding)), involvement)

    def doubts(self, axis: int, places: Floats) -> Floats:
        """The standard deviation that the fit's error gives to the mean output at places along an axis."""
        assert self.coarse
        x = self.coarse.inputs.x
        # Under constraints, the draws nearest to a place are the ones that are nearly valid there.
        gaps = np.abs(places[:, None] - x[:, axis]) * self.coarse.dependent
        points = x[np.argsort(gaps, kind="stable")[:, :_BACKGROUNDS]]
        points[..., axis] = places[:, None]
        draws = self._draws(points.reshape(-1, x.shape[1])).reshape(-1, len(places), _BACKGROUNDS)
        # A fit is not refined beyond this, so it is not trusted beyond it either.
        return np.hypot(self.missed.along(axis, draws, self.coarse.variance), EXACT)
