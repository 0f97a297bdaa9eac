"""An explanation of one pair, as a frozen document in the user's names and units, and as text."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from pydantic import Field, computed_field, model_validator

from hint_adaptive.study.parameter import Parameter
from hint_adaptive.study.results import Bounds, Effect, Verdict, in_words, region_letter
from hint_adaptive.study.validation import Frozen, Value

Point = dict[str, Value]
Goal = float | Literal["max", "min"]

_SHOWN = 6
"""Items of a list that the text names. The document holds them all."""
_SHOWN_TERMS = 12


class Term(Frozen):
    name: str = Field(description="Such as `a`, `a^2`, `a*c`, `log10(k)` or `[mode=fast]`.")
    parameters: list[str]
    coefficient: float
    stability: float = Field(description="The share of resamples that select it.")


class Equation(Frozen):
    """Valid in the region only. For a Poisson model, the terms add up to the logarithm of the mean."""

    family: Literal["gaussian", "poisson"]
    intercept: float = Field(description="Rounded to under 1% of the spread of the terms' sum.")
    terms: list[Term]
    digits: int = Field(description="Significant digits that the coefficients need to reproduce the fit.")
    r2: float = Field(description="On cores that took no part in choosing the terms.")
    evaluations: int
    held: Point = Field(description="Parameters that had one value in all those evaluations.")


class Rule(Frozen):
    bounds: Bounds
    magnitude: float = Field(description="The mean size of the mixed derivative there.")
    share: float = Field(description="Of the box.")


class Rules(Frozen):
    """The leaves of a shallow tree where the pair interacts most. With none, it is as strong everywhere."""

    rules: list[Rule]
    elsewhere: float = Field(description="The mean size of the mixed derivative outside the rules.")
    r2: float | None = Field(description="On held-out points.")
    unknown: float = Field(
        description="The share of the map where the simulator only fails. No size covers it."
    )


class Dependence(Frozen):
    """Partial dependence on the pair over the whole box, less its additive part, in output units."""

    first: list[Value]
    second: list[Value]
    values: list[list[float | None]] = Field(
        description="Indexed [along the first, along the second]; None in and behind the map's unknown cells."
    )
    step: float | None = Field(
        description="The study's; detail finer than this share of a range is averaged away. "
        "None for a table alone, and for a pair whose steps go by levels."
    )


class Strongest(Frozen):
    """The region's strongest stencil that was really evaluated."""

    point: Point = Field(description="The corner where both parameters of the pair are lower.")
    stepped: Point
    outputs: tuple[float, float, float, float] = Field(
        description="With neither, the first, the second, both."
    )
    additive: float
    derivative: float = Field(description="The mixed derivative, in output units per (range x range).")
    step: float
    error: float | None = Field(
        description="Under noise, the standard error of the derivative; wider for the best of many on record."
    )
    searched: int = Field(description="New evaluations spent on it; 0 for the best on record.")


class Attributions(Frozen):
    """Each parameter's part in the change of the output from the baseline to the strongest point."""

    source: Literal["simulator", "equation"]
    baseline: Point
    point: Point
    difference: float
    integrated_gradients: dict[str, float]
    gradient_x_input: dict[str, float] = Field(description="The input is measured from the baseline.")
    error: float | None = Field(description="Under noise, the standard error of an integrated gradient.")


class Relevances(Frozen):
    """Each input's part in a dense network's output at the strongest point, by layer-wise relevance propagation."""

    point: Point
    value: float = Field(description="What is shared out. The biases keep what the inputs do not get.")
    before_activation: bool = Field(description="Whether it is the last layer's value, such as a logit.")
    epsilon: dict[str, float]
    gamma: dict[str, float]


class Prototype(Frozen):
    """The input, anywhere in the box, that came nearest to the goal."""

    goal: Goal
    point: Point
    value: float
    error: float | None = Field(
        description="Under noise, the standard error of the value; wider for the best of many on record."
    )
    searched: int = Field(description="New evaluations spent on it; 0 for the best on record.")


class Edge(Frozen):
    pair: tuple[str, str]
    global_score: float
    stability: float = Field(description="The share of resamples in which the pair still shows.")


class Graph(Frozen):
    edges: list[Edge] = Field(description="The stably selected pairs, strongest first; at most 100.")
    stable_pairs: int
    triples: list[tuple[str, str, str]] = Field(description="The third changes how two of them interact.")
    untested_triples: int = Field(description="Triangles of those edges that were not examined.")


