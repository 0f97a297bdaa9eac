"""Slices: the subspaces in which the output is fitted, and the runs that lie in each.

If H for a pair depends on a third parameter, that one interacts with both. So the pair and its common
neighbours can be varied alone, around one anchor, and every evaluation there informs all the pairs among them.
"""

import math
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from hint_adaptive.analysis import committee, fitting
from hint_adaptive.analysis.character import sentinels
from hint_adaptive.analysis.committee import Committee
from hint_adaptive.analysis.differences import WIDE, Differences, distinct
from hint_adaptive.analysis.layers import SMALL
from hint_adaptive.analysis.runs import Runs
from hint_adaptive.analysis.subspace import Subspace
from hint_adaptive.study.records import Bools, Floats, Ints, Role
from hint_adaptive.study.space import Space

LARGEST = 64
_MOST_SLICES = 40
_BORROWED = 400
_CLOSEST = 0.002
_RUNS_PER_AXIS = 40
"""Of the budget, what each axis of each slice takes before separate slices beat one fit of the whole box."""
_FEWEST_CORES = 7
_LOST = 0.35
_ALWAYS_REFIT = 40


def _neighbourhoods(space: Space, adjacent: Bools) -> dict[tuple[int, ...], Ints]:
    """The (pairs, 2) that each subspace serves. The large ones merge, so that their pairs share every run."""
    edges = np.argwhere(np.triu(adjacent))
    members = adjacent[edges[:, 0]] & adjacent[edges[:, 1]]
    np.put_along_axis(members, edges, True, axis=1)
    for region in space.regions:  # With some of them held, most of the valid region would be out of reach.
        members[:, region.indices] = members[:, region.indices].any(axis=1, keepdims=True)
    crowded = members.sum(axis=1) > SMALL
    crowded |= not crowded.all() and len(distinct(members[~crowded])[0]) > _MOST_SLICES
    merged = members[crowded].any(axis=0)
    if 2 * merged.sum() > len(merged) <= LARGEST:
        merged[:] = True  # the runs made to find the pairs then count too
    members[~(members & ~merged).any(axis=1)] = merged
    first, group = distinct(members)
    return {
        tuple(np.flatnonzero(members[edge]).tolist()): edges[group == k]
        for k, edge in enumerate(first)
        if members[edge].sum() <= LARGEST
    }


