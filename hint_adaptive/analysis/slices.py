"""Slices: where a pair interacts with few other parameters, its whole map lies in their subspace.

If H for a pair depends on a third parameter, that one interacts with both. So the pair and its common
neighbours can be varied alone, around one anchor, and every evaluation there informs all the pairs among them.
"""

from functools import cached_property, lru_cache

import numpy as np
from scipy.spatial import KDTree

from hint_adaptive.analysis import surrogate
from hint_adaptive.analysis.differences import Differences
from hint_adaptive.analysis.surrogate import Shape, Surrogate
from hint_adaptive.study.records import Bools, Floats, Ints, Role
from hint_adaptive.study.results import CELLS

SMALL = 5
"""Up to this many parameters, even a rough output is worth fitting."""
LARGEST = 12
_MOST_SLICES = 40
_BORROWED = 400
_CLOSEST = 0.002
_RUNGS = np.append(0, 40 * 1.25 ** np.arange(20)).astype(int)
_ALWAYS_REFIT = 200
_CENTRES = (np.arange(CELLS) + 0.5) / CELLS


def neighbourhoods(adjacent: Bools, largest: int) -> dict[tuple[int, ...], list[tuple[int, int]]]:
    """The pairs that each subspace of up to `largest` parameters serves; none if they are too many to pay for."""
    edges = np.argwhere(np.triu(adjacent))
    members = adjacent[edges[:, 0]] & adjacent[edges[:, 1]]
    np.put_along_axis(members, edges, True, axis=1)
    sizes = members.sum(axis=1)
    served: dict[tuple[int, ...], list[tuple[int, int]]] = {}
    for edge in sorted(np.flatnonzero(sizes <= largest), key=lambda edge: -sizes[edge]):
        own = tuple(np.flatnonzero(members[edge]).tolist())
        # A small subspace is cheaper alone, and its features do not drown in its neighbours'.
        wider = (axes for axes in served if len(own) > SMALL and set(own) <= set(axes))
        served.setdefault(next(wider, own), []).append(tuple(edges[edge].tolist()))
        if len(served) > _MOST_SLICES:
            return {}
    return served