class Explanation(Frozen):
    """`str()` gives a few lines for a paper. A part is None when `left_out` says why."""

    pair: tuple[str, str]
    output: str
    quantity: str = Field(description="What is explained: the output, or what the study's prior makes of it.")
    about: str | None = Field(description="For a trace's readout or under a prior: what it measures.")
    parameters: dict[str, Parameter]
    verdict: Verdict
    effect: Effect | None = Field(description="In the region.")
    overall_effect: Effect | None = Field(description="Over the whole box, as in the ranking.")
    region: int
    regions: int
    bounds: Bounds
    equation: Equation | None
    rules: Rules | None
    dependence: Dependence | None
    peak: Strongest | None
    attributions: Attributions | None
    relevances: Relevances | None = Field(default=None, description="Only for a trained network.")
    prototype: Prototype | None
    graph: Graph
    left_out: dict[str, str]
    budget: int
    new_evaluations: int

    @model_validator(mode="before")
    @classmethod
    def _from_json(cls, raw: Any) -> Any:
        """Its own JSON also holds the two fields that are computed."""
        return (
            {k: v for k, v in raw.items() if k not in ("formula", "text")} if isinstance(raw, dict) else raw
        )

    @computed_field  # type: ignore[prop-decorator]
    @property
    def formula(self) -> str | None:
        """The equation as it is printed. In a long one, the terms without the pair are only counted."""
        if not (equation := self.equation):
            return None
        terms = equation.terms
        if len(terms) > _SHOWN_TERMS:
            terms = [term for term in terms if set(term.parameters) & set(self.pair)]
        parts = [f"{term.coefficient:+.{equation.digits}g}*{term.name}" for term in terms]
        parts += [f"{equation.intercept:+.15g}"] if equation.intercept else []
        right = " ".join(f"{part[0]} {part[1:]}" for part in parts).removeprefix("+ ")
        right = f"-{right[2:]}" if right.startswith("- ") else right
        if rest := len(equation.terms) - len(terms):
            right += f"{' + ' if right else ''}({rest} terms without {' or '.join(self.pair)})"
        return f"{self.quantity} = " + (f"exp({right})" if equation.family == "poisson" else right)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        """One line for each part."""
        lines = [
            self._heading(),
            self.about,
            self.equation_in_words(),
            self.rules and _rules(self.rules, self.parameters),
            self.dependence and self._dependence(self.dependence),
            self.peak and self._peak(self.peak),
            self.attributions and _attributions(self.attributions),
            self.relevances and _relevances(self.relevances, self.output),
            self.prototype and self._prototype(self.prototype),
            None if "graph" in self.left_out else _graph(self.graph),
            *(
                f"No {', '.join(part for part in self.left_out if self.left_out[part] == why)}: {why}."
                for why in dict.fromkeys(self.left_out.values())
            ),
            f"New evaluations: {self.new_evaluations} of a budget of {self.budget}." if self.budget else None,
        ]
        return "\n".join(line for line in lines if line)

    def __str__(self) -> str:
        return self.text

    __repr__ = __str__

    def _heading(self) -> str:
        subject = f"{' × '.join(self.pair)} on {self.quantity}"
        if self.verdict == "not_seen":
            return f"{subject}: no interaction was seen."
        which = f" (region {region_letter(self.region)} of {self.regions})" if self.regions > 1 else ""
        effect: str = self.effect or "sign unclear"
        if self.effect != self.overall_effect:
            effect = f"{self.overall_effect or 'sign unclear'} overall, and {effect} here"
        return f"{subject}: {self.verdict}, {effect}, for {in_words(self.bounds, self.parameters)}{which}."

    def equation_in_words(self) -> str | None:
        if not (equation := self.equation):
            return None
        least = min(term.stability for term in equation.terms)
        line = (
            f"Equation: {self.formula} (held-out R² {equation.r2:.3g}, {equation.evaluations} runs, "
            f"each term selected in {'at least ' if least < 1 else ''}{least:.0%} of resamples)"
        )
        line += f", at {self._point(equation.held)}." if equation.held else "."
        products = [term.name for term in equation.terms if set(term.parameters) == set(self.pair)]
        # A step onto a choice and the step off it have opposite signs, and one indicator describes both.
        indicated = any(f"[{name}=" in product for name in self.pair for product in products)
        if self.verdict != "not_seen" and (not products or (self.effect == "mixed" and not indicated)):
            line += " It gives the trend only: no single product describes this interaction."
        return line

    def _dependence(self, dependence: Dependence) -> str:
        a, b = self.pair
        every = [(value, i, j) for i, row in enumerate(dependence.values) for j, value in enumerate(row)]
        cells = [(value, i, j) for value, i, j in every if value is not None]
        where = " where it is known" * (len(cells) < len(every))
        low, high = (
            f"{value:+.3g} ({self._point({a: dependence.first[i], b: dependence.second[j]})})"
            for value, i, j in (min(cells), max(cells))
        )
        step = f", at step {dependence.step:g}" if dependence.step else ""
        return f"Partial dependence, less its additive part{step}: from {low} to {high}{where}."

    def _peak(self, peak: Strongest) -> str:
        levels = [name for name in self.pair if self.parameters[name].discrete]
        named: Bounds = {
            name: (peak.point[name], to)
            for name, to in peak.stepped.items()
            if name in levels or peak.error  # Under noise the two sides may differ in length.
        }
        step = f"step {peak.step:.3g}, " * (len(levels) < 2)
        # A step goes from one choice to another, where a region lists them.
        ranged = {name: each for name, each in self.parameters.items() if not each.choices}
        return (
            f"Strongest point {'found' if peak.searched else 'on record'}{' in this region' * (self.regions > 1)}: "
            f"{self._point(peak.point)}. "
            f"One step up in both{f' ({in_words(named, ranged)})' if named else ''} "
            f"changes {self.quantity} by "
            f"{peak.outputs[3] - peak.outputs[0]:+.4g}, where adding their effects gives "
            f"{peak.additive - peak.outputs[0]:+.4g} "
            f"({step}mixed derivative {_measured(peak.derivative, peak.error)})."
        )

    def _prototype(self, prototype: Prototype) -> str:
        goal = prototype.goal
        aim = {"max": "Largest", "min": "Smallest"}[goal] if isinstance(goal, str) else f"Nearest to {goal:g}"
        return (
            f"{aim} {'found' if prototype.searched else 'on record'}: "
            f"{self.quantity} = {_measured(prototype.value, prototype.error)} "
            f"at {self._point(prototype.point)}."
        )

    def _point(self, point: Mapping[str, Value]) -> str:
        names = sorted(point, key=lambda name: name not in self.pair)
        return _listed(
            (in_words({name: (point[name], point[name])}, self.parameters) for name in names), 2 * _SHOWN
        )


