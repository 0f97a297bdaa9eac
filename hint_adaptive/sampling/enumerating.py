"""Spaces with few different points, in which a plan may ask for little that is new."""

import numpy as np

from hint_adaptive.sampling.draft import Draft
from hint_adaptive.study.records import OWN, Role, Round

_LEAST_NEW = 1 / 5
_LOOKS = 256


def with_progress(draft: Draft) -> Round:
    """The round, with points at random if few of its rows are run. If there are no more, it repeats some."""
    planned = draft.round()
    lacking = int(np.ceil(_LEAST_NEW * len(draft))) - int((planned.rows.source == OWN).sum())
    if lacking <= 0:
        return planned
    trial, points = Draft(draft.evidence), draft.space.sample(4 * lacking + _LOOKS, draft.rng)
    trial.points(points, Role.FILL)
    draft.points(points[trial.round().rows.source == OWN][:lacking], Role.FILL)
    planned = draft.round()
    source = planned.rows.source
    if (source == OWN).any():
        return planned
    return planned._replace(rows=planned.rows._replace(source=np.where(source < 0, source, OWN)))
