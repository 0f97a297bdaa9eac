"""Integrated gradients and gradient x input, from differences of a function of unit points."""

from collections.abc import Callable

import numpy as np

from hint_adaptive.study.records import Floats
from hint_adaptive.study.space import Space

Function = Callable[[Floats], Floats]


def integrated_gradients(
    function: Function, space: Space, start: Floats, end: Floats, segments: int
) -> Floats:
    """Follows the straight path by a staircase, one parameter at a time: 1 + segments x parameters points.

    The parts add up to the whole change, even across a jump. Every other segment takes the parameters in
    reverse, which makes the error of each part second order in the segment's length.
    """
    moved = np.flatnonzero(start != end)
    order = np.concatenate([moved[:: (-1) ** segment] for segment in range(segments)])
    progress = np.vstack([np.zeros(space.size), np.eye(space.size)[order].cumsum(axis=0) / segments])
    path = start + progress * (end - start)
    for k in np.flatnonzero(space.discrete):
        path[:, k] = space.axes[k].unit(space.axes[k].numbers(path[:, k]))
    return np.bincount(order, np.diff(function(path)), space.size).astype(float)


def gradient_x_input(function: Function, space: Space, start: Floats, end: Floats, step: float) -> Floats:
    """The slope over a step from `end` toward `start`, times the whole way: 1 + parameters points."""
    moved = np.flatnonzero(start != end)
    way = (end - start)[moved]
    back = np.tile(end, (len(moved) + 1, 1))
    for row, k in enumerate(moved):
        axis = space.axes[k]
        back[row, k] -= np.clip(way[row], -step, step)
        if axis.discrete:
            levels = axis.numbers(np.array([end[k], back[row, k]]))
            back[row, k] = axis.unit(levels[1] - np.sign(way[row]) * (levels[0] == levels[1]))
    values = function(back)
    parts = np.zeros(space.size)
    parts[moved] = (values[-1] - values[:-1]) / (end - back[:-1]).sum(axis=1) * way
    return parts
