"""When a pair is confirmed. Only stencils that the simulator really evaluated count."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from hint_adaptive.analysis.differences import LARGE, Differences
from hint_adaptive.study.records import Bools, Floats, Ints, Role

FALSE_CONFIRMATIONS = 0.03
"""The chance that noise ever confirms any pair of any output, however often the study is looked at."""
CHECKS = 4
CHECK_STEPS = (0.3, 0.05)
"""A small interaction is measured at both, around each of a few uniform centres."""
_STAKES = np.array([0.25, 0.5, 1, 2, 4])
_MOST_REPEATS = 512


@dataclass(frozen=True)
class Case:
    """The evidence on one pair of a deterministic output."""

    differences: Differences
    pair: int

    @cached_property
    def quads(self) -> Ints:
        return self.differences.stencils(self.pair)

    @cached_property
    def clear(self) -> Ints:
        return self.quads[self.differences.clear[self.quads]]

    @cached_property
    def followups(self) -> Ints:
        return np.extract(self.differences.quads.role[self.quads] == Role.VERDICT, self.quads)

    @cached_property
    def echoes(self) -> Ints:
        """Reruns of a clear stencil, moved by a hair and with a new seed."""
        return self.followups[self.differences.quads.parent[self.followups] >= 0]

    @property
    def echoed(self) -> Bools:
        d = self.differences
        original = d.value[d.quads.parent[self.echoes]]
        return np.asarray(
            np.abs(d.value[self.echoes] - original) <= 0.01 * np.abs(original) + d.floor[self.echoes] / 2
        )

    @cached_property
    def large(self) -> Ints:
        """Its stencils that no solver's error explains, the largest first. That error grows with the values."""
        d = self.differences
        swing = np.ptp(d.values[d.quads.rows[self.clear]], axis=1)
        size = np.abs(d.value[self.clear]) / np.maximum(d.character.spread, swing / 4)
        return self.clear[np.argsort(-size, kind="stable")[: (size > LARGE).sum()]]

    @cached_property
    def substantial(self) -> bool:
        """A solver's error is a true, repeatable interaction. So a finding must be large; or small, but as
        smooth as no such error is; or absent from nearly all of the box."""
        d = self.differences
        if len(self.large):
            return True
        largest = np.abs(d.value[self.clear]).max(initial=0)
        # Each narrow check follows its wide twin by one set of checks.
        narrow = self.followups[d.step[self.followups] == CHECK_STEPS[1]]
        narrow = narrow[np.isin(narrow - CHECKS, self.followups[d.step[self.followups] == CHECK_STEPS[0]])][
            :CHECKS
        ]
        narrow = narrow[d.known[narrow] & d.known[narrow - CHECKS]]
        wide = narrow - CHECKS
        if len(wide) < CHECKS - 1 or not largest:
            return False
        discord = np.abs(d.derivative(wide) - d.derivative(narrow)).sum()
        smooth = d.clear[wide].all() and discord < 0.15 * np.abs(d.derivative(wide)).sum()
        return bool(smooth or largest > 1e4 * np.median(np.maximum(np.abs(d.value[wide]), d.floor[wide])))

    @property
    def confirmed(self) -> bool:
        return bool(self.echoed.any()) and self.substantial


def _odds(d: Differences, trial: int) -> float:
    """What a pair's first, second or later trial must reach."""
    return len(d.space.pairs) * max(len(d.evidence.outputs), 1) * trial * (trial + 1) / FALSE_CONFIRMATIONS


def repeats_needed(d: Differences, ratio: float) -> float:
    """About, for a first trial of a difference this many times its noise. A repeat at most doubles the wealth."""
    return float(np.log2(2 * _odds(d, 1)) / (1e-9 - np.expm1(-(min(ratio, 10) ** 2) / 1.6)))


@dataclass(frozen=True)
class Trial:
    """Fresh repeats of one stencil of a stochastic output, each with a seed of its own."""

    quads: Ints
    values: Floats
    waiting: bool
    odds_needed: float

    @cached_property
    def _scaled(self) -> Floats:
        moved = np.abs(self.values[self.values != 0][:4])
        return self.values / (np.median(moved) if len(moved) else 1.0)

    @cached_property
    def odds(self) -> float:
        """The best that bets on the sign have stood. Symmetric noise of any size or tail gets to x once in x."""
        stakes = np.concatenate([_STAKES, -_STAKES])[:, None]
        wealth = np.cumsum(np.log(2) - np.logaddexp(0, -2 * stakes * self._scaled), axis=1)
        return float(np.exp(min(np.max(logsumexp(wealth, axis=0) - np.log(len(stakes)), initial=0), 200)))

    @property
    def sign(self) -> float:
        return float(np.sign(np.tanh(self._scaled).sum()))

    @property
    def passed(self) -> bool:
        # Skewed noise can move the signs without moving the mean.
        values = self._scaled
        return (
            self.odds >= self.odds_needed
            and self.sign * values.mean() > 3 * values.std() / len(values) ** 0.5
        )

    @property
    def promising(self) -> bool:
        """Whether more repeats could pass it at a cost worth paying."""
        bounded = np.tanh(self._scaled / 2)
        score = abs(bounded.sum()) / (np.sqrt((bounded**2).sum()) + 1e-300)
        return bool(len(self.quads) < _MOST_REPEATS and score >= 0.55 * np.log2(len(self.quads)) - 0.8)


@dataclass(frozen=True)
class NoisyCase:
    """The evidence on one pair of a stochastic output."""

    differences: Differences
    pair: int

    @cached_property
    def trials(self) -> list[Trial]:
        d = self.differences
        quads = d.stencils(self.pair)
        quads = quads[d.quads.role[quads] == Role.VERDICT]
        trials: list[Trial] = []
        for k, core in enumerate(np.unique(d.core[quads]), start=1):
            own = quads[d.core[quads] == core]
            known = own[d.known[own]]
            values = np.where(np.abs(d.value[known]) > d.precision[known] / 4, d.value[known], 0)
            trials.append(Trial(own, values * np.sign(d.area(known)), d.pending[own].any(), _odds(d, k)))
        return trials

    @property
    def confirmed(self) -> bool:
        return any(trial.passed for trial in self.trials)

    @property
    def open(self) -> bool:
        return self.confirmed or any(trial.waiting or trial.promising for trial in self.trials[-1:])


def tried(differences: Differences) -> Ints:
    """The pairs on which a verdict has been sought."""
    return np.unique(differences.quads.pair[differences.quads.role == Role.VERDICT])


def confirmed(differences: Differences) -> Bools:
    result = np.zeros(len(differences.space.pairs), bool)
    for pair in tried(differences):
        result[pair] = (NoisyCase if differences.noisy else Case)(differences, pair).confirmed
    return result
