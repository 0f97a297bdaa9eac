"""An output that is exactly a polynomial of few terms, which far fewer runs fix than a process needs.

Terms are chosen by orthogonal least squares (Chen, Billings and Luo, 1989), from a pool that grows around them.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy import linalg
from scipy.spatial.distance import cdist

from hint_adaptive.analysis.differences import distinct
from hint_adaptive.study.records import Bools, Floats, Ints

EXACT = 1e-9
"""As a share of the values' range."""
_MOST_POINTS = 100
_WITNESSES = 4


def _terms(points: Floats, degrees: Ints) -> Floats:
    """(..., terms) for (..., axes) points: products of Legendre polynomials."""
    terms = np.ones((*points.shape[:-1], len(degrees)))
    for axis in np.flatnonzero(degrees.any(axis=0)):
        own = degrees[:, axis]
        terms[..., own > 0] *= legvander(2 * points[..., axis] - 1, own.max())[..., own[own > 0]]
    return terms


@dataclass(frozen=True, eq=False)
class Polynomial:
    degrees: Ints
    """(terms, axes)"""
    weights: Floats

    def mean(self, points: Floats) -> Floats:
        return _terms(points, self.degrees) @ self.weights

    def stencils(self, base: Floats, far: Floats) -> tuple[Floats, Floats, Floats]:
        size = base.shape[1]
        stepped, held = np.eye(size, dtype=bool), self.degrees > 0

        def part(terms: Bools, axes: Bools) -> Floats:
            return _terms(np.where(axes, far, base), self.degrees[terms]) @ self.weights[terms]

        singles = [
            part(terms, axis) - part(terms, ~axis & axis) for terms, axis in zip(held.T, stepped, strict=True)
        ]
        mixed = np.zeros((len(base), size * (size - 1) // 2))
        for k, (i, j) in enumerate(zip(*np.triu_indices(size, 1), strict=True)):
            if (terms := held[:, i] & held[:, j]).any():
                first, second = stepped[[i, j]]
                mixed[:, k] = part(terms, first | second) - part(terms, first)
                mixed[:, k] -= part(terms, second) - part(terms, first & second)
        return self.mean(base), np.array(singles).T, mixed

    def planes(self, axes: tuple[int, int], nodes: list[Floats], hidden: Floats) -> Floats:
        left, right = (
            _terms(places[:, None], self.degrees[:, [axis]]) for axis, places in zip(axes, nodes, strict=True)
        )
        rest = _terms(np.delete(hidden, axes, 1), np.delete(self.degrees, axes, 1)) * self.weights
        return np.asarray((left * rest[:, None]) @ right.T)

    def departures(self, points: Floats, count: int, rng: np.random.Generator) -> Floats:
        return np.zeros((count, len(points)))

    def doubts(self, corners: Floats) -> Floats:
        return np.full(len(corners), EXACT)


def _chosen(points: Floats, values: Floats) -> Ints:
    count, size = points.shape
    one, (i, j) = np.eye(size, dtype=int), np.triu_indices(size, 1)
    pool = np.vstack([one[:1] * 0, one, 2 * one, one[i] + one[j]])
    rests, basis, left, chosen = _terms(points, pool), np.empty((count, 0)), values.copy(), [0]
    while True:
        direction = rests[:, chosen[-1]] / np.linalg.norm(rests[:, chosen[-1]])
        left -= direction * (direction @ left)
        rests -= np.outer(direction, direction @ rests)
        basis, last = np.column_stack([basis, direction]), pool[chosen[-1]]
        wider = np.vstack([pool, last + one, last + 2 * one[last > 0], last - one[last > 0]])
        new = _terms(points, fresh := wider[distinct(wider)[0][len(pool) :]])
        pool, rests = np.vstack([pool, fresh]), np.hstack([rests, new - basis @ (basis.T @ new)])
        norms = (rests**2).sum(axis=0)
        if np.abs(left).max() < EXACT / 10 or len(chosen) >= count - 2 * _WITNESSES or norms.max() < EXACT:
            return np.asarray(pool[chosen])
        # Among many terms of high degree, some would fit by chance.
        gains = (left @ rests) ** 2 / np.where(norms < EXACT, np.inf, norms) / (left @ left)
        fall = -(count - len(chosen)) * np.log1p(-gains.clip(max=1 - 1e-15))
        price = pool.sum(axis=1) + np.log(size) * (pool > 0).sum(axis=1)
        chosen.append(int(np.where(norms < EXACT, -np.inf, fall - price).argmax()))


def find(points: Floats, values: Floats) -> Polynomial | None:
    """The values span about 1."""
    used = np.random.default_rng(0).permutation(len(points))[:_MOST_POINTS]
    degrees = _chosen(points[used], values[used])
    degrees = degrees[np.abs(linalg.lstsq(_terms(points, degrees), values)[0]) > EXACT]
    if not len(degrees):
        return None
    terms = _terms(points, degrees)
    found = Polynomial(degrees, linalg.lstsq(terms, values)[0])
    if np.abs(found.mean(points) - values).max() > EXACT:
        return None
    # The corners of a core predict each other under any additive output. So some points must share few values
    # with any other.
    alone = (cdist(points, points, "hamming") <= 0.5).sum(axis=1) == 1
    predicted = (linalg.orth(terms) ** 2).sum(axis=1) < 0.99
    return found if predicted.all() and alone.sum() >= _WITNESSES else None
