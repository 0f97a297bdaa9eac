"""The mixed differences of one output, and which of them rise above its noise."""

from functools import cached_property

import numpy as np

from hint_adaptive.analysis.character import characterise
from hint_adaptive.readouts.rounding import Rounding
from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.records import Bools, Floats, Ints, Role

SIGNS = np.array([1.0, -1.0, -1.0, 1.0])
_ROUND_OFF = 32 * np.finfo(float).eps
_ROUGHNESS_MARGIN = 12
_NOISE_MARGIN = 4.0


def groups(*keys: Ints) -> tuple[Ints, Ints]:
    """The first member of each group of equal keys, and each element's group."""
    combined = np.ravel_multi_index(keys, [int(key.max(initial=0)) + 1 for key in keys])
    _, first, group = np.unique(combined, return_index=True, return_inverse=True)
    return first, group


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
        return np.asarray(self.evidence.pending[self.quads.rows].any(axis=1))

    @cached_property
    def anchor(self) -> Floats:
        """Where slices hold the parameters outside them: the pilot's central point, or else the first with a value."""
        works = np.isfinite(self.values)
        central = np.flatnonzero(self.evidence.rows.role == Role.PILOT)[:1]
        return np.asarray(
            self.evidence.points(central if works[central].any() else np.array([works.argmax()]))[0]
        )

    @cached_property
    def precision(self) -> Floats:
        """The largest difference that round-off and quantisation alone can make."""
        size = np.abs(self.values)
        finite = size[size > 0]
        # A value near zero may be what is left of large terms, and carry their round-off.
        typical = 4 * np.quantile(finite[:: max(1, len(finite) // 2000)], 0.25) if len(finite) else 0.0
        error = _ROUND_OFF * np.maximum(size, typical)
        if self.output and self.output.error is not None:
            error += 4 * self.evidence.by_row(self.output.error)
        gaps = 2.01 * Rounding.of(self.values).gaps(self.values[:, None])[:, 0]
        floor = (error + gaps)[self.quads.rows].max(axis=1)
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
        if self.noisy:
            steps, which = np.unique(self.step, return_inverse=True)
            noise = np.array([self.noise(step) for step in steps])[which]
            return np.asarray(np.maximum(_NOISE_MARGIN * noise, self.precision))
        rough = max(self.character.roughness, self.character.scatter)
        return np.asarray(np.maximum(self.precision, _ROUGHNESS_MARGIN * rough))

    @cached_property
    def clear(self) -> Bools:
        return np.asarray(np.abs(self.value) > self.floor)

    @cached_property
    def _replicated(self) -> tuple[Floats, Floats, Ints]:
        """The step, squared scatter and degrees of freedom of each quad that was run with several seeds."""
        quads = np.flatnonzero(self.known & np.isin(self.quads.role, (Role.PROBE, Role.SURVEY, Role.REFINE)))
        first, group = groups(self.core[quads], self.quads.pair[quads] + 1)
        count = np.bincount(group)
        mean = np.bincount(group, self.value[quads]) / count
        scatter = np.bincount(group, (self.value[quads] - mean[group]) ** 2).astype(float)
        return self.step[quads[first]][count > 1], scatter[count > 1], count[count > 1] - 1

    def noise(self, step: float) -> float:
        """The standard deviation of one difference of a stochastic output."""
        steps, scatter, freedom = self._replicated
        # A shared seed cancels more of the noise at a smaller step; without one, every step has the same.
        wider = steps >= step
        for alike in (steps == step, wider) if self.character.honours_seed else ():
            if freedom[alike].sum() >= 8:
                return float(np.sqrt(scatter[alike].sum() / freedom[alike].sum()))
        if freedom.sum() >= 8:
            return float(np.sqrt(scatter.sum() / freedom.sum()))
        return 2 * self.character.scatter

    @cached_property
    def _twins(self) -> Ints:
        """(n, 2): the first stencils of the widest survey that were run with two seeds."""
        surveyed = (self.quads.role == Role.SURVEY) & self.known
        quads = np.flatnonzero(surveyed & (self.step == self.step[surveyed].max(initial=0)))[:20_000]
        first, group = groups(self.core[quads], self.quads.pair[quads])
        twins = np.column_stack([quads[first][group], quads])
        return np.asarray(twins[twins[:, 0] != twins[:, 1]])

    @cached_property
    def seeds_cancel_noise(self) -> bool:
        """Whether a shared seed makes most stencils far quieter than their corners. Assumed until it is measured."""
        if not self.character.honours_seed or not len(self._twins):
            return bool(self.character.honours_seed)
        gaps = np.abs(np.diff(self.value[self._twins]))
        corner_gaps = np.abs(np.diff(self.values[self.quads.rows[self._twins]], axis=1))
        # A stencil's gap is twice that of its corners if they are independent.
        return bool(np.median(gaps) < 0.5 * corner_gaps.mean())

    @cached_property
    def seeds_move_stencils(self) -> bool:
        """Whether a fifth of the stencils change noticeably with the seed. Assumed until it is measured."""
        values = self.value[self._twins]
        values = values[(np.abs(values) > self.precision[self._twins]).any(axis=1)]
        moved = np.abs(values[:, 0] - values[:, 1]) > 0.05 * np.abs(values[:, 0])
        return bool(5 * moved.sum() >= len(moved))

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
