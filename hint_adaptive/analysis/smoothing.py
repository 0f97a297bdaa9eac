"""A map from scattered samples, as sharp in each place as the samples there support."""

from functools import cache

import numpy as np

from hint_adaptive.study.records import Floats, Ints
from hint_adaptive.study.results import CELLS

_WIDTHS = (np.inf, 24, 12, 6, 3, 1.5, 0.75)
_STIFFNESS = np.array([64, 16, 4, 1, 0.25, 0.06])[:, None]
_MOST_JUDGES = 20_000

CENTRES = (np.arange(CELLS) + 0.5) / CELLS


def on_grid(hidden: Floats, axes: Ints, first: Floats, second: Floats) -> Floats:
    """(hidden, first, second, axes): each hidden point, moved over a grid of two axes."""
    points = np.tile(hidden[:, None, None], (1, len(first), len(second), 1))
    points[..., axes[0]], points[..., axes[1]] = first[:, None], second
    return points


def cells(position: Floats) -> Ints:
    """The flat index of the cell that holds each (n, 2) position."""
    row, column = np.minimum((position * CELLS).astype(int), CELLS - 1).T
    return np.asarray(row * CELLS + column)


@cache
def _kernel(width: float) -> Floats:
    distance = np.subtract.outer(np.arange(CELLS), np.arange(CELLS)) / width
    return np.where(np.abs(distance) < 5, np.exp(-0.5 * distance**2), 0)


def smooth(position: Floats, values: Floats, start: Floats, proof: float) -> Floats:
    """Local means of (layers, n) values, as (layers, CELLS, CELLS), wherever the samples are dense.

    From the constant `start`, each narrower kernel is pulled toward the wider estimate as firmly as best
    predicts left-out samples of the first layer. It is skipped unless it gains `proof` standard errors.
    """
    cell, unit = cells(position), np.abs(values).max(initial=0) or 1.0
    values, start = values / unit, start / unit  # The test of a gain takes fourth powers.
    binned = np.array([np.bincount(cell, layer, CELLS**2) for layer in (np.ones(len(cell)), *values)])
    estimate = np.repeat(start[:, None], CELLS**2, axis=1).astype(float)
    cell, own = cell[-_MOST_JUDGES:], values[0, -_MOST_JUDGES:]
    left_out = np.full(len(cell), float(start[0]))
    for width in _WIDTHS if len(cell) > 3 else ():
        kernel = _kernel(width)
        near = (kernel @ binned.reshape(-1, CELLS, CELLS) @ kernel).reshape(len(binned), -1)
        trials = (near[1, cell] - own + _STIFFNESS * left_out) / (near[0, cell] - 1 + _STIFFNESS)
        gains = (own - left_out) ** 2 - (own - trials) ** 2
        best = gains.sum(axis=1).argmax()
        if gains[best].sum() > proof * np.sqrt(len(cell)) * gains[best].std():
            left_out = trials[best]
            estimate = (near[1:] + _STIFFNESS[best] * estimate) / (near[0] + _STIFFNESS[best])
    return np.asarray(unit * estimate.reshape(-1, CELLS, CELLS))
