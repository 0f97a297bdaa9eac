"""The first evaluations: a point that works, then tests of randomness, state and noise."""

import numpy as np

from hint_adaptive.analysis.character import LINE_POINTS
from hint_adaptive.analysis.differences import Differences
from hint_adaptive.sampling.draft import Draft
from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.records import Bools, Ints, Role
from hint_adaptive.study.spec import FINEST_STEP

_LINE_SPACING = 3e-5
_REPEATS_FOR_STATE = 12


def first_step(evidence: Evidence) -> float:
    return FINEST_STEP if evidence.study.step == "auto" else evidence.study.step


def working(evidence: Evidence) -> Bools:
    """By row: it gave some output."""
    works = np.zeros(len(evidence.pending), bool)
    for output in evidence.outputs.values():
        works |= np.isfinite(evidence.by_row(output.values))
    return works


def seek_foothold(draft: Draft, role: Role) -> None:
    """The bases of ever more uniform cores, so that a simulator that always fails costs little."""
    evidence = draft.evidence
    if not evidence.pending.any():
        step = first_step(evidence)
        draws = draft.rng.random((min(len(evidence.pending) + 1, 12), draft.space.size))
        cores = draft.cores(*draft.space.stencils(draws, step), step)
        draft.rows(cores, np.zeros(draws.shape, bool), draft.seeds(cores), role)


def start(draft: Draft) -> bool:
    """Tests near the centre, or at a point known to work if that fails. Returns whether they are still to come."""
    evidence = draft.evidence
    pilot = evidence.rows.role == Role.PILOT
    if not pilot.any():
        draft.points(draft.space.snap(draft.rng.uniform(0.35, 0.65, (1, draft.space.size))), Role.PILOT)
    elif not (lines := evidence.rows.role == Role.LINE).any() and not evidence.pending[pilot].any():
        works = working(evidence)
        _test_at(draft, np.flatnonzero(works & pilot if (works & pilot).any() else works)[:1])
    return not pilot.any() or not lines.any() or bool(evidence.pending[lines][:LINE_POINTS].any())


def follow_up(draft: Draft, d: Differences) -> None:
    """More tests elsewhere if the first met noise, and a few more as the study grows."""
    evidence, found = d.evidence, d.character
    pilot = np.flatnonzero(evidence.rows.role == Role.PILOT)
    if evidence.pending[pilot].any():
        return
    if found.honours_seed is False and len(pilot) < _REPEATS_FOR_STATE:
        repeat(draft, pilot[1:2].repeat(_REPEATS_FOR_STATE), same_seed=True)
    lines = (evidence.rows.role == Role.LINE).sum() // LINE_POINTS
    rough = found.roughness > 1e-8 * np.nanmax(np.abs(d.values), initial=0)
    wanted = 1 if d.noisy else 5 if rough else 3 if len(d.values) > 1500 else 1
    if lines < wanted:
        rows = np.flatnonzero(np.isfinite(d.values) & ~np.isin(evidence.rows.role, (Role.PILOT, Role.LINE)))
        rows = rows[np.unique(evidence.rows.core[rows], return_index=True)[1]]
        # The lines must be at different places to outvote one that crosses a jump.
        if len(rows) >= 2 * wanted:
            _test_at(draft, draft.rng.choice(rows, wanted - lines, replace=False))


def repeat(draft: Draft, rows: Ints, *, same_seed: bool) -> None:
    old = draft.evidence.rows
    seeds = old.seed[rows] if same_seed else draft.seeds(old.core[rows], 1000 + draft.evidence.rounds)
    draft.rows(old.core[rows], draft.evidence.masks(rows), seeds, Role.PILOT)


def _test_at(draft: Draft, rows: Ints) -> None:
    """Two very short lines from each row, then the row again, with its own seed and with another."""
    moving = ~draft.space.discrete
    along = np.tile(np.arange(1, LINE_POINTS // 2 + 1), 2)[:, None]
    across = np.repeat([0, LINE_POINTS], LINE_POINTS // 2)[:, None]
    for point, half in zip(draft.evidence.points(rows), draft.cuts(moving, len(rows))[1], strict=True):
        inward = np.sign(0.5 - point) * draft.rng.uniform(0.5, 1, len(point)) * moving
        draft.points(point + np.where(half, across, along) * _LINE_SPACING * inward, Role.LINE)
    repeat(draft, rows, same_seed=True)
    repeat(draft, rows, same_seed=False)
