"""A few rules for where a pair interacts, from a shallow tree: the global surrogate."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree
from sklearn.metrics import d2_tweedie_score, r2_score
from sklearn.tree import DecisionTreeRegressor

from hint_adaptive.explanations.document import Rule, Rules
from hint_adaptive.explanations.recorded import LeftOut
from hint_adaptive.study.records import Bools, Floats, Ints
from hint_adaptive.study.results import Bounds
from hint_adaptive.study.space import Space

_FEWEST_POINTS = 12
_NEIGHBOURS = 8
_LEAST_CELLS = 10
_EVEN = 0.15
"""Sizes that vary by less than this share of their mean are the same everywhere."""
_LEAST_D2 = 0.15
"""The share of the held-out deviance that the tree must explain."""
_LIFT = 0.1
"""Of the mean. A Poisson tree cannot have a leaf of zeros."""
_MOST_RULES = 3


class Table(NamedTuple):
    """Stencils that are uniform over the box: one for each cell of the map and each point near that cell."""

    lower: Floats
    upper: Floats
    """(cells, 2): the ends of the pair's steps."""
    x: Floats
    """(cells, neighbours, axes)"""
    size: Floats
    source: Ints
    """(cells, neighbours), as `size`: the point that it comes from."""
    side: int
    """Of the map, whose unknown cells are not in the table."""


def evened(space: Space, axes: Ints, step: float, points: Floats, size: Floats, magnitude: Floats) -> Table:
    """`axes` start with the pair. Cells that the map does not know are left out.

    Points crowd where H is large, at every scale, so their own means would be too high. The map gives each
    cell's mean, and the nearest points only share it out among the values of the other parameters.
    """
    if len(size) < _FEWEST_POINTS:
        raise LeftOut(f"they need {_FEWEST_POINTS} scattered stencils of the pair, and there are {len(size)}")
    side = len(magnitude)
    lower = (np.indices(magnitude.shape).reshape(2, -1).T + 0.5) / side
    upper = lower.copy()
    for place in np.flatnonzero(space.discrete[axes[:2]]):
        lower[:, place], upper[:, place] = space.axes[axes[place]].span(lower[:, place], step)
    centres = (lower + upper) / 2
    mean = magnitude[*(centres * side).astype(int).T]
    lower, upper, centres, mean = (each[np.isfinite(mean)] for each in (lower, upper, centres, mean))
    if not mean.any():
        raise LeftOut("the pair's map is empty")
    source = np.asarray(KDTree(points[:, axes[:2]]).query(centres, _NEIGHBOURS)[1])
    local = size[source].mean(axis=1, keepdims=True)
    x = space.snap(points)[:, axes][source]
    x[:, :, :2] = centres[:, None]
    ratio = np.divide(size[source], local, out=np.ones(source.shape), where=local > 0)
    return Table(lower, upper, x, mean[:, None] * ratio, source, side)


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


def _known_part(table: Table, cells: Bools, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """A leaf's box without its unknown margins: a tree extends each leaf over what it has not been shown."""
    centres, low, high = table.x[cells, 0, :2], low.copy(), high.copy()
    half = 0.5 / table.side
    low[:2] = np.maximum(low[:2], (centres.min(axis=0) - half).round(9))
    high[:2] = np.minimum(high[:2], (centres.max(axis=0) + half).round(9))
    return low, high


def fit_rules(space: Space, axes: Ints, table: Table) -> Rules:
    """Rules over these axes for where the size is large. Raises `LeftOut` if a shallow tree cannot tell."""
    mean = float(table.size.mean())
    relative, known = table.size / mean, len(table.size) / table.side**2
    if relative.std() <= _EVEN:
        return Rules(rules=[], elsewhere=mean, r2=None, unknown=1 - known)
    rng = np.random.default_rng(0)
    drawn = np.arange(len(relative)), rng.integers(_NEIGHBOURS, size=len(relative))
    x, y = table.x[drawn], relative[drawn] + _LIFT
    # Squared errors would spend every cut on the few largest sizes.
    tree = DecisionTreeRegressor(
        criterion="poisson", max_depth=5, max_leaf_nodes=8, min_samples_leaf=_LEAST_CELLS, random_state=0
    )
    fold, predicted = rng.permutation(table.source.max() + 1)[table.source[drawn]] % 4, np.empty(len(y))
    for out in fold == np.unique(fold)[:, None]:
        predicted[out] = tree.fit(x[~out], y[~out]).predict(x[out]) if not out.all() else y.mean()
    r2 = float(r2_score(y, predicted))
    if d2_tweedie_score(y, predicted, power=1) < _LEAST_D2:
        raise LeftOut(f"a shallow tree does not tell where the pair interacts (held-out R² {r2:.2f})")
    # Pruning, unlike stopping early, keeps the weak first cuts that lead to a small hot spot.
    tree.set_params(ccp_alpha=0.02 * tree.tree_.impurity[0]).fit(x, y)
    leaf = tree.apply(table.x.reshape(-1, len(axes))).reshape(relative.shape)
    rules = {}
    for node, low, high in _leaves(tree.tree_, 0, np.zeros(len(axes)), np.ones(len(axes))):
        inside = leaf == node
        # A step of a discrete parameter belongs to both of its levels.
        cells, steps = inside.any(axis=1), np.flatnonzero(space.discrete[axes[:2]])
        if known < 1:
            smooth = ~space.discrete[axes]
            low, high = np.where(smooth, _known_part(table, cells, low, high), (low, high))
        bounds = _bounds(space, axes, low, high) | {
            space.names[axes[k]]: space.bounds(
                axes[k], table.lower[cells, k].min(), table.upper[cells, k].max()
            )
            for k in steps[(low[steps] > 0) | (high[steps] < 1)]
        }
        rules[node] = Rule(bounds=bounds, magnitude=table.size[inside].mean(), share=inside.mean() * known)
    ranked = sorted(rules, key=lambda node: -rules[node].magnitude)
    hot = [node for node in ranked[:-1][:_MOST_RULES] if rules[node].magnitude > mean]
    elsewhere = table.size[~np.isin(leaf, hot)].mean()
    return Rules(rules=[rules[node] for node in hot], elsewhere=elsewhere, r2=r2, unknown=1 - known)
