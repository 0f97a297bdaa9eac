"""Single points in the slices, and real stencils on the peaks of their fits."""

import numpy as np
from scipy.spatial import KDTree

from hint_adaptive.analysis import Adaptive
from hint_adaptive.analysis.fitted import Fitted
from hint_adaptive.analysis.slices import Slice
from hint_adaptive.sampling.draft import Draft
from hint_adaptive.sampling.straddle import interest
from hint_adaptive.study.records import Floats, Ints, Role

_FILL_SHARE = 0.15
_CANDIDATES = (1000, 1500)
_CLOSEST = 0.004
_SECOND_CHECK_STEP = 0.04
_NEED = 500
_SURPRISE = 1.6
"""A fit whose peak is this far above any real stencil is checked."""


def can_grow(part: Slice, room: int) -> bool:
    """False once it is full, mostly fails or has no distinct point left, or if the budget cannot pay for a fit."""
    failing = len(part.values) > 24 and part.failed.mean() > 0.8
    return len(part.own) < min(part.capacity, part.distinct) and not failing and 2 * part.missing < room


def add_points(draft: Draft, part: Slice, points: Floats, role: Role) -> None:
    if len(points):
        anchor = np.tile(part.differences.anchor, (len(points), 1))
        cores = draft.cores(anchor, np.where(part.mask, part.embed(points), anchor), 0)
        draft.rows(cores, np.tile(part.mask, (len(points), 1)), draft.seeds(cores), role)


def need(estimate: Adaptive, part: Slice) -> float:
    """Its claim on the budget: more with more axes, and little once it predicts left-out points."""
    if not part.ready:
        return 2.0 * len(part.axes)
    size = max(estimate.scores.magnitude[pair] for pair in part.pairs) + 1e-300
    return (min(len(part.axes), 4) - 1) * float(
        np.clip(_NEED * np.abs(part.fit.misfit).mean() / size, 0.1, 1)
    )


def refine(draft: Draft, estimate: Adaptive, parts: list[Slice], rows: float) -> None:
    """Shares the rows among the slices, in lots that are worth a new fit."""
    needs = np.array([need(estimate, part) for part in parts])
    held = np.array([len(part.own) for part in parts], float)
    lots = np.zeros(len(parts), int)
    while lots.sum() < rows and parts:
        k = int((held / needs).argmin())
        lot = int(min(parts[k].next_lot, np.ceil(rows - lots.sum())))
        lots[k] += lot
        held[k] += lot
    for part, lot in zip(parts, lots, strict=True):
        if lot:
            _extend(draft, estimate, part, min(lot, part.capacity - len(part.own)))


def _witness_corners(estimate: Adaptive, part: Slice) -> Floats:
    """Where its pairs were seen to interact, unless the slice has a point there."""
    d = estimate.differences
    corners = d.evidence.points(d.quads.rows[estimate.witnesses[list(part.pairs)]].ravel())[:, part.axes]
    corners = np.delete(corners, KDTree(corners).query_pairs(0.02, output_type="ndarray")[:, 1], axis=0)
    return np.asarray(corners[KDTree(part.points).query(corners)[0] > 0.02] if len(part.points) else corners)


def _extend(draft: Draft, estimate: Adaptive, part: Slice, count: int) -> None:
    rng, size = draft.rng, len(part.axes)
    seeds = _witness_corners(estimate, part)[:count]
    add_points(draft, part, seeds, Role.SLICE)
    taken, count = np.vstack([part.points, seeds]), count - len(seeds)
    uniform = part.snap(rng.random((_CANDIDATES[0], size)))
    if not part.ready:
        add_points(
            draft, part, _spread(uniform, part.works(uniform) + 1e-3, taken, np.ones(size), count), Role.FILL
        )
        return
    filling = draft.affordable(count * _FILL_SHARE, 1)
    fill = _spread(uniform, part.works(uniform) + 0.2, taken, np.sqrt(part.scales), filling)
    add_points(draft, part, fill, Role.FILL)

    known = part.points[part.fitted]
    tree = KDTree(known * part.scales)
    gaps = np.asarray(tree.query(known * part.scales, [2])[0])
    near = rng.integers(len(known), size=_CANDIDATES[1])
    moves = rng.standard_normal((len(near), size)) * gaps[near] / part.scales * 1.3 / np.sqrt(size)
    candidates = np.vstack([uniform, part.snap(1 - np.abs(1 - np.abs(known[near] + moves)))])
    neighbours = np.asarray(
        tree.query(candidates * part.scales, list(range(1, min(size + 2, len(known)))))[1]
    )
    misfit = (np.abs(part.fit.misfit) / np.maximum(gaps[:, 0], 0.01))[neighbours].mean(axis=1)
    wanted = _wanted(estimate, part, candidates, known, neighbours) * part.works(candidates)
    wanted *= (misfit / (np.quantile(misfit, 0.9) + 1e-300) + 0.05) ** 0.3
    chosen = _spread(candidates, wanted, np.vstack([taken, fill]), part.scales, count - len(fill))
    add_points(draft, part, chosen, Role.SLICE)


