"""From shares of variance to documents in the user's names and units."""

import math
from itertools import combinations

import numpy as np

from hint_adaptive.analysis.decomposition import MOST_TRIPLES, SMALLEST_TRIPLE
from hint_adaptive.analysis.missed import ERRORS
from hint_adaptive.analysis.shares import Shares
from hint_adaptive.analysis.slices import LARGEST
from hint_adaptive.study.importance import (
    NEGLIGIBLE,
    GroupPair,
    Importance,
    Interval,
    MainEffect,
    PairMean,
    Sensitivity,
    Triple,
)
from hint_adaptive.study.records import Floats
from hint_adaptive.study.space import Space

_CURVE_PLACES = 41
_GRID_PLACES = 21
_POOR = 0.1


def known(values: Floats) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values.tolist()]


def entries(table: Floats) -> list[tuple[float | None, Interval]]:
    """Each index and its interval."""
    return list(zip(known(table[0]), zip(*table[1:].tolist(), strict=True), strict=True))


def largest_first(shares: Floats) -> list[int]:
    return list(np.argsort(-shares, kind="stable").tolist())


def _sensitivities(names: list[str], totals: Floats, firsts: Floats) -> list[Sensitivity]:
    return [
        Sensitivity(
            name=name,
            first_order=first,
            first_order_interval=first_interval,
            total=total,
            total_interval=total_interval,
            fixable=max(first_interval[1], total_interval[1]) < NEGLIGIBLE,
        )
        for name, (total, total_interval), (first, first_interval) in zip(
            names, entries(totals), entries(firsts), strict=True
        )
    ]


def _group_pairs(shares: Shares) -> list[GroupPair]:
    whole, part = shares.group_pairs()
    found = [
        GroupPair(pair=pair, share=share, share_interval=interval, second_order=second)
        for pair, (share, interval), second in zip(
            combinations(shares.space.groups, 2), entries(whole), known(part[0]), strict=True
        )
    ]
    return [found[k] for k in largest_first(whole[0])]


def _triples(shares: Shares) -> list[Triple]:
    (triples, table), names = shares.triples(), shares.space.names
    return [
        Triple(triple=(names[i], names[j], names[k]), share=share, share_interval=(low, high))
        for place in largest_first(table[0])[:MOST_TRIPLES]
        for (i, j, k), (share, low, high) in [(triples[place], table[:, place])]
        if share >= SMALLEST_TRIPLE
    ]


def _remarks(shares: Shares, unexplained: float) -> list[str]:
    if shares.constant:
        return ["The output has not varied, so it has no variance to share."]
    if not shares.decomposition:
        if shares.space.size > LARGEST:
            return [
                f"Shares of variance are unknown: above {LARGEST} parameters they need little noise, and more runs."
            ]
        return ["Shares of variance are unknown: too few runs have given a value."]
    remarks = []
    if shares.missed.lost:
        remarks.append("Shares of variance are unknown: no fit predicts this output yet. More runs may help.")
    elif unexplained > _POOR:
        remarks.append(
            f"The fit misses about {unexplained:.0%} of the variance, so the shares are rough: go by their intervals."
        )
    if len(shares.codes):
        remarks.append(
            f"The shares leave out the runs that gave {shares.codes[0]:g}, which looks like an error code."
        )
    if shares.decomposition.dependent:
        remarks.append(
            "The shares are over the points that are valid and give a value, where the parameters depend on each "
            "other. A first-order index includes what a parameter tells of the others, and can exceed its total."
        )
    return remarks


def document(shares: Shares) -> Importance:
    found, space, grouped = shares.decomposition, shares.space, bool(shares.differences.evidence.study.groups)
    missed = shares.missed.variance
    mean, deviation = (shares.origin, 0.0) if shares.constant else (None, None)
    if found:
        mean = shares.origin + shares.unit * found.mean
        deviation = shares.unit * math.sqrt(found.variance * (1 + missed))
    return Importance(
        mean=mean,
        deviation=deviation,
        unexplained=missed / (1 + missed) if found else None,
        exact=shares.exact,
        dependent=bool(found and found.dependent),
        parameters=_sensitivities(space.names, *shares.parameters),
        groups=_sensitivities(list(space.groups), *shares.groups()) if grouped else [],
        group_pairs=_group_pairs(shares) if grouped else [],
        triples=_triples(shares),
        remarks=_remarks(shares, missed / (1 + missed)),
    )


def _places(space: Space, axis: int, count: int) -> Floats:
    """Evenly along the range; of a discrete parameter with few levels, each."""
    own = space.axes[axis]
    few = own.discrete and own.high - own.low < count
    return np.unique(
        own.unit(np.arange(own.low, own.high + 1)) if few else own.snap(np.linspace(0, 1, count))
    )


def main_effect(shares: Shares, name: str, output: str) -> MainEffect:
    axis = shares.space.index(name)
    places = _places(shares.space, axis, _CURVE_PLACES)
    mean, error = shares.means(np.array([axis]), places[:, None])
    reach = ERRORS * np.hypot(error, shares.doubts(axis, places))
    return MainEffect(
        name=name,
        output=output,
        values=shares.space.axes[axis].values(places).tolist(),
        mean=known(mean),
        low=known(mean - reach),
        high=known(mean + reach),
    )


def pair_mean(shares: Shares, first: str, second: str, output: str) -> PairMean:
    space = shares.space
    space.pair(first, second)
    i, j = space.index(first), space.index(second)
    rows, columns = _places(space, i, _GRID_PLACES), _places(space, j, _GRID_PLACES)
    grid = np.stack(np.meshgrid(rows, columns, indexing="ij"), axis=-1)
    mean = shares.means(np.array([i, j]), grid.reshape(-1, 2)).value.reshape(grid.shape[:2])
    return PairMean(
        pair=(first, second),
        output=output,
        values=(space.axes[i].values(rows).tolist(), space.axes[j].values(columns).tolist()),
        mean=list(map(known, mean)),
    )
