"""The real stencils on which a verdict, a sign and a strongest point rest."""

import numpy as np

from hint_adaptive.analysis import Adaptive, Differences, verdicts
from hint_adaptive.analysis.adaptive import FAINT_SIGN, REFUTATIONS
from hint_adaptive.analysis.differences import LARGE, WIDE
from hint_adaptive.analysis.fitted import Fitted
from hint_adaptive.sampling import pilot
from hint_adaptive.sampling.draft import Draft
from hint_adaptive.study.records import Bools, Floats, Ints, Role

_HAIR = 1e-6
_FIRST_REPEATS = 6
_WIDE_TRIES = 2
_SURPRISE = 1.6
"""A fit whose peak is this far above any real stencil is checked."""


def prove(draft: Draft, estimate: Adaptive, rows: float, room: int, *, peaks: bool, late: bool) -> None:
    """One more move on each pair that lacks a verdict or, if asked, a peak: the strongest first."""
    d, end = estimate.differences, len(draft) + rows
    pairs = np.setdiff1d(np.flatnonzero(estimate.promising), draft.pairs(Role.VERDICT))
    if rows <= 0 or not len(pairs) or (not peaks and estimate.confirmed[pairs].all()):
        return
    for pair in pairs[np.argsort(-estimate.scores.magnitude[pairs], kind="stable")].tolist():
        if len(draft) < end and not estimate.confirmed[pair]:
            if d.noisy:
                _advance_trial(draft, estimate, pair, room)
            else:
                _advance_case(draft, estimate, pair, late)
        if len(draft) < end and peaks and not d.blurred:
            _seek_peak(draft, estimate, pair)
        if len(draft) >= end:
            break


def prove_plainly(draft: Draft, estimate: Adaptive, rows: float) -> None:
    """The moves that need no fit, for an output whose turn it is not."""
    d, end = estimate.differences, len(draft) + rows
    for pair in np.setdiff1d(np.flatnonzero(estimate.shown & ~estimate.confirmed), draft.pairs(Role.VERDICT)):
        if len(draft) < end and not d.noisy and verdicts.Case(d, pair).substantial:
            _advance_case(draft, estimate, pair, False)


def _fit_of(estimate: Adaptive, pair: int) -> tuple[Fitted | None, int]:
    scoring, which = estimate.scored_by[pair]
    return scoring.fitted, which


def _wide_core(draft: Draft, estimate: Adaptive, pair: int) -> Ints:
    """Where its fit predicts the largest difference; without one, from its witness to a uniform point."""
    d, (fitted, which) = estimate.differences, _fit_of(estimate, pair)
    if fitted:
        part = fitted.slice
        base, far = (np.where(part.mask, part.embed(end[[which]]), d.anchor) for end in fitted.wide[:2])
        if (base != far)[0, draft.space.pairs[pair]].all():
            return draft.cores(base, far, WIDE)
    return draft.cores(*draft.wide_ends(draft.rng.random((1, draft.space.size))), WIDE)


def _advance_case(draft: Draft, estimate: Adaptive, pair: int, late: bool) -> None:
    d, space = estimate.differences, draft.space
    case = verdicts.Case(d, pair)
    if d.pending[case.followups].any():
        return
    tried = d.step[case.followups[d.quads.parent[case.followups] < 0]]
    if case.substantial:
        best = case.large if len(case.large) else case.clear[np.argsort(-np.abs(d.value[case.clear]))]
        echoed = d.evidence.rows.role[np.isin(d.evidence.rows.core, d.core[case.echoes[-1:]])]
        if d.known[case.echoes[-1:]].any() and Role.PILOT not in echoed:
            # An echo that disagrees may have met randomness that the pilot's points did not have.
            pilot.repeat(draft, d.quads.rows[case.echoes[-1]], same_seed=False)
        elif len(case.echoes) < 3:
            _echo(draft, d, best[len(case.echoes) % len(best)])
    elif (tried == WIDE).sum() < _WIDE_TRIES + late and _worth_a_wide_stencil(estimate, case):
        draft.stencils(_wide_core(draft, estimate, pair), np.array([pair]), Role.VERDICT)
        if _surely_large(estimate, pair) and not space.regions:  # The echo need not wait for the answer.
            base, far = (end[-1:] for end in draft.so_far.cores[:2])
            quad, (first, second) = len(d.value) + len(draft.so_far.quads.pair) - 1, _axes(draft, pair)
            draft.quads(
                _echo_core(draft, base, far, WIDE), (first & second, first, second), Role.VERDICT, parent=quad
            )
    elif late and len(case.clear) and verdicts.CHECK_STEPS[0] not in tried:
        margin = verdicts.CHECK_STEPS[0] / 2
        centres = draft.rng.uniform(margin, 1 - margin, (verdicts.CHECKS, space.size))
        centres = np.mean(space.fit(*space.stencils_at(centres, 2 * margin, pair), draft.rng), axis=0)
        for step in verdicts.CHECK_STEPS:
            draft.stencils(
                draft.cores(*space.stencils_at(centres, step, pair), step), np.array([pair]), Role.VERDICT
            )


def _worth_a_wide_stencil(estimate: Adaptive, case: verdicts.Case) -> bool:
    """Whether the pair has none that is clear, or its fit does not rule out a large one."""
    fitted, which = _fit_of(estimate, case.pair)
    if not fitted or not len(case.clear):
        return True
    return bool(fitted.wide[2][which] * fitted.slice.unit > LARGE * estimate.differences.character.spread)


