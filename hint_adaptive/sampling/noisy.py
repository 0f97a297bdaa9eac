"""What only a stochastic output needs: probes of each step's noise, and designs that average it."""

from functools import cache

import numpy as np

from hint_adaptive.analysis import Adaptive, Differences, steps
from hint_adaptive.sampling import confirming, screening, survey
from hint_adaptive.sampling.draft import Draft
from hint_adaptive.study.records import Bools, Role

_VERDICT_SHARE = 0.07
_FIRST_PROBES = 8
_PROBES_PER_STEP = 24
_LARGEST_DESIGN = 64
"""In parameters. Beyond it a design has tens of thousands of rows."""


def spend(draft: Draft, estimate: Adaptive, room: int, size: int) -> None:
    roles = draft.evidence.rows.role
    # The first verdict is worth more than any score; later ones share the budget with the ranking.
    limit = (_VERDICT_SHARE if estimate.confirmed.any() else 0.4) * (len(roles) + size) + 150
    confirming.confirm(draft, estimate, min(limit - (roles == Role.VERDICT).sum(), size / 2))
    if estimate.rough:
        probe_steps(draft, estimate, size * 0.15, depth=1)
        screening.scout(draft, estimate, size * 0.08)
        pairs = np.arange(len(draft.space.pairs))
        survey.spend(draft, estimate, pairs, max(size - len(draft), size / 4), room)
        return
    wide = estimate.wanted_step.size == steps.widest(estimate.study)
    # A proven pair that the widest step cannot see is local, and finding its step comes first.
    misplaced = wide and bool((estimate.confirmed & (estimate.significance < 3)).any())
    before = len(draft)
    probe_steps(draft, estimate, size * (1.5 if misplaced else 0.4), depth=1 + int(misplaced))
    misplaced = misplaced and len(draft) > before
    rows, seen = max(size - len(draft), size / 4), np.flatnonzero(estimate.seen)
    share = 0.15 if misplaced or not wide else 0.94 if (estimate.significance > 3).any() else 0.4
    broad = _broadly(draft, estimate, rows * share, room)
    scouting = (rows - broad) * (0.3 if len(seen) and not (wide and broad) else 1) * (not estimate.seen.all())
    screening.scout(draft, estimate, scouting)
    survey.spend(draft, estimate, seen, rows - broad - scouting, room)


def _broadly(draft: Draft, estimate: Adaptive, rows: float, room: int) -> float:
    """All the pairs at the widest step, for weak interactions. Returns the rows that this takes on average."""
    pairs, left = np.arange(len(draft.space.pairs)), room - len(draft)
    by_stencil = estimate.differences.seeds_cancel_noise
    cost = survey.cost(draft, estimate, pairs) if by_stencil else design_cost(draft)
    if cost > left:
        return 0
    roles = draft.evidence.rows.role
    first = not np.isin(roles, (Role.FACTORIAL, Role.SURVEY)).any() and 3 * cost < len(roles) + room
    count = min(max(draft.affordable(rows, cost), int(first)), int(left // cost))
    if not by_stencil:
        factorials(draft, estimate, count)
    elif estimate.wanted_step.size == steps.widest(estimate.study):
        survey.spend(draft, estimate, pairs, rows, room)
    else:
        survey.uniform(draft, estimate, pairs, count, even=False, step=steps.widest(estimate.study))
    return rows


def measure_noise(draft: Draft, estimate: Adaptive) -> bool:
    """Group tests run twice, which every later test needs for its floor. Returns whether they are awaited."""
    d, step = estimate.differences, steps.widest(estimate.study)
    probes = np.flatnonzero(d.quads.role == Role.PROBE)
    if len(probes):
        return bool(d.pending[probes[: 2 * _FIRST_PROBES]].any())
    pairs = np.arange(len(draft.space.pairs))
    if _crowded(d) and 4 * draft.space.stencil_size < d.evidence.study.limit / d.evidence.study.copies:
        survey.uniform(draft, estimate, pairs, 1, even=True, step=step)
    cores = draft.turned_cores(*draft.space.stencils(draft.draws(_FIRST_PROBES, Role.PROBE, 0), step), step)
    sides = draft.cuts(np.ones(draft.space.size, bool), _FIRST_PROBES)
    for repeat in range(2):
        draft.quads(cores, sides, Role.PROBE, seeds=draft.seeds(cores, repeat))
    return True


def _crowded(d: Differences) -> bool:
    """Whether the first group tests, which share a seed, are quiet but not empty: one stencil then ranks well."""
    size = np.abs(d.value[(d.quads.role == Role.SCREEN) & d.known])
    nonzero = size > np.median(d.precision)
    return bool(
        d.character.honours_seed
        and 2 * nonzero.sum() > len(size)
        and np.median(size) < d.character.scatter / 5
    )


def probe_steps(draft: Draft, estimate: Adaptive, rows: float, depth: int) -> None:
    """Tries the strongest confirmed pairs at the next `depth` smaller steps."""
    d, pairs = estimate.differences, np.flatnonzero(estimate.confirmed)
    if estimate.study.step != "auto" or not len(pairs):
        return
    place = steps.LADDER.index(estimate.wanted_step.size)
    largest = np.abs(d.value[d.strongest(d.known, np.abs(d.value))[pairs]])
    leaders = np.argsort(-largest)[:3]
    pairs = np.sort(pairs[leaders[largest[leaders] > largest.max() / 2]])
    # A few narrow stencils of a rough output would miss its rare events, and so look quiet.
    finest = steps.LADDER.index(steps.ROUGH_STEP) if estimate.rough else 0
    for step in steps.LADDER[max(place - depth, finest) : place]:
        drawn = len(np.unique(d.core[(d.quads.role == Role.PROBE) & (d.step == step)]))
        wanted = _PROBES_PER_STEP * np.log10(len(d.values) / 100 + 10) - drawn
        count = min(draft.affordable(rows, survey.cost(draft, estimate, pairs)), int(wanted))
        if count > 0:
            cores = draft.turned_cores(
                *draft.space.stencils(draft.draws(count, Role.PROBE, drawn), step), step
            )
            survey.measure(draft, estimate, cores, pairs, Role.PROBE, 1)


@cache
def _design(size: int) -> Bools:
    """A two-level design in which no pair is confounded with another, or with a main effect (resolution V)."""
    columns: list[int] = []
    taken, candidate = {0}, 1
    while len(columns) < size:
        products = {candidate, *(candidate ^ column for column in columns)}
        if not products & taken:
            taken |= products
            columns.append(candidate)
        candidate += 1
    runs = np.arange(1 << columns[-1].bit_length())
    return np.asarray(np.bitwise_count(runs[:, None] & np.array(columns)) % 2 == 1)


def design_cost(draft: Draft) -> float:
    return 2 * len(_design(draft.space.size)) if draft.space.size <= _LARGEST_DESIGN else np.inf


def factorials(draft: Draft, estimate: Adaptive, count: int) -> None:
    """Cores at the widest step in which every evaluation informs every pair, each run with two seeds."""
    space, step = draft.space, steps.widest(estimate.study)
    for core in draft.turned_cores(*space.stencils(draft.rng.random((count, space.size)), step), step):
        masks = _design(space.size)[:, draft.rng.permutation(space.size)]
        cores = np.full(len(masks), core)
        for repeat in range(2):
            draft.rows(cores, masks, draft.seeds(cores, repeat), Role.FACTORIAL, weight=1)
