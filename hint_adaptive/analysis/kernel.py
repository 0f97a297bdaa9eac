"""A covariance that is a sum and a product over the axes.

The product is the ANOVA kernel (Duvenaud, Nickisch and Rasmussen, 2011), in which each axis takes part in
interactions by a share of its own. The sum lets a main effect be larger than those.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from hint_adaptive.study.records import Floats, Ints

JITTER = 1e-12


def bell(gaps: Floats) -> tuple[Floats, Floats]:
    """The rational quadratic kernel (1 + gap² / 8)⁻⁸, and its eighth root. It overwrites `gaps`.

    It is close to exp(-gap²), at a third of the cost.
    """
    gaps *= gaps
    gaps += 8
    root = np.divide(8, gaps, out=gaps)
    near = root * root
    near *= near
    return np.multiply(near, near, out=near), root


def powers(points: Floats) -> Floats:
    """(..., 3): the trend of a main effect."""
    centred = 2 * points - 1
    return np.stack([centred, centred * centred, centred * centred * centred], axis=-1)


def trends(points: Floats) -> tuple[Floats, Floats]:
    """The powers of each axis, and the product of each pair."""
    i, j = np.triu_indices(points.shape[1], 1)
    return powers(points).reshape(len(points), -1), (2 * points[:, i] - 1) * (2 * points[:, j] - 1)


class Kernel(NamedTuple):
    """By axis."""

    lengths: Floats
    shares: Floats
    mains: Floats
    bends: Floats
    folds: Floats
    jumps: Floats
    breaks: Floats

    @property
    def broken(self) -> Ints:
        """The axes that have a break."""
        return np.flatnonzero((self.jumps != 0) | (self.folds != 0))

    def places(self, points: Floats) -> Floats:
        """Where (..., axes) points lie for the kernel, in lengths.

        Each axis is bent, since an output often changes fastest where a rate is smallest. At its break it is
        folded by an angle, which makes a kink, and pulled apart, which makes a jump.
        """
        bends, beyond = np.where(np.abs(self.bends) < 1e-9, 1e-9, self.bends), points - self.breaks
        bent = np.expm1(bends * points) / np.expm1(bends)
        folded = np.cos(self.folds) * bent + np.sin(self.folds) * np.abs(beyond)
        return np.asarray((folded + self.jumps * (beyond > 0)) / self.lengths)

    def along(self, axis: int, first: Floats, second: Floats) -> Floats:
        own = Kernel(*(row[axis] for row in self))
        return bell(own.places(first)[:, None] - own.places(second))[0]

    def __call__(self, first: Floats, second: Floats) -> Floats:
        total = np.ones((len(first), len(second)))
        rows = max(20_000 // len(second), 1)  # as many as stay in the processor's cache
        left, right = (self.places(points).T.copy() for points in (first, second))
        for start in range(0, len(first), rows):
            part = total[start : start + rows]
            product = np.full(part.shape, self.shares.prod())
            for axis, (share, main) in enumerate(zip(self.shares, self.mains, strict=True)):
                near = bell(left[axis, start : start + rows, None] - right[axis])[0]
                part += main * near
                near += 1 / share - 1
                product *= near
            part += product
        return total

    def within(self, groups: Floats) -> Floats:
        """Among the points of each of the (groups, points, axes)."""
        places = self.places(groups)
        near = bell(places[:, :, None] - places[:, None])[0]
        return np.asarray(1 + near @ self.mains + (1 - self.shares + self.shares * near).prod(axis=3))


def invert(root: Floats) -> tuple[Floats, float]:
    """From a Cholesky factor, the inverse and the logarithm of the determinant."""
    inverse = linalg.lapack.dpotri(root, lower=1)[0]
    return inverse + np.tril(inverse, -1).T, float(2 * np.log(root.diagonal()).sum())


def factorise(covariance: Floats) -> Floats:
    covariance[np.diag_indices(len(covariance))] += JITTER * covariance.diagonal().max()
    return np.asarray(linalg.cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False))


def without_cores(inverse: Floats, dual: Floats, cores: Ints) -> Floats:
    """For each point, the error of a process without all the points of its core. Those predict each other
    wherever effects add, however little the process knows of the rest of the box."""
    errors = dual / inverse.diagonal()
    for core in np.flatnonzero(np.bincount(cores) > 1):
        own = cores == core
        errors[own] = linalg.lstsq(inverse[np.ix_(own, own)], dual[own])[0]
    return np.asarray(errors)
