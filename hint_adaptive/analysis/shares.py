"""Shares of one output's variance, from its table if every combination was run, and otherwise from its fit."""

import math
from functools import cached_property

import numpy as np

from hint_adaptive.analysis import missed
from hint_adaptive.analysis.character import sentinels
from hint_adaptive.analysis.decomposition import Decomposition
from hint_adaptive.analysis.differences import Differences
from hint_adaptive.analysis.emulator import Emulator
from hint_adaptive.analysis.fitted import sobol
from hint_adaptive.analysis.indices import Index, Validity, floored
from hint_adaptive.analysis.missed import Missed
from hint_adaptive.analysis.sampled import Inputs, Sampled
from hint_adaptive.analysis.tabulated import Tabulated
from hint_adaptive.study.records import Bools, Floats, Ints, Role

_MOST_WITH_GAPS = 2**13
"""A table with gaps can cost the square of its size."""
_WORK = (2e6, 5e6)
"""Draws times fitted points times axes, at first and at most."""
_DRAWS = (2**10, 2**12, 2**15)
"""The fewest, the usual and the most."""
_TOLERANCE = 0.003
_POSTERIOR_DRAWS = 32
_MOST_NEIGHBOURS = 2000
_LEAST_WORKING = 0.02
_BACKGROUNDS = 32


