"""Shares of one output's variance, from its table if every combination was run, and otherwise from its fit."""

from functools import cached_property

import numpy as np

from hint_adaptive.analysis.adaptive import Adaptive
from hint_adaptive.analysis.approximation import Approximation
from hint_adaptive.analysis.character import EVEN_ROLES, sentinels
from hint_adaptive.analysis.composite import Composite
from hint_adaptive.analysis.decomposition import Decomposition
from hint_adaptive.analysis.differences import WIDE
from hint_adaptive.analysis.emulator import Emulator
from hint_adaptive.analysis.estimate import Estimate
from hint_adaptive.analysis.indices import Index, Validity, floored, nearest
from hint_adaptive.analysis.missed import Missed
from hint_adaptive.analysis.sampled import Inputs, Sampled
from hint_adaptive.analysis.subspace import sobol
from hint_adaptive.analysis.tabulated import Tabulated
from hint_adaptive.study.records import Bools, Floats, Ints, Role

_MOST_WITH_GAPS = 2**13
"""A table with gaps can cost the square of its size."""
_MOST_NEIGHBOURS = 2000
_MOST_SPREAD = 5000
_LEAST_WORKING = 0.02
_GOOD_ENOUGH = 0.01
"""A share of the variance missed that is not worth a second fit."""


