"""The mixed differences of one output, and which of them rise above its noise."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hint_adaptive.analysis.character import EVEN_ROLES, characterise, rms
from hint_adaptive.readouts.rounding import Rounding
from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.records import Bools, Floats, Ints, Role

SIGNS = np.array([1.0, -1.0, -1.0, 1.0])
_ROUND_OFF = 32 * np.finfo(float).eps
_ROUGHNESS_MARGIN = 12
_NOISE_MARGIN = 4.0
_PATIENCE = 24
WIDE = 0.5
"""The nominal step of a core whose corners are about half of each range apart."""
LARGE = 0.02
"""As a share of the output's spread, a difference that matters."""


def groups(*keys: Ints) -> tuple[Ints, Ints]:
    """The first member of each group of equal keys, and each element's group."""
    combined = np.ravel_multi_index(keys, [int(key.max(initial=0)) + 1 for key in keys])
    _, first, group = np.unique(combined, return_index=True, return_inverse=True)
    return first, group


def distinct(table: NDArray[Any]) -> tuple[Ints, Ints]:
    """The first of each group of equal rows, in order, and each row's group."""
    rows = np.ascontiguousarray(table).view(f"V{table.itemsize * table.shape[1]}").ravel()
    _, first, group = np.unique(rows, return_index=True, return_inverse=True)
    return np.sort(first), np.argsort(np.argsort(first))[group]


def awaited(evidence: Evidence) -> Bools:
    """By row: it is pending, and not so far behind later runs that it may never come."""
    pending = evidence.pending
    later = (~pending)[::-1].cumsum()[::-1]
    return np.asarray(pending & (later <= 2 * pending.sum() + _PATIENCE))


