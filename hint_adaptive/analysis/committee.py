"""The fit of a slice: a process, its local detail and neural networks, weighed by how they predict left-out runs."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from hint_adaptive.analysis import fitting, polynomial
from hint_adaptive.analysis.kernel import invert, without_cores
from hint_adaptive.analysis.network import Network
from hint_adaptive.analysis.polynomial import Polynomial
from hint_adaptive.analysis.runs import Runs
from hint_adaptive.analysis.surrogate import Surrogate
from hint_adaptive.analysis.warp import Warp
from hint_adaptive.study.records import Bools, Floats, Ints

_FOLDS = 4
_UPDATES = (14, 5)
"""Without a fold, and then with it."""
_GAIN = 0.6
"""The error of a kind of fit on all the runs, over that of one without its fold."""
_MOST_REFITTED = 1400
"""Points, over all the folds on which local detail is tried."""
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
    members: list[tuple[float, Surrogate | Network | Polynomial]]
    misfit: Floats
    """For each point, the error of a fit without it."""
    kept: dict[Hashable, Any] = field(default_factory=dict)
    """What has been computed from it, which later rounds share."""

    @property
    def points(self) -> Floats:
        return self.process.points

    def misfit_without(self, cores: Ints) -> Floats:
        """As `misfit`, but each point's whole core is left out. That is known for the process, and scaled to it."""
        process = self.process
        wider = process.unwarped(without_cores(invert(process.root)[0], process.dual, cores))
        wider *= min(np.abs(self.misfit).sum() / (np.abs(process.left_out).sum() + 1e-300), 1)
        shared = np.bincount(cores)[cores] > 1
        return np.where(shared & (np.abs(wider) > np.abs(self.misfit)), wider, self.misfit)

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


class _Trial(NamedTuple):
    """A member, and its errors at points that it had not learnt from."""

    member: Surrogate | Network
    out: Bools
    errors: Floats


def _folds(runs: Runs) -> Bools:
    return np.asarray(
        np.random.default_rng(0).permutation(len(runs.points)) % _FOLDS == np.arange(_FOLDS)[:, None]
    )


def _ratio(trials: list[_Trial], rival: _Trial, values: Floats) -> float:
    """Their mean error over a rival's, at the same points.

    One extreme value can make up both means, so they are also charged for doing worse at typical points.
    """
    own = np.abs(np.concatenate([each.errors for each in trials]))
    other = np.abs(np.concatenate([rival.errors[each.out] for each in trials]))
    usual = _GOOD_ENOUGH * np.median(np.abs(values - np.median(values))) or other.mean()
    typical = np.exp(np.log((own + usual) / (other + usual)).mean())
    return float((own.sum() + 1e-12) / (other.sum() + 1e-12) * max(typical / 2, 1))


def _detail(runs: Runs, smooth: Surrogate, process: Surrogate) -> _Trial:
    """Detail is learnt from the very points that are then left out, and flatters itself up to fiftyfold. So it is
    learnt again without a fold. In a large fit, a few folds tell by how much the rest is flattered."""
    errors, tried = process.left_out, _folds(runs)[: max(_MOST_REFITTED // len(runs.points), 1)]
    fair = [_GAIN * fitting.with_detail(smooth, runs, ~out)[0].left_out[out] for out in tried]
    flattery = max(np.abs(np.concatenate(fair)).sum() / (np.abs(errors[tried.any(axis=0)]).sum() + 1e-300), 1)
    errors *= flattery
    for out, own in zip(tried, fair, strict=True):
        errors[out] = own
    return _Trial(process.doubted(flattery), np.ones(len(errors), bool), errors)


def _networks(runs: Runs, warp: Warp, rival: _Trial) -> list[_Trial]:
    """One for each fold, unless the first are hopeless."""
    (count, size), values, found = runs.points.shape, runs.means, []
    width = int(np.clip(count / 2 / (size + 6), 7, 11))
    for k, out in enumerate(_folds(runs)):
        network = Network.untrained(runs.points, values, warp, width, k)
        network = network.trained(runs.points[~out], values[~out], _UPDATES[0])
        errors = values[out] - network.mean(runs.points[out])
        expected = np.sqrt(2 / np.pi) * np.linalg.norm(network.loadings(runs.points[out]), axis=1)
        found.append(
            _Trial(replace(network, caution=np.abs(errors).sum() / expected.sum()), out, _GAIN * errors)
        )
        if _ratio(found, rival, values) ** -_SHARPNESS < _LEAST_WEIGHT * len(found) ** 0.5:
            break
    return found


def _kinds(runs: Runs, process: Surrogate) -> list[list[_Trial]]:
    """The trials of each kind of fit. The first is the better process."""
    (count, size), values = runs.points.shape, runs.means
    smooth = (
        fitting.plain(runs, False)[len(process.kernel.broken) > 0][0] if len(process.centres) else process
    )
    processes = [_Trial(smooth, np.ones(count, bool), smooth.left_out)]
    if len(process.centres):
        processes.append(_detail(runs, smooth, process))
    processes.sort(key=lambda each: np.abs(each.errors).sum())
    kinds = [[each] for each in processes]
    if count >= 6 * size and np.abs(processes[0].errors).mean() > max(
        _GOOD_ENOUGH * values.std(), 1.5 * runs.noise
    ):
        warps = [process.warp.straightened(), process.warp][: 1 + (process.warp.width > 1)]
        kinds += [_networks(runs, warp, processes[0]) for warp in warps]
    return kinds


@cached(LRUCache(_CACHE_BYTES, lambda fit: 3 * fit.process.root.nbytes + 2e6), lock=Lock())
def fit(runs: Runs, planning: bool) -> Committee:
    """The means must not all be equal. Planning gains too little from the trials to wait for them."""
    process, values = fitting.fit(runs, planning), runs.means
    if planning or process.exact:
        return Committee(process, [(1.0, process)], process.left_out)
    if not runs.noise and (exact := polynomial.find(runs.points, values)):
        return Committee(process, [(1.0, exact)], values - exact.mean(runs.points))
    kinds, members = _kinds(runs, process), []
    total, weights = np.zeros((2, len(values)))
    for trials in kinds:
        pooled = _ratio(trials, kinds[0][0], values)
        for each in trials:
            # One fold is a small sample, so a member is judged as much by its kind.
            weight = (pooled * _ratio([each], kinds[0][0], values)) ** (-_SHARPNESS / 2)
            members.append((weight / len(trials), each.member))
            total[each.out] += weight * each.errors
            weights[each.out] += weight
    least = _LEAST_WEIGHT * sum(weight for weight, _ in members)
    most = sum(weight for weight, _ in members if weight > least)
    return Committee(
        process,
        [
            (
                weight / most,
                each.trained(runs.points, values, _UPDATES[1]) if isinstance(each, Network) else each,
            )
            for weight, each in members
            if weight > least
        ],
        total / weights,
    )
