"""The first evaluations: a point that works, then tests of randomness, state and noise."""

import numpy as np

from hint_adaptive.analysis.character import LINE_POINTS
from hint_adaptive.analysis.differences import WIDE, Differences, awaited
from hint_adaptive.sampling.draft import Draft
from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.records import Bools, Floats, Ints, Role
from hint_adaptive.study.spec import FINEST_STEP

ROWS = LINE_POINTS + 2
"""Of the first tests."""
_LINE_SPACING = 3e-5
_LINES = 5
_ROWS_PER_LINE = 80
_REPEATS_FOR_STATE = 12
_NO_TESTS = (Role.PILOT, Role.LINE, Role.IMPORTED)
_PROBE_SHARE = 0.06
_PROBES = 4
_OTHER_SEEDS = 1000


def first_step(evidence: Evidence) -> float:
    return FINEST_STEP if evidence.study.step == "auto" else evidence.study.step


def working(evidence: Evidence) -> Bools:
    """By row: it gave some output."""
    works = np.zeros(len(evidence.pending), bool)
    for output in evidence.outputs.values():
        works |= np.isfinite(evidence.by_row(output.values))
    return works


def seek_foothold(draft: Draft, role: Role, step: float, least: int = 0) -> None:
    """The bases of ever more uniform cores, so that a simulator that always fails costs little."""
    evidence = draft.evidence
    more = 0 if awaited(evidence).any() else min(len(evidence.pending) - evidence.imported + 1, 12)
    draws = draft.rng.random((max(more, least), draft.space.size))
    ends = draft.wide_ends(draws) if role == Role.SCREEN else draft.ends(draws, step)
    cores = draft.cores(*ends, step)
    draft.rows(cores, np.zeros(draws.shape, bool), draft.seeds(cores), role)


def begin(draft: Draft, core: Ints, base: Floats) -> None:
    """The anchor of the slices, near the centre, and the first tests, at the base of a core."""
    space = draft.space
    anchor = space.snap(space.quantiles(draft.rng.uniform(0.35, 0.65, (1, space.size))))
    draft.points(np.where(space.coupled, space.centre, anchor), Role.PILOT)
    draft.rows(core, np.zeros(base.shape, bool), draft.seeds(core, _OTHER_SEEDS), Role.PILOT)
    _line(draft, base[0], draft.seeds(core))


def _line(draft: Draft, point: Floats, seed: Ints) -> None:
    """A very short one, under one seed."""
    inward = np.sign(0.5 - point) * draft.rng.uniform(0.5, 1, len(point)) * ~draft.space.discrete
    if inward.any():
        line = point + np.arange(1, LINE_POINTS + 1)[:, None] * _LINE_SPACING * inward
        draft.points(line, Role.LINE, seed.repeat(LINE_POINTS))


def _probes_wanted(d: Differences, probes: Ints) -> int:
    """All if the budget can spare them. Otherwise one, and another while they show that a seed cancels noise."""
    study, made = d.evidence.study, len(probes) // 2
    if _PROBE_SHARE * study.limit / study.copies >= 8 * _PROBES:
        return _PROBES - made
    changes = (d.value - d.repeats[2])[probes]
    return int(made < _PROBES and not (np.abs(changes) > d.character.scatter / 4).any())


def follow_up(draft: Draft, d: Differences) -> bool:
    """More tests if the first met noise, and a few as the study grows. Returns whether all must wait for them."""
    evidence, found = d.evidence, d.character
    pilot = np.flatnonzero(evidence.rows.role == Role.PILOT)
    probes = np.flatnonzero(d.quads.role == Role.PROBE)
    if awaited(evidence)[pilot].any() or d.pending[probes].any():
        return d.noisy
    repeated = pilot[np.isfinite(d.values[pilot])][-1:]
    if d.noisy and not found.honours_seed and len(pilot) < _REPEATS_FOR_STATE:
        repeat(
            draft, repeated.repeat(1 if found.honours_seed is None else _REPEATS_FOR_STATE), same_seed=True
        )
    elif found.honours_seed and (count := _probes_wanted(d, probes)) > 0:
        # Only group tests with two seeds tell how much of the noise a shared seed cancels.
        cores = draft.cores(*draft.wide_ends(draft.draws(count, Role.PROBE, len(probes) // 2)), WIDE)
        sides = draft.cuts(np.ones(draft.space.size, bool), count)
        for again in range(2):
            draft.quads(cores, sides, Role.PROBE, seeds=draft.seeds(cores, again))
    elif not d.noisy:
        rough = found.roughness > 1e-9 * found.spread
        wanted = min(1 + len(d.values) // (_ROWS_PER_LINE * (1 if rough else 10)), _LINES)
        rows = np.flatnonzero(np.isfinite(d.values) & ~np.isin(evidence.rows.role, _NO_TESTS))
        tested = np.isfinite(d.values[pilot[1:]]).sum() if found.stochastic is not None else 0
        if tested < wanted and len(pilot) <= 2 * _LINES and len(rows):
            repeat(draft, row := draft.rng.choice(rows, 1), same_seed=False)
            _line(draft, evidence.points(row)[0], evidence.rows.seed[row])
    return d.noisy and len(draft) > 0


def repeat(draft: Draft, rows: Ints, *, same_seed: bool) -> None:
    old = draft.evidence.rows
    seeds = old.seed[rows] if same_seed else draft.seeds(old.core[rows], _OTHER_SEEDS + draft.evidence.rounds)
    draft.rows(old.core[rows], draft.evidence.masks(rows), seeds, Role.PILOT)
