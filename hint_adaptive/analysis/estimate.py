"""What both strategies estimate about one output."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hint_adaptive.analysis.differences import Differences
from hint_adaptive.analysis.smoothing import CENTRES, on_grid
from hint_adaptive.study.records import Bools, Floats, Ints
from hint_adaptive.study.results import CELLS


class Step(NamedTuple):
    size: float
    reason: str

    @property
    def spans_box(self) -> bool:
        """Its stencils all cover the centre, so they cannot tell places apart."""
        return self.size >= 0.5


class Scores(NamedTuple):
    """By pair, in output units per (range x range)."""

    magnitude: Floats
    signed: Floats
    low: Floats
    high: Floats
    """Infinite where there is too little evidence."""


class Estimate(ABC):
    def __init__(self, differences: Differences) -> None:
        self.differences = differences
        self.space = differences.space
        self.study = differences.evidence.study
        self._maps: dict[int, Floats] = {}

    @property
    @abstractmethod
    def step(self) -> Step: ...

    @property
    @abstractmethod
    def scores(self) -> Scores: ...

    @property
    @abstractmethod
    def sd(self) -> float:
        """The unit of the maps."""

    @property
    @abstractmethod
    def ceilings(self) -> Floats:
        """By pair, a value that its map does not exceed, in output units. It spares drawing most maps."""

    @property
    @abstractmethod
    def seen(self) -> Bools: ...

    @property
    @abstractmethod
    def confirmed(self) -> Bools: ...

    @abstractmethod
    def _draw(self, pair: int) -> Floats:
        """The magnitude and the signed map, (2, CELLS, CELLS) or if flat (2, 1, 1), in output units."""

    @abstractmethod
    def spread_points(self, pair: int) -> tuple[Floats, Floats]:
        """Points that are uniform in the parameters outside the pair, and |H| at each."""

    def maps(self, pair: int) -> Floats:
        """The magnitude and the signed map, in SD units."""
        if pair not in self._maps:
            if len(self._maps) > 500:
                self._maps.clear()
            self._maps[pair] = maps = np.broadcast_to(self._draw(pair) / self.sd, (2, CELLS, CELLS))
            return maps
        return self._maps[pair]

    def unknown(self, pair: int) -> Bools:
        """The cells of its map in which nothing can be measured."""
        space, axes = self.space, self.space.pairs[pair]
        if not space.coupled[axes].any():
            return np.zeros((CELLS, CELLS), bool)
        grids = (
            on_grid(point[None], axes, CENTRES, CENTRES)
            for point in space.sample(16, np.random.default_rng(0))
        )
        valid = [space.valid(space.snap(grid.reshape(-1, space.size))) for grid in grids]
        return np.asarray(~np.any(valid, axis=0)).reshape(CELLS, CELLS)

    def one_signed(self, pair: int) -> bool:
        """Whether the sign that no real stencil shows has been sought, and not found."""
        return False

    @cached_property
    def signs(self) -> Bools:
        """(pairs, 2): whether a real stencil has shown H negative, and positive."""
        d, (_, _, mean) = self.differences, self.differences.repeats
        shown, quads = np.zeros((len(self.space.pairs), 2), bool), np.flatnonzero(self._sureness > 0)
        shown[d.quads.pair[quads], (mean[quads] * np.sign(d.area(quads)) > 0).astype(int)] = True
        return shown

    @cached_property
    def _sureness(self) -> Floats:
        """By stencil, the |H| that is left of its repeats' mean when the noise floor is taken off."""
        d, (_, count, mean) = self.differences, self.differences.repeats
        quads, size = np.flatnonzero(d.known & (d.quads.pair >= 0)), np.zeros(len(mean))
        # Repeats were asked for on purpose, so their mean is not the luckiest of many.
        floor = d.floor[quads] / np.sqrt(count[quads]) / (1 + (count[quads] > 2))
        size[quads] = (np.abs(mean[quads]) - floor) / np.abs(d.area(quads))
        return size

    @cached_property
    def peaks(self) -> Ints:
        """By pair, its surely strongest stencil: at the chosen step, or else at any; -1 for none."""
        d, size = self.differences, self._sureness
        best = d.strongest((size > 0) & (d.step == self.step.size), size)
        return np.where(best >= 0, best, d.strongest(size > 0, size))