def _spread_out(d: Differences, rows: Ints, count: int) -> Ints:
    """At most so many rows of a table, in no order of its own. Those nearest to uniform points come first."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(rows)[: 8 * count]
    if len(rows) <= count:
        return rows
    nearest = cdist(rng.random((count, d.space.size)), d.evidence.points(rows), "sqeuclidean").argmin(axis=1)
    rows = np.append(rows[nearest], rows)
    return rows[distinct(rows[:, None])[0][:count]]


class Slice(Subspace):
    """A slice's own point is a row of a core that starts at the anchor, with the slice's parameters stepped."""

    def __init__(self, differences: Differences, axes: tuple[int, ...], edges: Ints, planning: bool) -> None:
        """For `planning`, it leaves out its latest runs until they are worth a new fit."""
        super().__init__(differences.space, axes, edges)
        self.planning = planning
        self.differences = d = differences
        self.capacity = min(200 + 25 * len(axes) if d.averaged else 300 * len(axes), 1000)
        """A dense fit costs the cube of its points, so stencils and repeats take over from here."""
        rows, packed, cores = d.evidence.rows, np.packbits(self.mask), d.evidence.cores
        single = np.isin(rows.role, (Role.FILL, Role.SLICE))
        self.own = np.flatnonzero(single & (rows.mask == packed).all(axis=1))
        imported: Ints = self.own[:0]
        if self.mask.all():
            # A narrow stencil lends only one corner, so that it stays a fair check of the fit.
            others = (cores.step[rows.core] >= WIDE) | single | ~rows.mask.any(axis=1)
            others &= ~np.isin(rows.role, (Role.LINE, Role.EXPLAIN, Role.IMPORTED))
            self.own = np.union1d(self.own, np.flatnonzero(single & ~rows.mask.any(axis=1)))
            imported = _spread_out(d, np.flatnonzero(rows.role == Role.IMPORTED), self.capacity)
        else:
            others = single & ~(rows.mask & ~packed).any(axis=1)
        others[self.own] = False
        self.rows = np.append(imported, np.union1d(self.own, np.flatnonzero(others)[:_BORROWED]))
        points = d.evidence.points(self.rows)
        inside = (points == d.anchor)[:, ~self.mask].all(axis=1)
        self.rows, points = self.rows[inside], points[inside][:, self.axes]
        first, self._point = distinct(points)
        self.points: Floats = points[first]
        """Distinct, and evaluated or under way."""
        self.values = d.values[self.rows]
        self.values[sentinels(np.append(self.values, d.values[:_BORROWED]))[: len(self.rows)]] = np.nan
        self.works_at = np.bincount(self._point, np.isfinite(self.values), len(first)) > 0
        self.failed = ~self.works_at & ~d.evidence.pending[self.rows[first]]

    @cached_property
    def _used(self) -> Ints:
        """The runs that the fit takes. Near twins would only make it ill-conditioned."""
        usable = np.flatnonzero(self.works_at)[: self.capacity + _BORROWED]
        twins = KDTree(self.points[usable]).query_pairs(_CLOSEST, output_type="ndarray")
        used = np.flatnonzero(np.isin(self._point, np.delete(usable, twins[:, 1])) & np.isfinite(self.values))
        if not self.differences.noisy:
            used = used[np.unique(self._point[used], return_index=True)[1]]
        return used[: fitting.rung(len(used))] if self.planning and len(used) > _ALWAYS_REFIT else used

    @cached_property
    def unit(self) -> float:
        """That of the fit: a power of two, which a few more values seldom change."""
        return float(2.0 ** np.ceil(np.log2(np.ptp(self.values[self._used]))))

    @property
    def next_lot(self) -> int:
        """How many more runs make a new fit worth its cost."""
        count = len(self.rows) - int(self.failed.sum())
        return max(fitting.rung((fitting.rung(count + 3) + 1) * fitting.GROWTH) + 3 - count, 12)

    @cached_property
    def most(self) -> float:
        """How many different points it takes."""
        axes = [self.space.axes[k] for k in self.axes]
        return min(math.prod([a.high - a.low + 1 if a.discrete else np.inf for a in axes]), self.capacity)

    @property
    def spare(self) -> int:
        return max(int(self.most) - len(self.points), 0)

    @property
    def missing(self) -> int:
        """The points that it lacks for a first fit."""
        size = len(self.axes)
        points = min(size + 12 + min(size, 12), self.most) - self.works_at.sum()
        # The corners of one core, however many, give each parameter only two values.
        cores = np.unique(self.differences.evidence.rows.core[self.rows[np.isfinite(self.values)]])
        return int(max(points, min(_FEWEST_CORES - len(cores), self.spare), 0))

    @cached_property
    def ready(self) -> bool:
        values, point = self.values[self._used], distinct(self._point[self._used, None])[1]
        return not self.missing and bool(np.ptp(np.bincount(point, values - values[0]) / np.bincount(point)))

    @property
    def origin(self) -> float:
        """The value that the fit takes as zero."""
        return float(self.values[self._used[0]])

    @cached_property
    def runs(self) -> Runs:
        d, used = self.differences, self._used
        first, point = distinct(self._point[used, None])
        shared = bool(d.character.honours_seed)
        # Rounding the noise lets a slice that has no new run keep its fit.
        noise = max(d.usual_floor(WIDE) / 8, d.character.noise) / self.unit
        return Runs(
            self.points[self._point[used[first]]],
            point,
            (self.values[used] - self.origin) / self.unit,
            d.evidence.rows.seed[self.rows[used]] * shared,
            2.0 ** round(math.log2(noise)) if noise > 1e-6 else 0.0,
        )

    @property
    def cores(self) -> Ints:
        """Of the points of `runs`."""
        first = distinct(self._point[self._used, None])[0]
        return np.asarray(self.differences.evidence.rows.core[self.rows[self._used[first]]])

    @cached_property
    def fit(self) -> Committee:
        return committee.fit(self.runs, self.planning)

    @cached_property
    def lost(self) -> bool:
        """Whether its fit mispredicts most left-out points, in too many axes for more points to mend that."""
        size = len(self.axes)
        if self.differences.blurred or size <= 3 or len(self._used) < 10 * size or not self.ready:
            return False
        process = self.fit.process
        gain = np.abs(self.fit.misfit).sum() / np.abs(process.left_out).sum()
        return bool(gain * np.median(np.abs(process.misfit)) > _LOST * process.warp(process.values).std())

    def works(self, points: Floats) -> Bools:
        """Whether a point is valid, and the nearest evaluated one gave a value."""
        works, done = self.valid(self.snap(points) if self.regions else points), self.failed | self.works_at
        if self.failed.any():
            works[works] = self.works_at[done][KDTree(self.points[done]).query(points[works])[1]]
        return works

    @property
    def has_gaps(self) -> bool:
        return bool(self.failed.any() or self.regions)

    def derivatives(self, base: Floats, far: Floats) -> Floats:
        """The fit's H in its own unit, as (cores, pairs); 0 where a core does not step both, or is not valid."""
        area = (far - base)[:, self.places].prod(axis=2) * self.holds(base, far)
        return self.fit.stencils(base, far)[2][:, self.columns] / np.where(area, area, np.inf)


def whole(differences: Differences, *, planning: bool) -> Slice:
    """The slice that holds every parameter."""
    return Slice(differences, tuple(range(differences.space.size)), differences.space.pairs, planning)


def serving(d: Differences, adjacent: Bools, *, planning: bool) -> list[Slice]:
    """The slices for these pairs, or the whole box if they fill most of it and the budget cannot feed them all."""
    served, size = _neighbourhoods(d.space, adjacent), d.space.size
    parts = [Slice(d, axes, edges, planning) for axes, edges in served.items()]
    axes = [axis for each in served for axis in each]
    if not parts or size > LARGEST or all(part.mask.all() for part in parts):
        return parts
    budget, rows = d.evidence.study.limit / d.evidence.study.copies, d.evidence.rows
    # A large first batch fills the whole box, and separate slices could use none of that.
    filled = ((rows.role == Role.FILL) & ~rows.mask.any(axis=1))[: int(budget / 2)].sum()
    starved = budget < d.evidence.imported or (
        2 * len(set(axes)) > size and budget < _RUNS_PER_AXIS * len(axes) + 2 * filled
    )
    # A report keeps to the runs that there are, whatever has become of the budget.
    if starved or not (planning or any(part.ready for part in parts)):
        merged = Slice(d, tuple(range(size)), np.argwhere(np.triu(adjacent)), planning)
        if planning or len(merged.own) + d.evidence.imported > sum(
            len(p.own) for p in parts if not p.mask.all()
        ):
            return [merged]
    return parts
