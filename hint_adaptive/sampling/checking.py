"""Real stencils, drawn with known probabilities. They check a fit, and go on where it is full or missing."""

import numpy as np
from scipy import ndimage

from hint_adaptive.analysis import Adaptive
from hint_adaptive.analysis.scoring import EXACT_CORES, Scoring
from hint_adaptive.analysis.smoothing import cells
from hint_adaptive.sampling.design import interest
from hint_adaptive.sampling.draft import Draft
from hint_adaptive.study.records import Ints, Role
from hint_adaptive.study.results import CELLS

_UNIFORM_SHARE = 0.25
"""Of every density. It bounds the weights that undo its bias."""
_CORES_FOR_A_MAP = 40
_WINDOW = 5


def need(scoring: Scoring) -> float:
    """Its claim beside its slice's points: more until the interval closes, and far more if the fit is refuted."""
    if not scoring.fitted or scoring.fitted.slice.differences.blurred:
        return 0.0
    if scoring.concentrated or scoring.calibration > 2:
        # Points can place a jump and resolve a few axes, but not follow what is finer than they are in many.
        few = len(scoring.fitted.slice.axes) <= 3
        return 0.25 if scoring.concentrated or few else min(scoring.calibration / 8, 2)
    return 0.02 if scoring.closed.all() else 0.12


def spend(draft: Draft, estimate: Adaptive, scoring: Scoring, rows: float) -> None:
    """More pairs share a core as the rows grow, and those that could lead are drawn most often."""
    end, scores = len(draft) + rows, estimate.scores
    hope = (2 * scores.magnitude - scores.low)[scoring.pairs] + 1e-300
    luck = draft.rng.exponential(size=len(hope)) / (hope / hope.max() + 1e-9) ** 1.5
    pairs = np.sort(
        scoring.pairs[
            np.argsort(luck)[
                : max(int(np.sqrt(rows)), 1 + 2 * (len(hope) > 10), 10 * (scoring.lost or not scoring.fitted))
            ]
        ]
    )
    known = len(np.unique(scoring.samples.core))
    if scoring.fitted and not scoring.lost and known < EXACT_CORES:
        count = min(draft.affordable(rows, draft.cost(pairs)), EXACT_CORES // 3)
        _guided(draft, estimate, scoring, pairs, count)
        if count < EXACT_CORES // 3:
            return
    for pair in pairs[np.argsort(-scores.magnitude[pairs])[:4]].tolist() if known >= _CORES_FOR_A_MAP else ():
        _refine(draft, estimate, pair, draft.affordable((end - len(draft)) / (1 + min(len(pairs), 6)), 4))
    uniform(draft, pairs, draft.affordable(end - len(draft), draft.cost(pairs)), estimate.step.size)


def uniform(draft: Draft, pairs: Ints, count: int, step: float) -> None:
    cores = draft.turned_cores(*draft.space.cores(count, step, draft.rng), step)
    draft.stencils(cores, pairs, Role.SURVEY, weight=1)


def _guided(draft: Draft, estimate: Adaptive, scoring: Scoring, pairs: Ints, count: int) -> None:
    """Cores where the fit predicts much, predicts badly, or nears the threshold."""
    if not count or not (fitted := scoring.fitted):
        return
    rng, step = draft.rng, fitted.step
    base, far, weight, derivative = fitted.draw(max(4 * count, 128), rng, shifted=True)
    size = np.abs(derivative[:, np.searchsorted(scoring.pairs, pairs)])
    near = interest(size * (scoring.unit / estimate.sd), estimate.study.threshold) ** 2
    wants = np.array([size.sum(axis=1), fitted.misfit_at((base + far) / 2), near.sum(axis=1)]) + 1e-300
    chance = weight * (wants / (wants @ weight)[:, None]).mean(axis=0)
    chance = (1 - _UNIFORM_SHARE) * chance + _UNIFORM_SHARE * weight
    chosen = rng.choice(len(size), count, p=chance / chance.sum())
    lower, upper = draft.space.cores(count, step, rng)
    lower[:, fitted.slice.axes], upper[:, fitted.slice.axes] = base[chosen], far[chosen]
    cores = draft.turned_cores(lower, upper, step)
    draft.stencils(cores, pairs, Role.REFINE, weight=(weight / chance)[chosen])


def _refine(draft: Draft, estimate: Adaptive, pair: int, count: int) -> None:
    """Pair-only stencils where its map nears the threshold, uniform in the other parameters."""
    space, step = draft.space, estimate.step.size
    activation = ndimage.uniform_filter(estimate.maps(pair)[0], _WINDOW, mode="nearest")
    wanted = interest(activation, estimate.study.threshold) ** 2 * ~estimate.unknown(pair)
    grid = (np.indices((CELLS, CELLS)).reshape(2, -1).T + 0.5) / CELLS
    # Draws and stencil centres differ by the margin that keeps a stencil inside the box.
    placed = np.column_stack([space.axes[k].quantiles(grid[:, n]) for n, k in enumerate(space.pairs[pair])])
    wanted = wanted.ravel()[
        cells(np.where(space.discrete[space.pairs[pair]], placed, step / 2 + placed * (1 - step)))
    ]
    density = _UNIFORM_SHARE + (1 - _UNIFORM_SHARE) * (wanted + 1e-12) / (wanted + 1e-12).mean()
    chosen = draft.rng.choice(len(grid), count, p=density / density.sum())
    draws = draft.rng.random((count, space.size))
    draws[:, space.pairs[pair]] = grid[chosen] + (draws[:, space.pairs[pair]] - 0.5) / CELLS
    cores = draft.turned_cores(*space.stencils(space.quantiles(draws), step), step)
    draft.stencils(cores, np.array([pair]), Role.REFINE, weight=1 / density[chosen])
