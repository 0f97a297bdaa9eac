"""The indices of a cheap function, by summing over draws of its parameters."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hint_adaptive.analysis import indices
from hint_adaptive.analysis.decomposition import MOST_TRIPLES, SMALLEST_TRIPLE, Decomposition
from hint_adaptive.analysis.indices import BLOCKS, Function, Index, Validity
from hint_adaptive.study.records import Bools, Floats, Ints

Stencils = Callable[[Floats, Floats], tuple[Floats, Floats, Floats]]
"""From base and far points to the value at base, its change along each axis, and each pair's mixed difference."""

_PLACES = 256
_TRIES = 256
_PIVOTS = 8
"""Triples are sought among those that hold one of this many parameters, the most involved in higher orders."""
_CHECKED_PAIRS = 64
_POINTS = 2**15
"""How many values of the function the groups' indices may take."""
_BACKGROUNDS = {1: 64, 2: 32}
"""Draws of the other parameters for the means along one, and over two."""
_MOST_CANDIDATES = 2**22


class Inputs(NamedTuple):
    x: Floats
    z: Floats
    """Two independent sets of valid draws."""
    draw: Callable[[int], Floats]
    """So many more draws, valid or not."""
    valid: Validity | None
    """None if every point is."""


def _stacked(rows: list[tuple[Index, Index]]) -> tuple[Index, Index]:
    whole, part = (Index(*np.hstack([np.array(row[k]) for row in rows])) for k in (0, 1))
    return whole, part


