"""A fit of the output over a few parameters, with detail only where the data show some.

The fit is a sum of Gaussians of many widths: narrow ones sit only where the points are dense. Their prior
variances are learnt from the data, region by region, so flat ground stays flat beside a ridge. Each Gaussian
is a product over the axes, which makes a map of its mixed difference one matrix product.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from hint_adaptive.analysis import blobs
from hint_adaptive.study.records import Floats

_WIDTHS = 2.0 / 1.7 ** np.arange(11)
_AXIS_WIDTHS = (2, 1, 0.5, 0.25, 0.125, 0.06, 0.03)
_PRIOR_POWER = 3
_KEPT_PER_POINT = (6, 3)
_TRACE_PROBES = 24
_FIRST_GRAIN = 1e-6
_PRODUCT_PRIOR = 10.0
_FULL_DIMENSIONS = 5
_PLANES = 3
_LOST = 0.12
_CACHED_ROWS = 32
"""Stencils whose slopes fit in the CPU's cache together."""
_BLOB_PRIORS = ((1, 10), (0.6, 0.01), (1.7, 0.01))


def gaussians(points: Floats, centres: Floats, sharpness: Floats, dtype: str = "f4") -> Floats:
    """(points, centres); `sharpness` is one over the squared width, for each centre and axis."""
    left = np.hstack([points**2, points, np.ones((len(points), 1))])
    right = np.hstack(
        [-sharpness, 2 * sharpness * centres, -(sharpness * centres**2).sum(axis=1, keepdims=True)]
    )
    exponent = (left @ right.T).astype(dtype, copy=False)
    # Subnormal numbers would slow every later product a hundredfold.
    return np.asarray(np.exp(np.maximum(exponent, -50, out=exponent), out=exponent))


class Shape(NamedTuple):
    """What one fit tells the next about the axes."""

    coupling: Floats
    """The mean |H| between each two, beside the largest. The diagonal is the resolution that each needs."""
    doubtful: bool

    @property
    def scales(self) -> Floats:
        return np.maximum(self.coupling.diagonal(), 0.25 if self.doubtful else 0.05)


