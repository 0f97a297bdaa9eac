"""Layer-wise relevance propagation: a unit's relevance is shared among its inputs by what each contributes."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from hint_adaptive.explanations.document import Explanation, Relevances
from hint_adaptive.simulators import Backend
from hint_adaptive.simulators.network import Layer, Network, NotDenseError
from hint_adaptive.study.records import Floats

EPSILON = 1e-9
"""As a share of a layer's largest value, so that the units of the output do not matter."""
GAMMA = 0.25

Rule = Callable[[Floats], Floats]
"""From the contributions [input, then the bias; unit], the share of each unit's relevance that goes to each."""


def epsilon_rule(contributions: Floats, epsilon: float = EPSILON) -> Floats:
    """c_jk / (z_k + ε sign z_k), where z_k = Σ_j c_jk."""
    totals = contributions.sum(axis=0)
    return _shares(contributions, totals + np.copysign(epsilon * np.abs(totals).max(), totals))


def gamma_rule(contributions: Floats, gamma: float = GAMMA) -> Floats:
    """A contribution with the sign of z_k counts 1 + γ times.

    Between active ReLU units that is the usual w + γ w⁺. It also holds for inputs and outputs below 0.
    """
    favoured = contributions * (1 + gamma * (contributions * contributions.sum(axis=0) > 0))
    return _shares(favoured, favoured.sum(axis=0))


def _shares(parts: Floats, totals: Floats) -> Floats:
    return np.asarray(np.divide(parts, totals, out=np.zeros_like(parts), where=totals != 0))


def propagate(layers: Sequence[Layer], inputs: Floats, unit: int, rule: Rule) -> tuple[float, Floats]:
    """The value of a unit of the last layer, and each input's relevance to it. The biases keep the rest."""
    values, contributions = inputs, []
    for before, weights, bias in layers:
        contributions.append(np.vstack([before(values)[:, None] * weights, bias]))
        values = contributions[-1].sum(axis=0)
    contributions[-1], relevance = contributions[-1][:, [unit]], values[[unit]]
    for each in reversed(contributions):
        relevance = rule(each)[:-1] @ relevance
    return float(values[unit]), relevance


def with_relevances(explanation: Explanation, backend: Backend, parameters: Sequence[str]) -> Explanation:
    """For a trained model, the explanation with its relevances, or with the reason why it has none."""
    try:
        network = backend.network(parameters, explanation.output)
        found = {"relevances": network and _relevances(explanation, network)}
    except NotDenseError as why:
        return explanation.model_copy(update={"left_out": explanation.left_out | {"relevances": str(why)}})
    return explanation.model_copy(update=found)


def _relevances(explanation: Explanation, network: Network) -> Relevances:
    if not explanation.peak:
        raise NotDenseError("they are taken at the strongest point, and there is none")
    if explanation.output not in network.outputs:
        raise NotDenseError(f"{explanation.output} is not a single unit of the network's last layer")
    point = explanation.peak.point
    trace = partial(
        propagate, network.layers, network.vector(point), network.outputs.index(explanation.output)
    )
    (value, epsilon), (_, gamma) = trace(epsilon_rule), trace(gamma_rule)
    return Relevances(
        point=point,
        value=value,
        before_activation=network.squashed,
        epsilon=dict(zip(network.inputs, epsilon.tolist(), strict=True)),
        gamma=dict(zip(network.inputs, gamma.tolist(), strict=True)),
    )
