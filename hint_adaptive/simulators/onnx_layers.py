"""Reads an ONNX graph as a chain of dense layers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hint_adaptive.simulators.external import numbered
from hint_adaptive.simulators.network import Activation, Layer, Network, NotDenseError
from hint_adaptive.study.records import Floats

_DENSE = {"Gemm", "MatMul"}
_UNCHANGED = {"Identity", "Cast", "Dropout", "Flatten", "Reshape", "Squeeze", "Unsqueeze", "ZipMap"}
"""They leave one run's numbers as they are, and in their order."""
_LINEAR = {"Add", "Sub", "Mul", "Div", "Neg", "BatchNormalization", "Scaler"}
_ELEMENTWISE = _LINEAR | {
    *("Relu", "LeakyRelu", "PRelu", "Elu", "Selu", "Celu", "Gelu", "Mish", "Swish", "HardSwish", "Clip"),
    *(
        "Tanh",
        "Sigmoid",
        "HardSigmoid",
        "Softplus",
        "Softsign",
        "Erf",
        "Exp",
        "Log",
        "Pow",
        "Sqrt",
        "Sin",
        "Cos",
    ),
}
_FLOATS = {1, 10, 11, 16}
"""ONNX's numbers for float32, float16, float64 and bfloat16."""
_FINAL = {"Softmax", "LogSoftmax"}


def network(
    model: Any, output: str, inputs: Mapping[str, Sequence[str]], fixed: Mapping[str, Any]
) -> Network:
    """`inputs` names the elements of each input tensor."""
    graph = _Graph(model)
    start, names = graph.joined(inputs)
    nodes = [node for node in graph.behind(output) if node.output[0] not in graph.constants.keys() | {start}]
    readers = Counter(name for node in nodes for name in node.input)
    layers: list[Layer] = []
    source, live = start, {start}
    """The last layer's values, and the tensors that are made of them entry by entry."""
    between: list[Any] = []
    for node in nodes:
        kind, variables = node.op_type, [name for name in node.input if name and name not in graph.constants]
        width = len(layers[-1].bias) if layers else len(names)
        if kind not in _DENSE | _UNCHANGED | _ELEMENTWISE | _FINAL:
            raise NotDenseError(f"it has a {kind} node, which is no dense layer or activation")
        if kind in _DENSE and any(each.op_type in _FINAL for each in between):
            raise NotDenseError("a softmax mixes the units between two of its layers")
        if kind == "Cast" and _settings(node)["to"] not in _FLOATS:
            raise NotDenseError("it has a Cast node that rounds its values")
        if not live.issuperset(variables) or (kind in _DENSE and variables != [node.input[0]]):
            raise NotDenseError(f"its layers do not form a single chain: two paths meet in a {kind} node")
        if kind in _DENSE:
            weights, bias = graph.dense(node)
            if weights.ndim != 2 or len(weights) != width:
                raise NotDenseError(
                    f"a {kind} node applies its weights to parts of a layer, not to the whole"
                )
            layers.append(Layer(graph.function(between, source, variables[0]), weights, bias))
        elif not between and readers[source] == 1 and kind in _UNCHANGED:
            pass
        elif layers and not between and readers[source] == 1 and _is_linear(node, source):
            zero, one = (
                graph.function([node], source, node.output[0])(np.full(width, x)) for x in (0.0, 1.0)
            )
            before, weights, bias = layers.pop()
            layers.append(Layer(before, weights * (one - zero), bias * (one - zero) + zero))
        else:
            between.append(node)
            live.add(node.output[0])
            continue
        source, live, between = node.output[0], {node.output[0]}, []
    if not layers:
        raise NotDenseError("it has no dense layer")
    outputs = list(numbered(output, layers[-1].bias[None]))
    if nodes[-1].op_type == "ZipMap":  # It names a classifier's units.
        (labels,) = _settings(nodes[-1]).values()
        outputs = [f"{output}[{x.decode() if isinstance(x, bytes) else x}]" for x in labels]
    return Network(names, fixed, layers, outputs, bool(between))


def _settings(node: Any) -> dict[str, Any]:
    from onnx.helper import get_attribute_value

    return {attribute.name: get_attribute_value(attribute) for attribute in node.attribute}


def _is_linear(node: Any, variable: str) -> bool:
    return node.op_type in _LINEAR and (node.op_type != "Div" or node.input[0] == variable)


class _Graph:
    def __init__(self, model: Any) -> None:
        from onnx import numpy_helper

        self._nodes = list(model.graph.node)
        self._opsets = {entry.domain: entry.version for entry in model.opset_import}
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        for node in self._nodes:
            if all(name in self.constants for name in node.input if name):
                self.constants |= dict(zip(node.output, self._run(node, self.constants), strict=False))

    def _run(self, node: Any, values: Mapping[str, Any]) -> Any:
        from onnx.reference import ReferenceEvaluator

        given = {name: values[name] for name in node.input if name}
        given = {name: x.astype(float) if x.dtype.kind == "f" else x for name, x in given.items()}
        try:
            return ReferenceEvaluator(node, opsets=self._opsets).run(None, given)
        except Exception as error:
            raise NotDenseError(
                f"its {node.op_type} node cannot be evaluated on its own: {error!s:.200}"
            ) from None

    def behind(self, output: str) -> list[Any]:
        """The nodes whose values reach this output, in order. A tensor's shape is not among its values."""
        needed, found = {output}, []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input[: 1 if node.op_type in _UNCHANGED else None])
                found.append(node)
        for node in found:
            if node.op_type in _UNCHANGED:
                del node.input[1:]
        return found[::-1]

    def joined(self, inputs: Mapping[str, Sequence[str]]) -> tuple[str, list[str]]:
        """The tensor that holds every input, and the names of its elements."""
        if len(inputs) == 1:
            return next((name, list(elements)) for name, elements in inputs.items())
        for node in self._nodes:
            if node.op_type == "Concat" and sorted(node.input) == sorted(inputs):
                return node.output[0], [element for name in node.input for element in inputs[name]]
        raise NotDenseError("its inputs are not joined into one vector before the first layer")

    def dense(self, node: Any) -> tuple[Floats, Floats]:
        settings = _settings(node)
        weights = self.constants[node.input[1]].astype(float)
        weights = settings.get("alpha", 1) * (weights.T if settings.get("transB") else weights)
        weights = weights[:, None] if weights.ndim == 1 else weights
        bias = self.constants[node.input[2]].astype(float).ravel() if any(node.input[2:]) else 0
        return weights, settings.get("beta", 1) * bias + np.zeros(weights.shape[-1])

    def function(self, nodes: Sequence[Any], source: str, result: str) -> Activation:
        def apply(vector: Floats) -> Floats:
            values = self.constants | {source: vector[None]}
            for node in nodes:
                made = values[node.input[0]] if node.op_type in _UNCHANGED else self._run(node, values)[0]
                values[node.output[0]] = made
            if values[result].size != len(vector):
                raise NotDenseError("one of its activations changes the number of units")
            return np.asarray(values[result], float).ravel()

        return apply
