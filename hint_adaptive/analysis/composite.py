"""An output in which few pairs interact, over the whole box: its slices' fits, plus a curve for each other axis.

Around one anchor, a function is a sum of terms that each vanish where any of their axes is at the anchor
(the cut-HDMR of Rabitz and Aliş, 1999). The axes of a term all interact with each other, so some slice holds it.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from hint_adaptive.analysis.additive import Additive
from hint_adaptive.analysis.differences import distinct
from hint_adaptive.analysis.emulator import Emulator
from hint_adaptive.study.records import Bools, Floats, Ints

_RUNS_PER_AXIS = 60
_MOST_RUNS = 1000


def _new_terms(axes: Ints, earlier: list[Ints]) -> list[tuple[int, Bools]]:
    """By inclusion and exclusion, the cuts of a slice whose weighted sum is the terms that no earlier one holds."""
    cuts = Counter({frozenset(axes.tolist()): 1})
    for other in earlier:
        for cut, weight in list(cuts.items()):
            cuts[cut.intersection(other.tolist())] -= weight
    return [(weight, np.isin(axes, list(cut))) for cut, weight in cuts.items() if weight and cut]


class Composite:
    """As an `Emulator`, but its `stencils` give only the mixed differences of its `pairs`."""

    def __init__(
        self, parts: list[Emulator], anchor: Floats, points: Floats, values: Floats, cores: Ints
    ) -> None:
        """`points`, `values` and `cores` are of runs that no slice has fitted, the most useful first."""
        self.parts, self._anchor = sorted(parts, key=lambda part: -len(part.slice.axes)), anchor
        held = [part.slice.axes for part in self.parts]
        self._cuts = [_new_terms(axes, held[:k]) for k, axes in enumerate(held)]
        together = np.zeros((len(anchor), len(anchor)), bool)
        for axes in held:
            together[np.ix_(axes, axes)] = True
        self.pairs: Ints = np.argwhere(np.triu(together, 1))
        self._column = np.zeros(together.shape, int)
        self._column[*self.pairs.T] = np.arange(len(self.pairs))
        self._free = np.flatnonzero(~together.diagonal())
        used = distinct(points)[0][: min(_RUNS_PER_AXIS * (len(self._free) + 3), _MOST_RUNS)]
        self._points, self._values, self._cores = points[used], values[used], cores[used]
        self.ready = len(used) >= len(self._free) + 12 and bool(np.ptp(self._values))
        self._unit = float(np.ptp(self._values)) if self.ready else 0.0
        self.cost = sum(
            part.slice.fit.points.size * len(cuts) for part, cuts in zip(self.parts, self._cuts, strict=True)
        ) + 30 * len(anchor)
        """Of one point, in terms times axes."""

    def _terms(self, *points: Floats) -> Iterator[tuple[Emulator, int, list[Floats]]]:
        for part, cuts in zip(self.parts, self._cuts, strict=True):
            axes = part.slice.axes
            for weight, cut in cuts:
                yield part, weight, [np.where(cut, each[:, axes], self._anchor[axes]) for each in points]

    def _sliced(self, points: Floats) -> Floats:
        terms = (weight * (part.mean(at) - self._values[0]) for part, weight, (at,) in self._terms(points))
        return sum(terms, np.zeros(len(points)))

    @cached_property
    def _rest(self) -> Additive:
        left = self._values - self._values[0] - self._sliced(self._points)
        return Additive(self._points[:, self._free], left / self._unit, self._cores)

    def _curves(self, points: Floats) -> Floats:
        return self._unit * self._rest.curves(points[:, self._free])

    def mean(self, points: Floats) -> Floats:
        rest = self._unit * self._rest.level + self._curves(points).sum(axis=1)
        return np.asarray(self._values[0] + rest + self._sliced(points))

    def stencils(self, base: Floats, far: Floats) -> tuple[Floats, Floats, Floats]:
        curves = self._curves(base)
        none = self._unit * self._rest.level + curves.sum(axis=1)
        singles, mixed = np.zeros(base.shape), np.zeros((len(base), len(self.pairs)))
        singles[:, self._free] = self._curves(far) - curves
        for part, weight, ends in self._terms(base, far):
            axes, own = part.slice.axes, part.stencils(*ends)
            none += weight * (own[0] - self._values[0])
            singles[:, axes] += weight * own[1]
            mixed[:, self._column[*axes[np.array(np.triu_indices(len(axes), 1))]]] += weight * own[2]
        return self._values[0] + none, singles, mixed

    def draws(self, points: Floats, count: int, rng: np.random.Generator) -> Floats:
        """The slices' errors are taken as independent, and each is counted in full."""
        found = self.mean(points) + self._unit * self._rest.departures(points[:, self._free], count, rng)
        for part in self.parts:
            first, place = distinct(own := points[:, part.slice.axes])
            draws = part.draws(own[first], count, rng)
            found += (draws - draws.mean(axis=0))[:, place]
        return np.asarray(found)

    @property
    def left_out(self) -> tuple[Floats, Floats, Floats]:
        """No slice has seen these runs, so the residuals hold the slices' errors too."""
        return self._points, self._values, self._values - self._unit * self._rest.misfit
