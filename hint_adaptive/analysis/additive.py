"""A sum of one curve for each axis, by Bayesian regression on Legendre polynomials.

Each band of degrees of each axis has a variance of its own, learnt by MacKay's (1992) update. So a straight line takes
one run to pin down, and a wavy curve still has room.
"""

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy import linalg

from hint_adaptive.analysis.kernel import without_cores
from hint_adaptive.study.records import Floats, Ints

_MOST_DEGREES = 32
_UPDATES = (6, 30)
_WORK = 2e9
_POOLING = 0.1
"""The worth, in well determined weights, of what the other axes show in the same band."""
_JITTER = 1e-10


class Additive:
    def __init__(self, points: Floats, values: Floats, cores: Ints) -> None:
        """The values are of order 1."""
        count, size = points.shape
        self._degrees = int(np.clip(4 * count // max(size, 1), 3, _MOST_DEGREES))
        self.level = float(values.mean())
        basis, target = self._basis(points).reshape(count, size * self._degrees), values - self.level
        band = np.ceil(np.log2(np.arange(1, self._degrees + 1))).astype(int)
        members, spread = np.eye(band[-1] + 1)[band], float(target.var()) + _JITTER
        variances, noise = np.tile(spread / max(size, 1) * 0.1**band, (size, 1)), 0.01 * spread
        for _ in range(int(np.clip(_WORK / (count * (basis.size + count**2)), *_UPDATES))):
            scaled = basis * np.sqrt(variances.ravel())
            inverse = linalg.inv(scaled @ scaled.T + spread + (noise + _JITTER * spread) * np.eye(count))
            dual, gain = inverse @ target, inverse @ scaled
            self._posterior = np.sqrt(variances.ravel()), scaled, gain, np.sqrt(noise)
            self._weights = variances * (dual @ basis).reshape(variances.shape)
            squares = self._weights**2 @ members
            determined = (scaled * gain).sum(axis=0).reshape(variances.shape).clip(1e-12) @ members
            usual = squares.sum(axis=0) / (determined.sum(axis=0) + 1e-300)
            variances = ((squares + _POOLING * usual) / (determined + _POOLING))[:, band]
            noise *= float(dual @ dual / inverse.trace())
        self.level += spread * float(dual.sum())
        self.misfit: Floats = without_cores(inverse, dual, cores)
        """For each point, the error of a fit without its core."""

    def _basis(self, points: Floats) -> Floats:
        """(points, axes, degrees), each of variance 1."""
        norms = np.sqrt(2 * np.arange(self._degrees + 1) + 1)
        return np.asarray((legvander(2 * points - 1, self._degrees) * norms)[..., 1:])

    def curves(self, points: Floats) -> Floats:
        """(points, axes). The fit is their sum, plus the level."""
        parts = np.array_split(points, 1 + points.size // 20_000)
        return np.vstack([np.einsum("pad,ad->pa", self._basis(part), self._weights) for part in parts])

    def departures(self, points: Floats, count: int, rng: np.random.Generator) -> Floats:
        """(count, points): draws from the posterior less its mean, as prior draws less their own fits."""
        deviations, scaled, gain, noise = self._posterior
        prior = rng.standard_normal((count, len(deviations)))
        seen = prior @ scaled.T + noise * rng.standard_normal((count, len(scaled)))
        weights = (prior - seen @ gain) * deviations
        parts = np.array_split(points, 1 + points.size // 20_000)
        return np.hstack(
            [weights @ self._basis(part).reshape(len(part), len(deviations)).T for part in parts]
        )