class Slice:
    """A slice's point is a row of a core that starts at the anchor, with the slice's parameters stepped."""

    def __init__(
        self, differences: Differences, axes: tuple[int, ...], pairs: list[tuple[int, int]], rough: bool
    ) -> None:
        """A `rough` one, for planning, leaves out its latest points until they are worth a new fit."""
        self._rough = rough
        self.differences = d = differences
        self.axes = np.array(axes)
        self.pairs = {
            int(d.space.pair_index[pair]): (axes.index(pair[0]), axes.index(pair[1])) for pair in pairs
        }
        """The pairs that it serves, and the places of their parameters among its axes."""
        self.mask = np.isin(np.arange(d.space.size), self.axes)
        self.capacity = 1000 if 2 < len(axes) <= SMALL else 600
        """A dense fit costs the cube of its points, so stencils take over from here."""
        rows, packed = d.evidence.rows, np.packbits(self.mask)
        single = np.flatnonzero(np.isin(rows.role, (Role.FILL, Role.SLICE)))
        inside = single[~(rows.mask[single] & ~packed).any(axis=1)]
        inside = inside[((d.evidence.cores.base[rows.core[inside]] == d.anchor) | self.mask).all(axis=1)]
        mine = (rows.mask[inside] == packed).all(axis=1)
        self.own = inside[mine]
        borrowed = inside[~mine]
        if self.mask.all():
            borrowed = np.union1d(borrowed, np.flatnonzero(rows.role == Role.SCOUT)[: _BORROWED // 2])
        self.rows = np.union1d(self.own[: 2 * self.capacity], borrowed[:_BORROWED])
        self.points = d.evidence.points(self.rows)[:, self.axes]
        self.values = d.values[self.rows]
        self.failed = np.isnan(self.values) & ~d.evidence.pending[self.rows]

    @cached_property
    def fitted(self) -> Ints:
        """Which of its points the fit uses."""
        known = np.flatnonzero(np.isfinite(self.values))
        twins = KDTree(self.points[known]).query_pairs(_CLOSEST, output_type="ndarray")
        known = np.delete(known, twins[:, 1])
        return known[: _rung(len(known))] if self._rough and len(known) > _ALWAYS_REFIT else known

    @property
    def next_lot(self) -> int:
        """How many more points make a new fit worth its cost."""
        count = int((~self.failed).sum())
        if count < _ALWAYS_REFIT:
            return max(count // 6, 12)
        return int(_RUNGS[np.searchsorted(_RUNGS, count + 3)]) + 3 - count

    @cached_property
    def distinct(self) -> float:
        """How many different points it has."""
        levels = [self.differences.space.axes[k] for k in self.axes]
        return float(np.prod([axis.high - axis.low + 1 if axis.discrete else np.inf for axis in levels]))

    @property
    def missing(self) -> int:
        """The points that it lacks for a first fit."""
        return max(int(min(12 * len(self.axes), self.distinct)) - len(self.fitted), 0)

    @property
    def ready(self) -> bool:
        return not self.missing

    def _fit(self, count: int) -> tuple[Surrogate, Shape]:
        d, used = self.differences, self.fitted[:count]
        noise = float(np.nanmedian(d.floor[:200])) / 6 if d.known[:200].any() else 0.0
        data = np.column_stack([self.points[used], self.values[used]])
        # Rounding the noise lets a slice that has no new point keep its fit.
        return _fit(
            data.tobytes(),
            len(self.axes),
            4.0 ** np.round(np.log2(noise + 1e-300) / 2) * (noise > 1e-5 * d.character.spread),
        )

    @cached_property
    def fit(self) -> Surrogate:
        return self._fit(len(self.fitted))[0]

    @cached_property
    def earlier_fit(self) -> Surrogate:
        """The fit of the first two thirds or so of the points, whose difference from the last measures its error."""
        return self._fit(_rung(len(self.fitted) / 1.3) or len(self.fitted) * 2 // 3)[0]

    @cached_property
    def scales(self) -> Floats:
        return self._fit(len(self.fitted))[1].scales

    @property
    def lost(self) -> bool:
        return self.ready and self.fit.lost

    def works(self, points: Floats) -> Bools:
        """Whether the nearest evaluated point gave a value."""
        if not self.failed.any():
            return np.ones(len(points), bool)
        done = self.failed | np.isfinite(self.values)
        return np.asarray(~self.failed[done][KDTree(self.points[done]).query(points)[1]])

    def embed(self, points: Floats, rest: Floats | float = 0.5) -> Floats:
        full = np.full((len(points), len(self.mask)), rest)
        full[:, self.axes] = points
        return full

    def snap(self, draws: Floats) -> Floats:
        return self.differences.space.snap(self.embed(draws))[:, self.axes]

    def _hidden(self, pair: int, step: float, fit: Surrogate, count: int) -> tuple[Floats, Floats]:
        """Values for the axes outside a pair, and their weights in a uniform mean."""
        others = np.delete(np.arange(len(self.axes)), self.pairs[pair])
        drawn = 8 * count * min(len(others), 3) if len(others) > 1 else count // 2 if len(others) else 1
        draws = np.full((drawn, len(self.axes)), 0.5)
        for prime, axis in zip(_PRIMES, others, strict=False):
            draws[:, axis] = (
                np.argsort(np.argsort(np.arange(drawn) * np.sqrt(prime) % 1, kind="stable")) + 0.5
            ) / drawn
        draws = self.snap(draws)
        if drawn <= count:
            return draws, np.ones(drawn)
        # A feature that is narrow in three hidden parameters would slip between a few dozen even values.
        places = self.points[self.fitted[:: 1 + len(self.fitted) // 60]]
        size = fit.largest(self.pairs[pair], *self._corners(places, step), draws)
        density = 0.3 + 0.7 * (size + 1e-300) / (size + 1e-300).mean()
        order = np.argsort(density, kind="stable")
        chosen = order[np.searchsorted(density[order].cumsum(), (np.arange(count) + 0.5) * drawn / count)]
        return draws[chosen], 1 / density[chosen]

    def _corners(self, centres: Floats, step: float) -> tuple[Floats, Floats]:
        lower, upper = self.differences.space.stencils_at(self.embed(centres), step)
        return lower[:, self.axes], upper[:, self.axes]

    def moments(self, pair: int, step: float, fit: Surrogate, samples: int) -> Floats:
        """Maps of the means of |H|, H and H² over the hidden parameters; NaN where the simulator only fails."""
        axes, (hidden, weights) = self.pairs[pair], self._hidden(pair, step, fit, samples)
        field = fit.on_grid(axes, *self._corners(_CENTRES[:, None], step), hidden)
        total = np.full((CELLS, CELLS), weights.sum())
        if self.failed.any():
            coarse = _CENTRES[2::4]
            where = np.tile(hidden[:, None, None], (1, len(coarse), len(coarse), 1))
            where[..., axes[0]], where[..., axes[1]] = coarse[:, None], coarse
            works = self.works(where.reshape(-1, len(self.axes))).reshape(where.shape[:3])
            works = works.repeat(4, axis=1).repeat(4, axis=2)
            field, total = field * works, np.tensordot(weights, works, 1)
        sums = np.array([np.tensordot(weights, layer, 1) for layer in (np.abs(field), field, field**2)])
        return np.asarray(sums / np.where(total, total, np.nan))


_PRIMES = (1, 5, 2, 3, 7, 11, 13, 17, 19, 23, 29, 31)


def _rung(limit: float) -> int:
    """The largest of a few fixed sizes within a limit, or 0. Fits of these sizes are shared between rounds."""
    return int(_RUNGS[np.searchsorted(_RUNGS, limit, "right") - 1])


@lru_cache(maxsize=128)
def _fit(data: bytes, size: int, noise: float) -> tuple[Surrogate, Shape]:
    """Keyed by the data themselves, so a fit never depends on what was asked before."""
    table = np.frombuffer(data).reshape(-1, size + 1)
    earlier = _rung(len(table) / 1.2) if size > 2 else 0
    shape = _fit(table[:earlier].tobytes(), size, noise)[1] if earlier else None
    fit = surrogate.fit(table[:, :-1], table[:, -1], noise, shape)
    return fit, fit.shape(table[:, :-1])
