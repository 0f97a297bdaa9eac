"""The stencils that a verdict needs."""

import numpy as np

from hint_adaptive.analysis import Adaptive, Differences, steps, verdicts
from hint_adaptive.sampling import pilot
from hint_adaptive.sampling.draft import Draft
from hint_adaptive.sampling.screening import SCOUT_STEP
from hint_adaptive.study.records import Ints, Role

_HAIR = 1e-6
_STEPS_AT_PEAK = (0.1, 0.7, 0.35)
_FIRST_REPEATS = 4
_SECOND_STEPS = (0.8, 0.9, 0.6, 0.95)


def confirm(draft: Draft, estimate: Adaptive, rows: float) -> None:
    """One more move on each undecided pair, the strongest first, until the rows are spent."""
    d, end = estimate.differences, len(draft) + rows
    pairs = np.setdiff1d(np.flatnonzero(estimate.seen & ~estimate.confirmed), draft.pairs(Role.VERDICT))
    if rows <= 0 or not len(pairs):
        return
    magnitude = estimate.scores.magnitude
    strength = estimate.scores.high if d.noisy else estimate.squares + magnitude**2
    if d.noisy and estimate.rough:
        # Every pair is real here, and a faint one is no cheaper to prove than a leader.
        strength = magnitude
        pairs = np.intersect1d(pairs, np.argsort(-magnitude)[: 2 + 2 * estimate.confirmed.sum()])
    for pair in pairs[np.argsort(-strength[pairs], kind="stable")].tolist():
        if len(draft) >= end:
            break
        if d.noisy:
            _advance_trial(draft, estimate, verdicts.NoisyCase(d, pair))
        else:
            _advance_case(draft, estimate, verdicts.Case(d, pair))


def _advance_case(draft: Draft, estimate: Adaptive, case: verdicts.Case) -> None:
    d, pair, space = estimate.differences, case.pair, draft.space
    if d.pending[case.followups].any():
        return
    if case.substantial and not case.echoed.any():
        if (
            len(case.echoes)
            and not (
                d.evidence.rows.role[d.evidence.rows.core == d.core[case.echoes[-1]]] == Role.PILOT
            ).any()
        ):
            # An echo that disagrees may have met randomness that the pilot's points did not have.
            pilot.repeat(draft, d.quads.rows[case.echoes[-1]], same_seed=False)
        elif len(case.echoes) < 3:
            _echo(
                draft,
                d,
                case.clear[np.argsort(-np.abs(d.value[case.clear]))[len(case.echoes) % len(case.clear)]],
            )
    if case.substantial and case.two_steps:
        return
    tried = d.step[case.followups[d.quads.parent[case.followups] < 0]]
    unchecked = pair in estimate.fits and not len(estimate.fits[pair].checks)
    if (len(tried) and unchecked) or verdicts.CHECK_STEPS[0] in tried:
        return
    # The smallest step at which the strongest H so far would be substantial comes first.
    peak = estimate.peaks[[pair]]
    enough = np.sqrt(4 * verdicts.LARGE * d.character.spread / abs(d.derivative(peak)[0]))
    untried = [step for step in _STEPS_AT_PEAK if step not in tried and step != d.step[peak[0]]]
    if untried and (enough < 2 or not case.two_steps):
        centres, sizes = d.centres(peak), [min(untried, key=lambda step: (step < enough, abs(step - enough)))]
    else:
        margin = verdicts.CHECK_STEPS[0] / 2
        centres, sizes = (
            draft.rng.uniform(margin, 1 - margin, (verdicts.CHECKS, space.size)),
            [*verdicts.CHECK_STEPS],
        )
    for step in sizes:
        cores = draft.cores(*space.stencils_at(centres, step, pair), step)
        draft.stencils(cores, np.array([pair]), Role.VERDICT)


def _echo(draft: Draft, d: Differences, quad: int) -> None:
    cores, core = d.evidence.cores, d.core[[quad]]
    base, far = (x + _HAIR * (0.5 - x) * ~draft.space.discrete for x in (cores.base[core], cores.far[core]))
    draft.quads(
        draft.cores(base, far, d.step[quad]), d.evidence.sides(np.array([quad])), Role.VERDICT, parent=quad
    )


def _repeat(draft: Draft, d: Differences, core: Ints, like: int, repeats: range, parent: int = -1) -> None:
    cores = core.repeat(len(repeats))
    sides = d.evidence.sides(np.array([like]))
    draft.quads(cores, sides, Role.VERDICT, seeds=draft.seeds(cores, np.array(repeats)), parent=parent)


def _advance_trial(draft: Draft, estimate: Adaptive, case: verdicts.NoisyCase) -> None:
    d, pair, trials, cores = estimate.differences, case.pair, case.trials, draft.evidence.cores
    last = trials[-1] if trials else None
    if last and last.waiting:
        return
    if last and not last.passed and last.promising:
        done = len(last.quads)
        _repeat(draft, d, d.core[last.quads[:1]], last.quads[0], range(done, done + max(done // 2, 6)))
    elif case.proof:
        attempt = sum(trial.quads[0] > case.proof.quads[0] for trial in trials)
        if attempt < len(_SECOND_STEPS) * np.log10(len(d.values)):
            quad, shrink = case.proof.quads[0], _SECOND_STEPS[attempt % len(_SECOND_STEPS)]
            base, far = cores.base[d.core[[quad]]], cores.far[d.core[[quad]]]
            moved = np.isin(np.arange(draft.space.size), draft.space.pairs[pair]) & ~draft.space.discrete
            inward = (far - base) * moved * (1 - shrink) / 2
            core = draft.cores(base + inward, far - inward, case.proof.step * shrink)
            _repeat(draft, d, core, quad, range(2 * _FIRST_REPEATS))
    elif (witness := estimate.witnesses[pair]) >= 0 and (trials or d.step[witness] >= SCOUT_STEP):
        core = draft.cores(cores.base[d.core[[witness]]], cores.far[d.core[[witness]]], d.step[witness])
        _repeat(draft, d, core, witness, range(_FIRST_REPEATS), parent=witness)
    elif not trials or len(trials) < estimate.significance[pair] - 2:
        # The widest step has the most signal, unless the interaction is local.
        step = steps.LADDER[-1]
        core = draft.turned_cores(*draft.space.stencils(draft.rng.random((1, draft.space.size)), step), step)
        for repeat in range(2 * _FIRST_REPEATS):
            draft.stencils(core, np.array([pair]), Role.VERDICT, repeat=repeat)
