"""A network of dense layers as arrays, from which explanations trace an output back to the inputs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hint_adaptive.study.records import Floats

Activation = Callable[[Floats], Floats]
"""Of a vector, each entry on its own."""


class NotDenseError(Exception):
    """Says why an output of a trained model cannot be traced through a chain of dense layers."""


class Layer(NamedTuple):
    """Gives `before(values) @ weights + bias`."""

    before: Activation
    """The previous layer's activation; for the first layer, the scaling of the inputs."""
    weights: Floats
    bias: Floats


class Network(NamedTuple):
    inputs: Sequence[str]
    fixed: Mapping[str, Any]
    """The values of the inputs that are not the study's parameters."""
    layers: Sequence[Layer]
    outputs: Sequence[str]
    """A name for each unit of the last layer."""
    squashed: bool
    """Whether an activation, such as a softmax, lies between the last layer and the outputs."""

    def vector(self, point: Mapping[str, Any]) -> Floats:
        return np.array([{**self.fixed, **point}[name] for name in self.inputs], float)
