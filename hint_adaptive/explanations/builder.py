"""Gives each method its data and its share of the budget, and writes the document."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from hint_adaptive.explanations import graph, optima, recorded, rules
from hint_adaptive.explanations.attributions import Function, gradient_x_input, integrated_gradients
from hint_adaptive.explanations.context import Context
from hint_adaptive.explanations.dependence import partial_dependence
from hint_adaptive.explanations.document import (
    Attributions,
    Dependence,
    Edge,
    Equation,
    Explanation,
    Graph,
    Rules,
    Strongest,
)
from hint_adaptive.explanations.equation import SPREAD_CORES, Fit, Noise, fit_equation
from hint_adaptive.explanations.evaluator import BudgetedEvaluator
from hint_adaptive.explanations.recorded import SIGNS, LeftOut
from hint_adaptive.study.records import Floats, Ints
from hint_adaptive.system.threads import one_blas_thread

_Part = TypeVar("_Part")

_PRODUCTS = 66
_MOST_EDGES = 100
_STABLE = 0.6
_HOSTS = 6
"""Pairs whose recorded points are searched for a third parameter."""
_PROBED_PARTNERS = 6
_RULED_PARTNERS = 20
"""The tree makes only seven cuts, and every parameter that it is offered costs a sort at each."""
_MOST_SEGMENTS = 32
_NO_GRAPH = Graph(edges=[], stable_pairs=0, triples=[], untested_triples=0)


class Builder:
    def __init__(self, ctx: Context, evaluator: BudgetedEvaluator | None) -> None:
        self.context, self.space, self.evaluator = ctx, ctx.space, evaluator
        self.left_out: dict[str, str] = {}
        self.fit: Fit | None = None

    @property
    def room(self) -> int:
        return self.evaluator.room if self.evaluator else 0

    def _given(self, part: str, method: Callable[[], _Part]) -> _Part | None:
        try:
            return method()
        except LeftOut as why:
            self.left_out[part] = str(why)
            return None

    @one_blas_thread()
    def document(self) -> Explanation:
        ctx, evaluator = self.context, self.evaluator
        if evaluator:
            ctx.check_simulator(evaluator)
        whole, size = self.room, self.space.size
        equation = self._given("equation", lambda: self._equation(whole // 5))
        prototype = self._given("prototype", lambda: optima.prototype(ctx, evaluator, whole // 8))
        # The peak takes what the parts that start from it do not need.
        path = min(max(whole // 5, 3 * size + 2), (_MOST_SEGMENTS + 1) * size + 2)
        kept = path * (path < self.room / 1.5) + 4 * min(len(ctx.partners), _PROBED_PARTNERS, whole // 80)
        peak = self._given("peak", lambda: optima.peak(ctx, evaluator, max(self.room - kept, 0)))
        attributions = self._given("attributions", lambda: self._attributions(peak, equation, path))
        network = self._given("graph", lambda: self._graph(peak)) or _NO_GRAPH
        if not evaluator:
            self.left_out["search"] = (
                "without new runs of the simulator, the points above are the best on record"
            )
        return self._explanation(
            equation=equation,
            rules=self._given("rules", self._rules),
            dependence=self._given("dependence", self._dependence),
            peak=peak,
            attributions=attributions,
            prototype=prototype,
            graph=network,
        )

    @one_blas_thread()
    def equation_in_words(self) -> str | None:
        """The text's line on the equation, without the work of the other parts."""
        return self._explanation(
            equation=self._given("equation", lambda: self._equation(0)),
            **dict.fromkeys(("rules", "dependence", "peak", "attributions", "prototype")),
            graph=_NO_GRAPH,
        ).equation_in_words()

    def _explanation(self, **parts: Any) -> Explanation:
        ctx, evaluator = self.context, self.evaluator
        return Explanation(
            pair=ctx.entry.pair,
            output=ctx.output,
            quantity=ctx.quantity,
            about=ctx.evidence.outputs[ctx.output].about,
            parameters=ctx.evidence.study.parameters,
            verdict=ctx.entry.verdict,
            effect=ctx.region.effect if ctx.region else ctx.entry.effect,
            overall_effect=ctx.entry.effect,
            region=ctx.request.region,
            regions=len(ctx.entry.regions),
            bounds=ctx.bounds,
            left_out=self.left_out,
            budget=evaluator.budget if evaluator else 0,
            new_evaluations=evaluator.spent if evaluator else 0,
            **parts,
        )

    def _equation(self, allowance: int) -> Equation:
        ctx, (low, high) = self.context, self.context.box
        data = recorded.sample(ctx.evidence, ctx.values, ctx.box, ctx.noisy)
        spread = data.take(recorded.spread(data, self.space.discrete)).cores
        if (
            self.evaluator
            and (count := min(allowance, max(2 * SPREAD_CORES, 4 * self.space.size) - spread)) > 0
        ):
            rng = np.random.default_rng(ctx.evidence.rounds)
            points = self.space.snap(self.space.draws_in(low, high, count, rng, (low > 0) | (high < 1)))
            data = data.joined(points, self.evaluator.points(points))
        ranked = np.lexsort((-ctx.estimates.scores, ~ctx.estimates.seen))
        ranked = np.append(ctx.pair, ranked[ranked != ctx.pair][: _PRODUCTS - 1])
        # An exact stencil that shows nothing outweighs a product that merely absorbs the residual.
        pairs = self.space.pairs[ranked[ctx.estimates.seen[ranked] | ctx.noisy]]
        noise = Noise(ctx.estimates.scatter, ctx.estimates.honours_seed) if ctx.noisy else Noise()
        equation, self.fit = fit_equation(
            self.space, data, self.space.pairs[ctx.pair], pairs, ctx.counts, noise
        )
        return equation

    @cached_property
    def _maps(self) -> Floats:
        """In output units."""
        self.context.require_seen()
        return self.context.estimates.maps(self.context.pair)

    def _rules(self) -> Rules:
        ctx = self.context
        magnitude = self._maps[0]
        if ctx.estimates.step_spans_box:
            step = ctx.estimates.step
            raise LeftOut(f"the study's step, {step:g} of each range, is too wide to tell places apart")
        axes = np.append(ctx.axes, ctx.partners[:_RULED_PARTNERS])
        table = rules.evened(self.space, axes, ctx.estimates.step, *ctx.estimates.sizes(ctx.pair), magnitude)
        return rules.fit_rules(self.space, axes, table)

    def _dependence(self) -> Dependence:
        ctx = self.context
        first, second = (self.space.axes[k] for k in ctx.axes)
        stepless = ctx.from_table or (first.discrete and second.discrete)
        return partial_dependence(first, second, self._maps[1], None if stepless else ctx.estimates.step)

    def _attributions(
        self, peak: Strongest | None, equation: Equation | None, allowance: int
    ) -> Attributions:
        ctx, space = self.context, self.space
        ctx.require_seen()
        if not peak:
            raise LeftOut("they are taken at the strongest point, and there is none")
        start, end = ctx.baseline, ctx.locate(peak.point)
        moved = max(int((start != end).sum()), 1)
        allowance = min(allowance, self.room)
        inside = all(((x >= ctx.box[0] - 1e-9) & (x <= ctx.box[1] + 1e-9)).all() for x in (start, end))
        modelled = self.fit if equation and not equation.held and inside else None
        function: Function
        error, repeats = None, allowance // (3 * moved + 2)
        if self.evaluator and repeats and not ctx.noisy:
            function, step = self.evaluator.points, peak.step
            segments = min((allowance - 2 - moved) // moved // 2 * 2, _MOST_SEGMENTS)
        elif modelled:  # under noise, a few runs say less than an equation that was fitted to them all
            function, step, segments = modelled, 1e-6, _MOST_SEGMENTS
        elif self.evaluator and repeats:
            function, step, segments = partial(self.evaluator.points, repeats=repeats), 0.5, 2
            error = 2 * ctx.estimates.scatter / np.sqrt(repeats)
        elif self.evaluator:
            needed = (3 * moved + 2) * ctx.evidence.study.copies
            raise LeftOut(f"they take {needed} evaluations; give a budget of {2 * needed + 20} or more")
        else:
            raise LeftOut("they need the simulator, or an equation that holds from the baseline to the peak")
        integrated = integrated_gradients(function, space, start, end, segments)
        local = gradient_x_input(function, space, start, end, step)
        if not np.isfinite([integrated, local]).all():
            raise LeftOut(
                "the way from the baseline breaks a constraint or has no value somewhere; choose another"
                if space.regions
                else "the simulator gives no value somewhere on the way from the baseline; choose another"
            )
        return Attributions(
            source="equation" if function is modelled else "simulator",
            baseline=space.point(start),
            point=peak.point,
            difference=integrated.sum(),
            integrated_gradients=dict(zip(space.names, integrated.tolist(), strict=True)),
            gradient_x_input=dict(zip(space.names, local.tolist(), strict=True)),
            error=error,
        )

    def _graph(self, peak: Strongest | None) -> Graph:
        ctx, space, estimates = self.context, self.space, self.context.estimates
        if ctx.from_table:
            raise LeftOut("stable pairs and triples rest on direct tests, and a table holds none")
        # The published strategy confirms nothing.
        among = estimates.seen if ctx.evidence.study.strategy == "paper" else estimates.confirmed
        stability, magnitude = estimates.stability(among), estimates.scores
        stable = np.flatnonzero(stability >= _STABLE)
        edges = stable[np.argsort(-magnitude[stable], kind="stable")][:_MOST_EDGES]
        adjacent = np.isin(space.pair_index, edges)
        partners = {pair: np.flatnonzero(adjacent[space.pairs[pair]].all(axis=0)) for pair in edges.tolist()}

        def triples(pair: int, others: Ints) -> list[tuple[int, ...]]:
            return [tuple(sorted([*space.pairs[pair].tolist(), k])) for k in others.tolist()]

        tested = dict(zip(triples(ctx.pair, ctx.partners), self._probed(peak), strict=False))
        tested = {triple: True for triple, found in tested.items() if found}
        hosts = 0
        for pair in sorted(partners, key=lambda pair: pair != ctx.pair):
            if hosts < _HOSTS and set(triples(pair, partners[pair])) - set(tested):
                hosts += 1
                found = graph.modulating(*estimates.sizes(pair), space.pairs[pair], partners[pair])
                if found is not None:
                    for triple, acts in zip(triples(pair, partners[pair]), found, strict=True):
                        tested[triple] = tested.get(triple, False) or bool(acts)
        triangles = {triple for pair in partners for triple in triples(pair, partners[pair])}
        return Graph(
            edges=[
                Edge(pair=space.pair_names(pair), global_score=magnitude[pair], stability=stability[pair])
                for pair in edges
            ],
            stable_pairs=len(stable),
            triples=[(space.names[t[0]], space.names[t[1]], space.names[t[2]]) for t in tested if tested[t]],
            untested_triples=len(triangles - set(tested)),
        )

    def _probed(self, peak: Strongest | None) -> list[bool]:
        """For the first of the pair's partners, whether moving it changes the peak's difference."""
        ctx = self.context
        partners = ctx.partners[: min(_PROBED_PARTNERS, self.room // 4)]
        if not (self.evaluator and peak and len(partners)) or ctx.noisy:
            return []
        lower = ctx.locate(peak.point)
        corners = np.tile(lower, (len(partners), 4, 1))
        for place, k in enumerate(ctx.axes):
            corners[:, [1 + place, 3], k] = ctx.locate(peak.stepped)[k]
        corners[np.arange(len(partners)), :, partners] = np.where(lower[partners] < 0.5, 0.85, 0.15)[:, None]
        outputs = self.evaluator.points(self.space.snap(corners.reshape(-1, len(lower)))).reshape(-1, 4)
        difference = peak.outputs[3] - peak.additive
        change = np.abs(outputs @ SIGNS - difference)
        return list(change > max(2 * ctx.estimates.floor, 0.01 * abs(difference)))
