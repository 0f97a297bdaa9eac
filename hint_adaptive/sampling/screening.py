"""Group tests, which find the interacting pairs in far fewer evaluations than there are pairs.

A quad across a cut of the parameters is the sum of the stencils of all the pairs across it. Halving one side
costs two evaluations and gives both halves, so following the halves that are not zero ends at real stencils.
"""

from collections.abc import Iterator

import numpy as np

from hint_adaptive.analysis import Adaptive, coverage, slices
from hint_adaptive.analysis.differences import LARGE, WIDE, awaited
from hint_adaptive.analysis.fitted import Fitted
from hint_adaptive.analysis.layers import SMALL
from hint_adaptive.sampling import pilot
from hint_adaptive.sampling.draft import Draft
from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.records import Bools, Floats, Ints, Role

_DENSE = 0.12
"""Where this share of the pairs interact, a full stencil is cheaper than halving."""
_GROUP_TESTS = (Role.SCREEN, Role.SCOUT, Role.SPLIT, Role.LINK)
_SEARCH_SHARE = 0.1
_HUNCH = 2.5
"""In posterior standard deviations, a predicted difference that is worth a test."""
_MOST_HUNCHES = 3
_MOST_CUTS = 24
_MOST_OPEN = 2000


def _halvings(axes: Ints) -> Iterator[tuple[Ints, Ints]]:
    if len(axes) > 1:
        first, second = np.array_split(axes, 2)
        yield first, second
        yield from _halvings(first)
        yield from _halvings(second)


def screen(draft: Draft, core: Ints) -> None:
    """Tests every pair exactly once at one core."""
    space, study = draft.space, draft.evidence.study
    budget = study.limit // study.copies
    # A budget that just pays for a full stencil has nothing to spend ahead of it, unless a fit is within reach.
    if 0 <= budget - space.stencil_size < (8 if budget < 2 * space.size + 20 else 3):
        draft.stencils(core, np.arange(len(space.pairs)), Role.SCREEN)
        return
    halvings = list(_halvings(draft.rng.permutation(space.size)))
    first, second = (np.array([np.isin(np.arange(space.size), cut[k]) for cut in halvings]) for k in (0, 1))
    draft.quads(core.repeat(len(first)), (np.zeros_like(first), first, second), Role.SCREEN)


def _density(estimate: Adaptive, core: int) -> float:
    """The share of the pairs that interact, by the first tests that hold only a few."""
    d = estimate.differences
    quads = np.flatnonzero((d.quads.role == Role.SCREEN) & (d.core == core) & d.known)[: d.space.size - 1]
    _, first, second = d.evidence.sides(quads)
    sizes = first.sum(axis=1) * second.sum(axis=1)
    loud = d.clear[quads] & (sizes <= 6)
    return float((loud.sum() - 1) / max((sizes * ~d.clear[quads])[sizes <= 6].sum() + loud.sum() - 1, 1))


def _complete(draft: Draft, estimate: Adaptive, core: int, room: int, density: float) -> None:
    """Tests each open pair of a dense output singly, if that is cheap beside the zeros that it may find."""
    d = estimate.differences
    untested = np.setdiff1d(np.flatnonzero(estimate.suspected), d.quads.pair[d.core == core])
    share = 1 if d.space.size > slices.LARGEST else 0.04 + 0.4 * (1 - density)
    if 0 < len(untested) <= min(room, share * (len(d.values) + room)):
        draft.stencils(np.array([core]), untested, Role.SCREEN)


def under_way(evidence: Evidence) -> bool:
    """Whether group tests are out whose answers decide the next ones."""
    return bool(np.isin(evidence.rows.role[awaited(evidence)], (Role.SCREEN, Role.SPLIT, Role.LINK)).any())


