"""The adaptive strategy: what to spend the next round on, given what the evidence shows."""

import numpy as np

from hint_adaptive.analysis import Adaptive, Differences, Ranking, slices
from hint_adaptive.analysis.ranking import SETTLED_HIDDEN_SHARE
from hint_adaptive.evidence import Evidence
from hint_adaptive.records import Ints, Role
from hint_adaptive.sampling import climbing, confirming, noisy, pilot, screening, slicing, survey
from hint_adaptive.sampling.draft import Draft

_VERDICT_SHARE = 0.13
_EARLY_PROOF = 0.04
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
    searching = [
        each for each in estimates if screening.chase(draft, each, room, max(size, 2 * draft.space.size))
    ]
    if searching:
        if not (searching[0].differences.pending & (evidence.quads.role == Role.SCREEN)).any():
            screening.scout(draft, searching[0], min(least, room) - len(draft))
        if len(draft.round().quads.pair) or evidence.pending.any():
            return
    if evidence.study.stop_when_settled and all(_settled(evidence, name) for name in evidence.outputs):
        return
    if len(evidence.outputs) > 1:
        size = min(
            size,
            max(size // min(len(evidence.outputs), 4), 16, least) // (1 if estimate.seen.any() else 2) + 1,
        )
    if room <= _ENDING * (len(evidence.pending) + room):
        size = min(size, max(room // 2, 12, least))  # a verdict takes a few rounds
    else:
        size = min(size, room - int(0.9 * _ENDING * (len(evidence.pending) + room)))
    (_spend_noisy if estimate.differences.noisy else _spend)(draft, estimate, room, size)
    if not len(draft) and not evidence.pending.any():
        pair = draft.rng.choice(
            np.flatnonzero(estimate.seen) if estimate.seen.any() else len(draft.space.pairs), 1
        )
        survey.uniform(draft, estimate, pair, max(size // 4, 1), Role.REFINE)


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
    ranking = Ranking(Adaptive(Differences(evidence, name)))
    return ranking.hidden_share <= SETTLED_HIDDEN_SHARE and ranking.settled == 1


def _scouting_claim(estimate: Adaptive, room: int) -> float:
    """Against 1 for refinement. It falls as the hidden regions get small, but never to nothing."""
    scouted = (estimate.differences.quads.role == Role.SCOUT).sum()
    unseen = 1 - estimate.seen.mean()
    # A find is worth more while there is budget left to map it.
    left = room / (room + len(estimate.differences.values))
    claim = _SCOUTING * left / (1 + scouted / 2000) * (0.25 if estimate.space.size < 5 else 1)
    return float(np.sqrt(unseen) * max(0.12, claim))


def _proof_allowance(estimate: Adaptive, room: int, size: int) -> float:
    """Rows for peaks and verdicts. Most wait for the end of the budget, when the fits know where to put them."""
    roles = estimate.differences.evidence.rows.role
    spent = np.isin(roles, (Role.PEAK, Role.VERDICT)).sum()
    if room > _ENDING * (len(roles) + room):
        return min(_EARLY_PROOF * len(roles) - spent, size / 2)
    return 0.8 * size


def _spend(draft: Draft, estimate: Adaptive, room: int, size: int) -> None:
    seen = np.flatnonzero(estimate.seen)
    if not len(seen):
        screening.scout(draft, estimate, size)
        return
    small = [pair for part in estimate.slices if len(part.axes) <= slices.SMALL for pair in part.pairs]
    crowded = np.setdiff1d(seen, small)
    active = np.isin(np.arange(draft.space.size), draft.space.pairs[crowded])
    if len(crowded) and survey.probe_nested(draft, estimate, active):
        return
    if room > _ENDING * len(draft.evidence.pending) and climbing.climb(draft, estimate):
        return
    allowance = _proof_allowance(estimate, room, size)
    slicing.check_peaks(draft, estimate, allowance * 0.7)
    confirming.confirm(draft, estimate, allowance - len(draft))
    growing = [part for part in estimate.slices if slicing.has_room(part)]
    served = [pair for part in growing for pair in part.pairs if pair in estimate.fitted or not part.ready]
    alone = np.setdiff1d(seen, served)
    claims = np.array(
        [
            _scouting_claim(estimate, room),
            len(served) / len(seen) * min(sum(slicing.need(estimate, part) for part in growing), 1),
            max(sum(0.3 if pair in estimate.fitted else 1 for pair in alone), len(crowded) / 2) / len(seen)
            + (0.05 if len(draft.evidence.pending) > 1000 else 0),
        ]
    )
    scouting, slice_rows, survey_rows = max(size - len(draft), 0) * claims / claims.sum()
    slicing.refine(draft, estimate, slice_rows)
    screening.scout(draft, estimate, scouting)
    _survey(
        draft, estimate, np.union1d(alone, crowded) if len(alone) + len(crowded) else seen, survey_rows, room
    )


def _survey(draft: Draft, estimate: Adaptive, pairs: Ints, rows: float, room: int) -> None:
    """Uniform cores for all the pairs, more for those that could lead, and refinement of the hottest."""
    if not len(pairs) or rows <= 0:
        return
    hot = survey.hottest(draft, estimate, pairs) if estimate.step == estimate.wanted_step else []
    refining = rows * (0.6 if len(pairs) <= 10 else 0.25) * bool(hot)
    for pair in hot:
        survey.refine(
            draft,
            estimate,
            pair,
            draft.affordable(refining / len(hot), survey.cost(draft, estimate, pairs[:1])),
        )
    leaders = survey.contested(estimate, pairs)
    lots = [(pairs, Role.SURVEY)] + [(leaders, Role.REFINE)] * (len(leaders) < len(pairs))
    for chosen, stream in lots:
        cost = survey.cost(draft, estimate, chosen)
        count = max(
            draft.affordable((rows - refining) / len(lots), cost), int(not estimate.means.count[chosen].any())
        )
        survey.uniform(draft, estimate, chosen, min(count, max(room - len(draft), 0) // cost), stream)


def _spend_noisy(draft: Draft, estimate: Adaptive, room: int, size: int) -> None:
    roles = draft.evidence.rows.role
    # The first verdict is worth more than any score; later ones share the budget with the ranking.
    limit = (_VERDICT_SHARE if estimate.confirmed.sum() >= 3 else 3 * _VERDICT_SHARE) * (len(roles) + size)
    confirming.confirm(draft, estimate, min(limit - (roles == Role.VERDICT).sum(), size / 2))
    noisy.probe_steps(draft, estimate, size / 3)
    rows, seen = max(size - len(draft), size / 4), np.flatnonzero(estimate.seen)
    cost, widest = noisy.design_cost(draft), estimate.wanted_step.size == noisy.widest(estimate)
    designs = (draft.evidence.rows.role == Role.FACTORIAL).any()
    share = 0.0 if cost > room - len(draft) else 0.9 if widest and len(seen) else 0.5 if widest else 0.15
    if share:
        first = int(not designs and 3 * cost < len(draft.evidence.pending) + room)
        count = max(draft.affordable(rows * share, cost), first)
        noisy.factorials(draft, estimate, min(count, int((room - len(draft)) // cost)))
    scouting = (1 - share) * (0.3 if len(seen) and not (widest and share) else 1) * (not estimate.seen.all())
    screening.scout(draft, estimate, rows * scouting)
    _survey(draft, estimate, seen, rows * (1 - share - scouting), room)