class Shares:
    """Indices come as (3, indices) arrays: the estimate, NaN if unknown, and the ends of its interval."""

    def __init__(self, estimate: Estimate) -> None:
        self._estimate, differences = estimate, estimate.differences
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
                found[found] = works[nearest(places[found], points)]
            return found

        return valid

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

    def _approximated(self, fit: Emulator | Composite | None) -> Approximation | None:
        if not fit or not fit.ready:
            return None
        found = Approximation(fit, self.differences, self._inputs, self.origin, self.unit)
        return found if found.coarse else None

    def _composite(self, estimate: Adaptive) -> Composite | None:
        """Unless noise hides which pairs interact, or the study has fitted the whole box anyway."""
        d, rows = self.differences, self.differences.evidence.rows
        if d.blurred or any(part.mask.all() for part in estimate.slices):
            return None
        # The corners of a narrow stencil would only predict each other.
        spread = (d.evidence.cores.step[rows.core] >= WIDE) | ~rows.mask.any(axis=1)
        spread &= np.isin(rows.role, (*EVEN_ROLES, Role.IMPORTED))
        for part in estimate.slices:
            spread[part.own] = False
        used = np.flatnonzero(spread[self._rows] & np.isfinite(self._values))[:_MOST_SPREAD]
        parts = [Emulator(d, part) for part in estimate.slices if part.ready]
        points, cores = d.evidence.points(self._rows[used]), rows.core[self._rows[used]]
        return Composite(parts, d.anchor, points, self._values[used], cores)

    @cached_property
    def _chosen(self) -> tuple[Approximation | None, Bools]:
        """The fit, and the pairs that may interact and that it leaves out."""
        estimate, left = self._estimate, np.zeros(len(self.space.pairs), bool)
        if not self.unit or self._table:
            return None, left
        sparse = None
        if isinstance(estimate, Adaptive) and (sparse := self._approximated(self._composite(estimate))):
            left = estimate.suspected.copy()
            for part in estimate.slices:
                left[part.pairs] &= not part.ready
            if not left.any() and sparse.missed.variance < _GOOD_ENOUGH:
                return sparse, left
        whole = self._approximated(Emulator(self.differences))
        # The whole box's fit is tuned on the runs that judge it, so it must win clearly.
        if whole and (not sparse or left.any() or 2 * whole.missed.variance < sparse.missed.variance):
            return whole, np.zeros_like(left)
        return sparse, left

    @cached_property
    def decomposition(self) -> Decomposition | None:
        """None if the runs are too few, or all alike."""
        return fit.fine if (fit := self._chosen[0]) else self._table

    @property
    def exact(self) -> bool:
        return isinstance(self.decomposition, Tabulated)

    @cached_property
    def missed(self) -> Missed:
        fit, left = self._chosen
        if not fit:
            return Missed(0, 0, np.zeros(self.space.size))
        unfitted = np.isin(np.arange(self.space.size), self.space.pairs[left])
        return fit.missed._replace(involvement=np.where(unfitted, 1, fit.missed.involvement))

    def _widened(self, found: tuple[Index, Index], sets: Bools, members: Ints) -> tuple[Floats, Floats]:
        """A whole share and its own part, for (indices, order) members of the sets."""
        whole, alone, most = self.missed.expected(sets, members)
        if isinstance(self.decomposition, Sampled):
            count = len(self.decomposition.inputs.x)
            found = floored(found[0], count), floored(found[1], count)
        return self.missed.widened(found[0], whole, most), self.missed.widened(found[1], alone, most)

    def _without_fit(self, count: int) -> tuple[Floats, Floats]:
        """An output that has never varied may yet do so where no run has been."""
        table = np.tile([[0 if self.constant else np.nan], [0], [1]], count)
        return table, table.copy()

    @cached_property
    def parameters(self) -> tuple[Floats, Floats]:
        """Total and first-order indices."""
        if not self.decomposition:
            return self._without_fit(self.space.size)
        return self._widened(self.decomposition.parameters, self._axes, np.arange(self.space.size)[:, None])

    @cached_property
    def pairs(self) -> tuple[Floats, Floats]:
        """Shares and second-order indices."""
        if not self.decomposition:
            return self._without_fit(len(self.space.pairs))
        whole, part = self._widened(self.decomposition.pairs, self._axes, self.space.pairs)
        whole[0, self._chosen[1]] = part[0, self._chosen[1]] = np.nan
        return whole, part

    @cached_property
    def _groups(self) -> Bools:
        return np.array([self._axes[axes].any(axis=0) for axes in self.space.groups.values()])

    def groups(self) -> tuple[Floats, Floats]:
        """Total and first-order indices. A group of one parameter has that one's."""
        sets, several = self._groups, self._groups.sum(axis=1) > 1
        found = np.array(self.parameters)[..., sets.argmax(axis=1)]
        if self.decomposition and several.any():
            found[..., several] = self._widened(
                self.decomposition.groups(sets[several]), sets, np.argwhere(several)
            )
        return found[0], found[1]

    def group_pairs(self) -> tuple[Floats, Floats]:
        """Shares and second-order indices, in the order of `itertools.combinations`."""
        sets, pairs = self._groups, np.column_stack(np.triu_indices(len(self._groups), 1))
        several = (sets.sum(axis=1) > 1)[pairs].any(axis=1)
        found = np.array(self.pairs)[..., self.space.pair_index[*sets.argmax(axis=1)[pairs].T]]
        if self.decomposition and several.any():
            own = self.decomposition.group_pairs(sets, pairs[several])
            found[..., several] = self._widened(own, sets, pairs[several])
        return found[0], found[1]

    def triples(self) -> tuple[Ints, Floats]:
        """Some triples' axes, and their shares."""
        if not self.decomposition:
            return np.empty((0, 3), int), np.empty((3, 0))
        triples, index = self.decomposition.triples()
        return triples, self._widened((index, index), self._axes, triples)[0]

    def means(self, axes: Ints, places: Floats) -> Index:
        """The mean output at each of the (places, axes), in its own units, and the error of summing."""
        if not self.decomposition:
            return Index(*np.tile([[self.origin if self.constant else np.nan], [np.nan]], len(places)))
        value, error = self.decomposition.means(axes, places)
        return Index(self.origin + self.unit * value, self.unit * error)

    def doubts(self, axis: int, places: Floats) -> Floats:
        """The standard deviation that the fit's error gives to the mean output at places along an axis."""
        return self.unit * fit.doubts(axis, places) if (fit := self._chosen[0]) else np.zeros(len(places))