def chase(draft: Draft, estimate: Adaptive, room: int, size: int) -> bool:
    """Halves the group tests that no known pair explains. Returns whether there were any."""
    d, adjacent, before = estimate.differences, estimate.graph(estimate.shown), len(draft)
    if d.blurred and estimate.suspected.all():
        return False
    cores = np.unique(d.core[d.screening])
    if len(cores) == 1 and not d.known[d.quads.role == Role.SCREEN].all() and np.isfinite(d.values).any():
        if Role.SCREEN not in draft.so_far.quads.role:
            step = pilot.first_step(d.evidence)
            screen(draft, draft.cores(*d.space.stencils_at(d.anchor[None], step), step))
        return True
    open_ = d.clear & (d.quads.pair < 0) & np.isin(d.quads.role, _GROUP_TESTS)
    for core in cores:
        if (density := _density(estimate, core)) > _DENSE:
            open_ &= d.core != core
            if Role.SCREEN not in draft.so_far.quads.role:
                _complete(draft, estimate, core, room, density)
    if len(draft) > before:
        return True
    open_[d.quads.parent[(d.quads.role == Role.SPLIT)]] = False
    open_[[parent for parent in draft.so_far.quads.parent if parent >= 0]] = False
    affordable = _may_search(estimate)
    quads = np.flatnonzero(open_ & (affordable | d.screening))[-_MOST_OPEN:]
    # Those of the first core never overlap, so they go first; then the strongest.
    quads = quads[np.lexsort((-np.abs(d.value[quads]), ~d.screening[quads]))]
    start, first, second = d.evidence.sides(quads)
    unexplained = ~((first @ adjacent) & second).any(axis=1) | d.screening[quads]
    # Two searches over the same pairs would mostly find the same one, so the weaker waits.
    claimed = np.zeros_like(adjacent)
    parents: list[int] = []
    children: list[tuple[Bools, Bools, Bools]] = []
    for k in np.flatnonzero(unexplained):
        large, small = (first[k], second[k]) if first[k].sum() >= second[k].sum() else (second[k], first[k])
        if len(children) < size and not claimed[np.ix_(large, small)].any():
            claimed[np.ix_(large, small)] = claimed[np.ix_(small, large)] = True
            half = _half(large, small, adjacent)
            children += [(start[k], half, small), (start[k] ^ half, large ^ half, small)]
            parents += [quads[k]] * 2
    _follow(draft, estimate, np.array(parents, int), children, Role.SPLIT)
    return (affordable and _link(draft, estimate, claimed)) or bool(children)


def _may_search(estimate: Adaptive) -> bool:
    """Faint finds can be endless. Once one fit holds every parameter, they would only starve it."""
    roles = estimate.differences.evidence.rows.role
    if np.isin(roles, (Role.SPLIT, Role.LINK)).mean() < _SEARCH_SHARE or estimate.space.size <= SMALL:
        return True
    return not any(part.mask.all() for part in estimate.slices)


def _half(side: Bools, other: Bools, adjacent: Bools) -> Bools:
    """Interactions come in cliques, so neighbours' neighbours are split off first."""
    likely = side & (other @ adjacent @ adjacent)
    if 0 < likely.sum() <= side.sum() / 2:
        return np.asarray(likely)
    return np.asarray(side & (side.cumsum() <= side.sum() / 2))


def _follow(
    draft: Draft, estimate: Adaptive, parents: Ints, sides: list[tuple[Bools, Bools, Bools]], role: Role
) -> None:
    if sides:
        d = estimate.differences
        start, first, second = map(np.array, zip(*sides, strict=True))
        seeds = d.evidence.rows.seed[d.quads.rows[parents, 0]]
        draft.quads(d.core[parents], (start, first, second), role, seeds=seeds, parent=parents)


def _link(draft: Draft, estimate: Adaptive, claimed: Bools) -> bool:
    """A scout's find may be a feature of more than two parameters: tests each of the two against the rest there."""
    d, adjacent, space = estimate.differences, estimate.graph(estimate.suspected), estimate.space
    pairs = np.flatnonzero(estimate.witnesses >= 0)
    linked = d.quads.pair[d.quads.parent[(d.quads.role == Role.LINK) & (d.quads.parent >= 0)]]
    pairs = pairs[(d.step[estimate.witnesses[pairs]] == WIDE) & ~np.isin(pairs, linked)]
    witnesses = estimate.witnesses[pairs]
    hunch = (d.quads.role[witnesses] == Role.LINK) & (d.quads.parent[witnesses] < 0)
    pairs = pairs[~d.screening[witnesses] & ~hunch & np.isin(d.quads.role[witnesses], _GROUP_TESTS)]
    one = np.eye(space.size, dtype=bool)
    parents, tests = [], []
    for pair in pairs:
        i, j = space.pairs[pair]
        if (adjacent[i] & adjacent[j]).sum() > SMALL or (claimed[i] | claimed[j]).any():
            continue
        witness = estimate.witnesses[pair]
        start = d.evidence.masks(d.quads.rows[witness, :1])[0]
        for own, partner in ((i, j), (j, i)):
            if (rest := ~adjacent[own] & ~one[own]).any():
                claimed[own] |= rest
                tests += [(start, one[own], rest), (start ^ one[partner], one[own], rest)]
                parents += [witness] * 2
    _follow(draft, estimate, np.array(parents, int), tests, Role.LINK)
    return bool(tests)


