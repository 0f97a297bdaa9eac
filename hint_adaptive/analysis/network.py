"""A small neural network, for outputs that change along a mix of parameters, such as a ratio of two rates.

It is trained by Levenberg-Marquardt steps, with a prior variance for each input that is learnt from the data
(MacKay, 1992; Foresee and Hagan, 1997). Its posterior is that of its linearisation.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from hint_adaptive.analysis.differences import SIGNS
from hint_adaptive.analysis.warp import Warp
from hint_adaptive.study.records import Floats, Ints

_STEPS_PER_UPDATE = 6
_CHUNK = 4000
"""Points whose units stay in the processor's cache."""


def _unit(inputs: Floats) -> tuple[Floats, Floats]:
    """A smooth rectifier that needs no exponential, and its slope."""
    root = np.sqrt(inputs * inputs + 1)
    return 0.7 * (inputs + root - 1), 0.7 + 0.7 * inputs / root


@dataclass(frozen=True, eq=False)
class Network:
    """Two hidden layers. The first has one more unit, which is linear and goes straight to the output."""

    widths: tuple[int, int, int]
    """The axes, and the units of each layer."""
    weights: Floats
    variances: Floats
    """Of the weights of each group."""
    noise: float
    warp: Warp
    level: float
    scale: float
    """The warped output is `level` plus `scale` times the network's."""
    points: Floats
    caution: float = 1.0
    """What its posterior deviations must be multiplied by to match its errors on runs that it had not seen."""

    @classmethod
    def untrained(cls, points: Floats, values: Floats, warp: Warp, width: int, seed: int) -> "Network":
        size, second, rng = points.shape[1], (2 * width + 2) // 3, np.random.default_rng(seed)
        first = rng.normal(0, 1 / np.sqrt(size + 1), (size + 1, width + 1)) * (np.arange(width + 1) < width)
        rest = rng.normal(0, width**-0.5, (width + 1) * second), rng.normal(0, 0.3 / second**0.5, second)
        weights, variances = (
            np.concatenate([first.ravel(), *rest]),
            np.append(np.full(size, 2 / size), [1] * 4),
        )
        target = warp(values)
        return cls((size, width, second), weights, variances, 0.01, warp, target.mean(), target.std(), points)

    @property
    def _groups(self) -> Ints:
        """Each input's weights, the biases, the second layer, the output and the linear unit."""
        size, width, second = self.widths
        first = np.where(np.arange(width + 1) < width, np.arange(size + 1)[:, None], size + 3)
        return np.concatenate(
            [first.ravel(), np.repeat([size + 1, size + 2], [(width + 1) * second, second])]
        )

    def _layers(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        size, width, second = self.widths
        cut = (size + 1) * (width + 1)
        return (
            weights[:cut].reshape(size + 1, -1),
            weights[cut:-second].reshape(-1, second),
            weights[-second:],
        )

    def _linearised(self, weights: Floats, points: Floats) -> tuple[Floats, Floats]:
        """Its output, and the gradient of that by the weights."""
        (first, second, last), ones = self._layers(weights), np.ones((len(points), 1))
        inputs = np.hstack([2 * points - 1, ones])
        sums = inputs @ first
        lower, lower_slopes = _unit(sums[:, :-1])
        lower = np.hstack([lower, ones])
        upper, upper_slopes = _unit(lower @ second)
        upper_slopes *= last
        pulls = np.hstack([upper_slopes @ second[:-1].T * lower_slopes, ones])
        blocks = (np.einsum("pi,pj->pij", *pair) for pair in ((inputs, pulls), (lower, upper_slopes)))
        return upper @ last + sums[:, -1], np.hstack([*(b.reshape(len(points), -1) for b in blocks), upper])

    def _from_sums(self, weights: Floats, sums: Floats) -> Floats:
        """From the inputs of the first layer, (units, ...), to its output."""
        _, second, last = self._layers(weights)
        flat = sums.reshape(len(sums), -1)
        lower = flat[:-1] + np.sqrt(flat[:-1] * flat[:-1] + 1)
        upper = (0.7 * second[:-1].T) @ lower + (second[-1] - 0.7 * second[:-1].sum(axis=0))[:, None]
        upper += np.sqrt(upper * upper + 1)
        return np.asarray((0.7 * last) @ upper - 0.7 * last.sum() + flat[-1]).reshape(sums.shape[1:])

    def _sums(self, weights: Floats, points: Floats) -> Floats:
        first = self._layers(weights)[0]
        return np.asarray(first[:-1].T @ (2 * points.T - 1) + first[-1][:, None])

    def trained(self, points: Floats, values: Floats, updates: int) -> "Network":
        """After this many more updates of the variances."""
        target, groups, size = (self.warp(values) - self.level) / self.scale, self._groups, self.widths[0]
        weights, variances, noise, damping = self.weights, self.variances, self.noise, 100 * self.noise
        for _ in range(updates):
            spread = np.sqrt(variances[groups])
            for _ in range(_STEPS_PER_UPDATE):
                outputs, slopes = self._linearised(weights, points)
                slopes *= spread
                left, curvature, scaled = target - outputs, slopes.T @ slopes, weights / spread
                loss, descent = left @ left + noise * scaled @ scaled, left @ slopes - noise * scaled
                for _ in range(8):
                    moved = (
                        scaled + linalg.lapack.dpotrs(_root(curvature, noise + damping), descent, lower=1)[0]
                    )
                    rest = target - self._from_sums(moved * spread, self._sums(moved * spread, points))
                    if rest @ rest + noise * moved @ moved < loss:
                        weights, left, damping = moved * spread, rest, damping / 3
                        break
                    damping = min(4 * damping + noise / 100, 1e6)
            determined = 1 - noise * (linalg.lapack.dtrtri(_root(curvature, noise), lower=1)[0] ** 2).sum(
                axis=0
            )
            squares, counts = np.bincount(groups, weights**2), np.bincount(groups, determined.clip(0))
            # Each variance is drawn toward a usual one by the worth of a third of a weight.
            usual = np.append(
                np.full(size, (squares[:size].sum() + 0.1) / (counts[:size].sum() + 0.1) / 3), [1] * 4
            )
            variances = (3 * squares + usual) / (3 * counts + 1)
            noise = max(float(left @ left / max(len(left) - counts.sum(), 1)), noise / 10, 1e-9)
        return replace(self, weights=weights, variances=variances, noise=noise, points=points)

    def _output(self, sums: Floats) -> Floats:
        return self.warp.inverse(self.level + self.scale * self._from_sums(self.weights, sums))

    def mean(self, points: Floats) -> Floats:
        return self._output(self._sums(self.weights, points))

    def stencils(self, base: Floats, far: Floats) -> tuple[Floats, Floats, Floats]:
        size, first = self.widths[0], self._layers(self.weights)[0]
        (i, j), parts = np.triu_indices(size, 1), []
        stepped = np.vstack([np.zeros(size), np.eye(size), np.eye(size)[i] + np.eye(size)[j]]).T
        for start in range(0, len(base), rows := max(_CHUNK // stepped.shape[1], 1)):
            near = base[start : start + rows]
            moves = 2 * (far[start : start + rows] - near) * first[:-1].T[:, None]
            parts.append(self._output(self._sums(self.weights, near)[..., None] + moves @ stepped))
        none, singles, both = np.split(np.vstack(parts), [1, size + 1], axis=1)
        return none[:, 0], singles - none, (both - singles[:, i]) - (singles[:, j] - none)

    def planes(self, axes: tuple[int, int], nodes: list[Floats], hidden: Floats) -> Floats:
        first, hidden = self._layers(self.weights)[0], hidden.copy()
        hidden[:, axes] = 0
        left, right = (2 * np.outer(first[axis], places) for axis, places in zip(axes, nodes, strict=True))
        plane = left[:, :, None] + right[:, None]
        return np.array(
            [self._output(plane + sums[:, None, None]) for sums in self._sums(self.weights, hidden).T]
        )

    @cached_property
    def _posterior(self) -> Floats:
        """Times its own transpose, the covariance of the weights."""
        spread = np.sqrt(self.variances[self._groups])
        slopes = self._linearised(self.weights, self.points)[1] * spread
        inverse = linalg.lapack.dtrtri(_root(slopes.T @ slopes, self.noise), lower=1)[0]
        return np.asarray(np.sqrt(self.noise) * spread[:, None] * inverse.T)

    def loadings(self, points: Floats) -> Floats:
        """How the output at each point moves with the weights, in a basis where those are independent and normal."""
        outputs, slopes = self._linearised(self.weights, points)
        rates = self.caution * self.scale * self.warp.slope(self.level + self.scale * outputs)
        return np.asarray(rates[:, None] * (slopes @ self._posterior))

    def departures(self, points: Floats, count: int, rng: np.random.Generator) -> Floats:
        normals = rng.standard_normal((len(self.weights), count))
        return np.vstack(
            [self.loadings(part) @ normals for part in np.array_split(points, 1 + len(points) // _CHUNK)]
        ).T

    def doubts(self, corners: Floats) -> Floats:
        loadings = self.loadings(corners.reshape(-1, corners.shape[2])).reshape(len(corners), 4, -1)
        return np.asarray(np.linalg.norm(SIGNS @ loadings, axis=1))


def _root(curvature: Floats, ridge: float) -> Floats:
    ridged = curvature.copy().T
    ridged.flat[:: len(ridged) + 1] += ridge + 1e-13 * curvature.diagonal().max()
    return np.asarray(linalg.lapack.dpotrf(ridged, lower=1, overwrite_a=1)[0])
