"""The adaptive strategy: what to spend the next round on, given what the evidence shows."""

import numpy as np

from hint_adaptive.analysis import Adaptive, Differences, Ranking
from hint_adaptive.analysis.differences import WIDE
from hint_adaptive.analysis.ranking import SETTLED_HIDDEN_SHARE
from hint_adaptive.sampling import checking, climbing, confirming, design, pacing, pilot, screening
from hint_adaptive.sampling.draft import Draft
from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.records import Role

_FIRST_CHECK = 120
_MOST_VALUES = 100_000
"""Rows times outputs that a round looks at."""


def plan_round(draft: Draft, room: int, size: int, least: int) -> None:
    """Adds about `size` rows, or `least` while a search waits on each answer, and never far past `room`."""
    evidence = draft.evidence
    if _open(draft):
        return
    estimates = [Adaptive(Differences(evidence, name), planning=True) for name in _turn(evidence)]
    estimate = estimates[0]
    if _calibrate(draft, estimates) or screening.awaited(evidence):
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
    if not pacing.ending(evidence, room) and climbing.climb(draft, estimate):
        return
    allowance = pacing.proof_allowance(estimate, room, size)
    for each in estimates[1:]:
        confirming.prove_plainly(draft, each, allowance - len(draft))
    peaks = pacing.ending(evidence, room) or estimate.confirmed[estimate.promising].all()
    confirming.prove(
        draft,
        estimate,
        allowance - len(draft),
        peaks=bool(peaks),
        late=room < len(evidence.pending) or len(evidence.pending) > 2000,
    )
    _share(draft, estimate, room, size - len(draft))
    if not len(draft) and not evidence.pending.any():
        pairs = np.flatnonzero(estimate.suspected) if estimate.suspected.any() else len(draft.space.pairs)
        checking.uniform(draft, draft.rng.choice(pairs, 1), max(size // 4, 1), estimate.step.size)


def plan_pilot(draft: Draft) -> None:
    """Only what `plan_round` does before it looks for regions."""
    evidence = draft.evidence
    if not _open(draft):
        _calibrate(draft, [Adaptive(Differences(evidence, name)) for name in evidence.outputs])


def _open(draft: Draft) -> bool:
    """The first rounds, which are the same for every output. Returns whether they are still going on."""
    evidence = draft.evidence
    if (evidence.quads.role == Role.SCREEN).any():
        return False
    if (working := np.flatnonzero(pilot.working(evidence))[:1]).size:
        screening.screen(draft, evidence.rows.core[working])
        pilot.begin(draft)
        pilot.test_at(draft, working)
    else:
        pilot.seek_foothold(draft, Role.SCREEN, WIDE)
    return True


def _calibrate(draft: Draft, estimates: list[Adaptive]) -> bool:
    """Returns whether all must wait."""
    return any(not len(draft) and pilot.follow_up(draft, each.differences) for each in estimates)


def _turn(evidence: Evidence) -> list[str]:
    """The outputs to look at, first the one whose turn it is. The automatic ones share one turn."""
    asked, automatic = (
        [n for n, o in evidence.outputs.items() if o.automatic == kind] for kind in (False, True)
    )
    cycle = evidence.rounds // (len(asked) + 1)
    names = asked + [automatic[cycle % len(automatic)] for _ in automatic[:1]]
    turn = evidence.rounds % len(names)
    return (names[turn:] + names[:turn])[: max(_MOST_VALUES // len(evidence.pending), 1)]


def _settled(evidence: Evidence, name: str) -> bool:
    differences = Differences(evidence, name)
    if not differences.known.any():
        return True
    ranking = Ranking(Adaptive(differences))
    return ranking.hidden_share <= SETTLED_HIDDEN_SHARE and ranking.settled == 1


def _share(draft: Draft, estimate: Adaptive, room: int, rows: int) -> None:
    """Among scouts, the slices' points and real stencils, by their claims."""
    if rows <= 0:
        return
    growing = [part for part in estimate.slices if design.can_grow(part, room)]
    served = np.zeros(len(draft.space.pairs), bool)
    for part in growing:
        served[part.pairs] = True
    lost = np.zeros(len(served))
    for part in growing:
        # The more axes a lost fit has, the more stencils are the better hope.
        lost[part.pairs] = part.lost * (len(part.axes) - 2)
    points = min(sum(design.need(estimate, part) for part in growing), 1)
    total = max(estimate.suspected.sum(), 1)
    # A fit of very few points is not worth checking. Pairs whose slice cannot grow have only stencils.
    checked = points * (len(draft.evidence.pending) >= _FIRST_CHECK)
    checks = [
        ((~served + lost)[each.pairs].sum() + served[each.pairs].sum() * checked * checking.need(each))
        / total
        for each in estimate.scorings
    ]
    claims = np.array([pacing.scouting_claim(estimate, room), served.sum() / total * points, *checks])
    scouting, slice_rows, *stencil_rows = rows * claims / (claims.sum() + 1e-300)
    for scoring, share in zip(estimate.scorings, stencil_rows, strict=True):
        if share:
            checking.spend(draft, estimate, scoring, share)
    screening.scout(draft, estimate, scouting)
    design.spend(draft, estimate, growing, min(slice_rows, room - len(draft)))
