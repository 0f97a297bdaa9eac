"""How thoroughly each pair has been scouted."""

import math

import numpy as np
from scipy.spatial import KDTree

from hint_adaptive.analysis.differences import Differences
from hint_adaptive.analysis.subspace import Subspace
from hint_adaptive.study.records import Bools, Floats, Role

_UNIFORM = (Role.SCREEN, Role.SCOUT, Role.SURVEY, Role.PROBE)
_CHUNK = 50_000


def looks(d: Differences, counted: Bools) -> Floats:
    """By pair, the uniform places at which the counted quads would have shown its interaction."""
    counted = counted & np.isin(d.quads.role, _UNIFORM)
    # The corners of a wide quad are far apart, so each is a look of its own.
    places = np.where(d.quads.role == Role.SCOUT, 4, 0.5 if d.noisy else 1).astype("f4")
    stencils = counted & (d.quads.pair >= 0)
    total = np.bincount(d.quads.pair[stencils], places[stencils], len(d.space.pairs)).astype(float)
    cuts = np.flatnonzero(counted & (d.quads.pair < 0))
    for start in range(0, len(cuts), _CHUNK):
        quads = cuts[start : start + _CHUNK]
        _, first, second = d.evidence.sides(quads)
        across = (first * places[quads, None]).T @ second.astype("f4")
        total += (across + across.T)[*d.space.pairs.T]
    return total


def hidden_share(count: float) -> float:
    """The share of the box that this many uniform looks all miss one time in twenty."""
    return float(1 - 0.05 ** (1 / count)) if count else 1.0


def hidden_odds(counts: Floats) -> Floats:
    """That share over the rest of the box."""
    return np.asarray(0.05 ** (-1 / np.maximum(counts, 0.5)) - 1)


def spread_looks(points: Floats, part: Subspace) -> float:
    """The random looks that would leave gaps as large as these points do."""
    if not len(points):
        return 0.0
    size, rng = points.shape[1], np.random.default_rng(0)
    draws = part.distributed(rng.random((500, size)), rng)
    gaps = KDTree(points).query(part.snap(draws))[0]
    balls = math.pi ** (size / 2) / math.gamma(size / 2 + 1) * gaps**size * part.density(draws)
    return float(-math.log(0.05) / max(np.quantile(balls, 0.95), 1e-6))