@dataclass(frozen=True, eq=False)
class Surrogate:
    """The part of the fit that is not additive."""

    centres: Floats
    sharpness: Floats
    weights: Floats
    products: Floats
    """(axes, axes): the constant part of H."""
    misfit: Floats
    """For each point, the error of a fit without it."""
    lost: bool
    """Whether it mispredicts most left-out points, as it does before it resolves an oscillation."""
    drawn: dict[Hashable, Floats] = field(default_factory=dict)
    """Maps made from it, which later rounds share."""

    def _slopes(self, axis: int, lower: Floats, upper: Floats) -> Floats:
        """Each Gaussian's rise over run along one axis, in a form that single precision can carry."""
        sharpness, half = (
            self.sharpness[:, axis].astype("f4"),
            np.abs(upper - lower).astype("f4")[:, None] / 2,
        )
        offset = self.centres[:, axis].astype("f4") - ((lower + upper) / 2).astype("f4")[:, None]
        nearer = np.exp(-np.minimum((np.abs(offset) - half) ** 2 * sharpness, 25))
        ratio = np.tanh(2 * half * offset * sharpness)
        return np.asarray(nearer * ratio / ((1 + np.abs(ratio)) * half))

    def _others(self, axes: tuple[int, int], points: Floats) -> Floats:
        others = np.delete(np.arange(self.centres.shape[1]), axes)
        return gaussians(points[:, others], self.centres[:, others], self.sharpness[:, others]) * self.weights

    def at_stencils(self, axes: tuple[int, int], start: Floats, end: Floats) -> Floats:
        """H for stencils that run from the points `start` to the points `end`."""
        others, values = self._others(axes, start), np.empty(len(start))
        for row in range(0, len(start), _CACHED_ROWS):
            rows = slice(row, row + _CACHED_ROWS)
            first, second = (self._slopes(axis, start[rows, axis], end[rows, axis]) for axis in axes)
            values[rows] = np.einsum("nk,nk->n", first * second, others[rows])
        return np.asarray(values + self.products[axes])

    def largest(self, axes: tuple[int, int], lower: Floats, upper: Floats, hidden: Floats) -> Floats:
        """For each of the (hidden, axes) other values, the largest |H| of the stencils with these corners."""
        first, second = (self._slopes(axis, lower[:, axis], upper[:, axis]) for axis in axes)
        return np.asarray(
            np.abs(self._others(axes, hidden) @ (first * second).T + self.products[axes]).max(axis=1)
        )

    def on_grid(self, axes: tuple[int, int], lower: Floats, upper: Floats, hidden: Floats) -> Floats:
        """H as (hidden, cells, cells), for the cells' (cells, axes) corners and (hidden, axes) other values."""
        first, second = (self._slopes(axis, lower[:, axis], upper[:, axis]) for axis in axes)
        scale = np.abs(self.weights).max(initial=1e-300)
        reach = np.abs(first).max(axis=0) * np.abs(second).max(axis=0)
        layers = []
        for weights in self._others(axes, hidden) / scale:
            size = np.abs(weights) * reach
            used = size > 1e-5 * size.max(initial=1e-20)
            layers.append((first[:, used] * weights[used].astype("f4")) @ second[:, used].T)
        return np.asarray(np.array(layers, dtype=float) * scale + self.products[axes])

    def hessian(self, points: Floats) -> Floats:
        """The mixed derivatives at points, (points, pairs of axes)."""
        i, j = np.triu_indices(points.shape[1], 1)
        factor = 4 * self.sharpness[:, i] * self.sharpness[:, j] * self.weights[:, None]
        scale = np.abs(factor).max(initial=1e-300)
        factor = np.where(np.abs(factor) > 1e-9 * scale, factor / scale, 0)
        a, b = self.centres[:, i], self.centres[:, j]
        sums = gaussians(points, self.centres, self.sharpness) @ np.hstack(
            [factor, factor * a, factor * b, factor * a * b], dtype="f4"
        )
        plain, by_a, by_b, by_both = np.split(sums.astype(float) * scale, 4, axis=1)
        return np.asarray(
            points[:, i] * (points[:, j] * plain - by_b) - points[:, j] * by_a + by_both + self.products[i, j]
        )

    def shape(self, points: Floats) -> Shape:
        """An axis needs resolution if it couples strongly and H varies fast along it."""
        size = points.shape[1]
        where = np.vstack([np.random.default_rng(0).random((150, size)), points[-100:]])
        coupling = np.zeros((size, size))
        coupling[np.triu_indices(size, 1)] = np.abs(here := self.hessian(where)).mean(axis=0)
        coupling = (coupling + coupling.T + 1e-300) / (coupling.max() + 1e-300)
        change = np.array(
            [
                np.abs(self.hessian(where + 0.03 * axis * np.sign(0.5 - where)) - here).mean()
                for axis in np.eye(size)
            ]
        )
        rough = (change + 1e-300) / (change.max() + 1e-300)
        np.fill_diagonal(coupling, rough * coupling.max(axis=1) / (rough * coupling.max(axis=1)).max())
        return Shape(coupling, self.lost)


