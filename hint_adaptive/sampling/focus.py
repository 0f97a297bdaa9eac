"""Evaluations where the user points. They sharpen maps and peaks, and carry no weight in the scores."""

import numpy as np

from hint_adaptive import analysis
from hint_adaptive.sampling import design
from hint_adaptive.sampling.draft import Draft
from hint_adaptive.study.records import Role
from hint_adaptive.study.spec import Focus

_MOST_PAIRS = 10


def plan_round(draft: Draft, focus: Focus, size: int) -> None:
    space = draft.space
    estimate = analysis.estimate(draft.evidence, next(iter(draft.evidence.outputs), "y"))
    low, high = space.box(focus.box)
    boxed = (low > 0) | (high < 1)
    if named := focus.pair or (tuple(focus.box) if len(focus.box) == 2 else None):
        pairs = np.array([space.pair(*named)])
    else:
        pairs = np.sort(np.argsort(-estimate.scores.magnitude, kind="stable")[:_MOST_PAIRS])
    step = estimate.step.size
    # Only stencils that are uniform outside their pair may enter its map.
    fair = len(pairs) == 1 and not np.delete(boxed, space.pairs[pairs[0]]).any()
    for part in estimate.slices if isinstance(estimate, analysis.Adaptive) and len(pairs) == 1 else ():
        count = min(size // 2, part.capacity + 300 - len(part.points))
        if pairs[0] in part.pairs and not boxed[~part.mask].any() and count > 0:
            points = part.snap(draft.rng.uniform(low, high, (count, space.size))[:, part.axes])
            design.add_points(draft, part, np.unique(points, axis=0), Role.SLICE)
    count = max((size - len(draft)) // draft.cost(pairs), 1)
    margin = np.minimum(step, high - low) / 2 * np.isin(np.arange(space.size), space.pairs[pairs])
    centres = space.draws_in(low + margin, np.maximum(high - margin, low + margin), count, draft.rng, boxed)
    cores = draft.cores(*space.stencils_at(centres, step, pairs[0] if len(pairs) == 1 else None), step)
    usable = fair and isinstance(estimate, analysis.Adaptive)
    draft.stencils(cores, pairs, Role.REFINE if usable else Role.FOCUS)
