"""From the faint fringe of a feature to its middle.

A group test sees a feature from far away, at a millionth of its height. No fit can use that, but the logarithm
of the real difference points straight at it.
"""

import numpy as np

from hint_adaptive.analysis import Adaptive, Differences
from hint_adaptive.analysis.layers import SMALL
from hint_adaptive.analysis.slices import Slice
from hint_adaptive.sampling.draft import Draft
from hint_adaptive.study.records import Floats, Ints, Role

_FAINT = 0.01
"""As a share of the output's spread, over half of each range."""
_STRIDE = 0.05
_LONGEST_JUMP = 0.35
_MOST_JUMPS = 3
_STEEP = 5
_SHARE = 0.2


def climb(draft: Draft, estimate: Adaptive) -> bool:
    """One move in each slice that has a parameter with only faint finds. Returns whether any is under way."""
    d = estimate.differences
    climbs = np.flatnonzero(d.quads.role == Role.CLIMB)
    busy, before = False, len(draft)
    for part in estimate.slices if not d.blurred else ():
        axes = part.axes[~d.space.discrete[part.axes]]
        own = climbs[np.isin(d.quads.pair[climbs], part.pairs)]
        if d.pending[own].any():
            busy = True
        elif len(own) and d.quads.parent[own[-1]] >= 0:
            _jump(draft, d, own[d.quads.parent[own] == d.quads.parent[own[-1]]])
        elif (
            2 < len(axes) <= SMALL
            and (d.quads.parent[own] < 0).sum() < _MOST_JUMPS
            and 4 * len(climbs) + 8 * len(axes) + len(draft)
            < _SHARE * min(d.evidence.study.limit, len(d.values) + 400)
            and (start := _foot(estimate, part, own)) is not None
        ):
            strides = _STRIDE * np.eye(d.space.size)[axes]
            _moved(draft, d, start, np.vstack([strides, -strides]), parent=start)
    return busy or len(draft) > before


def _foot(estimate: Adaptive, part: Slice, climbs: Ints) -> int | None:
    d, pairs = estimate.differences, part.pairs[estimate.witnesses[part.pairs] >= 0]
    witnesses = estimate.witnesses[pairs]
    faint = np.abs(d.derivative(witnesses)) / 4 < _FAINT * d.character.spread
    if len(climbs):
        # What barely grew on the last move is weak everywhere, and no fringe.
        grew = np.abs(d.value[witnesses]) > _STEEP * abs(d.value[d.quads.parent[climbs[-2]]])
        faint &= (pairs == d.quads.pair[climbs[-1]]) & grew
    else:
        faint &= ~np.isin(d.space.pairs[pairs], d.space.pairs[pairs[~faint]]).all(axis=1)
    faint &= ~np.isin(witnesses, d.quads.parent[climbs])
    return int(witnesses[faint][np.abs(d.value[witnesses[faint]]).argmax()]) if faint.any() else None


def _moved(draft: Draft, d: Differences, quad: int, moves: Floats, parent: int) -> None:
    cores, core = d.evidence.cores, d.core[quad]
    base, far = cores.base[core], cores.far[core]
    # A wide stencil may shrink against the edge of the box; a narrow one must keep its step.
    slack = np.abs(far - base) / 2 * (np.abs(far - base) > 0.2)
    moves = np.clip(moves, -np.minimum(base, far) - slack, 1 - np.maximum(base, far) + slack)
    moved = draft.cores(np.clip(base + moves, 0, 1), np.clip(far + moves, 0, 1), d.step[quad])
    draft.quads(moved, d.evidence.sides(np.array([quad])), Role.CLIMB, parent=parent)


def _jump(draft: Draft, d: Differences, probes: Ints) -> None:
    """Along each axis, to the top of the parabola through three logarithms, or one stride uphill."""
    start = d.quads.parent[probes[0]]
    up, down = np.log(np.where(d.clear[probes], np.abs(d.value[probes]), 1e-300)).reshape(2, -1)
    bend = 2 * np.log(abs(d.value[start]) + 1e-300) - up - down
    usable = d.clear[probes].reshape(2, -1).all(axis=0) & (bend > 1e-6)
    lengths = np.where(usable, (up - down) / (2 * np.maximum(bend, 1e-6)), np.sign(up - down)) * _STRIDE
    directions = np.sign(np.subtract(*d.centres(probes).reshape(2, len(up), -1)))
    _moved(draft, d, start, np.clip(lengths, -_LONGEST_JUMP, _LONGEST_JUMP)[None] @ directions, parent=-1)
