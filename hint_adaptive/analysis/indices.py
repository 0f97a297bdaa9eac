"""Monte Carlo estimators of Sobol indices, as functions of arrays.

With x and z independent draws, let D be the mixed difference as each of k sets of parameters moves from its
values in x to those in z. E[D²] / 2ᵏ is all the variance that involves every one of the sets: Jansen's (1999)
total index for k = 1, and the total interaction index of Liu and Owen (2006) for more. With D' the same
difference while the other parameters are at z instead of x, E[D·D'] / 2ᵏ is the part that involves no others.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hint_adaptive.study.records import Bools, Floats, Ints

Function = Callable[[Floats], Floats]
Validity = Callable[[Floats], Bools]

BLOCKS = 8
"""The draws come in this many equal blocks, whose scatter gives the error of summing."""
_BINS = 64
_CHUNK = 2_000_000
_RESOLUTION = 4e-5


class Index(NamedTuple):
    """Shares of a variance, NaN where unknown, and their standard errors from summing."""

    value: Floats
    error: Floats


def ratio(terms: Floats, squares: Floats, fewest: int = 16) -> Index:
    """The means of the (draws, indices) terms that are not NaN, over those of the squares: one column, or as many."""
    squares = squares[:, None] if squares.ndim == 1 else squares
    known, variance = np.isfinite(terms), squares.mean(axis=0)
    terms, count = np.where(known, terms, 0), known.sum(axis=0)
    count = np.where(count >= fewest, count, np.nan)
    mean = terms.sum(axis=0) / count
    terms, known, squares = (
        np.array([block.sum(axis=0) for block in np.split(each, BLOCKS)]) for each in (terms, known, squares)
    )
    # The delta method: each block's pull on the ratio.
    pulls = (terms - known * mean) / count - mean * (squares / squares.sum(axis=0) - 1 / BLOCKS)
    return Index(mean / variance, np.sqrt(BLOCKS) * pulls.std(axis=0, ddof=1) / variance)


def floored(index: Index, draws: int) -> Index:
    """Blocks of Sobol points can all err alike, and no fit resolves the very smallest indices."""
    least = 2 * np.sqrt(index.value.clip(0)) * draws**-0.75 + _RESOLUTION
    return Index(index.value, np.hypot(index.error, least))


def joint(here: Floats, there: Floats, order: int, squares: Floats) -> tuple[Index, Index]:
    """The share that involves all of `order` sets, and the part of it that involves nothing else.

    `here` and `there` are the (draws, indices) differences D and D', NaN where a corner is not valid.
    """
    both = (here**2 + there**2) / 2
    # Every valid difference counts alike, whether or not its draw has another.
    counts = np.isfinite([here, there]).sum(axis=0)
    usual = np.maximum(counts.sum(axis=0) / np.maximum(np.count_nonzero(counts, axis=0), 1), 1)
    either = np.where(counts, np.nansum([here**2, there**2], axis=0) / usual, np.nan)
    whole, part = ratio(either / 2**order, squares), ratio(here * there / 2**order, squares)
    # Fewer draws have both differences valid, and theirs are the shorter steps, so only their proportion is used.
    with np.errstate(invalid="ignore"):
        proportion = np.clip(np.nansum(here * there, axis=0) / (np.nansum(both, axis=0) + 1e-300), 0, 1)
    return whole, Index(np.where(np.isnan(part.value), np.nan, whole.value * proportion), part.error)


def corners(x: Floats, z: Floats, sets: Bools) -> tuple[Floats, Floats]:
    """The (2ᵏ, draws, axes) points at which each of the (k, axes) sets has moved or not, and their signs."""
    moved = np.indices([2] * len(sets)).reshape(len(sets), -1).T
    return np.where((moved @ sets)[:, None], z, x), (-1.0) ** (len(sets) - moved.sum(axis=1))


def within(valid: Validity, x: Floats, z: Floats, sets: Bools) -> Bools:
    """By draw, whether every corner of a difference is valid, given that x is."""
    points = corners(x, z, sets)[0][1:]
    return np.asarray(valid(points.reshape(-1, x.shape[1])).reshape(len(points), -1).all(axis=0))


def redraw(
    x: Floats, axes: Bools, draw: Callable[[int], Floats], valid: Validity, tries: int
) -> tuple[Floats, Bools]:
    """Draws the axes again, given the others, by rejection. A point for which no try is valid stays, and is False."""
    points, found, tried = x.copy(), np.zeros(len(x), bool), 0
    while tried < tries and len(left := np.flatnonzero(~found)):
        lot = min(max(tried, 1), 1 + 2**17 // len(left))
        offers = np.where(axes, draw(lot * len(left)).reshape(lot, len(left), -1), x[left])
        taken = valid(offers.reshape(-1, x.shape[1])).reshape(lot, -1)
        found[left], tried = taken.any(axis=0), tried + lot
        points[left[found[left]]] = offers[taken.argmax(axis=0), np.arange(len(left))][found[left]]
    return points, found


def nearest(points: Floats, among: Floats) -> Ints:
    """By brute force, which in more than a few dimensions is faster than a tree."""
    halves, parts = (among**2).sum(axis=1) / 2, np.array_split(points, 1 + len(points) * len(among) // _CHUNK)
    return np.concatenate([(halves - part @ among.T).argmin(axis=1) for part in parts])


def rounding(draws: Floats, count: int) -> Function:
    """Moves each coordinate to the mean of its bin, of `count` that hold as many draws each.

    An axis with no more levels than that stays as it is.
    """
    tables = {}
    for axis, column in enumerate(np.sort(draws, axis=0).T):
        if np.count_nonzero(np.diff(column)) >= count:
            bins = column.reshape(count, -1)
            tables[axis] = bins[1:, 0], bins.mean(axis=1)

    def rounded(points: Floats) -> Floats:
        points = points.copy()
        for axis, (borders, means) in tables.items():
            points[:, axis] = means[np.searchsorted(borders, points[:, axis], "right")]
        return points

    return rounded


def explained(places: Floats, centred: Floats) -> Floats:
    """Terms whose mean is Var E[f | place], from bins of equal count. Each draw is left out of its own bin's mean."""
    bins = np.searchsorted(np.quantile(places, np.arange(1, _BINS) / _BINS), places)
    others = (np.bincount(bins, centred)[bins] - centred) / np.maximum(np.bincount(bins)[bins] - 1, 1)
    return np.asarray(centred * others)
