"""Partial dependence on a pair, less its additive part."""

import numpy as np
from scipy.interpolate import interpn

from hint_adaptive.explanations.additive import additive_part
from hint_adaptive.explanations.document import Dependence
from hint_adaptive.explanations.recorded import LeftOut
from hint_adaptive.study.records import Bools, Floats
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


def _integral(cells: Floats, nodes: Floats) -> Floats:
    """From the origin to each node."""
    edges = np.linspace(0, 1, len(cells) + 1)
    surface = np.pad(cells.cumsum(axis=0).cumsum(axis=1) / cells.size, (1, 0))
    return np.asarray(interpn((edges, edges), surface, nodes))


def _reached(unknown: Bools, nodes: Floats) -> Bools:
    """The nodes that a rectangle of known cells joins to one anchor, which is the node that reaches most."""
    area = _integral(unknown.astype(float), nodes)
    strips = area[:, None, :] - area[None, :, :]
    # Indexed [anchor's row, row, anchor's column, column].
    clear = np.abs(strips[..., :, None] - strips[..., None, :]) < 1e-9
    own = np.minimum(nodes * len(unknown), len(unknown) - 1).astype(int)
    clear &= ~unknown[own[..., 0], own[..., 1]][None, :, None, :]
    counts = clear.sum(axis=(1, 3))
    row, column = np.unravel_index(counts.argmax(), counts.shape)
    return np.asarray(clear[row, :, column, :])


def partial_dependence(first: Axis, second: Axis, mean_derivative: Floats, step: float | None) -> Dependence:
    """Integrates the signed map twice, which needs no new run and no model of the main effects.

    The mixed derivative of a partial dependence is the mean of H, and only its additive part is lost in it.
    The integral cannot cross unknown cells, so what lies in or behind them has no value.
    """
    (along, by_row), (across, by_column) = _nodes(first), _nodes(second)
    nodes = np.stack(np.meshgrid(along, across, indexing="ij"), axis=-1)
    values, reached = (
        _integral(np.nan_to_num(mean_derivative), nodes),
        _reached(np.isnan(mean_derivative), nodes),
    )
    if min(reached.any(axis=0).sum(), reached.any(axis=1).sum()) < 2:
        raise LeftOut("too little of the pair's map is known")
    values -= additive_part(np.where(reached, values, np.nan), np.outer(by_row, by_column))
    return Dependence(
        first=first.values(along).tolist(),
        second=second.values(across).tolist(),
        values=np.ma.masked_array(values, ~reached).tolist(),
        step=step,
    )
