"""From runs to a surrogate: the tuned process, with local detail where the evidence pays for it."""

from functools import lru_cache
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from hint_adaptive.analysis import breaks, process, tuning
from hint_adaptive.analysis.detail import detailed
from hint_adaptive.analysis.kernel import factorise, invert, trends
from hint_adaptive.analysis.layers import SMALL
from hint_adaptive.analysis.runs import Runs
from hint_adaptive.analysis.surrogate import EXACT, Surrogate
from hint_adaptive.study.records import Bools

GROWTH = 1.33
_RUNGS = np.append(0, 10.5 * GROWTH ** np.arange(60)).astype(int)
_TUNED_PER_AXIS = 50
_TUNING = ((350, 80), (210, 40))
"""The most points and the most trials, in a report and in planning."""
_CACHE_BYTES = 300e6


def rung(limit: float, stride: int = 1) -> int:
    """The largest of a few fixed sizes within a limit. Fits of these sizes are shared between rounds."""
    return int(_RUNGS[::stride][np.searchsorted(_RUNGS[::stride], limit, "right") - 1])


@lru_cache(maxsize=128)
def _tune(runs: Runs, planning: bool) -> list[tuning.Tuned]:
    (count, size), (most, trials) = runs.points.shape, _TUNING[planning]
    # The extremes stay, since they place the warp's bounds; then the most repeated points.
    luck = np.bincount(runs.point) + np.random.default_rng(0).random(count)
    luck[[runs.means.argmin(), runs.means.argmax()]] = np.inf
    used = np.sort(np.argsort(-luck)[: min(int(_TUNED_PER_AXIS * size * (1 + runs.noisiness)), most)])
    noises = [kind[used][:, used].toarray() for kind in runs.noises]
    return tuning.tune(runs.points[used], runs.means[used], noises, runs.noise, trials)


def _guide(runs: Runs) -> Surrogate | None:
    """The fit of the rung before, which in a small slice shapes the next."""
    before = runs.first(rung(len(runs.point) / 1.2) or len(runs.point))
    chained = runs.points.shape[1] <= SMALL and len(runs.point) > len(before.point) > 20
    return fit(before, True) if chained and np.ptp(before.means) else None


def _foresees(guide: Surrogate, runs: Runs) -> bool:
    later = slice(len(guide.points), None)
    if not guide.exact or not len(runs.points[later]):
        return False
    with np.errstate(invalid="ignore"):
        return bool(
            np.abs(guide.warped(runs.points[later]) - guide.warp(runs.means[later])).max() < 10 * EXACT
        )


@lru_cache(maxsize=2)
def plain(runs: Runs, planning: bool) -> list[tuple[Surrogate, float]]:
    """The process without breaks and perhaps with them, and its deviance. For `planning` it is tuned less often."""
    earlier = runs.first(rung(len(runs.point), 2) or len(runs.point))
    stale = planning and np.ptp(earlier.means) > 0 and len(earlier.noises) == len(runs.noises)
    return [_conditioned(tuned, runs) for tuned in _tune(earlier if stale else runs, planning)]


def _conditioned(tuned: tuning.Tuned, runs: Runs) -> tuple[Surrogate, float]:
    points, (count, size) = runs.points, runs.points.shape
    trend = np.hstack(trends(points))
    priors, noises = tuned.variances[:2].repeat([3 * size, trend.shape[1] - 3 * size]), tuned.variances[2:]
    rest = (trend * priors) @ trend.T + sum(v * kind for v, kind in zip(noises, runs.noises, strict=True))
    target = tuned.warp(runs.means.clip(tuned.warp.low, tuned.warp.low + tuned.warp.span))
    kernel, gaps = breaks.placed(points, tuned.kernel, rest, target - target.mean())
    root = factorise(kernel(points, points) + rest)
    inverse, volume = invert(root)
    warp = process.rewarp(tuned.warp, runs.means, inverse, runs.noise)
    level = float(warp(runs.means).mean())
    target = warp(runs.means) - level
    dual = inverse @ target
    scale = target @ dual / count
    found = Surrogate(
        points=points,
        warp=warp,
        level=level,
        kernel=kernel,
        variance=scale,
        centres=points[:0],
        sharpness=points[:0],
        priors=scale * priors,
        root=np.sqrt(scale) * root,
        noises=scale * noises,
        dual=dual / scale,
        misfit=dual / inverse.diagonal(),
        scales=np.ones(size),
        values=runs.means,
        gaps=gaps,
    )
    return found, count * np.log(scale) + volume


def with_detail(smooth: Surrogate, runs: Runs, learning: Bools) -> tuple[Surrogate, float]:
    return detailed(smooth, _guide(runs) or smooth, runs, learning)


def _charged(fit: Surrogate, deviance: float) -> float:
    """With the warp's Jacobian and the breaks' price, so that all fits compare."""
    prices = sum(breaks.price(len(fit.points), bool(jump)) for jump in fit.kernel.jumps[fit.kernel.broken])
    return float(deviance + 2 * np.log(fit.warp.slope(fit.warp(fit.values))).sum() + prices)


@cached(LRUCache(_CACHE_BYTES, lambda fit: fit.root.nbytes + 1e6), lock=Lock())
def fit(runs: Runs, planning: bool) -> Surrogate:
    """The means must not all be equal."""
    if (guide := _guide(runs)) and _foresees(guide, runs):
        return guide
    found, (count, size) = plain(runs, planning), runs.points.shape
    if count < size * (10 if size <= SMALL else 35) or found[-1][0].exact:
        return found[-1][0]
    # A break may only have been standing in for local detail.
    finer = [with_detail(each, runs, np.ones(count, bool)) for each, _ in found]
    return min([found[-1], *finer], key=lambda each: _charged(*each))[0]
