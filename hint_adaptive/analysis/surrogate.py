"""A fitted output: what it predicts for stencils, and how sure it is.

Its interacting part is a sum of terms that are each a product over the axes. So one matrix product gives every
pair's difference at a core, and one gives a pair's whole map.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from hint_adaptive.analysis.differences import SIGNS
from hint_adaptive.analysis.kernel import Kernel, powers, trends
from hint_adaptive.analysis.layers import gaussians
from hint_adaptive.analysis.warp import Warp
from hint_adaptive.study.records import Floats

_CHUNK = 100_000
_MOST_PLACES = 256
_KNOTS = 256
EXACT = 1e-5


def _parts(points: Floats) -> list[Floats]:
    return np.array_split(points, 1 + len(points) // 2000)


@dataclass(frozen=True, eq=False)
class Surrogate:
    """The warped output, less its `level`, is the process plus the features: the trends, then the Gaussians."""

    points: Floats
    warp: Warp
    level: float
    kernel: Kernel
    variance: float
    """Of the process."""
    centres: Floats
    sharpness: Floats
    priors: Floats
    """The variance of each feature's weight."""
    root: Floats
    """The Cholesky factor of the points' covariance."""
    noises: Floats
    """The variance of each kind of noise."""
    dual: Floats
    misfit: Floats
    """For each point, the error of a fit without it."""
    scales: Floats
    """By axis, the resolution that its detail needs, beside the finest."""
    values: Floats
    gaps: Floats
    """By axis, the width of the stretch in which its jump may lie; 0 without one."""

    @property
    def exact(self) -> bool:
        """Whether it predicts left-out points so well that neither detail nor more points would add anything."""
        return bool(np.abs(self.misfit).mean() < EXACT)

    @property
    def left_out(self) -> Floats:
        return self.unwarped(self.misfit)

    def unwarped(self, errors: Floats) -> Floats:
        """Errors of the warped output at its points, as those of the output."""
        return self.values - self.warp.inverse(self.warp(self.values) - errors)

    def doubted(self, factor: float) -> "Surrogate":
        """The same fit, with its posterior deviations multiplied."""
        return replace(
            self,
            variance=factor**2 * self.variance,
            priors=factor**2 * self.priors,
            noises=factor**2 * self.noises,
            root=factor * self.root,
            dual=self.dual / factor**2,
        )

    def features(self, points: Floats) -> Floats:
        return np.hstack([*trends(points), gaussians(points, self.centres, self.sharpness)])

    @cached_property
    def _weights(self) -> tuple[Floats, Floats, Floats]:
        """Of the powers, (axes, 3); of the products, (axes, axes); and of the terms."""
        size = self.points.shape[1]
        weights = self.priors * (self.dual @ self.features(self.points))
        by_power, by_pair, local = np.split(weights, [3 * size, len(weights) - len(self.centres)])
        products = np.zeros((size, size))
        products[np.triu_indices(size, 1)] = by_pair
        return by_power.reshape(size, 3), products + products.T, np.append(self.variance * self.dual, local)

    def _along(self, axis: int, places: Floats) -> tuple[Floats, Floats]:
        """At places on one axis, its main effect and each term's factor."""
        near, share = self.kernel.along(axis, places, self.points[:, axis]), self.kernel.shares[axis]
        main = near @ self.dual * (self.variance * self.kernel.mains[axis])
        local = np.exp(
            -np.minimum((places[:, None] - self.centres[:, axis]) ** 2 * self.sharpness[:, axis], 40)
        )
        return main + powers(places) @ self._weights[0][axis], np.hstack([1 - share + share * near, local])

    def _all(self, points: Floats) -> tuple[Floats, Floats]:
        mains, factors = zip(
            *(self._along(axis, places) for axis, places in enumerate(points.T)), strict=True
        )
        return np.array(mains).T, np.stack(factors, axis=1)

    def _smooth(self, points: Floats, mains: Floats) -> Floats:
        """All but the terms."""
        centred = 2 * points - 1
        products = ((centred @ self._weights[1]) * centred).sum(axis=1) / 2
        return np.asarray(self.level + self.variance * self.dual.sum() + mains.sum(axis=1) + products)

    def covariance(self, first: Floats, second: Floats) -> Floats:
        """Of the warped output, before any run."""
        features = (self.features(first) * self.priors) @ self.features(second).T
        return np.asarray(self.variance * self.kernel(first, second) + features)

    def warped(self, points: Floats) -> Floats:
        weights = self.priors * (self.dual @ self.features(self.points))
        return np.asarray(
            self.level
            + self.variance * self.kernel(points, self.points) @ self.dual
            + self.features(points) @ weights
        )

    def mean(self, points: Floats) -> Floats:
        return self.warp.inverse(np.concatenate([self.warped(part) for part in _parts(points)]))

    def departures(self, points: Floats, count: int, rng: np.random.Generator) -> Floats:
        """(count, points): how the fit could move with a few hundred more runs."""
        knots = rng.random((_KNOTS, points.shape[1]))
        both = np.vstack([self.points, knots])
        cross, among = np.split(self.covariance(both, knots), [len(self.points)])
        explained = linalg.cho_solve((self.root, True), cross)
        variances, directions = linalg.eigh(among - cross.T @ explained)
        kept = variances > 1e-9 * among.diagonal().max()
        dual = directions[:, kept] / np.sqrt(variances[kept]) @ rng.standard_normal((kept.sum(), count))
        dual = np.vstack([self.dual[:, None] - explained @ dual, dual])
        dual = np.column_stack([np.append(self.dual, np.zeros(_KNOTS)), dual])
        found = self.warp.inverse(
            self.level + np.vstack([self.covariance(x, both) @ dual for x in _parts(points)])
        )
        return np.asarray((found[:, 1:] - found[:, :1]).T)

    def stencils(self, base: Floats, far: Floats) -> tuple[Floats, Floats, Floats]:
        (_, products, weights), size = self._weights, base.shape[1]
        along = [np.unique(ends, return_inverse=True) for ends in np.stack([base.T, far.T], axis=1)]
        if max(len(places) for places, _ in along) > _MOST_PLACES:
            halves = zip(np.array_split(base, 2), np.array_split(far, 2), strict=True)
            none, singles, mixed = map(
                np.concatenate, zip(*(self.stencils(*half) for half in halves), strict=True)
            )
            return none, singles, mixed
        tables = [self._along(axis, places) for axis, (places, _) in enumerate(along)]
        mains = np.array([main[index] for (main, _), (_, index) in zip(tables, along, strict=True)]).T
        none, moves = self._smooth(base, mains[:, 0]), 2 * (far - base)
        one = mains[:, 1] - mains[:, 0] + moves * ((2 * base - 1) @ products)
        i, j = np.triu_indices(size, 1)
        both, rows = products[i, j] * moves[:, i] * moves[:, j], max(_CHUNK // (len(weights) * size), 8)
        for start in range(0, len(base), rows):
            part = slice(start, start + rows)
            terms = np.tile(weights, (len(base[part]), 1))
            rises = np.empty((len(terms), size, len(weights)))
            for axis, ((_, table), (_, index)) in enumerate(zip(tables, along, strict=True)):
                terms *= (factors := table[index[0, part]])
                np.divide(table[index[1, part]], factors, out=rises[:, axis])
            rises -= 1
            weighted = rises * terms[:, None]
            none[part] += terms.sum(axis=1)
            one[part] += weighted.sum(axis=2)
            both[part] += (weighted @ rises.transpose(0, 2, 1))[:, i, j]
        singles, first = self.warp.inverse(none[:, None] + one), self.warp.inverse(none)[:, None]
        end = self.warp.inverse(none[:, None] + one[:, i] + one[:, j] + both)
        return first[:, 0], singles - first, (end - singles[:, i]) - (singles[:, j] - first)

    def planes(self, axes: tuple[int, int], nodes: list[Floats], hidden: Floats) -> Floats:
        (i, j), (_, products, weights) = axes, self._weights
        (first, left), (second, right) = (self._along(*along) for along in zip(axes, nodes, strict=True))
        hidden = hidden.copy()
        hidden[:, axes] = 0.5
        mains, factors = self._all(hidden)
        mains[:, axes], factors[:, axes] = 0, 1
        u, v, slopes = 2 * nodes[0][:, None] - 1, 2 * nodes[1] - 1, (2 * hidden - 1) @ products
        common, planes = first[:, None] + second + products[axes] * u * v, []
        for terms, level, slope in zip(
            factors.prod(axis=1) * weights, self._smooth(hidden, mains), slopes, strict=True
        ):
            used = np.abs(terms) > 1e-8
            plane = (left[:, used] * terms[used]) @ right[:, used].T
            planes.append(self.warp.inverse(plane + common + level + slope[i] * u + slope[j] * v))
        return np.array(planes)

    def doubts(self, corners: Floats) -> Floats:
        return self.posterior(corners, corners[:0, 0])[0]

    def posterior(self, corners: Floats, candidates: Floats) -> tuple[Floats, Floats, Floats]:
        """For stencils with these (stencils, 4, axes) corners and for runs at the candidates.

        It is each difference's standard deviation, their covariance with the runs, and the runs' own.
        The warp is taken as straight around each corner.
        """
        count, flat = len(self.points), corners.reshape(-1, corners.shape[2])
        places = np.vstack([self.points, candidates])
        near = self.variance * self.kernel(flat, places).reshape(len(corners), 4, -1)
        own, theirs = self.features(flat).reshape(len(corners), 4, -1), self.features(places)
        warped = (
            self.level + near[..., :count] @ self.dual + own @ (self.priors * (self.dual @ theirs[:count]))
        )
        slopes = self.warp.slope(warped) * SIGNS
        own = np.einsum("sc,scf->sf", slopes, own)
        cross = np.einsum("sc,scp->sp", slopes, near) + (own * self.priors) @ theirs.T
        prior = np.einsum("sc,scd,sd->s", slopes, self.variance * self.kernel.within(corners), slopes)
        among = (theirs * self.priors) @ theirs[count:].T
        if len(candidates):
            among += self.variance * self.kernel(places, candidates)
        known = linalg.solve_triangular(
            self.root, np.hstack([cross[:, :count].T, among[:count]]), lower=True, check_finite=False
        )
        stencils, runs = np.split(known, [len(corners)], axis=1)
        variance = prior + own**2 @ self.priors - (stencils**2).sum(axis=0)
        return np.sqrt(np.abs(variance)), cross[:, count:] - stencils.T @ runs, among[count:] - runs.T @ runs
