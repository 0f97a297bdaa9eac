"""The published design: uniform cores with full stencils."""

import numpy as np

from hint_adaptive.sampling import pilot
from hint_adaptive.sampling.draft import Draft
from hint_adaptive.study.records import Role


def plan_round(draft: Draft, size: int, width: int) -> None:
    evidence, space = draft.evidence, draft.space
    hopeful = (pilot.working(evidence) | evidence.pending & (width > 0)) & (evidence.rows.role == Role.SURVEY)
    if len(evidence.quads.pair):
        step = pilot.first_step(evidence)
        draws = draft.rng.random((-(-size // space.stencil_size), space.size))
        cores = draft.cores(*draft.ends(draws, step), step)
    elif hopeful.any():
        cores = evidence.rows.core[hopeful]
    else:
        pilot.seek_foothold(draft, Role.SURVEY, pilot.first_step(evidence))
        return
    draft.stencils(cores, np.arange(len(space.pairs)), Role.SURVEY, weight=1)
