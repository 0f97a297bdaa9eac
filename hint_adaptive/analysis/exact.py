"""The answer for a deterministic output that has been run at every combination. Each mean is a finite sum."""

from functools import cached_property

import numpy as np

from hint_adaptive.analysis.character import rms
from hint_adaptive.analysis.differences import LARGE, Differences
from hint_adaptive.analysis.estimate import Estimate, Scores, Step
from hint_adaptive.study.records import OWN, Bools, Floats, Ints, Role
from hint_adaptive.study.results import CELLS
from hint_adaptive.study.spec import FINEST_STEP

_MOST_POINTS = 5000


def is_enumerated(differences: Differences) -> bool:
    rows = differences.evidence.rows.role == Role.ENUMERATED
    return bool(rows.any() and not differences.evidence.pending[rows].any() and not differences.noisy)


class Exact(Estimate):
    def __init__(self, differences: Differences) -> None:
        super().__init__(differences)
        assert self.space.lattice
        d, self._lattice = differences, self.space.lattice
        self._combination = self._lattice.locate(d.evidence.points(np.arange(len(d.values))))
        self._quads = quads = np.flatnonzero((d.quads.role == Role.ENUMERATED) & d.known)
        """Every stencil that has a value. The arrays that follow are by these."""
        self._pair, self._corners = d.quads.pair[quads], self._combination[d.quads.rows[quads]]
        self._derivative = np.where(d.clear[quads], d.derivative(quads), 0)
        weight = self._lattice.probability(self._corners).sum(axis=1) + 1e-300
        self._weight = weight / self._total(weight)[self._pair]

    def _total(self, values: Floats | Bools) -> Floats:
        return np.bincount(self._pair, values, len(self.space.pairs)).astype(float)

    @cached_property
    def table(self) -> Floats:
        """The output, with a dimension for each parameter; NaN where it is invalid or has no value."""
        table, values = np.full(self._lattice.shape, np.nan), self.differences.values
        table.flat[self._combination[np.isfinite(values)]] = values[np.isfinite(values)]
        return table

    @cached_property
    def step(self) -> Step:
        return Step(
            FINEST_STEP if self.study.step == "auto" else self.study.step, "every combination was run"
        )

    @cached_property
    def _measured(self) -> Bools:
        """By pair, whether it has any stencil. Constraints or failures may leave it none."""
        return np.isin(np.arange(len(self.space.pairs)), self._pair)

    @cached_property
    def scores(self) -> Scores:
        magnitude = self._total(self._weight * np.abs(self._derivative))
        high = np.where(self._measured, magnitude, np.inf)
        return Scores(magnitude, self._total(self._weight * self._derivative), magnitude, high)

    @cached_property
    def ceilings(self) -> Floats:
        largest = np.zeros(len(self.space.pairs))
        np.maximum.at(largest, self._pair, np.abs(self._derivative))
        return largest

    @cached_property
    def sd(self) -> float:
        pooled = rms(self._derivative * np.sqrt(self._weight * len(self._weight) / len(self.space.pairs)))
        # What may be a solver's error must not be blown up to three SD.
        return (pooled if self.confirmed.any() else float(self.ceilings.max())) or 1.0

    @cached_property
    def seen(self) -> Bools:
        return np.asarray(
            (self.ceilings > 0) | (~self._measured & np.isfinite(self.differences.values).any())
        )

    @cached_property
    def substantial(self) -> Bools:
        """By pair, whether no solver's error explains it: it is large, or the same everywhere, or absent from most
        combinations, or the output is in whole numbers."""
        d, found = self.differences, self.ceilings > 0
        if (np.nan_to_num(d.values) % 1 == 0).all():
            return found
        for pair in np.flatnonzero(found):
            quads, derivative = self._quads[self._pair == pair], self._derivative[self._pair == pair]
            size = np.abs(d.value[quads])
            even = len(quads) > 2 and np.ptp(derivative) < 0.15 * self.ceilings[pair]
            rare = size.max() > 1e4 * np.median(np.maximum(size, d.floor[quads]))
            found[pair] = size.max() > LARGE * d.character.spread or even or rare
        return found

    def _repeated(self, rows: Bools) -> Bools:
        """By combination, whether two of these rows were run at it."""
        own = rows & (self.differences.evidence.rows.source == OWN)
        return np.bincount(self._combination[own], minlength=len(self._lattice.valid)) > 1

    @cached_property
    def confirmed(self) -> Bools:
        """Randomness in one combination looks like an interaction, so a stencil must have been run twice."""
        twice = self._repeated(np.isfinite(self.differences.values))[self._corners].all(axis=1)
        return np.asarray(self.substantial & (self._total(twice & (self._derivative != 0)) > 0))

    @property
    def unproven(self) -> Ints:
        """The rows whose repeats would confirm the pairs that wait for that, the strongest first."""
        d, among = self.differences, np.zeros(len(self.differences.value), bool)
        among[self._quads] = d.clear[self._quads] & (self.substantial & ~self.confirmed)[self._pair]
        quads = d.strongest(among, np.abs(d.value))[np.argsort(-self.scores.magnitude, kind="stable")]
        return d.quads.rows[quads[quads >= 0]].ravel()

    def _means(self, pair: int) -> Floats:
        """The weight, and its products with |H| and H, at the stencil nearest to each cell."""
        own, centres = self._pair == pair, (np.arange(CELLS) + 0.5) / CELLS
        starts, places, cells = self.differences.ends(self._quads[own])[0], [], []
        for k, start in zip(self.space.pairs[pair], starts.T, strict=True):
            axis = self.space.axes[k]
            lower = np.arange(axis.low, axis.high)
            lower = lower[axis.above(lower, self.step.size) <= axis.high]
            middles = (axis.unit(lower) + axis.unit(axis.above(lower, self.step.size))) / 2
            nearest = np.searchsorted((middles[1:] + middles[:-1]) / 2, centres)
            # Where there are more levels than cells, those that no cell is nearest to join a neighbour.
            kept, cell = np.unique(nearest, return_inverse=True)
            places.append(np.searchsorted(kept, axis.numbers(start) - axis.low).clip(max=len(kept) - 1))
            cells.append(cell)
        sums, derivative = np.zeros((CELLS, CELLS, 3)), self._derivative[own]
        terms = self._weight[own] * np.array([np.ones(len(derivative)), np.abs(derivative), derivative])
        np.add.at(sums, (places[0], places[1]), terms.T)
        return sums[np.ix_(*cells)].transpose(2, 0, 1)

    def unknown(self, pair: int) -> Bools:
        return np.asarray(self._means(pair)[0] == 0)

    def _draw(self, pair: int) -> Floats:
        means = self._means(pair)
        return np.asarray(means[1:] / np.where(means[0], means[0], 1))

    def one_signed(self, pair: int) -> bool:
        return bool(self.signs[pair].sum() == 1)

    def spread_points(self, pair: int) -> tuple[Floats, Floats]:
        own = np.flatnonzero(self._pair == pair)[:_MOST_POINTS]
        return self.differences.centres(self._quads[own]), np.abs(self._derivative[own])