class Differences:
    def __init__(self, evidence: Evidence, name: str) -> None:
        self.evidence = evidence
        self.space = evidence.space
        self.quads = evidence.quads
        self.output = evidence.outputs.get(name)
        self.values = evidence.by_row(
            self.output.values if self.output else np.full(len(evidence.finished), np.nan)
        )
        """By row. Runs made for an explanation are left out, so that explaining moves no score."""
        self.values[evidence.rows.role == Role.EXPLAIN] = np.nan
        self.character = characterise(evidence, self.values)
        self.noisy = bool(self.character.stochastic)
        corners = self.values[self.quads.rows]
        self.value: Floats = (corners[:, 3] - corners[:, 2]) - (corners[:, 1] - corners[:, 0])
        """By quad, as all that follows; NaN when a corner is pending or has failed."""
        self.known: Bools = np.isfinite(self.value)
        self.core: Ints = evidence.rows.core[self.quads.rows[:, 0]]
        self.step: Floats = evidence.cores.step[self.core]

    @cached_property
    def pending(self) -> Bools:
        return np.asarray(awaited(self.evidence)[self.quads.rows].any(axis=1))

    @cached_property
    def anchor(self) -> Floats:
        """Where slices hold the parameters outside them: the pilot's central point, or else the first with a value."""
        works = np.isfinite(self.values)
        hopeful = works | self.evidence.pending
        central = np.flatnonzero(self.evidence.rows.role == Role.PILOT)[:1]
        return np.asarray(
            self.evidence.points(central if hopeful[central].any() else np.array([works.argmax()]))[0]
        )

    @cached_property
    def _rounding(self) -> tuple[Floats, Floats]:
        """By row, what round-off and what quantisation can add to a difference."""
        size = np.abs(self.values)
        usual = size[self._even & (size > 0)]
        # A value near zero may be what is left of large terms, and carry their round-off.
        error = _ROUND_OFF * np.maximum(size, 4 * np.quantile(usual, 0.25) if len(usual) else 0.0)
        if self.output and self.output.error is not None:
            error += 4 * self.evidence.by_row(self.output.error)
        return error, 2.01 * Rounding.of(self.values).gaps(self.values[:, None])[:, 0]

    @cached_property
    def _even(self) -> Bools:
        """By row, the first few thousand that have a value and were placed without regard to it."""
        even = np.isin(self.evidence.rows.role, EVEN_ROLES) & np.isfinite(self.values)
        return np.asarray(even & (even.cumsum() < 2000))

    @cached_property
    def precision(self) -> Floats:
        """The largest difference that round-off and quantisation alone can make."""
        error, gaps = self._rounding
        floor, finite = (error + gaps)[self.quads.rows].max(axis=1), self.values[np.isfinite(self.values)]
        if self.space.discrete.any() and gaps.any():
            # Whole outputs of whole parameters are exact, however coarse they look.
            _, first, second = self.evidence.sides(np.arange(len(floor)))
            exact = ~((first | second) & ~self.space.discrete).any(axis=1)
            coarsest = 0 if (finite == np.rint(finite)).all() else 0.01 * self.character.spread
            floor[exact] = np.minimum(floor[exact], np.maximum(coarsest, np.nanmax(error)))
        return np.asarray(floor)

    @cached_property
    def floor(self) -> Floats:
        """What one difference must exceed to be taken up."""
        steps, which = np.unique(self.step, return_inverse=True)
        return np.asarray(np.maximum(self.precision, np.array([self._margin(step) for step in steps])[which]))

    def _margin(self, step: float) -> float:
        return _NOISE_MARGIN * self.noise(step) if self.noisy else _ROUGHNESS_MARGIN * self.character.noise

    def usual_floor(self, step: float) -> float:
        return max(self._margin(step), self._usual_precision)

    @cached_property
    def _usual_precision(self) -> float:
        error, gaps = self._rounding
        exact = self.space.discrete.all()
        return float(np.quantile((error + gaps * (not exact))[self._even], 0.25)) if self._even.any() else 0.0

    @property
    def blurred(self) -> bool:
        """Whether noise could hide a difference that matters from a single test."""
        return self.usual_floor(WIDE) > LARGE * self.character.spread > 0

    @property
    def averaged(self) -> bool:
        """Whether it is blurred by randomness, which repeats can average away."""
        return self.noisy and self.blurred

    @property
    def seeds_cancel_noise(self) -> bool:
        """Whether a shared seed at least halves the noise of a wide difference."""
        return bool(self.character.honours_seed) and self.noise(WIDE) < self.character.scatter

    @cached_property
    def clear(self) -> Bools:
        return np.asarray(np.abs(self.value) > self.floor)

    @cached_property
    def repeats(self) -> tuple[Ints, Ints, Floats]:
        """By quad: a number that its reruns with other seeds share, how many of them are known, and their mean."""
        if not self.noisy:
            return np.arange(len(self.value)), self.known.astype(int), self.value
        corners = self.evidence.rows.mask[self.quads.rows[:, :3]].reshape(len(self.value), -1)
        group = groups(self.core, distinct(corners)[1])[1]
        count = np.bincount(group, self.known).astype(int)[group]
        total = np.bincount(group, np.where(self.known, self.value, 0))[group]
        return group, count, total / np.maximum(count, 1)

    def noise(self, step: float) -> float:
        """The standard deviation of one difference of a stochastic output."""
        _, count, mean = self.repeats
        repeated = self.known & (count > 1)
        # A shared seed cancels more of the noise at a smaller step; without one, every step has the same.
        for alike in (self.step == step, True) if self.character.honours_seed else (True,):
            if (used := repeated & alike).sum() >= (8 if self.character.honours_seed else 16):
                return rms((self.value - mean)[used] / np.sqrt(1 - 1 / count[used]))
        return 2 * self.character.scatter

    def ends(self, quads: Ints) -> tuple[Floats, Floats]:
        """The values of a stencil's two parameters, (quads, 2), at its first row and at its last."""
        axes, core = self.space.pairs[self.quads.pair[quads]], self.core[quads, None]
        stepped = self.evidence.rows.mask[self.quads.rows[quads, :1], axes // 8] >> (7 - axes % 8) & 1
        base, far = self.evidence.cores.base[core, axes], self.evidence.cores.far[core, axes]
        return np.where(stepped, far, base), np.where(stepped, base, far)

    def area(self, quads: Ints) -> Floats:
        """What divides a stencil's difference to give the mixed derivative. It has a sign."""
        start, end = self.ends(quads)
        return np.asarray((end - start).prod(axis=1))

    def derivative(self, quads: Ints) -> Floats:
        return np.asarray(self.value[quads] / self.area(quads))

    def centres(self, quads: Ints) -> Floats:
        rows = self.quads.rows[quads]
        return (self.evidence.points(rows[:, 0]) + self.evidence.points(rows[:, 3])) / 2

    @cached_property
    def screening(self) -> Bools:
        """The first tests, which take in every pair once, and their halves."""
        return np.isin(self.core, self.core[self.quads.role == Role.SCREEN])

    @cached_property
    def _by_pair(self) -> tuple[Ints, Ints]:
        order = np.argsort(self.quads.pair, kind="stable")
        return order, np.searchsorted(self.quads.pair[order], np.arange(len(self.space.pairs) + 1))

    def stencils(self, pair: int) -> Ints:
        """All of a pair's quads, oldest first."""
        order, starts = self._by_pair
        return order[starts[pair] : starts[pair + 1]]

    def strongest(self, among: Bools, size: Floats) -> Ints:
        """For each pair, its stencil of the largest size among those given; -1 where it has none."""
        quads = np.flatnonzero(among & (self.quads.pair >= 0))
        pair, count = self.quads.pair[quads], len(self.space.pairs)
        largest = np.full(count, -np.inf)
        np.maximum.at(largest, pair, size[quads])
        best = np.full(count, -1)
        winners = quads[size[quads] == largest[pair]][::-1]
        best[self.quads.pair[winners]] = winners
        return best
