"""A study's recorded evaluations, in the shapes that the methods take."""

from typing import NamedTuple

import numpy as np

from hint_adaptive.analysis.differences import SIGNS as SIGNS
from hint_adaptive.explanations.estimates import Estimates
from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.records import OWN, Bools, Floats, Ints

Box = tuple[Floats, Floats]
SURE = 2
"""A value this many errors from zero shows something."""

_MOST_ROWS = 3000
_MOST_STENCILS = 1000
_WIDE_STEP = 0.2
"""Below this, a core's rows are near-duplicates."""
_ANCHORED_CORES = 8


class LeftOut(Exception):
    """A part of an explanation cannot be given, for the reason in the message."""


class Sample(NamedTuple):
    points: Floats
    values: Floats
    core: Ints
    seed: Ints

    def take(self, which: Ints | Bools) -> "Sample":
        return Sample(self.points[which], self.values[which], self.core[which], self.seed[which])

    def joined(self, points: Floats, values: Floats) -> "Sample":
        """With the new points that gave a value, each a core of its own."""
        core = self.core.max(initial=0) + 1 + np.arange(len(values))
        both = Sample._make(
            np.concatenate(each) for each in zip(self, (points, values, core, core), strict=True)
        )
        return both.take(np.isfinite(both.values))

    @property
    def cores(self) -> int:
        return len(np.unique(self.core))


class Stencils(NamedTuple):
    lower: Floats
    upper: Floats
    outputs: Floats
    """(stencils, 4): with neither of the pair raised, the first, the second, both."""

    def take(self, which: Ints | Bools) -> "Stencils":
        return Stencils(self.lower[which], self.upper[which], self.outputs[which])

    @property
    def centres(self) -> Floats:
        return (self.lower + self.upper) / 2

    @property
    def area(self) -> Floats:
        return np.asarray(np.where(self.upper != self.lower, self.upper - self.lower, 1).prod(axis=1))

    @property
    def derivative(self) -> Floats:
        return np.asarray(self.outputs @ SIGNS / self.area)


def row_values(evidence: Evidence, output: str) -> Floats:
    found = evidence.outputs.get(output)
    return evidence.by_row(found.values if found else np.full(len(evidence.finished), np.nan))


