"""The strongest point of a region and the prototype input: from the record, then by search."""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from hint_adaptive.explanations import recorded
from hint_adaptive.explanations.context import Context
from hint_adaptive.explanations.document import Prototype, Strongest
from hint_adaptive.explanations.evaluator import BudgetedEvaluator, mean_and_error
from hint_adaptive.explanations.recorded import SIGNS, SURE, LeftOut, Stencils
from hint_adaptive.explanations.search import maximise
from hint_adaptive.study.records import Floats, Ints

_MOST_AXES = 10
"""A search moves this many parameters, and keeps the rest at the best point on record."""
_KNOWN = 300


def _moved(start: Floats, axes: Ints, coordinates: Floats) -> Floats:
    points = np.tile(start, (len(coordinates), 1))
    points[:, axes] = coordinates
    return points


def _ranked_peak(ctx: Context) -> Strongest | None:
    """The peak that the ranking and the map give, if it touches the region and is no lucky draw."""
    if not (found := ctx.entry.peak):
        return None
    lower, upper = ctx.locate(found.point), ctx.locate(found.point | found.stepped)
    sides = (upper - lower)[ctx.axes]
    error = found.error / float(sides.prod()) if ctx.noisy else None
    touches = ((upper >= ctx.box[0]) & (lower <= ctx.box[1]))[ctx.axes].all()
    if not touches or (error and (found.repeats <= 2 or abs(found.derivative) < SURE * error)):
        return None
    step = round(float(sides[~ctx.space.discrete[ctx.axes]].max(initial=0)), 9) or ctx.estimates.step
    shared = found.model_dump(include={"point", "stepped", "outputs", "additive", "derivative"})
    return Strongest(**shared, step=step, error=error, searched=0)


