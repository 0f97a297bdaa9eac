"""What a slice's fit predicts at one step: means over the box, and their uncertainty."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.spatial import KDTree

from hint_adaptive.analysis import fitted_maps
from hint_adaptive.analysis.differences import WIDE
from hint_adaptive.analysis.slices import Slice
from hint_adaptive.analysis.subspace import sobol
from hint_adaptive.analysis.surrogate import EXACT
from hint_adaptive.study.records import Floats, Ints
from hint_adaptive.study.results import CELLS

T = TypeVar("T")
_WORK = (3e6, 4e7)
"""Terms times axes times cores that a mean may cost, in planning and in a report."""
_SUMMED = 0.04
"""The error of a sum, as if its cores were random, that asks for four times as many."""
_PROBES = (32, 400)
_BOXES = 128
_MOVES = 4
_NARROWEST = 0.03


def _around(centres: Floats, reach: Floats | float) -> Floats:
    return np.array([centres - reach, centres + reach]).clip(0, 1)


class Quadrature(NamedTuple):
    """Cores whose weighted mean is that over the part of the box where the simulator works."""

    base: Floats
    far: Floats
    weight: Floats
    derivative: Floats
    """(cores, pairs)"""


class Probes(NamedTuple):
    """Stencils at which the fit's uncertainty is known. Each pair's weights add to 1."""

    which: Ints
    weight: Floats
    derivative: Floats
    doubt: Floats


class Fitted:
    """All in the slice's unit, and by the slice's pairs."""

    def __init__(self, part: Slice, step: float) -> None:
        self.slice, self.step, self.fit = part, step, part.fit
        self._key = (step, part.planning, part.axes.tobytes(), part.pairs.tobytes(), int(part.failed.sum()))

    def _kept(self, name: Hashable, make: Callable[[], T]) -> T:
        if (key := (name, *self._key)) not in self.fit.kept:
            if len(self.fit.kept) > 30:
                self.fit.kept.clear()
            self.fit.kept[key] = make()
        found: T = self.fit.kept[key]
        return found

    def on_lattice(self, draws: Floats, rng: np.random.Generator | None = None) -> tuple[Floats, Floats]:
        """Stencils whose ends are on a lattice. With `rng`, that shifts at random."""
        # With one place to a step, the stencil at a kink would always straddle it in the same way.
        cells = max(round(CELLS * (1 - self.step)), 1) * (1 if self.slice.planning else 2)
        placed = (
            np.minimum(draws * cells // 1, cells - 1) + (rng.random(draws.shape[1]) if rng else 0.5)
        ) / cells
        discrete = self.slice.space.discrete[self.slice.axes]
        ends = self.slice.stencils(np.where(discrete, draws, placed), self.step)
        return np.where(discrete, ends[0], ends[0].round(12)), np.where(discrete, ends[1], ends[1].round(12))

    def _boxes(self) -> Floats:
        """Around points at which the fit finds H large or itself wrong."""
        used = slice(None, None, 1 + len(self.fit.points) // 200)
        points, misfit = self.fit.points[used], np.abs(self.fit.misfit[used]) + 1e-300
        size = np.abs(self.slice.derivatives(*self.on_lattice(points))).sum(axis=1) + 1e-300
        chance = np.cumsum(size / size.sum() + misfit / misfit.sum() / 2)
        chosen = points[np.searchsorted(chance, (np.arange(_BOXES) + 0.5) / _BOXES * chance[-1])]
        reach = KDTree(self.fit.points).query(chosen, [min(4, len(points))], p=np.inf)[0]
        # A heavy tail may lie within a small part of the gap between points.
        reach = reach * 0.5 ** (np.arange(_BOXES) % 3)[:, None] + self.step
        boxes, rng = _around(chosen, reach), np.random.default_rng(0)
        # While a few cores make up the mean, half of the boxes move there (Cappé and others, 2004).
        for _ in range(0 if self.slice.planning else _MOVES):
            base, far, weight, derivative = self._draw(4 * _BOXES, rng, boxes)
            share = weight * np.abs(derivative).sum(axis=1) + 1e-300
            if (hits := share.sum() ** 2 / (share @ share + 1e-300)) > _BOXES:
                break
            centres, chance = (base + far) / 2, share ** min(0.5 + hits / _BOXES, 1)
            chosen = centres[rng.choice(len(share), _BOXES // 2, p=chance / chance.sum())]
            reach = chosen.std(axis=0) * 2.0 ** rng.uniform(-1, 1.5, (len(chosen), 1)) + self.step
            boxes[:, rng.permutation(_BOXES)[: len(chosen)]] = _around(chosen, reach)
        # A break holds much of H in a slab one step thick, and where two cross, in far less.
        kernel = self.fit.process.kernel
        if len(broken := kernel.broken):
            held = np.zeros((_BOXES // 2, len(kernel.breaks)), bool)
            for choice in broken[rng.integers(len(broken), size=(2, len(held)))]:
                held[np.arange(len(held)), choice] = True
            held[: len(held) // 2] = np.eye(len(kernel.breaks))[np.resize(broken, len(held) // 2)]
            boxes[:, ::2] = np.where(held, _around(kernel.breaks, self.step)[:, None], [[[0]], [[1]]])
        return boxes

    def draw(self, count: int, rng: np.random.Generator, *, shifted: bool = False) -> Quadrature:
        """Half as the study's own and half in the boxes, so that a narrow feature is met often."""
        return self._draw(count, rng, self._kept("boxes", self._boxes), shifted)

    def _draw(self, count: int, rng: np.random.Generator, boxes: Floats, shifted: bool = False) -> Quadrature:
        part, (low, high) = self.slice, boxes
        draws = sobol(len(part.axes), 2 * count, rng)
        # Each box takes a run of Sobol points, which is evenly spread by itself.
        box = rng.permutation(_BOXES)[np.arange(count) * _BOXES // count]
        draws[:count] = part.distributed(draws[:count], rng)
        draws[count:] = low[box] + draws[count:] * (high - low)[box]
        inside = np.ones((2 * count, _BOXES), bool)
        for column, least, most in zip(draws.T, low.T, high.T, strict=True):
            inside &= (least <= column[:, None]) & (column[:, None] <= most)
        density = part.density(draws)
        weight = (density * part.works(draws) + 1e-12) / (
            density + 1e-12 + inside @ (1 / (high - low).prod(axis=1)) / _BOXES
        )
        (lower, upper), turned = (
            self.on_lattice(draws, rng if shifted else None),
            rng.random(draws.shape) < 0.5,
        )
        base, far = np.where(turned, upper, lower), np.where(turned, lower, upper)
        weight /= weight.sum()
        # A pair's mean is over the cores at which its own stencil is valid.
        share = (weight[:, None] * part.holds(base, far)).sum(axis=0)
        return Quadrature(base, far, weight, part.derivatives(base, far) / np.where(share, share, 1))

    def misfit_at(self, points: Floats) -> Floats:
        """The left-out errors of the nearest runs, over the gap between them."""
        count = min(len(self.slice.axes) + 1, len(self.fit.points))
        gaps, nearest = KDTree(self.fit.points).query(points, list(range(1, count + 1)))
        return np.asarray(np.abs(self.fit.misfit)[nearest].mean(axis=1) / (np.mean(gaps, axis=1) + self.step))

    @cached_property
    def quadrature(self) -> Quadrature:
        return self._kept("quadrature", self._quadrature)

    def _quadrature(self) -> Quadrature:
        part, fit, rng = self.slice, self.fit, np.random.default_rng(len(self.fit.points))
        cost = (len(fit.points) + len(fit.process.centres) + len(part.pairs)) * len(part.axes)
        count = 2 ** int(np.clip(np.log2(_WORK[not part.planning] / cost / 2), 7, 12 - 4 * part.planning))
        found = self.draw(count, rng)
        if part.planning:
            return found
        # Under a heavy tail, the sum can err by more than a good fit does.
        sizes = np.abs(found.derivative)
        error = np.sqrt(found.weight**2 @ (sizes - found.weight @ sizes) ** 2).sum()
        own = max(_SUMMED, 10 * np.abs(fit.misfit).mean() / fit.process.values.std())
        return self.draw(4 * count, rng) if error > own * (found.weight @ sizes).sum() else found

    @cached_property
    def probes(self) -> Probes:
        return self._kept("probes", self._probe)

    def _probe(self) -> Probes:
        """Every pair has a few, and the strong ones more."""
        (base, far, weight, derivative), rng = self.quadrature, np.random.default_rng(0)
        size, count = weight @ np.abs(derivative) + 1e-300, _PROBES[not self.slice.planning]
        which = np.arange(len(size)).repeat(
            np.ceil(count / 2 * (1 / len(size) + size / size.sum())).astype(int)
        )
        core = rng.choice(np.flatnonzero(weight > 1e-10 * weight.max()), len(which))
        # The variance of a narrower difference would be lost in round-off.
        moves = (far - base)[core] * np.maximum(_NARROWEST / np.abs(far - base)[core], 1)
        corners = self.slice.corners(base[core], base[core] + moves, which)
        area = self.slice.areas(moves, which)
        share = weight[core] / np.bincount(which, weight[core])[which]
        return Probes(which, share, derivative[core, which], self.fit.doubts(corners) / area)

    def at_cores(self, cores: Ints) -> Floats:
        """H at real cores, (cores, pairs)."""
        known, axes = self.slice.differences.evidence.cores, self.slice.axes
        base, far = known.base[cores][:, axes], known.far[cores][:, axes]
        key = hash(base.tobytes() + far.tobytes())
        return self._kept(key, lambda: self.slice.derivatives(base, far))

    @cached_property
    def wide(self) -> tuple[Floats, Floats, Floats, Floats]:
        """By pair, the ends of the wide core with the largest predicted difference, its size and its doubt."""
        return self._kept("wide", self._widest)

    def _widest(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Cores between two evaluated points, since the fit is surest there."""
        part, rng, points = self.slice, np.random.default_rng(0), self.fit.points
        count, every = 128, np.arange(len(part.pairs))
        base, far = points[rng.integers(len(points), size=(2, count))]
        base[:20] = points[np.argsort(-np.abs(self.fit.process.dual))[np.arange(20) % len(points)]]
        if part.differences.averaged:  # A wider difference takes fewer repeats.
            ends = rng.integers(2, size=(count // 4, len(part.axes)))
            base[-len(ends) :], far[-len(ends) :] = ends, 1 - ends
        size = np.abs(self.fit.stencils(base, far)[2][:, part.columns])
        size *= np.abs(far - base)[:, part.places].min(axis=2) > 0.1
        if part.has_gaps:
            for core, which in zip(np.argsort(-size, axis=0)[:20], [every] * 20, strict=True):
                corners = part.corners(base[core], far[core], which).reshape(-1, len(part.axes))
                size[core, which] *= part.works(corners).reshape(-1, 4).all(axis=1)
        best = size.argmax(axis=0)
        doubt = self.fit.doubts(part.corners(base[best], far[best], every))
        # Learnt variances are too sure, and no design knows a difference better than a factorial one.
        least = 2 * part.differences.noise(WIDE) / part.unit / np.sqrt(len(part.rows))
        return base[best], far[best], size[best, every], np.hypot(doubt, max(least, EXACT))

    def maps(self, which: int) -> Floats:
        return self._kept(("maps", which), lambda: fitted_maps.draw(self.slice, self.step, which))
