"""Single points in the slices, where they most reduce the fit's doubt about H near the threshold."""

import numpy as np
from scipy.spatial import KDTree

from hint_adaptive.analysis import Adaptive
from hint_adaptive.analysis.fitted import Fitted
from hint_adaptive.analysis.layers import SMALL
from hint_adaptive.analysis.slices import Slice
from hint_adaptive.sampling.draft import Draft
from hint_adaptive.study.records import Floats, Role

_FILL_SHARE, _NOISY_FILL_SHARE = 0.12, 0.35
"""Of the points, those spread evenly, since a fit cannot doubt a feature that it has not met."""
_VALUES, _BOX_SHARE, _PER_AXIS = 48, 0.15, 6
"""The values that a main effect needs, and the most that is spent on them: of a budget, and for each axis."""
_CANDIDATES = 300
_PROBES = 128
_CLOSEST = 0.004
_MOST_PLACES = 40
"""In a round, under noise; further runs repeat them."""
_BLOCK = 6
"""Runs that share a seed, so that what it adds to them all can be taken out."""
_BLOCK_SHARE = 0.8
_STRADDLE_WIDTH = 0.35


def interest(activation: Floats, threshold: float) -> Floats:
    """Greatest where the activation could be on either side of the threshold; high above it, low far below."""
    ratio = np.maximum(activation / threshold, 1e-9)
    return np.asarray(0.05 + np.minimum(ratio, 1) + np.exp(-0.5 * (np.log(ratio) / _STRADDLE_WIDTH) ** 2))


def can_grow(part: Slice, room: int) -> bool:
    """False once it is full or mostly fails, or if the budget cannot pay for a fit."""
    failing = len(part.points) > 24 and part.failed.mean() > 0.8
    full = len(part.points) >= part.most and not part.differences.averaged
    return not full and not failing and part.missing * (1 if part.mask.all() else 2) < room


