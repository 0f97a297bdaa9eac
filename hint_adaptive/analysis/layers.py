"""Gaussians of many widths, for detail that a stationary process smooths away. Narrow ones sit only where
the points are dense, and each has a prior variance of its own, so flat ground stays flat beside a ridge."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from hint_adaptive.analysis import blobs
from hint_adaptive.study.records import Floats

SMALL = 5
"""Up to this many parameters, points can be dense enough to place a narrow feature."""
_WIDTHS = 2.0 / 1.7 ** np.arange(11)
_AXIS_WIDTHS = 0.5 ** np.arange(6)
_PRIOR_POWER = 3
"""Prior variance falls with width as a kink's spectrum does."""
_BLOB_PRIORS = ((1, 10), (0.6, 0.01), (1.7, 0.01))
"""A blob, and a wider and a narrower one that can mend its shape."""


def gaussians(points: Floats, centres: Floats, sharpness: Floats) -> Floats:
    """(points, centres); `sharpness` is one over the squared width, for each centre and axis."""
    left = np.hstack([points**2, points, np.ones((len(points), 1))])
    right = np.hstack(
        [-sharpness, 2 * sharpness * centres, -(sharpness * centres**2).sum(axis=1, keepdims=True)]
    )
    exponent = left @ right.T
    # Subnormal numbers would slow every later product a hundredfold.
    return np.asarray(np.exp(np.maximum(exponent, -50, out=exponent), out=exponent))


class Layer(NamedTuple):
    """Gaussians of one shape."""

    centres: Floats
    sharpness: Floats
    prior: float

    def neighbours(self) -> Floats:
        return gaussians(self.centres, self.centres, np.broadcast_to(self.sharpness, self.centres.shape))


def layers(points: Floats, values: Floats, scales: Floats, *, fine: bool) -> list[Layer]:
    """`scales` is the resolution that each axis needs. Unless `fine`, only main effects and blobs are added."""
    size = points.shape[1]
    found = [
        Layer(
            np.outer(np.linspace(0, 1, int(1.5 / width) + 3), axis), axis / width**2, 4 * width**_PRIOR_POWER
        )
        for axis in np.eye(size)
        for width in _AXIS_WIDTHS[: 2 + len(points) // (8 * size)]
    ]
    # One set is stretched along the strongest feature, and one is rounder, for the weaker ones.
    shapes = [np.ones(2)] if size == 2 else [scales] if scales.min() > 0.7 else [scales**1.5, scales**0.5]
    found += [layer for shape in shapes if fine for layer in _pyramid(points, shape)]
    return found + [
        Layer(centre[None], sharpness * stretch, prior)
        for centre, sharpness in zip(*blobs.find(points, values, np.argsort(-scales)), strict=True)
        for stretch, prior in _BLOB_PRIORS
    ]


def _pyramid(points: Floats, scales: Floats) -> list[Layer]:
    """At each width, centres on points that are about that far apart, where the data are at least that dense."""
    distances = cdist(points * scales, points * scales)
    spacing, farthest, k = np.zeros(len(points)), np.full(len(points), np.inf), 0
    for _ in points:
        spacing[k] = max(spacing[k], farthest[k])
        k = int(np.minimum(farthest, distances[k], out=farthest).argmax())
    nearest = np.where(distances > 0, distances, np.inf).min(axis=1)
    return [
        Layer(points[used], (scales / width) ** 2, width**_PRIOR_POWER)
        for width in _WIDTHS
        if (used := (spacing >= width * (0.25 if width > 0.9 else 0.5)) & (nearest <= 1.5 * width)).any()
    ]
