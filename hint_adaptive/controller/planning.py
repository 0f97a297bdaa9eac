"""The planners, imported on first use. They bring SciPy, which takes longer to load than `tell` takes to run."""

from typing import TYPE_CHECKING

from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.records import Round
from hint_adaptive.study.spec import Focus

if TYPE_CHECKING:
    from hint_adaptive.sampling import Draft


def plan(evidence: Evidence, room: int, width: int) -> Round:
    from hint_adaptive import sampling

    return sampling.plan(evidence, room, width)


def plan_focus(evidence: Evidence, target: Focus, room: int) -> Round:
    from hint_adaptive import sampling

    return sampling.plan_focus(evidence, target, room)


def new_draft(evidence: Evidence) -> "Draft":
    from hint_adaptive import sampling

    return sampling.Draft(evidence)
