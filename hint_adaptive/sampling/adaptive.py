"""The adaptive strategy: what to spend the next round on, given what the evidence shows."""

import numpy as np

from hint_adaptive.analysis import Adaptive, Differences, Ranking, slices
from hint_adaptive.analysis.ranking import SETTLED_HIDDEN_SHARE
from hint_adaptive.evidence import Evidence
from hint_adaptive.records import Ints, Role
from hint_adaptive.sampling import climbing, confirming, noisy, pilot, screening, slicing, survey
from hint_adaptive.sampling.draft import Draft

_VERDICT_SHARE = 0.07
_EARLY_PROOF = 0.04
_FINAL_PROOF = 150
_ENDING = 0.15
_SCOUTING = 1.5
_ALL_OUTPUTS_BELOW = 20_000
"""In rows. Past it, each round looks at one output only."""


def plan_round(draft: Draft, room: int, size: int, least: int) -> None:
    """Adds about `size` rows, or `least` while a search waits on each answer, and never far past `room`."""
    evidence = draft.evidence
    if _open(draft):
        return
    names = _turn(evidence)
    estimates = [Adaptive(Differences(evidence, name), planning=True) for name in names]
    estimate = estimates[0]
    if _calibrate(draft, estimates):
        return
    if screening.awaited(evidence):
        return
    searching = [
        each for each in estimates if screening.chase(draft, each, room, max(size, 2 * draft.space.size))
    ]
    if searching:
        screening.scout(draft, searching[0], min(least, room) - len(draft))
        return
    if evidence.study.stop_when_settled and all(_settled(evidence, name) for name in evidence.outputs):
        return
    if len(evidence.outputs) > 1:
        size = min(
            size,
            max(size // min(len(evidence.outputs), 4), 16, least) // (1 if estimate.seen.any() else 2) + 1,
        )
    if _ending(evidence, room):
        size = min(size, max(room // 2, 12, least))  # a verdict takes a few rounds
    else:
        size = min(size, room - int(0.9 * _reserve(evidence, room)))
    if estimate.differences.noisy:
        _spend_noisy(draft, estimate, room, size)
    else:
        _spend(draft, estimates, room, size)
    if not len(draft) and not evidence.pending.any():
        pair = draft.rng.choice(
            np.flatnonzero(estimate.seen) if estimate.seen.any() else len(draft.space.pairs), 1
        )
        survey.uniform(draft, estimate, pair, max(size // 4, 1), even=False)


def plan_pilot(draft: Draft) -> None:
    """Only what `plan_round` does before it looks for regions."""
    evidence = draft.evidence
    if not _open(draft):
        _calibrate(draft, [Adaptive(Differences(evidence, name)) for name in evidence.outputs])


def _open(draft: Draft) -> bool:
    """The first rounds, which are the same for every output. Returns whether they are still going on."""
    evidence = draft.evidence
    screened = (evidence.quads.role == Role.SCREEN).any()
    if screened:
        return pilot.start(draft)
    working = pilot.working(evidence) & (evidence.rows.role == Role.SCREEN)
    if working.any():
        screening.screen(draft, evidence.rows.core[working][:1])
        pilot.start(draft)
    else:
        pilot.seek_foothold(draft, Role.SCREEN)
    return True


def _calibrate(draft: Draft, estimates: list[Adaptive]) -> bool:
    for estimate in estimates:
        if not len(draft):
            pilot.follow_up(draft, estimate.differences)
    return (
        any(noisy.measure_noise(draft, each) for each in estimates if each.differences.noisy)
        or len(draft) > 0
    )


def _turn(evidence: Evidence) -> list[str]:
    """The outputs to look at, first the one whose turn it is. The automatic ones share one turn."""
    asked, automatic = (
        [n for n, o in evidence.outputs.items() if o.automatic == kind] for kind in (False, True)
    )
    cycle = evidence.rounds // (len(asked) + 1)
    names = asked + [automatic[cycle % len(automatic)] for _ in automatic[:1]]
    turn = evidence.rounds % len(names)
    return (names[turn:] + names[:turn])[: 4 if len(evidence.pending) < _ALL_OUTPUTS_BELOW else 1]


def _settled(evidence: Evidence, name: str) -> bool:
    differences = Differences(evidence, name)
    if not differences.known.any():
        return True
    ranking = Ranking(Adaptive(differences))
    return ranking.hidden_share <= SETTLED_HIDDEN_SHARE and ranking.settled == 1


def _scouting_claim(estimate: Adaptive, room: int) -> float:
    """Against 1 for refinement. It falls as the hidden regions get small, but never to nothing."""
    scouted = (estimate.differences.quads.role == Role.SCOUT).sum()
    unseen = 1 - estimate.seen.mean()
    # A find is worth more while there is budget left to map it.
    left = room / (room + len(estimate.differences.values))
    claim = _SCOUTING * left / (1 + scouted / 2000) * (0.25 if estimate.space.size < 5 else 1)
    return float(np.sqrt(unseen) * max(0.12, claim))


def _reserve(evidence: Evidence, room: int) -> float:
    """The last rows of the budget, in which verdicts come first."""
    budget = len(evidence.pending) + room
    return max(_ENDING * budget, min(30, budget / 4))


def _ending(evidence: Evidence, room: int) -> bool:
    return room <= _reserve(evidence, room)


def _proof_allowance(evidence: Evidence, room: int, size: int) -> float:
    """Rows for peaks and verdicts. Most wait for the end of the budget, when the fits know where to put them."""
    roles, outputs = evidence.rows.role, min(len(evidence.outputs), 3) ** 0.7
    spent = np.isin(roles, (Role.PEAK, Role.VERDICT)).sum()
    if _ending(evidence, room):
        return float(min(outputs * max(_FINAL_PROOF, 1.5 * _EARLY_PROOF * len(roles)) - spent, 0.8 * size))
    return float(min(outputs * (_EARLY_PROOF * len(roles) + 4) - spent, size / 2))


def _spend(draft: Draft, estimates: list[Adaptive], room: int, size: int) -> None:
    estimate = estimates[0]
    seen = np.flatnonzero(estimate.seen)
    small = [pair for part in estimate.slices if len(part.axes) <= slices.SMALL for pair in part.pairs]
    crowded = np.setdiff1d(seen, small).astype(int)
    active = np.isin(np.arange(draft.space.size), draft.space.pairs[crowded])
    if len(crowded) and survey.probe_nested(draft, estimate, active):
        return
    if not _ending(draft.evidence, room) and climbing.climb(draft, estimate):
        return
    allowance = _proof_allowance(draft.evidence, room, size)
    provable = [each for each in estimates if not each.differences.noisy]
    for each in provable if _ending(draft.evidence, room) else provable[:1]:
        confirming.confirm(draft, each, (allowance - len(draft)) * 0.5)
        slicing.check_peaks(draft, each, allowance - len(draft))
        confirming.confirm(draft, each, allowance - len(draft))
    if not len(seen):
        screening.scout(draft, estimate, size - len(draft))
        return
    growing = [part for part in estimate.slices if slicing.can_grow(part, room)]
    served = [pair for part in growing for pair in part.pairs if pair in estimate.fitted or not part.ready]
    alone = np.union1d(
        np.setdiff1d(seen, served), [pair for part in growing if part.lost for pair in part.pairs]
    ).astype(int)
    claims = np.array(
        [
            _scouting_claim(estimate, room),
            len(served) / len(seen) * min(sum(slicing.need(estimate, part) for part in growing), 1),
            max(sum(0.3 if pair in estimate.fitted else 1 for pair in alone), len(crowded) / 2) / len(seen)
            + (0.05 if len(draft.evidence.pending) > 1000 else 0),
        ]
    )
    scouting, slice_rows, survey_rows = max(size - len(draft), 0) * claims / claims.sum()
    slicing.refine(draft, estimate, growing, slice_rows)
    screening.scout(draft, estimate, scouting)
    _survey(
        draft, estimate, np.union1d(alone, crowded) if len(alone) + len(crowded) else seen, survey_rows, room
    )


def _survey(draft: Draft, estimate: Adaptive, pairs: Ints, rows: float, room: int) -> None:
    """Uniform cores for all the pairs, more for those that could lead, and refinement of the hottest."""
    if not len(pairs) or rows <= 0:
        return
    hot = survey.hottest(draft, estimate, pairs) if estimate.step == estimate.wanted_step else []
    refining = rows * (0.6 if len(pairs) <= 10 else 0.2) * bool(hot)
    for pair in hot:
        survey.refine(
            draft,
            estimate,
            pair,
            draft.affordable(refining / len(hot), survey.cost(draft, estimate, pairs[:1])),
        )
    for chosen, share in survey.heats(estimate, pairs):
        cost = survey.cost(draft, estimate, chosen)
        count = max(
            draft.affordable((rows - refining) * share, cost), int(not estimate.means.number[chosen].all())
        )
        survey.uniform(
            draft, estimate, chosen, min(count, max(room - len(draft), 0) // cost), even=chosen is pairs
        )


def _spend_noisy(draft: Draft, estimate: Adaptive, room: int, size: int) -> None:
    roles = draft.evidence.rows.role
    # The first verdict is worth more than any score; later ones share the budget with the ranking.
    limit = (_VERDICT_SHARE if estimate.confirmed.any() else 0.4) * (len(roles) + size) + 150
    confirming.confirm(draft, estimate, min(limit - (roles == Role.VERDICT).sum(), size / 2))
    widest = estimate.wanted_step.size == noisy.widest(estimate)
    # A proven pair that the widest step cannot see is local, and finding its step comes first.
    misplaced = widest and (estimate.confirmed & (estimate.significance < 3)).any()
    before = len(draft)
    noisy.probe_steps(draft, estimate, size * (1.5 if misplaced else 0.4), depth=1 + int(misplaced))
    misplaced = misplaced and len(draft) > before
    rows, seen = max(size - len(draft), size / 4), np.flatnonzero(estimate.seen)
    share = 0.15 if misplaced or not widest else 0.94 if (estimate.significance > 3).any() else 0.4
    broad = _broadly(draft, estimate, rows * share, room)
    scouting = (
        (rows - broad) * (0.3 if len(seen) and not (widest and broad) else 1) * (not estimate.seen.all())
    )
    screening.scout(draft, estimate, scouting)
    _survey(draft, estimate, seen, rows - broad - scouting, room)


def _broadly(draft: Draft, estimate: Adaptive, rows: float, room: int) -> float:
    """All the pairs at the widest step, for weak interactions. Returns the rows that this takes on average."""
    pairs, left = np.arange(len(draft.space.pairs)), room - len(draft)
    by_stencil = noisy.seeds_cancel_noise(estimate)
    cost = survey.cost(draft, estimate, pairs) if by_stencil else noisy.design_cost(draft)
    if cost > left:
        return 0
    roles = draft.evidence.rows.role
    first = not np.isin(roles, (Role.FACTORIAL, Role.SURVEY)).any() and 3 * cost < len(roles) + room
    count = min(max(draft.affordable(rows, cost), int(first)), int(left // cost))
    if not by_stencil:
        noisy.factorials(draft, estimate, count)
    elif estimate.wanted_step.size == noisy.widest(estimate):
        _survey(draft, estimate, pairs, rows, room)
    else:
        survey.uniform(draft, estimate, pairs, count, even=False, step=noisy.widest(estimate))
    return rows
