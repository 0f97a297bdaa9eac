"""How every example model is called: numbers or arrays in, its scalar or its trace out."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ParamSpec

import numpy as np
from numpy.typing import ArrayLike

from hint_adaptive.errors import SpecError
from hint_adaptive.models.compiled import Array

Parameters = ParamSpec("Parameters")
Arguments = Mapping[str, ArrayLike]
BLOCK = 64  # runs that a kernel takes at once: enough for SIMD, few enough for the CPU's cache


@dataclass(frozen=True)
class Model:
    """`kernel(points, traces)` returns one scalar for each column of `points`, a row per parameter.

    It also fills `traces`, a row per run, unless that has no columns.
    """

    kernel: Callable[[Array, Array], Array]
    scalar: str
    trace: str
    samples: int
    limits: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # if not (0, infinity)

    def variants(
        self, arguments: Callable[Parameters, Arguments]
    ) -> tuple[Callable[Parameters, Any], Callable[Parameters, dict[str, Any]]]:
        """The functions NAME and NAME_trace, with the signature and docstring of `_NAME`."""

        @functools.wraps(arguments, assigned=("__module__", "__doc__"))
        def scalar(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Any:
            return self._run(arguments(*args, **kwargs), 0)[self.scalar]

        @functools.wraps(arguments, assigned=("__module__", "__doc__"))
        def traced(*args: Parameters.args, **kwargs: Parameters.kwargs) -> dict[str, Any]:
            return self._run(arguments(*args, **kwargs), self.samples)

        signature = inspect.signature(arguments).replace(return_annotation=inspect.Signature.empty)
        for function, suffix in ((scalar, ""), (traced, "_trace")):
            function.__name__ = function.__qualname__ = arguments.__name__.lstrip("_") + suffix
            vars(function)["__signature__"] = signature
        return scalar, traced

    def _run(self, arguments: Arguments, samples: int) -> dict[str, Any]:
        columns = [self._checked(name, value) for name, value in arguments.items()]
        try:
            stacked = np.array(np.broadcast_arrays(*columns))
        except ValueError:
            shapes = {name: np.shape(value) for name, value in arguments.items() if np.ndim(value)}
            raise SpecError(f"Array arguments must have matching shapes, not {shapes}.") from None
        shape, points = stacked.shape[1:], stacked.reshape(len(columns), -1)
        scalars, traces = np.empty(points.shape[1]), np.empty((points.shape[1], samples))
        for start in range(0, len(scalars), BLOCK):
            block = slice(start, start + BLOCK)
            scalars[block] = self.kernel(points[:, block].copy(), traces[block])
        return {
            self.scalar: scalars.reshape(shape) if shape else float(scalars[0]),
            self.trace: traces.reshape(*shape, samples),
        }

    def _checked(self, name: str, value: ArrayLike) -> Array:
        try:
            column = np.asarray(value, dtype=float)
        except (TypeError, ValueError, OverflowError):
            raise SpecError(f"{name} must be a number or an array of numbers, not {value!r}.") from None
        low, high = self.limits.get(name, (0, np.inf))
        allowed = np.isfinite(column) & (column >= low) & (column <= high)
        if not allowed.all():
            raise SpecError(f"{name} must be a finite number in [{low}, {high}], not {column[~allowed][0]}.")
        return column
