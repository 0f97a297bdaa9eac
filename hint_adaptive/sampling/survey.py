"""Real stencils for the scores and maps: uniform cores, and cores where activation nears the threshold."""

import numpy as np
from scipy import ndimage

from hint_adaptive.analysis import Adaptive, Estimate, pooling, steps
from hint_adaptive.analysis.smoothing import cells, smooth
from hint_adaptive.sampling.draft import Draft
from hint_adaptive.sampling.straddle import interest
from hint_adaptive.study.records import Bools, Floats, Ints, Role
from hint_adaptive.study.results import CELLS

_UNIFORM_SHARE = 0.25
"""Of refinement. It bounds the weights that undo its bias."""
_HEATS = ((20, 0.45), (8, 0.4))
_LUCK = 0.2
"""Lets the pairs just outside a heat take turns in it."""
_PROBE_LOT = 4
_ROWS_PER_PROBE = 300
_LATER_PROBES = 20
_CORES_FOR_A_MAP = 40
_REFINED_PAIRS = 4
_WINDOW = 5


def spend(draft: Draft, estimate: Adaptive, pairs: Ints, rows: float, room: int) -> None:
    """Uniform cores for all the pairs, more for those that could lead, and refinement of the hottest."""
    if not len(pairs) or rows <= 0:
        return
    hot = hottest(draft, estimate, pairs) if estimate.step == estimate.wanted_step else []
    refining = rows * (0.6 if len(pairs) <= 10 else 0.2) * bool(hot)
    for pair in hot:
        refine(
            draft,
            estimate,
            pair,
            draft.affordable(refining / len(hot), cost(draft, estimate, pairs[:1])),
        )
    for chosen, share in heats(draft, estimate, pairs):
        price = cost(draft, estimate, chosen)
        count = max(
            draft.affordable((rows - refining) * share, price), int(not estimate.means.number[chosen].all())
        )
        uniform(draft, estimate, chosen, min(count, max(room - len(draft), 0) // price), even=chosen is pairs)


def measure(
    draft: Draft, estimate: Estimate, cores: Ints, pairs: Ints, role: Role, weight: Floats | float
) -> None:
    """A stochastic output is run with two seeds, whose disagreement measures its noise."""
    for repeat in range(1 + estimate.differences.noisy):
        draft.stencils(cores, pairs, role, weight=weight, repeat=repeat)


def cost(draft: Draft, estimate: Estimate, pairs: Ints) -> int:
    return draft.cost(pairs) * (1 + estimate.differences.noisy)


def uniform(
    draft: Draft, estimate: Adaptive, pairs: Ints, count: int, *, even: bool, step: float | None = None
) -> None:
    """`even` cores carry on an evenly spread sequence; the others are independent."""
    if not count or not len(pairs):
        return
    d, step = estimate.differences, step or estimate.wanted_step.size
    drawn = len(np.unique(d.core[d.quads.role == Role.SURVEY]))
    draws = draft.draws(count, Role.SURVEY, drawn) if even else draft.rng.random((count, draft.space.size))
    measure(
        draft, estimate, draft.turned_cores(*draft.space.stencils(draws, step), step), pairs, Role.SURVEY, 1
    )


def heats(draft: Draft, estimate: Adaptive, pairs: Ints) -> list[tuple[Ints, float]]:
    """Sets of pairs and their shares of the survey: once there is enough to tell, most goes to likely leaders."""
    means = estimate.means
    if len(pairs) <= 1.2 * _HEATS[0][0] or np.median(means.number[pairs]) < (0.5 if estimate.rough else 2.5):
        return [(pairs, 1.0)]
    hope = estimate.pooled + means.magnitude_error * (not estimate.rough)
    hopeful = pairs[np.argsort(-hope[pairs] * draft.rng.lognormal(0, _LUCK, len(pairs)), kind="stable")]
    # Where |H| is even, every pair is soon known well, and the lesser ones deserve their turn.
    racing = 1 if estimate.rough or pooling.skew(means, pairs) > 2.5 else 0.3
    shares = [(np.sort(hopeful[:size]), share * racing) for size, share in _HEATS]
    return [(pairs, 1 - sum(share for _, share in shares)), *shares]


def hottest(draft: Draft, estimate: Adaptive, pairs: Ints) -> list[int]:
    """A few pairs whose maps come near the threshold, the stronger ones more often."""
    near = estimate.study.threshold / 2
    drawable = (estimate.means.number[pairs] >= _CORES_FOR_A_MAP) | np.isin(
        pairs, [pair for pair, fit in estimate.fitted.items() if not fit.slice.lost]
    )
    pairs = pairs[
        (estimate.ceilings[pairs] > near * estimate.sd)
        & (drawable | (len(pairs) <= _REFINED_PAIRS) & (estimate.means.number[pairs] >= 10))
    ]
    pairs = pairs[
        np.argsort(-estimate.scores.magnitude[pairs] * draft.rng.exponential(size=len(pairs)) ** 0.5)
    ]
    maps = ((pair, estimate.maps(pair)[0]) for pair in pairs[: 3 * _REFINED_PAIRS].tolist())
    return [pair for pair, size in maps if size.max() > max(near, 1.2 * size.min())][:_REFINED_PAIRS]


def _working_share(estimate: Adaptive, pair: int) -> Floats:
    d = estimate.differences
    quads = d.stencils(pair)[-5000:]
    quads = quads[~d.pending[quads] & (d.step[quads] == estimate.step.size)]
    works = d.known[quads].astype(float)
    if works.all():
        return np.ones((CELLS, CELLS))
    return np.asarray(smooth(sum(d.ends(quads)) / 2, works[None], works.mean(keepdims=True), proof=0.5)[0])  # type: ignore[arg-type]


def refine(draft: Draft, estimate: Adaptive, pair: int, count: int) -> None:
    """Pair-only stencils, uniform in the other parameters and weighted to undo where they lie in the pair's."""
    space, step = draft.space, estimate.step.size
    activation = ndimage.uniform_filter(estimate.maps(pair)[0], _WINDOW, mode="nearest")
    wanted = interest(activation, estimate.study.threshold) ** 2 * _working_share(estimate, pair) ** 4
    grid = (np.indices((CELLS, CELLS)).reshape(2, -1).T + 0.5) / CELLS
    # Draws and stencil centres differ by the margin that keeps a stencil inside the box.
    wanted = wanted.ravel()[
        cells(np.where(space.discrete[space.pairs[pair]], grid, step / 2 + grid * (1 - step)))
    ]
    density = _UNIFORM_SHARE + (1 - _UNIFORM_SHARE) * (wanted + 1e-12) / (wanted + 1e-12).mean()
    chosen = draft.rng.choice(len(grid), count, p=density / density.sum())
    draws = draft.rng.random((count, space.size))
    draws[:, space.pairs[pair]] = grid[chosen] + (draws[:, space.pairs[pair]] - 0.5) / CELLS
    cores = draft.turned_cores(*space.stencils(draws, step), step)
    measure(draft, estimate, cores, np.array([pair]), Role.REFINE, 1 / density[chosen])


def probe_nested(draft: Draft, estimate: Adaptive, active: Bools) -> bool:
    """The same group test at several steps around one centre. Returns whether the step still waits on them."""
    d, space, needed = estimate.differences, draft.space, estimate.wanted_step.wanted_probes
    nested = np.flatnonzero(d.quads.role == Role.NESTED)
    drawn, active = len(nested) // steps.NESTED_STEPS, active & ~space.discrete
    failed = ~(d.known | d.pending)[nested[: drawn * steps.NESTED_STEPS]].reshape(drawn, steps.NESTED_STEPS)
    needed += min(failed.any(axis=1).sum(), 2 * needed)
    if d.pending[nested[: steps.NESTED_STEPS * needed]].any():
        return True
    # Rare jumps may escape the first probes, so more follow as the study grows.
    later = min(len(d.values) // _ROWS_PER_PROBE, _LATER_PROBES) * (
        estimate.study.step == "auto" and not estimate.rough
    )
    if (missing := needed + later - drawn) <= 0 or active.sum() < 2:
        return False
    ladder = steps.LADDER[: steps.NESTED_STEPS]
    margin = ladder[-1] / 2
    for draw in draft.draws(min(missing, _PROBE_LOT), Role.NESTED, drawn):
        sides, centre = draft.cuts(active, 1), space.snap(margin + draw[None] * (1 - 2 * margin))
        for step in ladder:
            core = draft.cores(centre - active * step / 2, centre + active * step / 2, step)
            draft.quads(core, sides, Role.NESTED)
    return drawn < needed
