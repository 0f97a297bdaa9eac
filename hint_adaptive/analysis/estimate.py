"""What both strategies estimate about one output."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hint_adaptive.analysis.differences import Differences
from hint_adaptive.analysis.steps import Step
from hint_adaptive.study.records import Bools, Floats, Ints
from hint_adaptive.study.results import CELLS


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

    @cached_property
    def peaks(self) -> Ints:
        """By pair, its strongest clear stencil: at the chosen step, or else at any; -1 for none."""
        d = self.differences
        size = np.zeros(len(d.value))
        stencils = np.flatnonzero(d.clear & (d.quads.pair >= 0))
        size[stencils] = np.abs(d.derivative(stencils))
        best = d.strongest(d.clear & (d.step == self.step.size), size)
        return np.where(best >= 0, best, d.strongest(d.clear, size))