class Shares:
    """Indices come as (3, indices) arrays: the estimate, NaN if unknown, and the ends of its interval."""

    def __init__(self, differences: Differences) -> None:
        self.differences, self.space, evidence = differences, differences.space, differences.evidence
        self._axes = np.eye(self.space.size, dtype=bool)
        ran = evidence.ran[:: evidence.study.copies] & ~evidence.pending
        self._rows = np.flatnonzero(ran & (evidence.rows.role != Role.EXPLAIN))
        values = differences.values[self._rows]
        self.codes = values[sentinels(values)]
        """Values that look like an error code. They count as gaps, as they do for the fit."""
        self._values = np.where(np.isin(values, self.codes[:1]), np.nan, values)
        known = self._values[np.isfinite(self._values)]
        self.origin, self.unit = (float(known[0]), float(np.ptp(known))) if len(known) else (0.0, 0.0)
        """The output is shifted and scaled by these, so that no square overflows. A constant one has no unit."""
        self.constant = len(known) > 1 and not self.unit

    def _scaled(self, values: Floats) -> Floats:
        return (values - self.origin) / self.unit

    @cached_property
    def _table(self) -> Tabulated | None:
        lattice = self.space.lattice
        if not lattice or not self.unit or self.differences.noisy:
            return None
        cells = lattice.locate(self.differences.evidence.points(self._rows))
        values, chances = (
            np.full(len(lattice.valid), np.nan),
            lattice.probability(np.arange(len(lattice.valid))),
        )
        np.fmax.at(values, cells, self._scaled(self._values))
        if not np.isin(np.flatnonzero(lattice.valid), cells).all() or not np.nanstd(values[chances > 0]):
            return None
        if np.isnan(values).any() and len(values) > _MOST_WITH_GAPS:
            return None
        levels = [axis.unit(np.arange(axis.low, axis.high + 1)) for axis in self.space.axes]
        return Tabulated(levels, values.reshape(lattice.shape), chances.reshape(lattice.shape))

    @cached_property
    def _validity(self) -> Validity:
        """The constraints hold, and the nearest run gave a value."""
        used = slice(None, None, 1 + len(self._rows) // _MOST_NEIGHBOURS)
        points, works = self.differences.evidence.points(self._rows[used]), np.isfinite(self._values[used])

        def valid(places: Floats) -> Bools:
            found = self.space.valid(places)
            if not works.all():
                found[found] = works[missed.nearest(places[found], points)]
            return found

        return valid

    @cached_property
    def _emulator(self) -> Emulator:
        return Emulator(self.differences)

    def _inputs(self, count: int) -> Inputs | None:
        space, rng, valid = self.space, np.random.default_rng(0), self._validity
        # An axis takes neighbouring Sobol dimensions for its two values, since those are the most evenly paired.
        both = sobol(2 * space.size, count, rng)
        x, z = (space.snap(space.quantiles(both[:, k::2])) for k in (0, 1))

        def draw(count: int) -> Floats:
            return space.snap(space.quantiles(rng.random((count, space.size))))

        if valid(x).all() and valid(z).all():
            return Inputs(x, z, draw, None)
        pool = space.sample(2 * count, rng)
        if (working := valid(pool).mean()) < 1:
            pool = space.sample(int(2.2 * count / max(working, _LEAST_WORKING)), rng)
            pool = pool[valid(pool)]
        if len(pool) < 2 * count:
            return None
        # Two runs of Sobol points are alike, row by row.
        return Inputs(pool[:count], rng.permutation(pool[count : 2 * count]), draw, valid)

    def _stencils(self, base: Floats, far: Floats) -> tuple[Floats, Floats, Floats]:
        none, singles, mixed = self._emulator.stencils(base, far)
        return self._scaled(none), singles / self.unit, mixed / self.unit

    def _sampled(self, count: int) -> Sampled | None:
        if not (inputs := self._inputs(count)):
            return None
        found = Sampled(lambda points: self._scaled(self._emulator.mean(points)), self._stencils, inputs)
        return found if found.variance > 0 else None

    def _affordable(self, wanted: float, work: float) -> int:
        count = min(wanted, work / self._emulator.left_out[0].size)
        return int(2 ** int(np.log2(np.clip(count, _DRAWS[0], _DRAWS[2]))))

    @cached_property
    def _coarse(self) -> Sampled | None:
        """The fit on a first few draws, if a fit is needed and there is one."""
        if not self.unit or self._table or not self._emulator.ready:
            return None
        return self._sampled(self._affordable(_DRAWS[1], _WORK[0]))

    @cached_property
    def decomposition(self) -> Decomposition | None:
        """None if the runs are too few, or all alike."""
        if not (coarse := self._coarse):
            return self._table
        # More draws are worth their cost until the error of summing is small, or less than the fit's own.
        count, error = len(coarse.inputs.x), np.nanmax([each.error for each in coarse.parameters], initial=0)
        more = self._affordable(count * (float(error) / max(_TOLERANCE, self.missed.drift)) ** 1.5, _WORK[1])
        return (more > 2 * count and self._sampled(more)) or coarse

    @property
    def exact(self) -> bool:
        return isinstance(self.decomposition, Tabulated)

    def _draws(self, points: Floats) -> Floats:
        return self._scaled(self._emulator.draws(points, _POSTERIOR_DRAWS, np.random.default_rng(0)))

    @cached_property
    def missed(self) -> Missed:
        if not (fit := self._coarse):
            return Missed(0, 0, np.zeros(self.space.size))
        (x, z, *_), deviation = fit.inputs, math.sqrt(fit.variance)
        doubt, involvement = missed.posterior(lambda points: self._draws(points) / deviation, x, z)
        points, values, predicted = self._emulator.left_out
        square, product, count = missed.left_out(
            points,
            (self._scaled(values) - fit.mean) / deviation,
            (values - predicted) / self.unit / deviation,
            x,
        )
        # The residuals of a stochastic output are mostly its noise, which is no part of its mean's variance.
        variance = doubt if self.differences.noisy else max(doubt, square)
        return Missed(variance, math.sqrt(max(product, variance / count)), involvement)

    def _widened(self, found: tuple[Index, Index], sets: Bools) -> tuple[Floats, Floats]:
        """A whole share and its own part, for (indices, order, axes) sets."""
        error = self.missed
        whole = error.touching(sets).prod(axis=1)
        alone = whole * (1 - error.touching(sets.sum(axis=1) == 0))
        most = np.sqrt(error.touching(sets)).prod(axis=1)
        if isinstance(self.decomposition, Sampled):
            count = len(self.decomposition.inputs.x)
            found = floored(found[0], count), floored(found[1], count)
        return error.widened(found[0], whole, most), error.widened(found[1], alone, most)

    def _without_fit(self, count: int) -> tuple[Floats, Floats]:
        """An output that has never varied may yet do so where no run has been."""
        table = np.tile([[0 if self.constant else np.nan], [0], [1]], count)
        return table, table.copy()

    @cached_property
    def parameters(self) -> tuple[Floats, Floats]:
        """Total and first-order indices."""
        if not self.decomposition:
            return self._without_fit(self.space.size)
        return self._widened(self.decomposition.parameters, self._axes[:, None])

    @cached_property
    def pairs(self) -> tuple[Floats, Floats]:
        """Shares and second-order indices."""
        if not self.decomposition:
            return self._without_fit(len(self.space.pairs))
        return self._widened(self.decomposition.pairs, self._axes[self.space.pairs])

    @cached_property
    def _groups(self) -> Bools:
        return np.array([self._axes[axes].any(axis=0) for axes in self.space.groups.values()])

    def groups(self) -> tuple[Floats, Floats]:
        """Total and first-order indices. A group of one parameter has that one's."""
        sets, several = self._groups, self._groups.sum(axis=1) > 1
        found = np.array(self.parameters)[..., sets.argmax(axis=1)]
        if self.decomposition and several.any():
            found[..., several] = self._widened(self.decomposition.groups(sets[several]), sets[several, None])
        return found[0], found[1]

    def group_pairs(self) -> tuple[Floats, Floats]:
        """Shares and second-order indices, in the order of `itertools.combinations`."""
        sets, pairs = self._groups, np.column_stack(np.triu_indices(len(self._groups), 1))
        several = (sets.sum(axis=1) > 1)[pairs].any(axis=1)
        found = np.array(self.pairs)[..., self.space.pair_index[*sets.argmax(axis=1)[pairs].T]]
        if self.decomposition and several.any():
            own = self.decomposition.group_pairs(sets, pairs[several])
            found[..., several] = self._widened(own, sets[pairs[several]])
        return found[0], found[1]

    def triples(self) -> tuple[Ints, Floats]:
        """Some triples' axes, and their shares."""
        if not self.decomposition:
            return np.empty((0, 3), int), np.empty((3, 0))
        triples, index = self.decomposition.triples()
        return triples, self._widened((index, index), self._axes[triples])[0]

    def means(self, axes: Ints, places: Floats) -> Index:
        """The mean output at each of the (places, axes), in its own units, and the error of summing."""
        if not self.decomposition:
            return Index(*np.tile([[self.origin if self.constant else np.nan], [np.nan]], len(places)))
        value, error = self.decomposition.means(axes, places)
        return Index(self.origin + self.unit * value, self.unit * error)

    def doubts(self, axis: int, places: Floats) -> Floats:
        """The standard deviation that the fit's error gives to the mean output at places along an axis."""
        if not (fit := self._coarse):
            return np.zeros(len(places))
        x = fit.inputs.x
        # Under constraints, the draws nearest to a place are the ones that are nearly valid there.
        gaps = np.abs(places[:, None] - x[:, axis]) * fit.dependent
        points = x[np.argsort(gaps, kind="stable")[:, :_BACKGROUNDS]]
        points[..., axis] = places[:, None]
        draws = self._draws(points.reshape(-1, self.space.size)).reshape(-1, len(places), _BACKGROUNDS)
        return self.unit * self.missed.along(axis, draws, fit.variance)