def _wanted(estimate: Adaptive, part: Slice, candidates: Floats, known: Floats, neighbours: Ints) -> Floats:
    """The interest of the most interesting pair, by the fit's |H| at and around each candidate."""
    order = np.zeros((len(part.axes),) * 2, int)
    order[np.triu_indices(len(part.axes), 1)] = np.arange(len(part.axes) * (len(part.axes) - 1) // 2)
    columns = [order[axes] for axes in part.pairs.values()]
    size = np.abs(part.fit.hessian(np.vstack([candidates, known]))[:, columns]).max(axis=1) / estimate.sd
    activation = np.maximum(size[: len(candidates)], size[len(candidates) :][neighbours].mean(axis=1))
    threshold = estimate.study.threshold
    # A feature that is still far below the threshold may be the fringe of one above it.
    activation *= max(1, 1.5 * threshold / (activation.max() + 1e-300))
    return interest(activation, threshold)


def _spread(candidates: Floats, wanted: Floats, taken: Floats, scales: Floats, count: int) -> Floats:
    """Greedily, the candidates that are most wanted and farthest from any point."""
    scaled = candidates * scales
    room = np.square(KDTree(taken * scales).query(scaled)[0]) if len(taken) else np.ones(len(scaled))
    chosen = []
    for _ in range(count):
        best = int((wanted * room * (room > _CLOSEST**2)).argmax())
        if room[best] <= _CLOSEST**2:
            break
        chosen.append(best)
        np.minimum(room, ((scaled - scaled[best]) ** 2).sum(axis=1), out=room)
    return candidates[chosen]


def check_peaks(draft: Draft, estimate: Adaptive, rows: float) -> None:
    """A real stencil wherever a fit claims much more than any has shown."""
    d, step, end = estimate.differences, estimate.step.size, len(draft) + rows
    for fit in sorted(estimate.fits.values(), key=lambda fit: (len(fit.checks), -fit.shown)):
        if len(draft) >= end:
            break
        allowed = 1 + 2 * np.log2(max(len(fit.slice.fitted) / 40, 1))
        if (
            not fit.slice.ready
            or len(fit.checks) >= allowed
            or d.pending[fit.checks].any()
            or fit.pair in draft.pairs(Role.PEAK)
        ):
            continue
        # A narrow stencil can miss a jump that the fit has placed nearly right.
        missed = len(fit.checks) and fit.shown < 0.1 * fit.claimed
        if not len(fit.checks) or fit.claimed > _SURPRISE * fit.shown or len(fit.checks) < allowed - 5:
            width = max(step, _SECOND_CHECK_STEP) if missed else step
            centre = np.where(fit.slice.mask, fit.slice.embed(_summit(draft, fit, width)), d.anchor)
            cores = draft.cores(*draft.space.stencils_at(centre, width, fit.pair), width)
            draft.stencils(cores, np.array([fit.pair]), Role.PEAK)


def _summit(draft: Draft, fit: Fitted, step: float) -> Floats:
    part = fit.slice
    points = np.vstack([part.points[part.fitted][-200:], draft.rng.random((60, len(part.axes)))])
    for reach in (0.04, 0.015, 0.005, 0):
        best = points[np.argsort(-fit.magnitude_at(part.embed(points), step))[:4]]
        moves = reach * draft.rng.standard_normal((40, len(part.axes)))
        points = np.vstack([best, np.clip(best.repeat(10, axis=0) + moves, 0, 1)])
    return best[:1]