def add_points(draft: Draft, part: Slice, points: Floats, role: Role, block: int = _BLOCK) -> None:
    if len(points):
        anchor = np.tile(part.differences.anchor, (len(points), 1))
        cores = draft.cores(anchor, np.where(part.mask, part.embed(points), anchor), 0)
        seeds = draft.seeds(cores[np.arange(len(cores)) // block * block])
        draft.rows(cores, np.tile(part.mask, (len(points), 1)), seeds, role)


def need(estimate: Adaptive, part: Slice) -> float:
    """Its claim on the budget: more with more axes, and little once it predicts left-out points."""
    if not part.ready:
        return 2.0 * len(part.axes)
    size = estimate.scores.magnitude[part.pairs].max() / part.unit + 1e-300
    misfit = np.abs(part.fit.misfit).mean()
    return (min(len(part.axes), 4) - 1) * float(np.clip(500 * misfit / size, 0.1, 1))


def spend(draft: Draft, estimate: Adaptive, parts: list[Slice], rows: float) -> None:
    """Shares the rows among the slices, in lots that are worth a new fit."""
    needs = np.array([need(estimate, part) for part in parts])
    held = np.array([len(part.own) for part in parts], float)
    lots = np.zeros(len(parts), int)
    while lots.sum() < rows and parts:
        k = int((held / needs).argmin())
        lot = int(min(parts[k].next_lot, np.ceil(rows - lots.sum())))
        lots[k] += lot
        held[k] += lot
    for part, lot in zip(parts, lots.tolist(), strict=True):
        if lot:
            (_extend_with_repeats if part.differences.averaged else _extend)(draft, estimate, part, lot)


def fill_box(draft: Draft, estimate: Adaptive, room: int, rows: float) -> None:
    """Points in the whole box, for the main effects of parameters that no slice varies. A scout gives each of
    them two values, so these only make up for the scouts that a small budget will not buy."""
    d, spent = estimate.differences, len(estimate.differences.values)
    free = ~np.isin(np.arange(draft.space.size), [axis for part in estimate.slices for axis in part.axes])
    most = min(_BOX_SHARE * (spent + room), _PER_AXIS * (free & ~draft.space.discrete).sum())
    if room > spent:
        return
    made = int(((d.evidence.rows.role == Role.FILL) & ~d.evidence.rows.mask.any(axis=1)).sum())
    scouted = 2 * (d.quads.role == Role.SCOUT).sum() * (1 + room / spent)
    if (count := int(min(rows, min(_VALUES - scouted, most) - made))) > 0:
        draft.points(draft.space.snap(draft.space.quantiles(draft.draws(count, Role.FILL, made))), Role.FILL)


def _witness_corners(estimate: Adaptive, part: Slice) -> Floats:
    """Where its pairs were found to interact after the first tests, unless the slice has a point there."""
    d, quads = estimate.differences, estimate.witnesses[part.pairs]
    quads = quads[(quads >= 0) & (d.quads.role[quads] != Role.VERDICT)][: 12 - 2 * len(part.axes)]
    corners = d.evidence.points(d.quads.rows[quads].ravel())[:, part.axes]
    corners = np.delete(corners, KDTree(corners).query_pairs(0.02, output_type="ndarray")[:, 1], axis=0)
    return np.asarray(corners[KDTree(part.points).query(corners)[0] > 0.02] if len(part.points) else corners)


def _at_jumps(draft: Draft, estimate: Adaptive, part: Slice) -> Floats:
    """Points that cut in three the stretch in which a jump may lie, where it is large, until a stencil can span it."""
    found, step = [part.points[:0]], estimate.step.size
    wide = part.fit.process.gaps > step / 4 if part.ready else False
    for axis in np.flatnonzero(wide & ~draft.space.discrete[part.axes]):
        process, draws = part.fit.process, draft.rng.random((_PROBES, len(part.axes)))
        sides = np.array([part.distributed(draws, draft.rng)] * 2)
        sides[..., axis] = process.kernel.breaks[axis] + np.array([[-1], [1]]) * process.gaps[axis] / 6
        sides = np.array([part.snap(side) for side in sides])
        size = np.abs(process.mean(sides[1]) - process.mean(sides[0])) * part.works(sides[0])
        # The largest would be where the fit is most wrong.
        found.append(sides[[0, 1], np.argsort(-size)[[_PROBES // 16, _PROBES // 8]]])
    return np.vstack(found)


def _start(draft: Draft, estimate: Adaptive, part: Slice, count: int) -> tuple[Floats, int]:
    """Adds points at witnesses and jumps. Returns all the slice's points then, and how many are still wanted."""
    corners = _witness_corners(estimate, part)[: count * (len(part.axes) <= SMALL)]
    add_points(
        draft, part, corners := np.vstack([corners, _at_jumps(draft, estimate, part)])[:count], Role.SLICE
    )
    return np.vstack([part.points, corners]), count - len(corners)


def _even(draft: Draft, part: Slice, draws: Floats, taken: Floats, count: int) -> Floats:
    candidates = part.snap(part.distributed(draws, draft.rng))
    return _spread(candidates, part.works(candidates) + 0.1, taken, min(count, part.spare))


def _extend(draft: Draft, estimate: Adaptive, part: Slice, count: int) -> None:
    taken, count = _start(draft, estimate, part, min(count, part.spare))
    draws = 0.5 + (draft.rng.random((_CANDIDATES + 3 * count + 1, len(part.axes))) - 0.5) * 1.1
    filling = draft.affordable(count * _FILL_SHARE, 1) if part.ready and not part.fit.process.exact else count
    add_points(draft, part, fill := _even(draft, part, draws, taken, filling), Role.FILL)
    if filling < count:
        taken, count = np.vstack([taken, fill]), count - len(fill)
        if len(part.fit.process.centres) and len(part.axes) <= SMALL:
            chosen = _near_detail(draft, estimate, part, taken, count)
        else:
            chosen = _most_telling(draft, estimate, part, taken, count, 1, new=True)
        add_points(draft, part, chosen, Role.SLICE)


def _extend_with_repeats(draft: Draft, estimate: Adaptive, part: Slice, count: int) -> None:
    """The runs are spread over the few places that the fit can take."""
    if part.differences.seeds_cancel_noise and len(part.axes) > 3:
        count = max(count - _in_blocks(draft, part, count * _BLOCK_SHARE), 1)
    repeats = -(-count // _MOST_PLACES) if part.ready else 1
    taken, count = _start(draft, estimate, part, -(-count // repeats))
    # Only many runs can show a feature, and the farthest of many candidates would all lie at the edges.
    draws = draft.rng.random((count // 2 + 1, len(part.axes)))
    filling = (
        draft.affordable(count * _NOISY_FILL_SHARE, 1) if part.ready and not part.fit.process.exact else count
    )
    fill = _even(draft, part, draws, taken, filling)
    if part.ready and not part.spare:
        fill = part.points[draft.rng.choice(np.flatnonzero(part.works_at), filling)]
    add_points(draft, part, np.vstack([fill] * repeats), Role.FILL)
    if part.ready:
        taken, count = np.vstack([taken, fill]), count - len(fill)
        chosen = _most_telling(draft, estimate, part, taken, count, repeats, new=part.spare > count)
        add_points(draft, part, np.vstack([chosen] * repeats), Role.SLICE)


def _in_blocks(draft: Draft, part: Slice, rows: float) -> int:
    """Random corners of wide cores, each core under one seed, whose main effects can then be taken out too.

    The same few cores come round again with new seeds. Returns the rows added.
    """
    size, before = len(part.axes), len(draft)
    for _ in range(draft.affordable(rows, block := min(4 * size, 2**size))):
        rng = np.random.default_rng(draft.rng.integers(int(_BLOCK_SHARE * part.capacity) // block))
        ends = part.snap(np.array([rng.uniform(-0.2, 0.45, size), rng.uniform(0.55, 1.2, size)]))
        corners = np.unique(np.where(rng.random((block, size)) < 0.5, ends[0], ends[1]), axis=0)
        add_points(draft, part, corners, Role.SLICE, block)
    return len(draft) - before


def _activation(estimate: Adaptive, part: Slice, derivative: Floats) -> Floats:
    """A feature that is still far below the threshold may be the fringe of one above it, and is raised to it."""
    activation = np.abs(derivative) * (part.unit / estimate.sd)
    return np.asarray(activation * max(1, 1.5 * estimate.study.threshold / (activation.max() + 1e-300)))


def _near_detail(draft: Draft, estimate: Adaptive, part: Slice, taken: Floats, count: int) -> Floats:
    """A fit that has learnt where its detail lies is too sure of that. So gaps are filled instead: those of
    most interest, beside points that it mispredicts."""
    fit, rng, size = part.fit, draft.rng, len(part.axes)
    scales, fitted = fit.process.scales, Fitted(part, estimate.step.size)
    tree = KDTree(fit.points * scales)
    gaps = np.asarray(tree.query(fit.points * scales, [2])[0])
    near = rng.integers(len(gaps), size=_CANDIDATES * 2 + 2 * count)
    moved = fit.points[near] + rng.standard_normal((len(near), size)) * gaps[near] / scales * 1.3 / np.sqrt(
        size
    )
    candidates = part.snap(
        np.vstack([part.distributed(rng.random((_CANDIDATES, size)), rng), 1 - np.abs(1 - np.abs(moved))])
    )
    neighbours = np.asarray(tree.query(candidates * scales, list(range(1, min(size, SMALL) + 2)))[1])
    field = part.derivatives(*fitted.on_lattice(np.vstack([candidates, fit.points]), rng))
    own, known = np.split(_activation(estimate, part, field).max(axis=1), [len(candidates)])
    wanted = interest(np.maximum(own, known[neighbours].mean(axis=1)), estimate.study.threshold)
    misfit = (np.abs(fit.misfit) / np.maximum(gaps[:, 0], 0.01))[neighbours].mean(axis=1)
    wanted *= (misfit / (np.quantile(misfit, 0.9) + 1e-300) + 0.05) ** 0.3 * part.works(candidates)
    return _spread(candidates, wanted, taken, count, scales)


def _probes(draft: Draft, estimate: Adaptive, part: Slice, count: int) -> tuple[Floats, Floats]:
    """The corners of stencils that stand for the maps and the scores, and a weight for each one's doubt."""
    base, far, weight, derivative = Fitted(part, estimate.step.size).quadrature
    wanted = (
        weight[:, None] * interest(_activation(estimate, part, derivative), estimate.study.threshold)
    ).ravel()
    chance = np.sqrt(wanted) / np.sqrt(wanted).sum()
    chosen = np.searchsorted(chance.cumsum(), (np.arange(count) + draft.rng.random()) / count * (1 - 1e-9))
    core, which = np.divmod(chosen, len(part.pairs))
    area = part.areas((far - base)[core], which)
    return part.corners(base[core], far[core], which), (wanted / chance)[chosen] / area


def _most_telling(
    draft: Draft, estimate: Adaptive, part: Slice, taken: Floats, count: int, repeats: int, *, new: bool
) -> Floats:
    """Greedily, the runs that most lower the weighted sum of stencils' posterior standard deviations."""
    rng, size, averaging = draft.rng, len(part.axes), part.differences.averaged
    corners, wanted = _probes(draft, estimate, part, _PROBES)
    # A derivative is learnt best from the ends of a range.
    outward = 0.5 + (rng.random((_CANDIDATES // 2 + count, size)) - 0.5) / rng.uniform(
        0.25, 1, (_CANDIDATES // 2 + count, 1)
    )
    near = corners[rng.integers(len(corners), size=_CANDIDATES // 3 + count)].mean(axis=1)
    tree = KDTree(taken)
    near += np.asarray(tree.query(near, [1])[0]) * rng.standard_normal(near.shape) / np.sqrt(size)
    candidates = part.snap(np.vstack([part.distributed(outward, rng), near]))
    candidates = candidates[(tree.query(candidates)[0] > _CLOSEST) & new]
    if averaging:
        candidates = np.vstack([candidates, rng.permutation(part.points)[: _CANDIDATES // (1 + 3 * new)]])
    # Those on their way are chosen first.
    coming = len(on_the_way := taken[len(part.fit.points) + part.failed.sum() :][-_CANDIDATES:])
    candidates = np.vstack([on_the_way, candidates[part.works(candidates)]])
    doubt, cross, among = part.fit.process.posterior(corners, candidates)
    cross *= np.sqrt(wanted / (doubt + 1e-3 * doubt.mean() + 1e-300))[:, None]
    noise = part.fit.process.noises.sum() / repeats + 1e-9 * np.abs(among.diagonal()).max(initial=0) + 1e-300
    left, gains = np.abs(among.diagonal()) + noise, (cross**2).sum(axis=0)
    total = min(coming + count, len(candidates) * (1 + 9 * averaging))
    factors, moves, chosen = np.empty((total, len(candidates))), np.empty((total, len(cross))), []
    open_ = np.arange(len(candidates)) >= coming
    for k in range(total):
        best = k if k < coming else int(np.where(open_, gains / left, -np.inf).argmax())
        if k >= coming and not open_[best]:
            break
        factors[k] = (among[best] - factors[:k, best] @ factors[:k]) / np.sqrt(left[best])
        np.clip(factors[k], -np.sqrt(left), np.sqrt(left), out=factors[k])  # against round-off
        moves[k] = (cross[:, best] - factors[:k, best] @ moves[:k]) / np.sqrt(left[best])
        overlap = moves[k] @ cross - (moves[:k] @ moves[k]) @ factors[:k]
        gains += factors[k] * (factors[k] * (moves[k] @ moves[k]) - 2 * overlap)
        left = np.maximum(left - factors[k] ** 2, noise)
        chosen.append(best)
        if not averaging:
            open_ &= np.abs(candidates - candidates[best]).max(axis=1) > _CLOSEST
    return np.asarray(candidates[chosen[coming:]])


def _spread(
    candidates: Floats, wanted: Floats, taken: Floats, count: int, scales: Floats | float = 1
) -> Floats:
    """Greedily, the candidates that are most wanted and farthest from any point."""
    scaled, chosen = candidates * scales, []
    room = np.square(KDTree(taken * scales).query(scaled)[0]) if len(taken) else np.ones(len(scaled))
    for _ in range(count):
        best = int((wanted * room * (room > _CLOSEST**2)).argmax())
        if room[best] <= _CLOSEST**2:
            break
        chosen.append(best)
        np.minimum(room, ((scaled - scaled[best]) ** 2).sum(axis=1), out=room)
    return candidates[chosen]