def fit(points: Floats, values: Floats, noise: float, shape: Shape | None) -> Surrogate:
    """Fits distinct points. `shape`, from a fit of fewer of them, shapes the Gaussians."""
    scale = values.std() or 1.0
    target = (values - values.mean()) / scale
    additive = _additive_layers(points.shape[1])
    layers = additive + [
        layer for scales in _shapes(points.shape[1], shape) for layer in _layers(points, scales)
    ]
    layers += [
        _Layer(centre[None], sharpness * stretch, prior)
        for centre, sharpness in zip(*blobs.find(points, target), strict=True)
        for stretch, prior in _BLOB_PRIORS
    ]
    centres = np.vstack([layer.centres for layer in layers])
    sharpness = np.vstack([np.broadcast_to(layer.sharpness, layer.centres.shape) for layer in layers])
    prior = np.concatenate([np.full(len(layer.centres), layer.prior) for layer in layers])
    ends = np.cumsum([len(layer.centres) for layer in layers])
    neighbours = [layer.neighbours() for layer in layers]
    i, j = np.triu_indices(points.shape[1], 1)
    basis = np.hstack(
        [gaussians(points, centres, sharpness, "f8"), (points[:, i] - 0.5) * (points[:, j] - 0.5)]
    )
    prior = np.append(prior, np.full(len(i), _PRODUCT_PRIOR))
    neighbours.append(np.eye(len(i)))
    probes = np.random.default_rng(0).standard_normal((len(points), _TRACE_PROBES))
    grain = _FIRST_GRAIN  # the variance of whatever is too fine to fit, learnt like the rest
    # Small fits are cheap, and gain the most from learning longer.
    relearnings = int(np.clip(800 / len(points), 2, 8))
    for relearning in range(relearnings + 1):
        weighted = basis[:, prior > 0] * np.sqrt(prior[prior > 0])
        covariance = weighted @ weighted.T
        nugget = grain + 1e-12 * covariance.diagonal().max() + (noise / scale) ** 2
        covariance[np.diag_indices(len(points))] += nugget
        root = linalg.cholesky(covariance, lower=True, overwrite_a=True, check_finite=False)
        dual = linalg.cho_solve((root, True), target, check_finite=False)
        pull = basis.T @ dual
        if relearning == relearnings:
            break
        # MacKay's update, pooled over each Gaussian's neighbours so that a ridge is not fitted as a row of spikes.
        whitened = linalg.solve_triangular(root, probes, lower=True, trans=1, check_finite=False)
        grain *= (dual @ dual) / (whitened**2).sum(axis=0).mean()
        precision = ((basis.T @ whitened) ** 2).mean(axis=1)
        use = np.column_stack([pull**2, precision]) * prior[:, None]
        pooled = np.vstack([near @ part for near, part in zip(neighbours, np.split(use, ends), strict=True)])
        prior = (prior * pooled[:, 0] / (pooled[:, 1] + 1e-300) + 1e-30) * (prior > 0)
        # Those that the data barely determine only cost time, here and in every map.
        kept = _KEPT_PER_POINT[relearning > 0] * len(points) + 200
        prior[np.argsort(-prior * precision)[kept:]] = 0
    misfit = scale * dual / (linalg.lapack.dtrtri(root, lower=1)[0] ** 2).sum(axis=0)
    weights, products = scale * (prior * pull)[: ends[-1]], np.zeros((points.shape[1],) * 2)
    products[i, j] = scale * (prior * pull)[ends[-1] :]
    size = np.abs(weights) * np.sort(sharpness)[:, -2:].prod(axis=1) ** 0.5
    kept = size > 1e-5 * size[ends[len(additive) - 1] :].max(initial=0)
    return Surrogate(
        centres[kept],
        sharpness[kept],
        weights[kept],
        products,
        misfit,
        bool(np.median(np.abs(misfit)) > _LOST * scale),
    )


@dataclass(frozen=True)
class _Layer:
    """Gaussians of one shape."""

    centres: Floats
    sharpness: Floats
    prior: float

    def neighbours(self) -> Floats:
        return gaussians(self.centres, self.centres, np.broadcast_to(self.sharpness, self.centres.shape))


def _additive_layers(size: int) -> list[_Layer]:
    return [
        _Layer(
            np.outer(np.linspace(0, 1, int(1.5 / width) + 3), axis), axis / width**2, 4 * width**_PRIOR_POWER
        )
        for axis in np.eye(size)
        for width in _AXIS_WIDTHS
    ]


def _shapes(size: int, shape: Shape | None) -> list[Floats]:
    """Axis scales: one set stretched along the strongest feature, and one rounder, for the weaker ones."""
    if shape is None or size == 2:
        return [np.ones(size)]
    scales = shape.scales
    shapes = [scales] if scales.min() > 0.7 else [scales**1.5, scales**0.5]
    if size > _FULL_DIMENSIONS or shape.doubtful:
        # Points are sparse in many dimensions, but dense in any plane.
        planes = sorted(combinations(range(size), 2), key=lambda axes: -shape.coupling[axes])[:_PLANES]
        rest = 0.0 if size > _FULL_DIMENSIONS else 0.12
        shapes += [np.where(np.isin(range(size), axes), 1, rest) for axes in planes]
    return shapes


def _layers(points: Floats, scales: Floats) -> list[_Layer]:
    """At each width, centres on points that are about that far apart, where the data are at least that dense."""
    distances = cdist(points * scales, points * scales)
    spacing, farthest, k = np.zeros(len(points)), np.full(len(points), np.inf), 0
    for _ in points:
        spacing[k] = max(spacing[k], farthest[k])
        k = int(np.minimum(farthest, distances[k], out=farthest).argmax())
    nearest = np.where(distances > 0, distances, np.inf).min(axis=1)
    layers = []
    for width in _WIDTHS:
        used = (spacing >= width * (0.25 if width > 0.9 else 0.5)) & (nearest <= 1.5 * width)
        if used.any():
            layers.append(_Layer(points[used], (scales / width) ** 2, width**_PRIOR_POWER))
    return layers