class Sampled(Decomposition):
    def __init__(self, function: Function, stencils: Stencils, pairs: Ints, inputs: Inputs) -> None:
        """`stencils` gives the differences of these (pairs, 2). The function adds up over any other."""
        # A fit is several times faster at points that share their coordinates. A thin region cannot bear that.
        rounded = indices.rounding(np.vstack([inputs.x, inputs.z]), _PLACES)
        if inputs.valid and inputs.valid(rounded(inputs.x)).mean() < 0.9:
            rounded = np.asarray
        self._unrounded = function
        self._function: Function = lambda points: function(rounded(points))
        self._stencils: Stencils = lambda base, far: stencils(rounded(base), rounded(far))
        self.inputs = inputs
        self._x, self._z, self._draw, self._valid = inputs
        self.dependent = inputs.valid is not None
        self._axes = np.eye(self._x.shape[1], dtype=bool)
        self._pairs = pairs
        self._here, self._there = self._stencils(self._x, self._z), self._stencils(self._z, self._x)
        self.values = np.array([self._here[0], self._there[0]])
        """At x and at z."""
        self.mean = float(self.values.mean())
        self._squares = ((self.values - self.mean) ** 2).mean(axis=0)
        self.variance = float(self._squares.mean())

    def _draws_within(self, points: float) -> int:
        """As many draws as suit a cost of so many points for each: a power of two, as Sobol points need."""
        return min(2 ** int(np.log2(max(_POINTS / points, 256))), len(self._x))

    def _masked(self, differences: Floats, x: Floats, z: Floats, sets: Bools) -> Floats:
        """NaN in each column where a corner of its (order, axes) sets is not valid."""
        if self._valid is None:
            return differences
        x, z = x[: len(differences)], z[: len(differences)]
        return np.where(
            np.array([indices.within(self._valid, x, z, own) for own in sets]).T, differences, np.nan
        )

    def _joint(self, here: Floats, there: Floats, sets: Bools) -> tuple[Index, Index]:
        here, there = self._masked(here, self._x, self._z, sets), self._masked(there, self._z, self._x, sets)
        return indices.joint(here, there, sets.shape[1], self._squares[: len(here)])

    def _pooled(self, *changes: tuple[Floats, Floats]) -> Floats:
        """Squares for each index's own variance, from all of its corners, given as changes from x and from z.

        A rare large value then counts above and below alike (Janon and others, 2014).
        """
        count = len(changes[0][0])
        centred = self.values[:, :count, None] - self.mean
        moved = sum(
            (base + change) ** 2 for both in changes for base, change in zip(centred, both, strict=True)
        )
        return np.asarray((self._squares[:count, None] + moved / 2) / (1 + len(changes)))

    def _alone(self, here: Floats, there: Floats) -> tuple[Index, Index]:
        return indices.joint(here, -there, 1, self._pooled((here, there)))

    def _conditional(self, changes: Floats, found: Bools) -> Index:
        """Jansen's estimator on conditional draws. Those that could not be drawn may have held anything."""
        value, error = indices.ratio(np.where(found, changes**2 / 2, np.nan), self._squares[: len(changes)])
        return Index(value, error + (1 - found.mean(axis=0)) * np.maximum(value, 1 - value) / 2)

    @cached_property
    def parameters(self) -> tuple[Index, Index]:
        if self._valid is None:
            return self._alone(self._here[1], self._there[1])
        moved, found = zip(
            *(indices.redraw(self._x, axis, self._draw, self._valid, _TRIES) for axis in self._axes),
            strict=True,
        )
        far = np.column_stack([points[:, axis] for axis, points in enumerate(moved)])
        centred = (self.values - self.mean).ravel()
        terms = np.array([indices.explained(places, centred) for places in np.vstack([self._x, self._z]).T])
        return (
            self._conditional(self._stencils(self._x, far)[1], np.array(found).T),
            indices.ratio(terms.reshape(len(terms), 2, -1).mean(axis=1).T, self._squares),
        )

    @cached_property
    def pairs(self) -> tuple[Index, Index]:
        square = np.zeros((2, 2, *self._axes.shape))
        square[..., *self._pairs.T] = self._listed
        whole, part = square[..., *np.triu_indices(len(self._axes), 1)]
        return Index(*whole), Index(*part)

    @cached_property
    def _listed(self) -> tuple[Index, Index]:
        here, there = self._here[2], self._there[2]
        first, second = ((self._here[1][:, axis], self._there[1][:, axis]) for axis in self._pairs.T)
        both = first[0] + second[0] + here, first[1] + second[1] + there
        squares = self._squares if self.dependent else self._pooled(first, second, both)
        found = indices.joint(here, there, 2, squares)
        if self.dependent and len(self._pairs):
            # Testing every corner of thousands of pairs would outlast the fit, and the small ones barely change.
            top = np.argsort(-found[0].value)[:_CHECKED_PAIRS]
            count = self._draws_within(len(top) / 4)
            checked = self._joint(here[:count, top], there[:count, top], self._axes[self._pairs[top]])
            for whole, part in zip(found, checked, strict=True):
                whole.value[top], whole.error[top] = part
        return found

    def _changes(self, sets: Bools, count: int) -> Floats:
        """(2, count, sets): the change from x as each set moves to z, and the change from z as it moves to x."""
        ends = np.array([self._x[:count], self._z[:count]])
        points = np.where(sets, ends[::-1, :, None], ends[:, :, None])
        moved = self._function(points.reshape(-1, len(self._axes))).reshape(2, count, -1)
        return np.asarray(moved - self.values[:, :count, None])

    def groups(self, sets: Bools) -> tuple[Index, Index]:
        count = self._draws_within(2 * len(sets))
        if self._valid is None:
            return self._alone(*self._changes(sets, count))
        rows, x = [], self._x[:count]
        for axes in sets:
            own, rest = (
                self._conditional((self._function(points) - self.values[0, :count])[:, None], found[:, None])
                for points, found in (
                    indices.redraw(x, a, self._draw, self._valid, _TRIES) for a in (axes, ~axes)
                )
            )
            rows.append((own, Index(1 - rest.value, rest.error)))
        return _stacked(rows)

    def group_pairs(self, sets: Bools, pairs: Ints) -> tuple[Index, Index]:
        count = self._draws_within(2 * (len(sets) + len(pairs)))
        alone, together = (
            self._changes(sets, count),
            self._changes(sets[pairs[:, 0]] | sets[pairs[:, 1]], count),
        )
        here, there = together - alone[..., pairs].sum(axis=-1)
        return self._joint(here, there, sets[pairs])

    def triples(self) -> tuple[Ints, Index]:
        """A triple's difference is the change in a pair's as the third parameter moves."""
        whole, part = self._listed
        higher = np.bincount(self._pairs.ravel(), np.nan_to_num(whole.value - part.value).repeat(2))
        # The last two that take part have no triple left of their own.
        pivots = np.argsort(-higher)[: np.clip((higher > SMALLEST_TRIPLE).sum() - 2, 0, _PIVOTS)]
        count = max(len(self._x) >> max(len(pivots) - 1, 0).bit_length(), 512)
        x, z, squares = self._x[:count], self._z[:count], self._squares[:count]
        triples, columns, free = np.empty((0, 3), int), np.empty((count, 0)), np.ones(len(higher), bool)
        for pivot in pivots:
            free[pivot] = False
            pairs = np.flatnonzero(free[self._pairs].all(axis=1))
            moved = self._stencils(np.where(self._axes[pivot], z, x), z)[2]
            triples = np.vstack([triples, np.sort(np.insert(self._pairs[pairs], 0, pivot, axis=1))])
            columns = np.hstack([columns, moved[:, pairs] - self._here[2][:count, pairs]])
            top = np.argsort(-(columns**2).sum(axis=0))[:MOST_TRIPLES]
            triples, columns = triples[top], columns[:, top]
        if not len(triples):
            return triples, Index(np.empty(0), np.empty(0))
        value, error = indices.ratio(self._masked(columns, x, z, self._axes[triples]) ** 2 / 8, squares)
        # A triple is part of each of its pairs, which have more draws.
        shares = np.zeros(self._axes.shape)
        shares[*self._pairs.T] = np.nan_to_num(whole.value, nan=1)
        return triples, Index(
            value.clip(max=shares[triples[:, [0, 0, 1]], triples[:, [1, 2, 2]]].min(axis=1)), error
        )

    def _backgrounds(self, axes: Ints, places: Floats, count: int) -> Floats:
        """(places, count, axes): valid points at each place, NaN if it has fewer. All are offered the same draws."""
        points, have = np.full((len(places), count, len(self._axes)), np.nan), np.zeros(len(places), int)
        offers, spent = self._draw(count) if self._valid else self._x[:count].copy(), 0
        while spent < _MOST_CANDIDATES and len(short := np.flatnonzero(have < count)):
            for place in short:
                offers[:, axes] = places[place]
                taken = (offers[self._valid(offers)] if self._valid else offers)[: count - have[place]]
                points[place, have[place] : have[place] + len(taken)] = taken
                have[place] += len(taken)
            spent += offers.size * len(short)
            offers = self._draw(min(2 * len(offers), 4096))
        return points

    def means(self, axes: Ints, places: Floats) -> Index:
        points = self._backgrounds(axes, places, _BACKGROUNDS[len(axes)])
        values, valid = np.full(points.shape[:2], np.nan), np.isfinite(points[..., 0])
        if valid.any():
            values[valid] = self._unrounded(points[valid])
        # What a draw adds at every place alike is an error of summing, since the overall mean is known.
        weights = (
            np.bincount(indices.nearest(self._x[:, axes], places), minlength=len(places))[:, None] * valid
        )
        seen = weights.sum(axis=0) > 0.9 * len(self._x)
        values[:, seen] += self.mean - np.nansum(values * weights, axis=0)[seen] / weights.sum(axis=0)[seen]
        return indices.ratio(values.T, np.ones(len(values.T)), fewest=BLOCKS // 2)