def peak(ctx: Context, evaluator: BudgetedEvaluator | None, allowance: int) -> Strongest:
    ctx.require_seen()
    if not (evaluator and allowance >= 8) and (ranked := _ranked_peak(ctx)):
        return ranked
    if ctx.from_table and not evaluator:
        raise LeftOut("it takes a direct test of the pair, and a table holds none")
    before = evaluator.spent if evaluator else 0
    stencils, errors, step = recorded.strongest_stencils(
        ctx.evidence, ctx.estimates, ctx.values, ctx.pair, ctx.box
    )
    if ctx.noisy and len(errors):
        # A wide stencil's step is nominal, and a narrower one in its place would drown in the noise.
        sides = (stencils.upper - stencils.lower)[0, ctx.axes[~ctx.space.discrete[ctx.axes]]]
        step = round(float(sides.max(initial=0)), 9) or step
    narrowest = (ctx.box[1] - ctx.box[0])[ctx.axes].min()
    too_wide = step > narrowest or (evaluator and allowance >= 8 and not ctx.noisy)
    if step != ctx.estimates.step and too_wide:
        # A wide stencil that is only centred in the region says little about its strongest point.
        stencils, errors, step = stencils.take(np.arange(0)), errors[:0], ctx.estimates.step
    error = float(errors[0]) if ctx.noisy and len(errors) else None
    if evaluator and allowance >= 8:
        found = _climb(ctx, evaluator, stencils, step, allowance // 4)
        if len(found.outputs):
            mean, fresh = (
                found._replace(outputs=found.outputs.mean(axis=0, keepdims=True)),
                _error(ctx, found, step),
            )
            # A few new repeats that show nothing do not replace a more precise record.
            if _sure(mean, fresh) or not (error and fresh and error < fresh):
                stencils, error = mean, fresh
    if len(stencils.outputs) and not _sure(stencils, error):
        raise LeftOut("no stencil that was evaluated in the region rises above the noise")
    if not len(stencils.outputs) or abs(stencils.outputs[0] @ SIGNS) <= ctx.estimates.floor:
        raise LeftOut("no stencil that was evaluated in the region shows the interaction")
    y, upper = stencils.outputs[0].tolist(), ctx.space.point(stencils.upper[0])
    return Strongest(
        point=ctx.space.point(stencils.lower[0]),
        stepped={name: upper[name] for name in ctx.entry.pair},
        outputs=tuple(y),
        additive=y[1] + y[2] - y[0],
        derivative=stencils.derivative[0],
        step=step,
        error=error,
        searched=evaluator.spent - before if evaluator else 0,
    )


def _sure(stencils: Stencils, error: float | None) -> bool:
    return bool(abs(stencils.derivative[0]) >= SURE * (error or 0))


def _error(ctx: Context, repeats: Stencils, step: float) -> float | None:
    """Of their mean derivative. A few may agree by chance, so it is no less than the study's noise gives."""
    usual = float(ctx.estimates.noise(step) / repeats.area[0] / np.sqrt(len(repeats.outputs)))
    return max(mean_and_error(repeats.derivative)[1] or 0, usual) if ctx.noisy else None


def _climb(ctx: Context, evaluator: BudgetedEvaluator, known: Stencils, step: float, count: int) -> Stencils:
    """The best stencil after that many new ones; under noise, fresh repeats that luck did not choose."""
    if len(known.outputs) and abs(known.outputs[0] @ SIGNS) < SURE * ctx.estimates.noise(step):
        # Single stencils cannot tell better from worse, so a search would follow luck.
        return _answered(evaluator.stencils(ctx.pair, np.tile(known.centres[0], (count, 1)), step))
    axes = np.append(ctx.axes, ctx.partners)[:_MOST_AXES]
    low, high = np.zeros(ctx.space.size), np.ones(ctx.space.size)
    inset = np.minimum(step, ctx.box[1] - ctx.box[0]) / 2 * ~ctx.space.discrete
    low[ctx.axes], high[ctx.axes] = (ctx.box[0] + inset)[ctx.axes], (ctx.box[1] - inset)[ctx.axes]
    first = _promising(ctx, low, high, count // 6 + 1)
    count -= len(first)
    # A deterministic record is exact; a noisy one is already ordered by how far it can be trusted.
    known = _answered(_together([known, evaluator.stencils(ctx.pair, first, step)]))
    if not len(known.outputs):
        return known
    known = known if ctx.noisy else known.take(np.argsort(-np.abs(known.derivative), kind="stable"))
    start, repeats, met = known.centres[0], (count + 2) // 3 * ctx.noisy, [known]

    def size(coordinates: Floats) -> Floats:
        met.append(evaluator.stencils(ctx.pair, _moved(start, axes, coordinates), step))
        return np.abs(met[-1].derivative)

    table = known.centres[:_KNOWN, axes], np.abs(known.derivative[:_KNOWN])
    best = maximise(size, (low[axes], high[axes]), table, count - repeats, ctx.noisy)
    if repeats:
        return _answered(evaluator.stencils(ctx.pair, _moved(start, axes, np.tile(best, (repeats, 1))), step))
    every = _together(met)
    return every.take(np.array([np.nanargmax(np.abs(every.derivative))]))


def _promising(ctx: Context, low: Floats, high: Floats, count: int) -> Floats:
    """Centres in a box where the study's estimate is large, which may lie far from any recorded stencil."""
    points, size = ctx.estimates.sizes(ctx.pair)
    inside = ((points >= low) & (points <= high)).all(axis=1)
    rng = np.random.default_rng(ctx.evidence.rounds)
    hot = rng.permutation(points[inside][np.argsort(-size[inside])[: 5 * count]])
    return np.vstack([hot, ctx.space.draws_in(low, high, count, rng, (low > 0) | (high < 1))])[:count]


def _together(parts: list[Stencils]) -> Stencils:
    return Stencils(*map(np.concatenate, zip(*parts, strict=True)))


def _answered(stencils: Stencils) -> Stencils:
    return stencils.take(np.isfinite(stencils.derivative))


def prototype(ctx: Context, evaluator: BudgetedEvaluator | None, allowance: int) -> Prototype:
    goal = "max" if ctx.request.target is None else ctx.request.target

    def merit(values: Floats) -> Floats:
        return {"max": values, "min": -values}[goal] if isinstance(goal, str) else -np.abs(values - goal)

    known = np.flatnonzero(np.isfinite(ctx.values))
    ranked = known[np.argsort(-merit(ctx.values[known]), kind="stable")]
    rows = ranked[np.sort(np.unique(ctx.evidence.rows.core[ranked], return_index=True)[1])]
    points, values = ctx.evidence.points(rows[:_KNOWN]), ctx.values[rows[:_KNOWN]]
    point, value, before = points[0], float(values[0]), evaluator.spent if evaluator else 0
    error = ctx.estimates.scatter * float(recorded.luck(len(known))) if ctx.noisy else None
    if evaluator and allowance >= 4:
        axes = _influential(ctx, rows[:: 1 + len(rows) // 1000])
        start, repeats, met = points[0], allowance // 4 * ctx.noisy, [(points, values)]

        def run(coordinates: Floats) -> Floats:
            new = ctx.space.snap(_moved(start, axes, coordinates))
            met.append((new, evaluator.points(new)))
            return merit(met[-1][1])

        box, table = (np.zeros(len(axes)), np.ones(len(axes))), (points[:, axes], merit(values))
        secants = 0 if ctx.noisy or isinstance(goal, str) else min(allowance // 3, 8)
        best = maximise(run, box, table, allowance - repeats - secants, ctx.noisy)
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
    searched = evaluator.spent - before if evaluator else 0
    return Prototype(goal=goal, point=ctx.space.point(point), value=value, error=error, searched=searched)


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


def _influential(ctx: Context, rows: Ints) -> Ints:
    if ctx.space.size <= _MOST_AXES:
        return np.arange(ctx.space.size)
    forest = ExtraTreesRegressor(20, min_samples_leaf=3, random_state=0)
    forest.fit(ctx.evidence.points(rows), ctx.values[rows])
    return np.argsort(-forest.feature_importances_)[:_MOST_AXES]
