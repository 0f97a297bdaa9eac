"""Slices: where a pair interacts with few other parameters, its whole map lies in their subspace.

If H for a pair depends on a third parameter, that one interacts with both. So the pair and its common
neighbours can be varied alone, around one anchor, and every evaluation there informs all the pairs among them.
"""

from functools import cached_property, lru_cache

import numpy as np
from scipy.spatial import KDTree

from hint_adaptive.analysis import surrogate
from hint_adaptive.analysis.differences import Differences
from hint_adaptive.analysis.surrogate import Surrogate
from hint_adaptive.findings import CELLS
from hint_adaptive.records import Bools, Floats, Ints, Role

SMALL = 5
"""Up to this many parameters, even a rough output is worth fitting."""
LARGEST = 12
_BORROWED = 250
_CLOSEST = 0.002
_FIRST_FIT = 48
_CENTRES = (np.arange(CELLS) + 0.5) / CELLS


def neighbourhoods(adjacent: Bools, largest: int) -> dict[tuple[int, ...], list[tuple[int, int]]]:
    """The pairs that each subspace of up to `largest` parameters serves."""
    edges = np.argwhere(np.triu(adjacent))
    members = adjacent[edges[:, 0]] & adjacent[edges[:, 1]]
    np.put_along_axis(members, edges, True, axis=1)
    sizes = members.sum(axis=1)
    served: dict[tuple[int, ...], list[tuple[int, int]]] = {}
    for edge in sorted(np.flatnonzero(sizes <= largest), key=lambda edge: -sizes[edge]):
        own = tuple(np.flatnonzero(members[edge]).tolist())
        served.setdefault(next((axes for axes in served if set(own) <= set(axes)), own), []).append(
            tuple(edges[edge].tolist())
        )
    return served


class Slice:
    """A slice's point is a row of a core that starts at the anchor, with the slice's parameters stepped."""

    def __init__(self, differences: Differences, axes: tuple[int, ...], pairs: list[tuple[int, int]]) -> None:
        self.differences = d = differences
        self.axes = np.array(axes)
        self.pairs = {
            int(d.space.pair_index[pair]): (axes.index(pair[0]), axes.index(pair[1])) for pair in pairs
        }
        """The pairs that it serves, and the places of their parameters among its axes."""
        self.mask = np.isin(np.arange(d.space.size), self.axes)
        self.capacity = 600 if len(axes) == 2 else 1000
        """A dense fit costs the cube of its points, so stencils take over from here."""
        rows, packed = d.evidence.rows, np.packbits(self.mask)
        single = np.flatnonzero(np.isin(rows.role, (Role.FILL, Role.SLICE)))
        inside = single[~(rows.mask[single] & ~packed).any(axis=1)]
        mine = (rows.mask[inside] == packed).all(axis=1)
        self.own = inside[mine]
        borrowed = inside[~mine]
        if self.mask.all():
            borrowed = np.union1d(borrowed[:_BORROWED], np.flatnonzero(rows.role == Role.SCOUT)[:_BORROWED])
        self.rows = np.union1d(self.own[: 2 * self.capacity], borrowed[:_BORROWED])
        self.points = d.evidence.points(self.rows)[:, self.axes]
        self.values = d.values[self.rows]
        self.failed = np.isnan(self.values) & ~d.evidence.pending[self.rows]

    @cached_property
    def fitted(self) -> Ints:
        """Which of its points the fit uses."""
        known = np.flatnonzero(np.isfinite(self.values))
        twins = KDTree(self.points[known]).query_pairs(_CLOSEST, output_type="ndarray")
        return np.delete(known, twins[:, 1])

    @cached_property
    def distinct(self) -> float:
        """How many different points it has."""
        levels = [self.differences.space.axes[k] for k in self.axes]
        return float(np.prod([axis.high - axis.low + 1 if axis.discrete else np.inf for axis in levels]))

    @property
    def ready(self) -> bool:
        return len(self.fitted) >= min(12 * len(self.axes), self.distinct)

    def _fit(self, count: int) -> tuple[Surrogate, Floats]:
        d, used = self.differences, self.fitted[:count]
        noise = float(np.nanmedian(d.floor[:200])) / 6 if d.known[:200].any() else 0.0
        data = np.column_stack([self.points[used], self.values[used]])
        # Rounding the noise lets a slice that has no new point keep its fit.
        return _fit(data.tobytes(), len(self.axes), 2.0 ** np.floor(np.log2(noise + 1e-300)))

    @cached_property
    def fit(self) -> Surrogate:
        return self._fit(len(self.fitted))[0]

    @cached_property
    def earlier_fit(self) -> Surrogate:
        """The fit of the first half or so of the points, whose difference from the last measures its error."""
        return self._fit(_earlier(len(self.fitted)) or len(self.fitted) * 2 // 3)[0]

    @cached_property
    def scales(self) -> Floats:
        return surrogate.axis_scales(self._fit(len(self.fitted))[1])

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

    def hidden(self, pair: int, count: int) -> Floats:
        """Evenly spread values for the axes outside a pair."""
        others = np.delete(np.arange(len(self.axes)), self.pairs[pair])
        count = count if len(others) > 1 else count // 2 if len(others) else 1
        draws = np.full((count, len(self.axes)), 0.5)
        for order, axis in enumerate(others):
            draws[:, axis] = (np.argsort(np.arange(count) * np.sqrt(_PRIMES[order]) % 1) + 0.5) / count
        return self.snap(draws)

    def field(self, pair: int, step: float, fit: Surrogate, samples: int) -> Floats:
        """H as (hidden values, CELLS, CELLS); NaN where the simulator fails."""
        axes, hidden = self.pairs[pair], self.hidden(pair, samples)
        lower, upper = self.differences.space.stencils_at(self.embed(_CENTRES[:, None]), step)
        field = fit.on_grid(axes, lower[:, self.axes], upper[:, self.axes], hidden)
        if self.failed.any():
            coarse = _CENTRES[2::4]
            where = np.tile(hidden[:, None, None], (1, len(coarse), len(coarse), 1))
            where[..., axes[0]], where[..., axes[1]] = coarse[:, None], coarse
            works = self.works(where.reshape(-1, len(self.axes))).reshape(where.shape[:3])
            field[~works.repeat(4, axis=1).repeat(4, axis=2)] = np.nan
        return field


_PRIMES = (1, 2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31)


def _earlier(count: int) -> int:
    """The size of the fit that shapes one of `count` points; few sizes occur, so each is fitted once."""
    size = _FIRST_FIT
    while size * 1.5 * 1.3 <= count:
        size = int(size * 1.5)
    return size if size * 1.3 <= count else 0


@lru_cache(maxsize=128)
def _fit(data: bytes, size: int, noise: float) -> tuple[Surrogate, Floats]:
    """Keyed by the data themselves, so a fit never depends on what was asked before."""
    table = np.frombuffer(data).reshape(-1, size + 1)
    earlier = _earlier(len(table)) if size > 2 else 0
    shape = _fit(table[:earlier].tobytes(), size, noise)[1] if earlier else None
    fit = surrogate.fit(table[:, :-1], table[:, -1], noise, shape)
    return fit, fit.coupling(table[:, :-1])
