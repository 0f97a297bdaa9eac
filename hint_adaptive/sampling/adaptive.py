"""The adaptive strategy: what to spend the next round on, given what the evidence shows."""

import numpy as np

from hint_adaptive.analysis import Adaptive, Differences, Ranking
from hint_adaptive.analysis.differences import WIDE, awaited
from hint_adaptive.analysis.ranking import SETTLED_HIDDEN_SHARE
from hint_adaptive.sampling import checking, climbing, confirming, design, pacing, pilot, screening
from hint_adaptive.sampling.draft import Draft
from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.records import Role

_FIRST_CHECK = 120
_MOST_VALUES = 100_000
"""Rows times outputs that a round looks at."""


def plan_round(draft: Draft, room: int, size: int, width: int) -> None:
    """Adds about `size` rows, and never far past `room`. While a search waits on each answer it adds fewer,
    but enough for the `width` that are wanted at once."""
    evidence, width = draft.evidence, min(width, room)
    if not _open(draft, width):
        estimates = [Adaptive(Differences(evidence, name), planning=True) for name in _turn(evidence)]
        waiting = _calibrate(draft, estimates) or screening.under_way(evidence)
        chase = max(size, 2 * draft.space.size)
        searching = [each for each in estimates if not waiting and screening.chase(draft, each, room, chase)]
        least = min(width + len(evidence.pending) // 100, room)
        if not (waiting or searching):
            if evidence.study.stop_when_settled and all(
                _settled(evidence, name) for name in evidence.outputs
            ):
                return
            _refine(draft, estimates, room, pacing.round_size(estimates[0], room, size, least), width)
        elif (estimate := (searching or estimates)[0]).suspected.mean() < 0.5:
            screening.scout(draft, estimate, (least if searching else width) - len(draft))
        elif width > len(draft):
            _refine(draft, [estimate], room, width, width)
    if width > len(draft) and (not len(draft) or not evidence.outputs):
        draft.points(draft.space.sample(width - len(draft), draft.rng), Role.FILL)


def _refine(draft: Draft, estimates: list[Adaptive], room: int, size: int, width: int) -> None:
    """For the first of the estimates, whose turn it is. A climb goes alone, unless more runs are wanted at once."""
    evidence, estimate = draft.evidence, estimates[0]
    if not pacing.ending(evidence, room) and climbing.climb(draft, estimate) and len(draft) >= width:
        return
    allowance = pacing.proof_allowance(estimate, room, size)
    for each in estimates[1:]:
        confirming.prove_plainly(draft, each, allowance - len(draft))
    peaks = pacing.ending(evidence, room) or estimate.confirmed[estimate.promising].all()
    confirming.prove(
        draft,
        estimate,
        allowance - len(draft),
        room,
        peaks=bool(peaks),
        late=room < len(evidence.pending) or len(evidence.pending) > 2000,
    )
    design.fill_box(draft, estimate, room, (size - len(draft)) / 2)
    screening.follow_hunches(draft, estimate, (size - len(draft)) / 2)
    _share(draft, estimate, room, size - len(draft))
    if not len(draft) and not awaited(evidence).any():
        pairs = np.flatnonzero(estimate.suspected) if estimate.suspected.any() else len(draft.space.pairs)
        checking.uniform(draft, draft.rng.choice(pairs, 1), max(size // 4, 1), estimate.step.size)


def plan_pilot(draft: Draft) -> None:
    """Only what `plan_round` does before it looks for regions."""
    evidence = draft.evidence
    if not _open(draft, 0):
        _calibrate(draft, [Adaptive(Differences(evidence, name)) for name in evidence.outputs])


def _open(draft: Draft, width: int) -> bool:
    """The first rounds, which are the same for every output. Returns whether they are still going on."""
    evidence, space = draft.evidence, draft.space
    if (evidence.quads.role == Role.SCREEN).any():
        return False
    working = np.flatnonzero(pilot.working(evidence) & (evidence.rows.role == Role.SCREEN))[:1]
    if len(working):
        core, base = evidence.rows.core[working], evidence.points(working)
    elif width > 2 * space.size + pilot.ROWS:
        # All the first tests fit in one batch, so they do not wait for a point that works.
        base, far = draft.wide_ends(draft.rng.random((1, space.size)))
        core = draft.cores(base, far, WIDE)
    else:
        pilot.seek_foothold(draft, Role.SCREEN, WIDE, width)
        return True
    screening.screen(draft, core)
    pilot.begin(draft, core, base)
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
    names = names or ["y"]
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
