"""Exact indices of a function that is known at every combination of its discrete parameters."""

from functools import cached_property
from itertools import combinations

import numpy as np

from hint_adaptive.analysis.decomposition import Decomposition
from hint_adaptive.analysis.indices import Index
from hint_adaptive.study.records import Bools, Floats, Ints

_ROUND_OFF = 1e-13


def _exact(rows: list[Floats]) -> tuple[Index, Index]:
    (whole, part), error = np.reshape(rows, (-1, 2)).T, np.full(len(rows), _ROUND_OFF)
    return Index(whole, error), Index(part, error)


def _split(values: Floats, weights: Floats) -> Floats:
    """The weighted sum of squares, and what is left of it once the last axis is averaged out."""
    sums, masses = (weights * values).sum(axis=-1), weights.sum(axis=-1)
    return np.array([(weights * values**2).sum(), (sums**2 / (masses + 1e-300)).sum()])


class Tabulated(Decomposition):
    def __init__(self, levels: list[Floats], values: Floats, weights: Floats) -> None:
        """The arrays have an axis for each parameter, at its `levels`. A value is NaN where there is none."""
        known = np.isfinite(values)
        self._levels, self._weights = levels, weights * known / weights[known].sum()
        self.dependent = not known.all()
        self.mean = float(np.nansum(self._weights * values))
        self._centred = values - self.mean
        self.variance = float(np.nansum(self._weights * self._centred**2))
        self._axes = np.eye(values.ndim, dtype=bool)

    def _arranged(self, sets: Bools) -> tuple[Floats, Floats]:
        """Values and weights with an axis for each set, and a last one for the rest."""
        parts = [np.flatnonzero(part) for part in (*sets, ~sets.any(axis=0))]
        shape = [np.array(self._weights.shape)[part].prod() for part in parts]
        values, weights = (
            x.transpose(np.hstack(parts)).reshape(shape) for x in (self._centred, self._weights)
        )
        return values, weights

    def _explained(self, axes: Bools) -> float:
        values, weights = self._arranged(axes[None])
        return float(_split(np.nan_to_num(values), weights)[1] / self.variance)

    def _joint(self, sets: Bools) -> Floats:
        values, weights = self._arranged(sets)
        if not self.dependent:
            # The mean over z can then be taken along each set in turn.
            for axis in range(len(sets)):
                sums, masses = (x.sum(axis=axis, keepdims=True) for x in (values * weights, weights))
                values = values - sums / (masses + 1e-300)
            return _split(values, weights) / self.variance
        mass, found = 0.0, np.zeros(2)
        for cell, chance in np.ndenumerate(weights.sum(axis=-1)):
            difference = values
            for axis, level in enumerate(cell):
                difference = difference - difference.take([level], axis)
            weight = chance * weights * np.isfinite(difference)
            mass, found = mass + weight.sum(), found + _split(np.nan_to_num(difference), weight)
        return np.asarray(found / (mass * 2 ** len(sets) * self.variance))

    @cached_property
    def parameters(self) -> tuple[Index, Index]:
        return self.groups(self._axes)

    @cached_property
    def pairs(self) -> tuple[Index, Index]:
        return self.group_pairs(self._axes, np.column_stack(np.triu_indices(len(self._axes), 1)))

    def groups(self, sets: Bools) -> tuple[Index, Index]:
        return _exact([np.array([1 - self._explained(~axes), self._explained(axes)]) for axes in sets])

    def group_pairs(self, sets: Bools, pairs: Ints) -> tuple[Index, Index]:
        return _exact([self._joint(sets[pair]) for pair in pairs])

    def triples(self) -> tuple[Ints, Index]:
        triples = np.array(list(combinations(range(len(self._axes)), 3)), int).reshape(-1, 3)
        return triples, _exact([self._joint(self._axes[triple]) for triple in triples])[0]

    def means(self, axes: Ints, places: Floats) -> Index:
        values, weights = self._arranged(self._axes[axes])
        cells = tuple(
            np.abs(column[:, None] - self._levels[axis]).argmin(axis=1)
            for axis, column in zip(axes, places.T, strict=True)
        )
        with np.errstate(invalid="ignore"):
            means = np.nansum(values * weights, axis=-1)[cells] / weights.sum(axis=-1)[cells]
        return Index(self.mean + means, np.zeros(len(places)))
