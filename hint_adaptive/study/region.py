"""The valid region of some parameters that constraints tie together: points in it, and cores that fit in it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hint_adaptive.errors import SpecError
from hint_adaptive.study.axis import Axis
from hint_adaptive.study.constraints import Constraint
from hint_adaptive.study.records import Bools, Floats, Ints

_POOL = 4096
_BATCHES = 32
"""Of a pool's size each. They meet a region of a thousandth of the box over a hundred times."""
_ENOUGH = 64
_SMALLEST = 1e-10
_MOVES = 18
_EVERY_CORNER = 8
"""The most stepped parameters of one constraint whose corners are all tested."""
_SHRINKING = 0.75 ** np.arange(40)
_TRIES = 4


class ValidRegion:
    """Arrays have a column for each of its axes. A draw is a point before the distributions have moved it."""

    def __init__(
        self, indices: Ints, axes: Sequence[Axis], constraints: Sequence[Constraint], held: Mapping[str, Any]
    ) -> None:
        self.indices, self._axes, self._constraints = indices, axes, constraints
        self._held = {name: np.array([value]) for name, value in held.items()}
        self._pool, self.share = self._find(np.random.default_rng(0))
        """Valid draws, and the probability of the region."""
        self._inside = self._points(self._pool)

    def _points(self, draws: Floats) -> Floats:
        points = draws.copy()
        for k, axis in enumerate(self._axes):
            points[:, k] = axis.snap(axis.quantiles(draws[:, k]))
        return points

    def _values(self, points: Floats) -> dict[str, NDArray[Any]]:
        return self._held | {axis.name: axis.values(points[:, k]) for k, axis in enumerate(self._axes)}

    def _margins(self, points: Floats) -> Floats:
        """(constraints, points)"""
        values = self._values(points)
        return np.array([np.broadcast_to(each.margin(values), len(points)) for each in self._constraints])

    def valid(self, points: Floats) -> Bools:
        return np.asarray((self._margins(points) >= 0).all(axis=0))

    def _find(self, rng: np.random.Generator) -> tuple[Floats, float]:
        """By rejection or, where that finds too few, by subset simulation (Au and Beck, 2001)."""
        found: list[Floats] = []
        draws: Floats
        while len(found) < _BATCHES and sum(map(len, found)) < _POOL:
            draws = rng.random((_POOL, len(self._axes)))
            margins = self._margins(self._points(draws))
            found.append(draws[(margins >= 0).all(axis=0)])
        pool = np.vstack(found)
        share = len(pool) / (len(found) * _POOL)
        if len(pool) >= _ENOUGH:
            return self._stirred(pool, _POOL, rng), share
        sizes = np.abs(np.nan_to_num(margins, posinf=0, neginf=0)).mean(axis=1, keepdims=True) + 1e-300
        level, reached = -np.inf, 1.0
        while level < 0 and reached > _SMALLEST:
            worst = (self._margins(self._points(draws)) / sizes).min(axis=0)
            if not len(above := worst[worst > level]):
                break
            level = min(np.sort(above)[-min(_POOL // 8, len(above))], 0)
            reached *= (worst >= level).mean()
            draws = self._stirred(draws[worst >= level], _POOL, rng, level * sizes * (1 + 1e-12))
        if level == 0:
            return draws, reached
        if len(pool):
            return self._stirred(pool, _POOL, rng), share
        raise SpecError(self._refusal())

    def _refusal(self) -> str:
        texts = " and ".join(repr(each.text) for each in self._constraints)
        advice = "; for an equality, drop one parameter and compute it in the model" * ("==" in texts)
        return f"constraints: found no values within the bounds that satisfy {texts:.400}{advice}"

    def _stirred(
        self, draws: Floats, count: int, rng: np.random.Generator, least: Floats | int = 0
    ) -> Floats:
        """New draws from the region of these, by Metropolis moves along their differences (ter Braak, 2006)."""
        moved = draws[rng.permutation(max(count, len(draws)))[:count] % len(draws)]
        for move in range(_MOVES):
            one, other = draws[rng.integers(len(draws), size=(2, count))]
            stride = (one - other + rng.normal(0, 1e-6, moved.shape)) * rng.random((count, 1)) ** 2
            # A move of every axis follows a thin region, and one of a few seldom leaves a corner of the box.
            few = rng.random(moved.shape) * len(self._axes) < 1.5
            offered = moved + (stride if move % 3 == 0 else (one - other) * few)
            taken = np.flatnonzero(((offered >= 0) & (offered <= 1)).all(axis=1))
            taken = taken[(self._margins(self._points(offered[taken])) >= least).all(axis=0)]
            moved[taken] = offered[taken]
        return moved

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        return self._stirred(self._pool, count, rng)

    def centre(self) -> Floats:
        """Of the points nearest to the mean, which may itself be invalid, the one with most room around it."""
        order = np.argsort(np.linalg.norm(self._inside - self._inside.mean(axis=0), axis=1), kind="stable")
        near = self._inside[order[:_ENOUGH]]
        return np.asarray(near[self._margins(near).min(axis=0).argmax()])

    def holds(self, base: Floats, far: Floats) -> Bools:
        """Whether every corner of each core is valid.

        Of a constraint on many stepped parameters, it tests the corners that single steps show to be extreme.
        """
        ends, holds = (self._values(base), self._values(far)), np.ones(len(base), bool)
        moving = {axis.name for k, axis in enumerate(self._axes) if (base[:, k] != far[:, k]).any()}
        for constraint in self._constraints:
            names = [name for name in constraint.names if name in moving]

            def margins(
                masks: Bools, names: list[str] = names, constraint: Constraint = constraint
            ) -> Floats:
                """For (parameters, corners, cores or 1) masks."""
                corners = {
                    x: np.where(mask, ends[1][x], ends[0][x]) for x, mask in zip(names, masks, strict=True)
                }
                return np.atleast_2d(constraint.margin(ends[0] | corners))

            masks: Bools
            if len(names) <= _EVERY_CORNER:
                masks = (np.arange(2 ** len(names)) >> np.arange(len(names))[:, None] & 1 > 0)[..., None]
            else:
                singles = margins(np.eye(len(names), len(names) + 1, dtype=bool)[..., None])
                worse = singles[:-1] < singles[-1]
                masks = np.stack([worse, ~worse, worse & False, worse | True], axis=1)
            holds &= (margins(masks) >= 0).all(axis=0)
        return holds

    def _ends(self, centres: Floats, reach: Floats) -> tuple[Floats, Floats]:
        """Corners inside the box, a signed `reach` to either side. A discrete step spans at least one level."""
        centres = centres.clip(np.abs(reach), 1 - np.abs(reach))
        lower, upper = centres - np.abs(reach), centres + np.abs(reach)
        for k, axis in enumerate(self._axes):
            if axis.discrete:
                stepped = reach[:, k] != 0
                least = np.minimum(axis.numbers(lower[:, k]), axis.high - stepped)
                most = np.maximum(axis.numbers(upper[:, k]), least + stepped)
                lower[:, k], upper[:, k] = axis.unit(least), axis.unit(most)
        return np.where(reach < 0, upper, lower), np.where(reach < 0, lower, upper)

    def fit(self, base: Floats, far: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Slides each core that is not valid inward by about its own size, and shrinks it until it fits.

        One whose centre is not valid starts again from a random place. One that cannot fit, as when it steps two
        switches that exclude each other, gets a valid base.
        """
        broken = np.flatnonzero(~self.holds(base, far))
        if not len(broken):
            return base, far
        centres, reach = ((far + base) / 2)[broken], ((far - base) / 2)[broken]
        lost = ~self.valid(centres)
        centres[lost] = self._points(self.draws(lost.sum(), rng))
        slack = 4 * np.abs(reach).max(axis=1, keepdims=True)
        extent = np.ptp(self._inside, axis=0) / 2 + 1e-9
        reach, base, far = reach.clip(-extent, extent), base.copy(), far.copy()
        left = np.arange(len(broken))
        for scale in _SHRINKING:
            tried = np.tile(left, _TRIES)
            inward = self._inside[rng.integers(_POOL, size=len(tried))] - centres[tried]
            way = np.minimum(slack[tried] / (np.abs(inward).max(axis=1, keepdims=True) + 1e-300), 1)
            ends = self._ends(centres[tried] + inward * way * rng.random(way.shape), reach[tried] * scale)
            fits = np.flatnonzero(self.holds(*ends))
            done, first = np.unique(tried[fits], return_index=True)
            base[broken[done]], far[broken[done]] = (end[fits[first]] for end in ends)
            if not len(left := np.setdiff1d(left, done)):
                return base, far
        starts, others = self._inside[rng.integers(_POOL, size=(2, len(left)))]
        reach = np.abs(reach[left]) * np.where(np.where(others == starts, 0.5, others) < starts, -1, 1)
        lower, upper = self._ends(starts + reach, reach)
        base[broken[left]], far[broken[left]] = starts, np.where(upper == starts, lower, upper)
        return base, far
