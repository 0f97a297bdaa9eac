"""Gives each method its data and its share of the budget, and writes the document."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from hint_adaptive.explanations import graph, optima, recorded, rules
from hint_adaptive.explanations.attributions import Function, gradient_x_input, integrated_gradients
from hint_adaptive.explanations.context import Subject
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
from hint_adaptive.explanations.evaluator import Laboratory
from hint_adaptive.explanations.recorded import SIGNS, LeftOut
from hint_adaptive.study.records import Floats, Ints
from hint_adaptive.system.threads import one_blas_thread

_Part = TypeVar("_Part")

_PRODUCTS = 66
_MOST_EDGES = 100
_STABLE = 0.6
_HOSTS = 6
"""Pairs whose recorded points are searched for a third parameter."""
_PROBED_THIRDS = 6
_RULED_THIRDS = 20
"""The tree makes only seven cuts, and every parameter that it is offered costs a sort at each."""
_MOST_SEGMENTS = 32


class Assembly:
    def __init__(self, subject: Subject, lab: Laboratory | None) -> None:
        self.subject, self.space, self.lab = subject, subject.space, lab
        self.left_out: dict[str, str] = {}
        self.fit: Fit | None = None

    @property
    def room(self) -> int:
        return self.lab.room if self.lab else 0

    def _given(self, part: str, method: Callable[[], _Part]) -> _Part | None:
        try:
            return method()
        except LeftOut as why:
            self.left_out[part] = str(why)
            return None

    @one_blas_thread()
    def document(self) -> Explanation:
        s, lab = self.subject, self.lab
        if lab:
            s.check_simulator(lab)
        whole, size = self.room, self.space.size
        equation = self._given("equation", lambda: self._equation(whole // 5))
        prototype = self._given("prototype", lambda: optima.prototype(s, lab, whole // 8))
        # The peak takes what the parts that start from it do not need.
        path = min(max(whole // 5, 3 * size + 2), (_MOST_SEGMENTS + 1) * size + 2)
        kept = path * (path < self.room / 1.5) + 4 * min(len(s.thirds), _PROBED_THIRDS, whole // 80)
        peak = self._given("peak", lambda: optima.peak(s, lab, max(self.room - kept, 0)))
        attributions = self._given("attributions", lambda: self._attributions(peak, equation, path))
        network = self._graph(peak)
        if not lab:
            self.left_out["search"] = (
                "without new runs of the simulator, the points above are the best on record"
            )
        return Explanation(
            pair=s.entry.pair,
            output=s.output,
            quantity=s.quantity,
            about=s.evidence.outputs[s.output].about,
            verdict=s.entry.verdict,
            effect=s.region.effect if s.region else s.entry.effect,
            region=s.request.region,
            regions=len(s.entry.regions),
            bounds=s.bounds,
            equation=equation,
            rules=self._given("rules", self._rules),
            dependence=self._given("dependence", self._dependence),
            peak=peak,
            attributions=attributions,
            prototype=prototype,
            graph=network,
            left_out=self.left_out,
            budget=lab.budget if lab else 0,
            new_evaluations=lab.spent if lab else 0,
        )

    def _equation(self, allowance: int) -> Equation:
        s, (low, high) = self.subject, self.subject.box
        data = recorded.sample(s.evidence, s.values, s.box, s.noisy)
        spread = data.take(recorded.spread(data, self.space.discrete)).cores
        if self.lab and (count := min(allowance, max(2 * SPREAD_CORES, 4 * self.space.size) - spread)) > 0:
            draws = np.random.default_rng(s.evidence.rounds).uniform(low, high, (count, len(low)))
            points = self.space.snap(draws)
            data = data.joined(points, self.lab.points(points))
        ranked = np.lexsort((-s.analysed.scores, ~s.analysed.seen))
        ranked = np.append(s.pair, ranked[ranked != s.pair][: _PRODUCTS - 1])
        # An exact stencil that shows nothing outweighs a product that merely soaks up the misfit.
        pairs = self.space.pairs[ranked[s.analysed.seen[ranked] | s.noisy]]
        noise = Noise(s.analysed.scatter, s.analysed.honours_seed) if s.noisy else Noise()
        equation, self.fit = fit_equation(self.space, data, self.space.pairs[s.pair], pairs, s.counts, noise)
        return equation

    @cached_property
    def _maps(self) -> Floats:
        """In output units."""
        self.subject.require_seen()
        return self.subject.analysed.maps(self.subject.pair)

    def _rules(self) -> Rules:
        s = self.subject
        magnitude = self._maps[0]
        if s.analysed.step_spans_box:
            step = s.analysed.step
            raise LeftOut(f"the study's step, {step:g} of each range, is too wide to tell places apart")
        axes = np.append(s.axes, s.thirds[:_RULED_THIRDS])
        table = rules.evened(self.space, axes, s.analysed.step, *s.analysed.sizes(s.pair), magnitude)
        return rules.fit_rules(self.space, axes, table)

    def _dependence(self) -> Dependence:
        first, second = (self.space.axes[k] for k in self.subject.axes)
        return partial_dependence(first, second, self._maps[1], self.subject.analysed.step)

    def _attributions(
        self, peak: Strongest | None, equation: Equation | None, allowance: int
    ) -> Attributions:
        s, space = self.subject, self.space
        s.require_seen()
        if not peak:
            raise LeftOut("they are taken at the strongest point, and there is none")
        start, end = s.baseline, s.locate(peak.point)
        moved = max(int((start != end).sum()), 1)
        allowance = min(allowance, self.room)
        inside = all(((x >= s.box[0] - 1e-9) & (x <= s.box[1] + 1e-9)).all() for x in (start, end))
        modelled = self.fit if equation and not equation.held and inside else None
        function: Function
        error, repeats = None, allowance // (3 * moved + 2)
        if self.lab and repeats and not s.noisy:
            function, step = self.lab.points, peak.step
            segments = min((allowance - 2 - moved) // moved // 2 * 2, _MOST_SEGMENTS)
        elif modelled:  # under noise, a few runs say less than an equation that was fitted to them all
            function, step, segments = modelled, 1e-6, _MOST_SEGMENTS
        elif self.lab and repeats:
            function, step, segments = partial(self.lab.points, repeats=repeats), 0.5, 2
            error = 2 * s.analysed.scatter / np.sqrt(repeats)
        elif self.lab:
            needed = (3 * moved + 2) * s.evidence.study.copies
            raise LeftOut(f"they take {needed} evaluations; give a budget of {2 * needed + 20} or more")
        else:
            raise LeftOut("they need the simulator, or an equation that holds from the baseline to the peak")
        integrated = integrated_gradients(function, space, start, end, segments)
        local = gradient_x_input(function, space, start, end, step)
        if not np.isfinite([integrated, local]).all():
            raise LeftOut(
                "the simulator gives no value somewhere on the way from the baseline; choose another"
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
        s, space, analysed = self.subject, self.space, self.subject.analysed
        # The published strategy confirms nothing.
        among = analysed.seen if s.evidence.study.strategy == "paper" else analysed.confirmed
        stability, magnitude = analysed.stability(among), analysed.scores
        stable = np.flatnonzero(stability >= _STABLE)
        edges = stable[np.argsort(-magnitude[stable], kind="stable")][:_MOST_EDGES]
        adjacent = np.isin(space.pair_index, edges)
        thirds = {pair: np.flatnonzero(adjacent[space.pairs[pair]].all(axis=0)) for pair in edges.tolist()}

        def triples(pair: int, others: Ints) -> list[tuple[int, ...]]:
            return [tuple(sorted([*space.pairs[pair].tolist(), k])) for k in others.tolist()]

        tested = dict(zip(triples(s.pair, s.thirds), self._probed(peak), strict=False))
        tested = {triple: True for triple, found in tested.items() if found}
        hosts = 0
        for pair in sorted(thirds, key=lambda pair: pair != s.pair):
            if hosts < _HOSTS and set(triples(pair, thirds[pair])) - set(tested):
                hosts += 1
                found = graph.modulating(*analysed.sizes(pair), space.pairs[pair], thirds[pair])
                if found is not None:
                    for triple, acts in zip(triples(pair, thirds[pair]), found, strict=True):
                        tested[triple] = tested.get(triple, False) or bool(acts)
        triangles = {triple for pair in thirds for triple in triples(pair, thirds[pair])}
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
        """For the first of the pair's thirds, whether moving it changes the peak's difference."""
        s = self.subject
        thirds = s.thirds[: min(_PROBED_THIRDS, self.room // 4)]
        if not (self.lab and peak and len(thirds)) or s.noisy:
            return []
        lower = s.locate(peak.point)
        corners = np.tile(lower, (len(thirds), 4, 1))
        for place, k in enumerate(s.axes):
            corners[:, [1 + place, 3], k] = s.locate(peak.stepped)[k]
        corners[np.arange(len(thirds)), :, thirds] = np.where(lower[thirds] < 0.5, 0.85, 0.15)[:, None]
        outputs = self.lab.points(self.space.snap(corners.reshape(-1, len(lower)))).reshape(-1, 4)
        difference = peak.outputs[3] - peak.additive
        change = np.abs(outputs @ SIGNS - difference)
        return list(change > max(2 * s.analysed.floor, 0.01 * abs(difference)))