def sample(evidence: Evidence, values: Floats, box: Box, noisy: bool) -> Sample:
    """Up to a few thousand rows inside a box, from as many cores as possible."""
    cores, (low, high) = evidence.cores, box
    near = np.ones(len(cores.step), bool)
    for k in np.flatnonzero((low > 0) | (high < 1)):
        ends = cores.base[:, k], cores.far[:, k]
        near &= (np.maximum(*ends) >= low[k]) & (np.minimum(*ends) <= high[k])
    rng = np.random.default_rng(0)
    # A row that stands for an earlier run would put that run on both sides of a held-out test.
    made = evidence.rows.source == OWN
    rows = rng.permutation(np.flatnonzero(near[evidence.rows.core] & made & np.isfinite(values)))
    rows = rows[np.argsort(evidence.rows.core[rows], kind="stable")]
    core = evidence.rows.core[rows]
    place = np.arange(len(rows)) - np.searchsorted(core, core)
    # Without noise to average, a second row from nearly the same place adds nothing.
    few, many = (8, 256) if noisy else (1, 4)
    kept = place < np.where(cores.step[core] < _WIDE_STEP, few, many)
    # Every core gives its first four rows before any gives more.
    turn = (place // 4 + rng.random(len(near))[core])[kept]
    rows = rows[kept][np.argsort(turn)[: 4 * _MOST_ROWS]]
    points = evidence.points(rows)
    inside = np.flatnonzero(((points >= low - 1e-9) & (points <= high + 1e-9)).all(axis=1))[:_MOST_ROWS]
    rows = rows[inside]
    return Sample(points[inside], values[rows], evidence.rows.core[rows], evidence.rows.seed[rows])


def anchored(data: Sample, discrete: Bools) -> Bools:
    """(rows, parameters): where a continuous parameter has a value that many cores share, as in a slice."""
    distinct = data.points[np.unique(data.core, return_index=True)[1]]
    pinned = np.zeros(data.points.shape, bool)
    for k in np.flatnonzero(~discrete) if len(distinct) else ():
        levels, counts = np.unique(distinct[:, k], return_counts=True)
        counts[(levels == 0) | (levels == 1)] = 0
        if counts.max() >= _ANCHORED_CORES:
            pinned[:, k] = data.points[:, k] == levels[counts.argmax()]
    return pinned


def spread(data: Sample, discrete: Bools) -> Bools:
    """The rows that lie in no slice."""
    return np.asarray(~anchored(data, discrete).any(axis=1))


def upright(evidence: Evidence, pair: int, rows: Ints, outputs: Floats) -> Stencils:
    """Stencils from their (n, 4) rows and outputs, turned so that both steps go upward."""
    start, end = evidence.points(rows[:, 0]), evidence.points(rows[:, 3])
    order = np.arange(4) ^ ((start > end)[:, evidence.space.pairs[pair]] @ [1, 2])[:, None]
    return Stencils(
        np.minimum(start, end), np.maximum(start, end), np.take_along_axis(outputs, order, axis=1)
    )


def luck(draws: Ints | int) -> Floats:
    """What widens the standard error of the best of so many draws: their expected maximum is at most this."""
    return np.asarray(np.sqrt(np.maximum(2 * np.log(draws), 1)))


def strongest_stencils(
    evidence: Evidence, estimates: Estimates, values: Floats, pair: int, box: Box
) -> tuple[Stencils, Floats, float]:
    """A pair's stencils that touch a box, best first, with their errors and their step.

    The step is the study's if a difference there exceeds the floor; under noise, that of the surest stencil.
    Repeats are averaged.
    """
    rows, axes = evidence.quads.rows[evidence.quads.pair == pair], evidence.space.pairs[pair]
    rows = rows[np.isfinite(values[rows]).all(axis=1)]
    core = evidence.rows.core[rows[:, :1]]
    ends = evidence.cores.base[core, axes], evidence.cores.far[core, axes]
    touching = ((np.maximum(*ends) >= box[0][axes]) & (np.minimum(*ends) <= box[1][axes])).all(axis=1)
    rows, core, area = rows[touching], core[touching, 0], np.abs(ends[1] - ends[0]).prod(axis=1)[touching]
    size, steps, step = np.abs(values[rows] @ SIGNS), evidence.cores.step[core], estimates.step
    shown = size > estimates.floor
    if shown.any() and step not in steps[shown]:
        step = float(steps[size.argmax()])
    rows, core, area, steps = (each[(steps == step) | estimates.noisy] for each in (rows, core, area, steps))
    corner = np.column_stack([core, evidence.rows.mask[rows[:, 0]]])
    keys = np.ascontiguousarray(corner).view(f"V{corner.itemsize * corner.shape[1]}")[:, 0]
    _, first, group, count = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    outputs = np.column_stack([np.bincount(group, y) / count for y in values[rows].T])
    steps, (levels, level) = steps[first], np.unique(steps[first], return_inverse=True)
    error = np.array([estimates.noise(each) for each in levels])[level] / np.sqrt(count) / area[first]
    # To come first, a stencil has to beat all that are at least as precise.
    error *= luck(np.searchsorted(np.sort(error), error * (1 + 1e-6), side="right"))
    best = np.argsort(SURE * error - np.abs(outputs @ SIGNS) / area[first], kind="stable")
    step = float(steps[best[0]]) if len(best) else step
    best = best[steps[best] == step][:_MOST_STENCILS]
    return upright(evidence, pair, rows[first[best]], outputs[best]), error[best], step
