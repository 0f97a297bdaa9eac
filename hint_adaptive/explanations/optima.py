"""The strongest point of a region and the prototype input: from the record, then by search."""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from hint_adaptive.explanations import recorded
from hint_adaptive.explanations.context import Subject
from hint_adaptive.explanations.document import Prototype, Strongest
from hint_adaptive.explanations.evaluator import Laboratory, mean_and_error
from hint_adaptive.explanations.recorded import SIGNS, LeftOut, Stencils
from hint_adaptive.explanations.search import maximise
from hint_adaptive.study.records import Floats, Ints

_MOST_AXES = 10
"""A search moves this many parameters, and keeps the rest at the best point on record."""
_KNOWN = 300


def _moved(start: Floats, axes: Ints, coordinates: Floats) -> Floats:
    points = np.tile(start, (len(coordinates), 1))
    points[:, axes] = coordinates
    return points


def peak(s: Subject, lab: Laboratory | None, allowance: int) -> Strongest:
    s.require_seen()
    before = lab.spent if lab else 0
    stencils, errors, step = recorded.strongest_stencils(s.evidence, s.analysed, s.values, s.pair, s.box)
    too_wide = step > (s.box[1] - s.box[0])[s.axes].min() or (lab and allowance >= 8 and not s.noisy)
    if step != s.analysed.step and too_wide:
        # A wide stencil that is only centred in the region says little about its strongest point.
        stencils, errors, step = stencils.take(np.arange(0)), errors[:0], s.analysed.step
    error = float(errors[0]) if s.noisy and len(errors) else None
    if lab and allowance >= 8:
        found = _climb(s, lab, stencils, step, allowance // 4)
        if len(found.outputs):
            stencils = found._replace(outputs=found.outputs.mean(axis=0, keepdims=True))
            error = mean_and_error(found.derivative)[1]
    if not len(stencils.outputs) or abs(stencils.outputs[0] @ SIGNS) <= s.analysed.floor:
        raise LeftOut("no stencil that was evaluated in the region shows the interaction")
    y, upper = stencils.outputs[0].tolist(), s.space.point(stencils.upper[0])
    return Strongest(
        point=s.space.point(stencils.lower[0]),
        stepped={name: upper[name] for name in s.entry.pair},
        outputs=tuple(y),
        additive=y[1] + y[2] - y[0],
        derivative=stencils.derivative[0],
        step=step,
        error=error,
        searched=lab.spent - before if lab else 0,
    )


def _climb(s: Subject, lab: Laboratory, known: Stencils, step: float, count: int) -> Stencils:
    """The best stencil after that many new ones; under noise, fresh repeats that luck did not choose."""
    axes = np.append(s.axes, s.thirds)[:_MOST_AXES]
    low, high = np.zeros(s.space.size), np.ones(s.space.size)
    inset = np.minimum(step, s.box[1] - s.box[0]) / 2 * ~s.space.discrete
    low[s.axes], high[s.axes] = (s.box[0] + inset)[s.axes], (s.box[1] - inset)[s.axes]
    first = _promising(s, low, high, count // 6 + 1)
    count -= len(first)
    # A deterministic record is exact; a noisy one is already ordered by how far it can be trusted.
    known = _answered(_together([known, lab.stencils(s.pair, first, step)]))
    if not len(known.outputs):
        return known
    known = known if s.noisy else known.take(np.argsort(-np.abs(known.derivative), kind="stable"))
    start, repeats, met = known.centres[0], (count + 2) // 3 * s.noisy, [known]

    def size(coordinates: Floats) -> Floats:
        met.append(lab.stencils(s.pair, _moved(start, axes, coordinates), step))
        return np.abs(met[-1].derivative)

    table = known.centres[:_KNOWN, axes], np.abs(known.derivative[:_KNOWN])
    best = maximise(size, (low[axes], high[axes]), table, count - repeats, s.noisy)
    if repeats:
        return _answered(lab.stencils(s.pair, _moved(start, axes, np.tile(best, (repeats, 1))), step))
    every = _together(met)
    return every.take(np.array([np.nanargmax(np.abs(every.derivative))]))


def _promising(s: Subject, low: Floats, high: Floats, count: int) -> Floats:
    """Centres in a box where the study's estimate is large, which may lie far from any recorded stencil."""
    points, size = s.analysed.sizes(s.pair)
    inside = ((points >= low) & (points <= high)).all(axis=1)
    rng = np.random.default_rng(s.evidence.rounds)
    hot = rng.permutation(points[inside][np.argsort(-size[inside])[: 5 * count]])
    return np.vstack([hot, rng.uniform(low, high, (count, len(low)))])[:count]


def _together(parts: list[Stencils]) -> Stencils:
    return Stencils(*map(np.concatenate, zip(*parts, strict=True)))


def _answered(stencils: Stencils) -> Stencils:
    return stencils.take(np.isfinite(stencils.derivative))


def prototype(s: Subject, lab: Laboratory | None, allowance: int) -> Prototype:
    goal = "max" if s.request.target is None else s.request.target

    def merit(values: Floats) -> Floats:
        return {"max": values, "min": -values}[goal] if isinstance(goal, str) else -np.abs(values - goal)

    known = np.flatnonzero(np.isfinite(s.values))
    ranked = known[np.argsort(-merit(s.values[known]), kind="stable")]
    rows = ranked[np.sort(np.unique(s.evidence.rows.core[ranked], return_index=True)[1])]
    points, values = s.evidence.points(rows[:_KNOWN]), s.values[rows[:_KNOWN]]
    point, value, before = points[0], float(values[0]), lab.spent if lab else 0
    error = s.analysed.scatter if s.noisy else None
    if lab and allowance >= 4:
        axes = _influential(s, rows[:: 1 + len(rows) // 1000])
        start, repeats, met = points[0], allowance // 4 * s.noisy, [(points, values)]

        def run(coordinates: Floats) -> Floats:
            new = s.space.snap(_moved(start, axes, coordinates))
            met.append((new, lab.points(new)))
            return merit(met[-1][1])

        box, table = (np.zeros(len(axes)), np.ones(len(axes))), (points[:, axes], merit(values))
        secants = 0 if s.noisy or isinstance(goal, str) else min(allowance // 3, 8)
        best = maximise(run, box, table, allowance - repeats - secants, s.noisy)
        for _ in range(secants):
            points, values = map(np.concatenate, zip(*met, strict=True))
            if (between := _crossing(points[:, axes], values - float(goal))) is not None:
                run(between[None])
        if repeats:
            run(np.tile(best, (repeats, 1)))
            if len(fresh := met[-1][1][np.isfinite(met[-1][1])]):
                point, (value, error) = met[-1][0][0], mean_and_error(fresh)
        else:
            points, values = map(np.concatenate, zip(*met, strict=True))
            winner = np.nanargmax(merit(values))
            point, value = points[winner], float(values[winner])
    searched = lab.spent - before if lab else 0
    return Prototype(goal=goal, point=s.space.point(point), value=value, error=error, searched=searched)


def _crossing(points: Floats, excess: Floats) -> Floats | None:
    """Where a line meets the target, from the best point to its nearest neighbour on the other side.

    The distance to a target has a kink there, which a Gaussian process is slow to resolve.
    """
    best = np.nanargmin(np.abs(excess))
    across = np.flatnonzero(excess * np.sign(excess[best]) < 0)
    if not len(across):
        return None
    other = across[np.linalg.norm(points[across] - points[best], axis=1).argmin()]
    share = excess[best] / (excess[best] - excess[other])
    return np.asarray(points[best] + share * (points[other] - points[best]))


def _influential(s: Subject, rows: Ints) -> Ints:
    if s.space.size <= _MOST_AXES:
        return np.arange(s.space.size)
    forest = ExtraTreesRegressor(20, min_samples_leaf=3, random_state=0)
    return np.argsort(-forest.fit(s.evidence.points(rows), s.values[rows]).feature_importances_)[:_MOST_AXES]
