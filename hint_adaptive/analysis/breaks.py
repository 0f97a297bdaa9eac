"""Breaks: values of one parameter at which the output jumps or has a kink, as at an `if` or a `max` in a simulator.

Each function takes a process: its kernel, the rest of its covariance, and its values less their mean.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from hint_adaptive.analysis.kernel import Kernel, factorise, invert
from hint_adaptive.study.records import Floats

_LEAST_SIDE = 4
"""Points on either side of a break."""
_EDGE = 0.04
"""Nearer to the end of a range, a steep rise passes for a break, and the bend serves it as well."""
_LEAST_EXPLAINED, _CHANCE = 0.03, 3.5
"""A break is tried if it explains this share, and as much again as this many points."""
_PRICE, _PRICE_PER_POINT = 22, 0.1
"""In deviance. A break mends some of any misfit, and so gains more with more points."""
_CONTRAST = 8
"""On the tuning models, false jumps reached 5.5 times the left-out errors, and true ones at least 11."""
DOUBTED = 0.1
"""The share of the points, the nearest to a jump, whose side is in question."""


class Break(NamedTuple):
    evidence: float
    """The share of what the process leaves unexplained that it would explain as a main effect."""
    axis: int
    place: float


def price(count: int, jumps: bool) -> float:
    """Among so many points. A false jump does more harm than a false kink."""
    return (_PRICE + _PRICE_PER_POINT * count) * (1 + jumps)


def candidates(points: Floats, kernel: Kernel, rest: Floats, target: Floats) -> list[Break]:
    """The likeliest jump and kink of each axis, by a score test; the best first."""
    inverse, found, count = invert(factorise(kernel(points, points) + rest))[0], [], len(points)
    dual = inverse @ target
    for axis, column in enumerate(points.T):
        levels, counts = np.unique(column, return_counts=True)
        below = counts.cumsum()[:-1]
        places = ((levels[:-1] + levels[1:]) / 2)[np.minimum(below, count - below) >= _LEAST_SIDE]
        places = places[np.abs(places - 0.5) < 0.5 - _EDGE]
        # A process needs no help to tell a few levels apart.
        if len(places) < 2 * _LEAST_SIDE:
            continue
        beyond = column[:, None] - places
        for shapes in (np.sign(beyond), np.abs(beyond)):
            shapes -= shapes.mean(axis=0)
            explained = (dual @ shapes) ** 2 / np.abs(
                (shapes * (inverse @ shapes)).sum(axis=0) * (dual @ target)
            )
            found.append(Break(explained.max(), axis, places[explained.argmax()]))
    return sorted(
        (each for each in found if each.evidence > _LEAST_EXPLAINED + _CHANCE / count), reverse=True
    )


def _deviance(covariance: Floats, target: Floats) -> float:
    root = factorise(covariance)
    whitened = linalg.solve_triangular(root, target, lower=True)
    return float(len(target) * np.log(whitened @ whitened) + 2 * np.log(root.diagonal()).sum())


def placed(
    points: Floats, kernel: Kernel, rest: Floats, target: Floats, doubted: float = DOUBTED
) -> tuple[Kernel, Floats]:
    """Moves each jump to the middle of the stretch in which it may lie, and gives those stretches' widths.

    The points near a jump are predicted from the others, as if they lay on one side and as if on the other.
    """
    widths = np.zeros(len(kernel.breaks))
    for axis in np.flatnonzero(kernel.jumps):
        column, own = points[:, axis], np.arange(len(widths)) == axis
        order = np.argsort(column, kind="stable")
        middle, reach = np.searchsorted(column[order], kernel.breaks[axis]), int(doubted / 2 * len(order)) + 1
        start, end = max(min(middle, len(order) - 2) - reach, 1), min(max(middle, 2) + reach, len(order) - 1)
        near, far = order[start:end], np.delete(order, slice(start, end))
        root = factorise(kernel(points[far], points[far]) + rest[np.ix_(far, far)])
        whitened = linalg.solve_triangular(root, target[far], lower=True)
        scale, deviances = whitened @ whitened / len(far) + 1e-300, []
        for edge in column[order[[end, start - 1]]] + [-1e-12, 0]:
            side = kernel._replace(breaks=np.where(own, edge, kernel.breaks))
            cross = side(points[far], points[near]) + rest[np.ix_(far, near)]
            known = linalg.solve_triangular(root, cross, lower=True)
            prior = side(points[near], points[near]).diagonal() + rest[near, near]
            variance = scale * np.maximum(prior - (known**2).sum(axis=0), 1e-12 * prior)
            # Student's t, so that one badly predicted point does not decide.
            deviances.append(
                np.log(variance) + 5 * np.log1p((target[near] - whitened @ known) ** 2 / variance / 4)
            )
        edges, split = column[order[start - 1 : end + 1]], np.append(0, np.subtract(*deviances).cumsum())
        chance = (np.diff(edges) + 1e-300) * np.exp((split.min() - split) / 2) + 1e-300
        cumulative = np.append(0, chance.cumsum()) / chance.sum()
        low, place, high = np.interp([0.025, 0.5, 0.975], cumulative, edges)
        gap = min(int(np.searchsorted(edges, place, "right")), len(edges) - 1)
        widths[axis] = high - low + 1e-300
        moved = kernel._replace(breaks=np.where(own, edges[gap - 1 : gap + 1].mean(), kernel.breaks))
        same = edges[gap - 1] <= kernel.breaks[axis] < edges[gap]
        kernel = (
            moved
            if same
            else min(moved, kernel, key=lambda each: _deviance(each(points, points) + rest, target))
        )
    return kernel, widths


def is_sharp(points: Floats, kernel: Kernel, rest: Floats, target: Floats, axis: int) -> bool:
    """Whether a jump is far larger than the left-out errors, at the points nearest to it.

    Two pieces also fit a narrow feature or a kink better than one does, but then they meet.
    """
    inverse = invert(factorise(kernel(points, points) + rest))[0]
    dual = inverse @ target
    near = np.argsort(np.abs(points[:, axis] - kernel.breaks[axis]))[
        : 2 * _LEAST_SIDE + int(DOUBTED * len(dual))
    ]
    sides = np.array([points[near]] * 2)
    sides[..., axis] = kernel.breaks[axis] + np.array([[-1e-9], [1e-9]])
    size = np.abs((kernel(sides[1], points) - kernel(sides[0], points)) @ dual)
    return bool(size.sum() > _CONTRAST * np.abs(dual / inverse.diagonal())[near].sum())
