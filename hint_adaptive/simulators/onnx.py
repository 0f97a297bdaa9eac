"""The `onnx` kind: a trained model, evaluated in batches by ONNX Runtime."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from hint_adaptive.errors import SimulatorError, SpecError
from hint_adaptive.simulators import onnx_layers
from hint_adaptive.simulators.base import Simulator
from hint_adaptive.simulators.external import (
    FileBackend,
    Outline,
    UnsuitableValueError,
    import_extra,
    numbered,
    require,
    unknown,
)
from hint_adaptive.simulators.network import Network

_MOST_ELEMENTS = 100_000


class OnnxBackend(FileBackend):
    kind: Literal["onnx"] = "onnx"

    def files(self) -> list[Path]:
        """With the files that hold its weights."""
        tensors = self._read(weights=False).graph.initializer
        names = {
            entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"
        }
        return [self.path, *(self.path.parent / name for name in sorted(names))]

    def outline(self) -> Outline:
        inputs = _inputs(self._read(weights=False), self.path.name)
        return Outline(dict.fromkeys(name for tensor in inputs for name in tensor.elements), {})

    def build(self, parameters: Sequence[str]) -> Simulator:
        self.check_unchanged()
        inputs = _inputs(self._read(weights=False), self.path.name)
        return _Session(self, self._filled(inputs, parameters) if parameters else inputs, self.fixed)

    def network(self, parameters: Sequence[str], output: str) -> Network:
        self.check_unchanged()
        model = self._read(weights=True)
        inputs = self._filled(_inputs(model, self.path.name), parameters)
        names = [tensor.name for tensor in model.graph.output]
        behind = max((name for name in names if output.startswith(name)), key=len, default=names[0])
        return onnx_layers.network(
            model, behind, {tensor.name: tensor.elements for tensor in inputs}, self.fixed
        )

    def _read(self, weights: bool) -> Any:
        onnx = import_extra("onnx", "onnx")
        try:
            model = onnx.load(self.path, format="protobuf", load_external_data=weights)
            if not model.graph.output:
                raise ValueError("it has no graph")
        except Exception as error:  # protobuf's errors have no base class but this.
            raise SpecError(f"{self.path} cannot be read as an ONNX model: {error}") from None
        return model

    def _filled(self, inputs: list["_Input"], parameters: Sequence[str]) -> list["_Input"]:
        """The inputs, with their elements named as the study names them."""
        given, owner = [*parameters, *self._held(parameters)], self.path.name
        known = dict.fromkeys(name for tensor in inputs for name in tensor.elements)
        if len(inputs) == 1 and not self.fixed and known.keys().isdisjoint(given):
            if len(known) != len(parameters):
                raise SimulatorError(
                    f"the input {inputs[0].name!r} of {owner} takes {len(known)} numbers, but there are "
                    f"{len(parameters)} parameters; list one for each, in order"
                )
            return [inputs[0]._replace(elements=list(parameters))]
        require(owner, "input", given, known)
        if absent := [name for name in known if name not in given]:
            raise SimulatorError(f"{owner} needs {absent[0]!r}; vary it, or give it a value in `fixed`")
        return inputs


class _Input(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    batch: int | None
    """The runs that one call takes. None is any number, and 0 is one run with no axis for it."""
    shape: tuple[int, ...]
    """Of one run."""
    elements: list[str]

    def tensor(self, columns: Mapping[str, Any]) -> Any:
        stacked = np.column_stack([columns[name] for name in self.elements])
        try:
            tensor = stacked.astype(self.dtype)
            if self.dtype.kind in "biu" and (tensor != stacked).any():
                raise ValueError
        except ValueError:
            raise UnsuitableValueError(
                f"the input {self.name!r} takes values of type {self.dtype}; give it numbers, "
                "with `integer = true` or `choices` if they must be whole"
            ) from None
        return tensor.reshape(self.shape if self.batch == 0 else (-1, *self.shape))


def _inputs(model: Any, owner: str) -> list[_Input]:
    """The first axis counts runs, unless it is the only one and has a fixed length."""
    from onnx.helper import tensor_dtype_to_np_dtype

    inputs, weights = [], {tensor.name for tensor in model.graph.initializer}
    for value in (value for value in model.graph.input if value.name not in weights):
        kind = value.type.tensor_type
        sizes = [max(size.dim_value, 0) for size in kind.shape.dim]
        batched = len(sizes) > 1 or sizes == [0]
        shape = tuple(sizes[batched:])
        if not kind.HasField("shape") or not 0 < math.prod(shape) <= _MOST_ELEMENTS:
            raise SimulatorError(
                f"the input {value.name!r} of {owner} must be a tensor of at most {_MOST_ELEMENTS:,} numbers, "
                "with a fixed length on every axis but the first"
            )
        count = math.prod(shape)
        elements = [value.name] if count == 1 else [f"{value.name}[{k}]" for k in range(count)]
        batch = (sizes[0] or None) if batched else 0
        inputs.append(_Input(value.name, tensor_dtype_to_np_dtype(kind.elem_type), batch, shape, elements))
    return inputs


class _Session(Simulator):
    vectorized = True

    def __init__(self, backend: OnnxBackend, inputs: list[_Input], fixed: Mapping[str, Any]) -> None:
        # Otherwise ONNX Runtime reports its use to its makers, from the moment it is imported.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        runtime = import_extra("onnxruntime", "onnx")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = max(1, int(backend.cpus))
        options.log_severity_level = 4  # A failure's cause arrives in its exception.
        providers = ["CUDAExecutionProvider" if backend.gpus else "CPUExecutionProvider"]
        try:
            self._session = runtime.InferenceSession(backend.path, options, providers)
        except Exception as error:
            raise SimulatorError(f"{backend.path} cannot be loaded by ONNX Runtime: {error}") from None
        self._backend, self._inputs, self._fixed = backend, inputs, fixed
        self._names = [
            output.name for output in self._session.get_outputs() if output.type != "tensor(string)"
        ]
        self._batch = min((max(t.batch, 1) for t in inputs if t.batch is not None), default=None)

    def run(self, point: Mapping[str, Any], seed: Any) -> Any:
        count = len(seed)
        columns = {name: np.broadcast_to(value, count) for name, value in {**self._fixed, **point}.items()}
        size = self._batch or count
        # The last run fills up a batch of fixed size.
        batches = np.arange(math.ceil(count / size) * size).clip(max=count - 1).reshape(-1, size)
        parts = [
            self._call({name: column[rows] for name, column in columns.items()}, size) for rows in batches
        ]
        # A graph need not declare its outputs' shapes, so their names are known only now.
        if absent := [name for name in self._backend.outputs if name not in parts[0]]:
            raise UnsuitableValueError(unknown(self._backend.path.name, "output", absent[0], parts[0]))
        return {
            name: np.concatenate([part[name] for part in parts])[:count]
            for name in self._backend.outputs or parts[0]
        }

    def _call(self, columns: Mapping[str, Any], size: int) -> dict[str, Any]:
        results = self._session.run(
            self._names, {tensor.name: tensor.tensor(columns) for tensor in self._inputs}
        )
        outputs: dict[str, Any] = {}
        for name, result in zip(self._names, results, strict=True):
            if isinstance(
                result[0] if isinstance(result, list) else None, dict
            ):  # A classifier's probabilities.
                outputs |= {f"{name}[{key}]": np.array([row[key] for row in result]) for key in result[0]}
                continue
            result = np.asarray(result)
            if size == 1 and result.shape[:1] != (1,):
                result = result[None]
            elif (
                result.shape[1:] == (1,) and len(result) % size == 0
            ):  # skl2onnx puts several targets in a column.
                result = result.reshape(size, -1)
            outputs |= numbered(name, result)
        return outputs
