"""Discrete spaces, which have only so many points. A small one is run in full, and its study ends there."""

import numpy as np

from hint_adaptive.analysis import Differences
from hint_adaptive.analysis.exact import Exact
from hint_adaptive.sampling import pilot
from hint_adaptive.sampling.admitting import deterministic
from hint_adaptive.sampling.draft import Draft
from hint_adaptive.study.lattice import Lattice
from hint_adaptive.study.records import OWN, Ints, Role, Round

_MOST_STENCILS = 250_000
_AT_ONCE = 100
_REPEATS = 24
"""Combinations that are run twice, in case only some are random."""
_LEAST_NEW = 1 / 5
_LOOKS = 256


def plan_round(draft: Draft, room: int) -> bool:
    """Returns whether the round is planned. It is empty while it waits, and once the study is complete."""
    evidence, lattice = draft.evidence, draft.space.lattice
    if not lattice or lattice.valid.sum() * len(draft.space.pairs) > _MOST_STENCILS:
        return False
    few = lattice.valid.sum() <= min(_AT_ONCE, evidence.study.limit // evidence.study.copies / 2)
    if few and not len(evidence.pending):
        _open(draft, lattice)
        return True
    if not deterministic(evidence):
        return bool(few and not len(evidence.quads.pair) and evidence.pending.any())
    combination = lattice.locate(evidence.points(np.arange(len(evidence.pending))))
    own = (evidence.rows.source == OWN) & (evidence.rows.role != Role.EXPLAIN)
    runs = np.bincount(combination[own], minlength=len(lattice.valid))
    if Role.ENUMERATED in evidence.rows.role:
        if not evidence.pending.any():
            _repeat(draft, combination, runs, room)
        return True
    missing = int((lattice.valid & (runs == 0)).sum())
    # A long list says little until it is complete, so the usual search comes first if the budget allows.
    due = missing <= max(_AT_ONCE, 3 * own.sum()) or room < 1.5 * missing
    if due and missing + 4 <= room:
        _enumerate(draft, lattice)
    return len(draft) > 0


def _open(draft: Draft, lattice: Lattice) -> None:
    """Every combination, since any other first batch would repeat some, and two again under new seeds."""
    points = lattice.points(draft.rng.permutation(np.flatnonzero(lattice.valid)))
    draft.points(points, Role.FILL)
    central = np.argsort(np.abs(points - 0.5).sum(axis=1), kind="stable")[:2]
    draft.rows(central, np.zeros(points[central].shape, bool), draft.seeds(central, 1), Role.PILOT)


def _enumerate(draft: Draft, lattice: Lattice) -> None:
    """Every combination, and then every stencil, which costs nothing more."""
    step = pilot.first_step(draft.evidence)
    draft.points(lattice.points(draft.rng.permutation(np.flatnonzero(lattice.valid))), Role.ENUMERATED)
    for pair, axes in enumerate(draft.space.pairs):
        if len(corners := draft.rng.permutation(lattice.stencils(axes, step))):
            cores = draft.cores(lattice.points(corners[:, 0]), lattice.points(corners[:, 3]), step)
            draft.stencils(cores, np.array([pair]), Role.ENUMERATED)


def _repeat(draft: Draft, combination: Ints, runs: Ints, room: int) -> None:
    """The corners on which verdicts rest, and others at random."""
    evidence = draft.evidence
    wanted = np.concatenate([Exact(Differences(evidence, name)).unproven for name in evidence.outputs])
    others = np.flatnonzero((evidence.rows.role == Role.ENUMERATED) & pilot.working(evidence))
    rows = np.concatenate([wanted, draft.rng.permutation(others)])
    first = np.sort(np.unique(combination[rows], return_index=True)[1])
    first = first[runs[combination[rows[first]]] < 2]
    count = max((first < len(wanted)).sum(), _REPEATS - (runs > 1).sum())
    pilot.repeat(draft, rows[first[: min(count, room)]], same_seed=False)


def with_progress(draft: Draft) -> Round:
    """The round, with points at random if few of its rows are run. Empty if it can no longer bring anything."""
    planned = draft.round()
    lacking = int(np.ceil(_LEAST_NEW * len(draft))) - int((planned.rows.source == OWN).sum())
    if lacking <= 0 or Role.ENUMERATED in planned.rows.role:
        return planned
    trial, points = Draft(draft.evidence), draft.space.sample(4 * lacking + _LOOKS, draft.rng)
    trial.points(points, Role.FILL)
    draft.points(points[trial.round().rows.source == OWN][:lacking], Role.FILL)
    planned = draft.round()
    if OWN in planned.rows.source or Role.VERDICT in planned.quads.role:
        return planned
    return Draft(draft.evidence).round()
