"""The adaptive strategy: what to spend the next round on, given what the evidence shows."""

import numpy as np

from hint_adaptive.analysis import Adaptive, Differences, Ranking, slices
from hint_adaptive.analysis.ranking import SETTLED_HIDDEN_SHARE
from hint_adaptive.sampling import climbing, confirming, noisy, pacing, pilot, screening, slicing, survey
from hint_adaptive.sampling.draft import Draft
from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.records import Role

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
    size = pacing.round_size(estimate, room, size, least)
    if estimate.differences.noisy:
        noisy.spend(draft, estimate, room, size)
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


def _spend(draft: Draft, estimates: list[Adaptive], room: int, size: int) -> None:
    estimate = estimates[0]
    seen = np.flatnonzero(estimate.seen)
    small = [pair for part in estimate.slices if len(part.axes) <= slices.SMALL for pair in part.pairs]
    crowded = np.setdiff1d(seen, small).astype(int)
    active = np.isin(np.arange(draft.space.size), draft.space.pairs[crowded])
    if len(crowded) and survey.probe_nested(draft, estimate, active):
        return
    if not pacing.ending(draft.evidence, room) and climbing.climb(draft, estimate):
        return
    allowance = pacing.proof_allowance(draft.evidence, room, size)
    provable = [each for each in estimates if not each.differences.noisy]
    for each in provable if pacing.ending(draft.evidence, room) else provable[:1]:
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
            pacing.scouting_claim(estimate, room),
            len(served) / len(seen) * min(sum(slicing.need(estimate, part) for part in growing), 1),
            max(sum(0.3 if pair in estimate.fitted else 1 for pair in alone), len(crowded) / 2) / len(seen)
            + (0.05 if len(draft.evidence.pending) > 1000 else 0),
        ]
    )
    scouting, slice_rows, survey_rows = max(size - len(draft), 0) * claims / claims.sum()
    slicing.refine(draft, estimate, growing, slice_rows)
    screening.scout(draft, estimate, scouting)
    survey.spend(
        draft, estimate, np.union1d(alone, crowded) if len(alone) + len(crowded) else seen, survey_rows, room
    )