def _surely_large(estimate: Adaptive, pair: int) -> bool:
    fitted, which = _fit_of(estimate, pair)
    least = (fitted.wide[2] - 2 * fitted.wide[3])[which] * fitted.slice.unit if fitted else 0
    return bool(least > 2 * LARGE * estimate.differences.character.spread)


def _axes(draft: Draft, pair: int) -> Bools:
    return np.asarray(np.eye(draft.space.size, dtype=bool)[draft.space.pairs[pair]])


def _echo_core(draft: Draft, base: Floats, far: Floats, step: float) -> Ints:
    base, far = (end + _HAIR * (0.5 - end) * ~draft.space.discrete for end in (base, far))
    return draft.cores(base, far, step)


def _echo(draft: Draft, d: Differences, quad: int) -> None:
    """Pairs that were found at one core share its echo, and so some rows."""
    cores, core = d.evidence.cores, d.core[[quad]]
    if (echo := draft.echoes.get(core[0])) is None:
        echo = draft.echoes[core[0]] = _echo_core(draft, cores.base[core], cores.far[core], d.step[quad])
    draft.quads(echo, d.evidence.sides(np.array([quad])), Role.VERDICT, parent=quad)


def _can_finish(estimate: Adaptive, pair: int, room: int) -> bool:
    """Whether a new trial is likely to pass on the runs that are left, and on half of the budget."""
    d, (fitted, which), witness = estimate.differences, _fit_of(estimate, pair), estimate.witnesses[pair]
    size = (
        fitted.wide[2][which] * fitted.slice.unit if fitted else abs(d.value[witness]) - d.floor[witness] / 2
    )
    budget = estimate.study.limit / estimate.study.copies
    cost = 4 * verdicts.repeats_needed(d, size / (d.noise(WIDE) + 1e-300))
    return bool(cost <= min(budget / 2, room) or not d.blurred)


def _advance_trial(draft: Draft, estimate: Adaptive, pair: int, room: int) -> None:
    d, cores = estimate.differences, draft.evidence.cores
    last = next(iter(verdicts.NoisyCase(d, pair).trials[-1:]), None)
    if last and last.waiting:
        return
    parent, repeats = -1, np.arange(_FIRST_REPEATS)
    first, second = _axes(draft, pair)
    sides = (first & second, first, second)
    if last and last.promising:
        core, sides = d.core[last.quads[:1]], d.evidence.sides(last.quads[:1])
        repeats = len(last.quads) + np.arange(max(len(last.quads) // 3, _FIRST_REPEATS))
    elif not _can_finish(estimate, pair, room):
        return
    elif (parent := estimate.witnesses[pair]) >= 0 and (last or not _fit_of(estimate, pair)[0]):
        core = draft.cores(cores.base[d.core[[parent]]], cores.far[d.core[[parent]]], d.step[parent])
        sides = d.evidence.sides(np.array([parent]))
    else:
        core, parent = _wide_core(draft, estimate, pair), -1
    core = core.repeat(len(repeats))
    draft.quads(core, sides, Role.VERDICT, seeds=draft.seeds(core, repeats), parent=parent)


def _seek_peak(draft: Draft, estimate: Adaptive, pair: int) -> None:
    """A real stencil wherever a fit claims much more than any has shown, or a sign that none has."""
    d, step, (fitted, which) = estimate.differences, estimate.step.size, _fit_of(estimate, pair)
    quads = d.stencils(pair)
    tries = quads[d.quads.role[quads] == Role.PEAK]
    if (
        not fitted
        or d.pending[tries].any()
        or len(tries) > REFUTATIONS + np.log2(len(fitted.fit.points) / 40)
    ):
        return
    _, _, weight, derivative = fitted.quadrature
    field, part = derivative[:, which], fitted.slice
    shown = np.abs(d.derivative(quads[d.clear[quads] & (d.step[quads] == step)])).max(initial=0)
    shares = np.array([weight @ np.maximum(sign * field, 0) for sign in (-1, 1)])
    unshown = (
        ~estimate.signs[pair]
        & (shares > FAINT_SIGN * shares.sum())
        & (estimate.refutations(pair) < REFUTATIONS)
    )
    if unshown.any():
        sign = 2 * int((shares * unshown).argmax()) - 1
    elif not len(tries) or np.abs(field).max() * part.unit > _SURPRISE * shown:
        sign = int(np.sign(field[np.abs(field).argmax()]))
    else:
        return
    # A narrow stencil can miss a jump that the fit has placed nearly right.
    width = max(step, 0.04 * len(tries)) if shown < 0.1 * np.abs(field).max() * part.unit else step
    centre = np.where(part.mask, part.embed(_summit(draft, fitted, which, sign)), d.anchor)
    draft.stencils(
        draft.cores(*draft.space.stencils_at(centre, width, pair), width), np.array([pair]), Role.PEAK
    )


def _summit(draft: Draft, fitted: Fitted, which: int, sign: int) -> Floats:
    part, (base, far, weight, derivative) = fitted.slice, fitted.quadrature
    points, height = (base + far) / 2, sign * derivative[:, which] * (weight > 1e-9 * weight.max())
    for reach in (0.04, 0.012):
        best = points[np.argsort(-height)[:3]]
        points = best.repeat(8, axis=0) + reach * draft.rng.standard_normal((24, len(part.axes)))
        points = np.vstack([best, points.clip(0, 1)])
        ends = draft.space.stencils_at(part.embed(points), fitted.step, part.pairs[which])
        height = sign * part.derivatives(*(end[:, part.axes] for end in ends))[:, which] * part.works(points)
    return np.asarray(points[[height.argmax()]])