def _listed(items: Iterable[str], shown: int = _SHOWN, total: int = 0) -> str:
    every = list(items)
    more = max(total, len(every)) - shown
    return ", ".join(every[:shown]) + (f" and {more} more" if more > 0 else "")


def _measured(value: float, error: float | None) -> str:
    return f"{value:.4g}" + (f" ± {error:.2g}" if error and error > 1e-5 * abs(value) else "")


def _rules(tree: Rules, parameters: Mapping[str, Parameter]) -> str:
    works, unknown = "", ""
    if tree.unknown:
        works = " wherever the simulator works"
        unknown = (
            f" It is unknown in the {100 * tree.unknown:.2g}% of the map where the simulator only fails."
        )
    if not tree.rules:
        everywhere = works or " all over the box"
        return f"Where: the mixed derivative has a size of about {tree.elsewhere:.3g}{everywhere}.{unknown}"
    rules = "; ".join(f"{rule.magnitude:.3g} for {in_words(rule.bounds, parameters)}" for rule in tree.rules)
    return (
        f"Where:{works}{',' * bool(works)} the mixed derivative has a mean size of {rules}; "
        f"and {tree.elsewhere:.3g} elsewhere (held-out R² {tree.r2:.2g}).{unknown}"
    )


def _attributions(found: Attributions) -> str:
    parts = found.integrated_gradients
    names = sorted((name for name in parts if parts[name]), key=lambda name: -abs(parts[name]))
    listed = _listed(f"{name} {parts[name]:+.3g} ({found.gradient_x_input[name]:+.3g})" for name in names)
    noise = f", each ± {found.error:.2g}" if found.error else ""
    return (
        f"From the baseline to that point the {found.source} changes by {found.difference:+.4g}. "
        f"Integrated gradients (gradient × input): {listed or 'all zero'}{noise}."
    )


def _relevances(found: Relevances, output: str) -> str:
    names = sorted(found.epsilon, key=lambda name: -abs(found.epsilon[name]))
    listed = _listed(f"{name} {found.epsilon[name]:+.3g} ({found.gamma[name]:+.3g})" for name in names)
    subject = f"{output} before its last activation" if found.before_activation else output
    rests = [found.value - sum(parts.values()) for parts in (found.epsilon, found.gamma)]
    # What the rule's ε absorbs is no bias.
    biased = abs(rests[0]) > 1e-6 * sum(map(abs, found.epsilon.values()))
    return (
        f"At that point the network's {subject} is {found.value:.4g}. Relevances by the ε rule (the γ rule): "
        f"{listed}" + ("; its biases keep {:+.3g} ({:+.3g}).".format(*rests) if biased else ".")
    )


def _graph(graph: Graph) -> str:
    pairs = _listed((" × ".join(edge.pair) for edge in graph.edges), total=graph.stable_pairs)
    triples = _listed(" × ".join(triple) for triple in graph.triples)
    untested = f" ({graph.untested_triples} not examined)" if graph.untested_triples else ""
    return (
        f"Stable pairs: {pairs or 'none'}. Triples that act as a group: {triples or 'none found'}{untested}."
    )
