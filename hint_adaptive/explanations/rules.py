"""A few rules for where a pair interacts, from a shallow tree: the global surrogate."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.metrics import r2_score
from sklearn.tree import DecisionTreeRegressor

from hint_adaptive.explanations.document import Rule, Rules
from hint_adaptive.explanations.recorded import LeftOut
from hint_adaptive.findings import Bounds
from hint_adaptive.records import Floats, Ints
from hint_adaptive.space import Space

_FEWEST_POINTS = 12
_EVEN = 0.15
"""Sizes that vary by less than this share of their mean are the same everywhere."""
_LEAST_R2 = 0.15
_MOST_RULES = 3


def evened(points: Floats, size: Floats, axes: Ints, magnitude: Floats) -> tuple[Floats, Floats, Floats]:
    """Points, sizes and weights that are uniform over the pair's plane. The map fills in the gaps."""
    side = int(np.clip(np.sqrt(len(points) / 5), 1, 20))
    filler = np.random.default_rng(0).random((4 * side**2, points.shape[1]))

    def cells(unit: Floats, count: int) -> Ints:
        return np.asarray(np.minimum(unit[:, axes] * count, count - 1).astype(int) @ [count, 1])

    filler = filler[~np.isin(cells(filler, side), cells(points, side))]
    points = np.vstack([points, filler])
    size = np.concatenate([size, magnitude.ravel()[cells(filler, len(magnitude))]])
    cell = cells(points, side)
    return points, size, 1 / np.bincount(cell)[cell]


def _leaves(tree: Any, node: int, low: Floats, high: Floats) -> Iterator[tuple[int, Floats, Floats]]:
    if tree.children_left[node] < 0:
        yield node, low, high
        return
    cut = np.arange(len(low)) == tree.feature[node]
    yield from _leaves(tree, tree.children_left[node], low, np.where(cut, tree.threshold[node], high))
    yield from _leaves(tree, tree.children_right[node], np.where(cut, tree.threshold[node], low), high)


def _bounds(space: Space, axes: Ints, low: Floats, high: Floats) -> Bounds:
    # A cut falls midway between two levels of a discrete parameter; the nudge rounds it inward.
    return {
        space.names[k]: space.bounds(k, a + 1e-6 * (a > 0), b - 1e-6 * (b < 1))
        for k, a, b in zip(axes, low, high, strict=True)
        if a > 0 or b < 1
    }


def fit_rules(space: Space, axes: Ints, points: Floats, size: Floats, weights: Floats) -> Rules:
    """Rules over these axes for where `size` is large. Raises `LeftOut` if a shallow tree cannot tell."""
    if len(size) < _FEWEST_POINTS:
        raise LeftOut(f"they need {_FEWEST_POINTS} scattered stencils of the pair, and there are {len(size)}")
    mean = float(np.average(size, weights=weights))
    variance = float(np.average((size - mean) ** 2, weights=weights))
    if variance <= (_EVEN * mean) ** 2:
        return Rules(rules=[], elsewhere=mean, r2=None)
    x, y = space.snap(points)[:, axes], (size - mean) / np.sqrt(variance)
    tree = DecisionTreeRegressor(max_depth=5, max_leaf_nodes=8, min_samples_leaf=4, random_state=0)
    fold, predicted = np.random.default_rng(0).permutation(len(y)) % 4, np.empty(len(y))
    for out in fold == np.arange(4)[:, None]:
        predicted[out] = tree.fit(x[~out], y[~out], weights[~out]).predict(x[out])
    r2 = float(r2_score(y, predicted, sample_weight=weights))
    if r2 < _LEAST_R2:
        raise LeftOut(f"a shallow tree does not tell where the pair interacts (held-out R² {r2:.2f})")
    # Pruning, unlike stopping early, keeps the weak first cuts that lead to a small hot spot.
    nodes = tree.set_params(ccp_alpha=0.02).fit(x, y, weights).tree_
    level = nodes.value[:, 0, 0] * np.sqrt(variance) + mean
    share = nodes.weighted_n_node_samples / weights.sum()
    leaves = sorted(
        _leaves(nodes, 0, np.zeros(len(axes)), np.ones(len(axes))), key=lambda leaf: -level[leaf[0]]
    )
    hot = [leaf for leaf in leaves[:-1][:_MOST_RULES] if level[leaf[0]] > mean]
    cold = [node for node, _, _ in leaves[len(hot) :]]
    return Rules(
        rules=[
            Rule(bounds=_bounds(space, axes, low, high), magnitude=level[node], share=share[node])
            for node, low, high in hot
        ],
        elsewhere=float(np.average(level[cold], weights=share[cold])),
        r2=r2,
    )
