"""Partial dependence on a pair, less its additive part."""

import numpy as np
from scipy.interpolate import interpn

from hint_adaptive.explanations.document import Dependence
from hint_adaptive.study.records import Floats
from hint_adaptive.study.space import Axis

_NODES = 26


def _nodes(axis: Axis) -> tuple[Floats, Floats]:
    """Unit coordinates, and the share of the range that each stands for."""
    even = np.linspace(0, 1, _NODES)
    if axis.discrete and axis.high - axis.low < _NODES and not axis.log:
        even = np.linspace(0, 1, int(axis.high - axis.low) + 1)
        return even, np.full(len(even), 1 / len(even))
    nodes = np.clip(np.unique(axis.unit(axis.numbers(even))), 0, 1)
    return nodes, np.diff(np.concatenate([[0], (nodes[1:] + nodes[:-1]) / 2, [1]]))


def partial_dependence(first: Axis, second: Axis, mean_derivative: Floats, step: float) -> Dependence:
    """Integrates the signed map twice, which needs no new run and no model of the main effects.

    The mixed derivative of a partial dependence is the mean of H, and only its additive part is lost in it.
    """
    cells = len(mean_derivative)
    surface = np.pad(mean_derivative.cumsum(axis=0).cumsum(axis=1) / cells**2, (1, 0))
    (along, by_row), (across, by_column) = _nodes(first), _nodes(second)
    edges = np.linspace(0, 1, cells + 1)
    values = interpn((edges, edges), surface, np.stack(np.meshgrid(along, across, indexing="ij"), axis=-1))
    values -= by_row @ values
    values -= (values @ by_column)[:, None]
    return Dependence(
        first=first.values(along).tolist(),
        second=second.values(across).tolist(),
        values=values.tolist(),
        step=step,
    )
