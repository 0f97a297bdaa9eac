"""An FMU's variables as single values: each element of an array has a name of its own, such as `A[1,2]`."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hint_adaptive.simulators.external import Outline, UnsuitableValueError

_REALS = ("Real", "Float32", "Float64")
_NOT_NUMBERS = ("String", "Binary", "Clock")


class Scalar(NamedTuple):
    variable: Any
    position: int | None = None
    """In an array, counted row by row."""

    @property
    def numeric(self) -> bool:
        return self.variable.type not in _NOT_NUMBERS

    @property
    def settable(self) -> bool:
        variable = self.variable
        if variable.variability == "constant" or variable.causality == "structuralParameter":
            return False
        return variable.start is not None or variable.causality in ("parameter", "input")

    @property
    def start(self) -> Any:
        words = (self.variable.start or "").split()
        if not words:
            return None
        # One value stands for all the elements of an array.
        word = words[(self.position or 0) % len(words)]
        if self.variable.type == "Boolean":
            return word in ("true", "1")
        return float(word) if self.variable.type in _REALS else int(word)

    @property
    def limits(self) -> tuple[float, float]:
        """What the variable, its declared type and its number of bits all allow."""
        owners = [self.variable, *filter(None, [self.variable.declaredType])]
        low, high = self._representable()
        lows = [float(owner.min) for owner in owners if owner.min is not None]
        highs = [float(owner.max) for owner in owners if owner.max is not None]
        return max([low, *lows[:1]]), min([high, *highs[:1]])

    @property
    def items(self) -> list[int]:
        """An enumeration's values."""
        declared = self.variable.declaredType
        return [int(item.value or i) for i, item in enumerate(declared.items if declared else [], 1)]

    def check(self, name: str, value: Any) -> None:
        """Refuses a value that C would silently turn into another."""
        kind, (low, high) = self.variable.type, self._representable()
        if kind == "Boolean":
            if value in (0, 1) or str(value).lower() in ("true", "false"):
                return
            fault = "a Boolean in the FMU; declare it with choices = [false, true]"
        elif kind in _REALS or not self.numeric:
            return
        elif float(value) % 1:
            fault = "an integer in the FMU; declare it with integer = true"
        elif not low <= float(value) <= high:
            fault = f"of type {kind} in the FMU, so it cannot be {value}"
        elif self.items and int(value) not in self.items:
            fault = f"an enumeration in the FMU; declare it with choices = {self.items}"
        else:
            return
        raise UnsuitableValueError(f"{name!r} is {fault}")

    def trace(self, result: Any) -> Any:
        column = result[self.variable.name].astype(float)
        return column.reshape(len(column), -1)[:, self.position or 0]

    def _representable(self) -> tuple[float, float]:
        kind = "Int32" if self.variable.type == "Integer" else self.variable.type
        if re.fullmatch(r"U?Int\d+", kind):
            return np.iinfo(kind.lower()).min, np.iinfo(kind.lower()).max
        return -math.inf, math.inf


def scalars(description: Any) -> dict[str, Scalar]:
    found = {}
    for variable in description.modelVariables:
        if not variable.shape:
            found[variable.name] = Scalar(variable)
        elif Scalar(variable).numeric:
            for position, index in enumerate(np.ndindex(*variable.shape)):
                found[f"{variable.name}[{','.join(str(i + 1) for i in index)}]"] = Scalar(variable, position)
    return found


def start_values(known: Mapping[str, Scalar], values: Mapping[str, Any]) -> dict[str, Any]:
    """The values as FMPy takes them, with each array whole."""
    starts: dict[str, Any] = {}
    for name, value in values.items():
        variable, position = known[name]
        known[name].check(name, value)
        if position is None:
            starts[name] = value
            continue
        if variable.name not in starts:
            starts[variable.name] = [Scalar(variable, i).start or 0 for i in range(math.prod(variable.shape))]
        starts[variable.name][position] = value
    return starts


def outline(description: Any) -> Outline:
    numbers = {name: scalar for name, scalar in scalars(description).items() if scalar.numeric}
    outputs = [name for name, scalar in numbers.items() if scalar.variable.causality == "output"]
    keys: dict[str, Any] = {"outputs": outputs}
    if description.defaultExperiment and description.defaultExperiment.stopTime:
        keys["end_time"] = float(description.defaultExperiment.stopTime)
    settable = {name: scalar for name, scalar in numbers.items() if scalar.settable}
    inputs = {name: s for name, s in settable.items() if s.variable.causality in ("parameter", "input")}
    # An approximate start value is only a solver's first guess.
    inputs |= {name: scalar for name, scalar in settable.items() if scalar.variable.initial == "exact"}
    return Outline(
        {name: scalar.start for name, scalar in inputs.items()},
        keys,
        {name: scalar.limits for name, scalar in inputs.items()},
        {name: scalar.items for name, scalar in inputs.items() if scalar.items},
    )
