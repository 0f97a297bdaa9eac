"""The fit of a slice: a process and, where they predict left-out runs as well or better, neural networks."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

from hint_adaptive.analysis import fitting
from hint_adaptive.analysis.network import Network
from hint_adaptive.analysis.runs import Runs
from hint_adaptive.analysis.surrogate import Surrogate
from hint_adaptive.study.records import Bools, Floats

_FOLDS = 4
_UPDATES = (14, 5)
"""Without a fold, and then with it."""
_GAIN = 0.6
"""The error of the networks together, on all the runs, over that of one without its fold."""
_SHARPNESS = 6
"""A member's weight falls with this power of its error."""
_LEAST_WEIGHT = 0.03
_GOOD_ENOUGH = 0.003
"""As a share of the output's deviation, an error at which the scores are within about 2%."""
_CACHE_BYTES = 300e6


@dataclass(frozen=True, eq=False)
class Committee:
    """A weighted mean of its members, in the unit of its runs."""

    process: Surrogate
    members: list[tuple[float, Surrogate | Network]]
    misfit: Floats
    """For each point, the error of a fit without it."""
    kept: dict[Hashable, Any] = field(default_factory=dict)
    """What has been computed from it, which later rounds share."""

    @property
    def points(self) -> Floats:
        return self.process.points

    def mean(self, points: Floats) -> Floats:
        return np.asarray(sum(weight * each.mean(points) for weight, each in self.members))

    def stencils(self, base: Floats, far: Floats) -> tuple[Floats, Floats, Floats]:
        """At each core: the output at its base, the change as each axis alone is stepped, and each pair's mixed
        difference. It is fastest for cores on a lattice."""
        parts = [[weight * part for part in each.stencils(base, far)] for weight, each in self.members]
        none, singles, mixed = (np.asarray(sum(part)) for part in zip(*parts, strict=True))
        return none, singles, mixed

    def planes(self, axes: tuple[int, int], nodes: list[Floats], hidden: Floats) -> Floats:
        """The output on a grid of two axes, for each row of values of the others."""
        return np.asarray(sum(weight * each.planes(axes, nodes, hidden) for weight, each in self.members))

    def draws(self, points: Floats, count: int, rng: np.random.Generator) -> Floats:
        """(count, points): functions from the posterior."""
        departures = (weight**0.5 * each.departures(points, count, rng) for weight, each in self.members)
        return np.asarray(self.mean(points) + sum(departures))

    def doubts(self, corners: Floats) -> Floats:
        """The posterior standard deviation of the differences with these (stencils, 4, axes) corners.

        The members' errors are not independent, so their variances are averaged.
        """
        return np.asarray(np.sqrt(sum(weight * each.doubts(corners) ** 2 for weight, each in self.members)))


def _trials(runs: Runs, process: Surrogate) -> Iterator[list[tuple[Bools, Network, Floats]]]:
    """For the straight output and the warped, networks that each leave out a fold, with their errors on it."""
    (count, size), values = runs.points.shape, runs.means
    fold, width = (
        np.random.default_rng(0).permutation(count) % _FOLDS,
        int(np.clip(count / 2 / (size + 6), 7, 11)),
    )
    for warp in [process.warp.straightened(), process.warp][: 1 + (process.warp.width > 1)]:
        found = []
        for k in range(_FOLDS):
            out = fold == k
            network = Network.untrained(runs.points, values, warp, width, k)
            network = network.trained(runs.points[~out], values[~out], _UPDATES[0])
            errors = values[out] - network.mean(runs.points[out])
            expected = np.sqrt(2 / np.pi) * np.linalg.norm(network.loadings(runs.points[out]), axis=1)
            found.append(
                (out, replace(network, caution=np.abs(errors).sum() / expected.sum()), _GAIN * errors)
            )
            if _ratio(found, process) ** -_SHARPNESS < _LEAST_WEIGHT * len(found) ** 0.5:
                break
        yield found


def _ratio(trials: list[tuple[Bools, Network, Floats]], process: Surrogate) -> float:
    """Their mean error over the process's, at the same points.

    One extreme value can make up both means, so they are also charged for doing worse at typical points.
    """
    own = np.abs(np.concatenate([errors for _, _, errors in trials]))
    other = np.abs(np.concatenate([process.left_out[out] for out, _, _ in trials]))
    usual = _GOOD_ENOUGH * np.median(np.abs(process.values - np.median(process.values))) or other.mean()
    typical = np.exp(np.log((own + usual) / (other + usual)).mean())
    return float((own.sum() + 1e-12) / (other.sum() + 1e-12) * max(typical / 2, 1))


@cached(LRUCache(_CACHE_BYTES, lambda fit: fit.process.root.nbytes + 2e6), lock=Lock())
def fit(runs: Runs, planning: bool) -> Committee:
    """The means must not all be equal. Planning gains too little from networks to wait for them."""
    process = fitting.fit(runs, planning)
    (count, size), misfit = runs.points.shape, process.left_out
    good = np.abs(misfit).mean() < max(_GOOD_ENOUGH * runs.means.std(), 1.5 * runs.noise)
    if planning or good or count < 6 * size or len(misfit) < count:
        return Committee(process, [(1.0, process)], misfit)
    members: list[tuple[float, Surrogate | Network]] = [(1.0, process)]
    total, weights = misfit.copy(), np.ones(count)
    for trials in _trials(runs, process):
        pooled = _ratio(trials, process)
        for out, network, errors in trials:
            # One fold is a small sample, so a network is judged as much by its kind.
            weight = (pooled * _ratio([(out, network, errors)], process)) ** (-_SHARPNESS / 2)
            members.append((weight / len(trials), network))
            total[out] += weight * errors
            weights[out] += weight
    most = sum(weight for weight, _ in members)
    members = [(weight, each) for weight, each in members if weight > _LEAST_WEIGHT * most]
    most = sum(weight for weight, _ in members)
    return Committee(
        process,
        [
            (
                weight / most,
                each if isinstance(each, Surrogate) else each.trained(runs.points, runs.means, _UPDATES[1]),
            )
            for weight, each in members
        ],
        total / weights,
    )
