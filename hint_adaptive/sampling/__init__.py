"""What to evaluate next. A plan is a function of the evidence alone: no state, clock, thread or I/O."""

from hint_adaptive.sampling import adaptive, enumerating, focus, paper
from hint_adaptive.sampling.draft import Draft
from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.records import Round
from hint_adaptive.study.spec import Focus
from hint_adaptive.system.threads import one_blas_thread

__all__ = ["Draft", "plan", "plan_focus", "plan_pilot"]

_SMALLEST_ROUND = 24
_LARGEST_ROUND = 200_000
_GROWTH = 1 / 4
"""Planning reads all the evidence, so rounds that grow with it keep the cost of an evaluation level."""
_SMALLEST_FOCUS = 200


def _rows(evidence: Evidence, runs: int) -> int:
    return -(-runs // evidence.study.copies)


def plan(evidence: Evidence, room: int, width: int) -> Round:
    """The next round of about `room` runs at most. Empty if it is done, or if it must wait and no `width`
    of runs is wanted at once."""
    draft, done, room = Draft(evidence), len(evidence.pending), _rows(evidence, room)
    width = _rows(evidence, width)
    size = min(room, max(_SMALLEST_ROUND, width, int(done * _GROWTH)), _LARGEST_ROUND)
    with one_blas_thread():
        if evidence.study.strategy == "paper":
            paper.plan_round(draft, size, min(width, room))
        elif not enumerating.plan_round(draft, room):
            adaptive.plan_round(draft, room, size, width)
    return enumerating.with_progress(draft)


def plan_pilot(evidence: Evidence, room: int, width: int) -> Round:
    """As `plan`, but done once the simulator's behaviour is known."""
    draft = Draft(evidence)
    adaptive.plan_pilot(draft)
    return draft.round()


def plan_focus(evidence: Evidence, target: Focus, room: int) -> Round:
    draft = Draft(evidence)
    size = min(
        _rows(evidence, room), max(_SMALLEST_FOCUS, int(len(evidence.pending) * _GROWTH)), _LARGEST_ROUND
    )
    with one_blas_thread():
        focus.plan_round(draft, target, size)
    return draft.round()