def follow_hunches(draft: Draft, estimate: Adaptive, rows: float) -> None:
    """Tests quiet pairs where a slice's fit predicts that they interact. Each test that fails raises the bar."""
    d, space, end = estimate.differences, estimate.space, len(draft) + rows
    quiet = estimate.graph(~estimate.suspected)
    hunches = (d.quads.role == Role.LINK) & (d.quads.parent < 0)
    failures = np.bincount(d.quads.pair[hunches & ~d.clear], minlength=len(space.pairs))
    bars = _HUNCH * 1.5 ** (failures + failures.sum() / 3)
    for part in estimate.slices:
        edges = np.argwhere(np.triu(quiet & part.mask & part.mask[:, None]))
        if not len(edges) or not part.ready:
            continue
        own = slices.Slice(d, tuple(part.axes), edges, True)
        *ends, size, doubt = Fitted(own, WIDE).wide
        odds = size / doubt / bars[own.pairs] * (size * part.unit > LARGE * d.character.spread)
        for k in np.argsort(-odds)[: min((odds > 1).sum(), _MOST_HUNCHES)]:
            if len(draft) < end:
                base, far = (np.where(part.mask, part.embed(each[[k]]), d.anchor) for each in ends)
                draft.stencils(draft.cores(base, far, WIDE), own.pairs[[k]], Role.LINK)


def _cut(rng: np.random.Generator, adjacent: Bools, want: Floats) -> Bools:
    """Two sides, (2, parameters), with no known pair across them and as much `want` as greed finds."""
    seeds = np.unravel_index((want * rng.uniform(0.7, 1, want.shape)).argmax(), want.shape)
    sides = np.zeros((2, len(want)), bool)
    barred, gain = np.zeros_like(sides), np.zeros(sides.shape)
    for k, axis in enumerate([*seeds, *rng.permutation(np.delete(np.arange(len(want)), seeds))]):
        side = k if k < 2 else int(barred[0, axis] or (not barred[1, axis] and gain[1, axis] > gain[0, axis]))
        if not barred[side, axis]:
            sides[side, axis] = True
            barred[1 - side] |= adjacent[axis]
            gain[1 - side] += want[axis]
    return sides


def _keep_to_working(draft: Draft, estimate: Adaptive, scouts: Bools, base: Floats, far: Floats) -> None:
    """Where an output exists only in part of the box, moves some scouts to span two points that had a value."""
    d = estimate.differences
    done = scouts & ~d.pending
    rows = np.unique(d.quads.rows[done])
    rows = rows[np.isfinite(d.values[rows])]
    if done.sum() < 6 or len(rows) < 2 or d.known[done].mean() > 0.6:
        return
    moved = np.flatnonzero(draft.rng.random(len(base)) < 0.7)
    ends = d.evidence.points(draft.rng.choice(rows, 2 * len(moved))).reshape(2, len(moved), base.shape[1])
    base[moved], other = 1 - np.abs(1 - np.abs(ends + draft.rng.normal(0, 0.03, ends.shape)))
    close = np.abs(other - base[moved]) < 0.02
    far[moved] = np.where(close, base[moved] + np.copysign(0.02, 0.5 - base[moved]), other)


def scout(draft: Draft, estimate: Adaptive, rows: float) -> None:
    """Wide group tests at uniform places, across the least tested of the pairs not yet seen to interact."""
    d, space = estimate.differences, estimate.space
    count = draft.affordable(rows, 4)
    if not count or estimate.suspected.all():
        return
    scouts = d.quads.role == Role.SCOUT
    latest = scouts & (scouts[::-1].cumsum()[::-1] <= 2000)
    looks = coverage.looks(d, latest & (d.known | d.pending))[space.pair_index] / 4
    adjacent = estimate.graph(estimate.suspected)
    unseen = ~adjacent & (space.pair_index >= 0)
    cuts = []
    for _ in range(min(count, _MOST_CUTS)):
        first, second = cut = _cut(draft.rng, adjacent, unseen / (looks - looks[unseen].min() + 10).clip(1))
        looks += np.outer(first, second) | np.outer(second, first)
        cuts.append(cut)
    first, second = np.array(cuts)[np.arange(count) % len(cuts)].transpose(1, 0, 2)
    base, far = draft.wide_ends(draft.draws(count, Role.SCOUT, scouts.sum()))
    moved = base.copy(), far.copy()
    _keep_to_working(draft, estimate, latest, *moved)
    base, far = np.where(space.discrete, (base, far), moved)
    draft.quads(draft.cores(base, far, WIDE), (np.zeros_like(first), first, second), Role.SCOUT)
