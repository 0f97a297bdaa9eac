"""The map between the unit box and the user's parameter values."""

from collections.abc import Mapping
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hint_adaptive.errors import SpecError
from hint_adaptive.study.records import Columns, Floats, Ints
from hint_adaptive.study.spec import Parameter, Value


class Axis:
    """One parameter. A choice is treated as its position in the list."""

    def __init__(self, name: str, parameter: Parameter) -> None:
        self.name = name
        self.choices = parameter.choices
        self.low = parameter.low or 0.0
        self.high = len(self.choices) - 1.0 if self.choices else parameter.high or 0.0
        self.log = parameter.log
        self.discrete = parameter.integer or self.choices is not None

    def numbers(self, unit: Floats) -> Floats:
        """Values as floats; for a choice, its position."""
        if self.log:
            scaled = np.exp(np.log(self.low) * (1 - unit) + np.log(self.high) * unit)
        else:
            scaled = self.low + (self.high - self.low) * unit
        return np.asarray(np.clip(np.rint(scaled) if self.discrete else scaled, self.low, self.high))

    def unit(self, numbers: Floats) -> Floats:
        if self.log:
            return np.asarray((np.log(numbers) - np.log(self.low)) / (np.log(self.high) - np.log(self.low)))
        return (numbers - self.low) / (self.high - self.low)

    def values(self, unit: Floats) -> NDArray[Any]:
        numbers = self.numbers(unit)
        if self.choices is None:
            return numbers.astype(np.int64) if self.discrete else numbers
        alike = len(set(map(type, self.choices))) == 1
        return np.array(self.choices, dtype=None if alike else object)[numbers.astype(np.int64)]

    def value(self, unit: float) -> Value:
        value: Value = self.values(np.array([unit])).tolist()[0]
        return value

    @cached_property
    def ends(self) -> tuple[Value, Value]:
        return self.value(0), self.value(1)

    def locate(self, value: Value) -> float:
        """The unit coordinate of a value that a user gave."""
        if self.choices is not None:
            if value not in self.choices:
                raise SpecError(f"{self.name!r} is one of {list(self.choices)}, not {value!r}")
            return self.choices.index(value) / self.high
        if isinstance(value, str) or not self.low <= value <= self.high:
            raise SpecError(
                f"{self.name!r} runs from {self.low:g} to {self.high:g}, so it cannot be {value!r}"
            )
        return float(self.unit(np.array(float(value))))

    def level(self, draw: Floats, spare: float = 0) -> Floats:
        """Whole numbers, each as likely as the next (on a log scale, by its width), short of the last `spare`."""
        if self.log:
            return np.minimum(self.numbers(draw), self.high - spare)
        count = self.high - self.low + 1 - spare
        return np.asarray(self.low + np.minimum(np.floor(draw * count), count - 1))

    def span(self, draw: Floats, step: float) -> tuple[Floats, Floats]:
        """The two ends of a step of a discrete parameter, which moves by at least 1."""
        if self.log:
            lower = self.level(draw * (1 - step), spare=1)
            upper = np.maximum(self.numbers(self.unit(lower) + step), lower + 1)
        else:
            stride = max(1, round(step * (self.high - self.low)))
            lower = self.level(draw, spare=stride)
            upper = lower + stride
        return self.unit(lower), self.unit(upper)


class Space:
    """All the parameters, and their pairs in the order (0, 1), (0, 2), ..., (1, 2), ..."""

    def __init__(self, parameters: Mapping[str, Parameter]) -> None:
        self.names = list(parameters)
        self.axes = [Axis(name, parameter) for name, parameter in parameters.items()]
        self.size = len(self.names)
        self.discrete = np.array([axis.discrete for axis in self.axes])
        self.pairs: Ints = np.column_stack(np.triu_indices(self.size, 1))
        self.pair_index = np.full((self.size, self.size), -1)
        self.pair_index[*self.pairs.T] = self.pair_index[*self.pairs.T[::-1]] = np.arange(len(self.pairs))
        self.stencil_size = 1 + self.size + len(self.pairs)

    def index(self, name: str) -> int:
        if name not in self.names:
            raise SpecError(f"there is no parameter {name!r}; the parameters are {', '.join(self.names)}")
        return self.names.index(name)

    def pair(self, first: str, second: str) -> int:
        if self.index(first) == self.index(second):
            raise SpecError(f"a pair needs two different parameters, not {first!r} twice")
        return int(self.pair_index[self.index(first), self.index(second)])

    def pair_names(self, pair: int) -> tuple[str, str]:
        return self._pair_names[pair]

    @cached_property
    def _pair_names(self) -> list[tuple[str, str]]:
        return list(combinations(self.names, 2))

    def columns(self, points: Floats) -> Columns:
        return {axis.name: axis.values(points[:, k]) for k, axis in enumerate(self.axes)}

    def values(self, axes: Ints, unit: Floats) -> NDArray[np.object_]:
        """Python's own values, for unit coordinates along the given axes."""
        values = np.empty(unit.shape, object)
        for k in np.unique(axes):
            values[axes == k] = self.axes[k].values(unit[axes == k])
        return values

    def points(self, unit: Floats) -> list[dict[str, Value]]:
        columns = [column.tolist() for column in self.columns(unit).values()]
        return [dict(zip(self.names, row, strict=True)) for row in zip(*columns, strict=True)]

    def point(self, unit: Floats) -> dict[str, Value]:
        return self.points(unit[None])[0]

    def box(self, bounds: Mapping[str, tuple[Value, Value]]) -> tuple[Floats, Floats]:
        """The unit corners of a box in the user's units; parameters that it leaves out keep their range."""
        low, high = np.zeros(self.size), np.ones(self.size)
        for name, ends in bounds.items():
            k = self.index(name)
            low[k], high[k] = sorted(self.axes[k].locate(end) for end in ends)
        return low, high

    def bounds(self, k: int, low: float, high: float) -> tuple[Value, Value]:
        return self.axes[k].value(low), self.axes[k].value(high)

    def snap(self, draws: Floats) -> Floats:
        """Points that the simulator accepts; uniform where the draws are. A valid point stays where it is."""
        points = np.clip(draws, 0, 1)
        for k in np.flatnonzero(self.discrete):
            points[:, k] = self.axes[k].unit(self.axes[k].level(points[:, k]))
        return points

    def stencils(self, draws: Floats, step: float) -> tuple[Floats, Floats]:
        """Lower and upper corners of cores inside the box; uniform where the draws are."""
        draws = np.clip(draws, 0, 1)
        lower = draws * (1 - step)
        upper = np.minimum(lower + step, 1)
        for k in np.flatnonzero(self.discrete):
            lower[:, k], upper[:, k] = self.axes[k].span(draws[:, k], step)
        return lower, upper

    def stencils_at(self, centres: Floats, step: float, pair: int | None = None) -> tuple[Floats, Floats]:
        """Corners of the cores nearest to the given centres. With `pair`, the other parameters stay there."""
        draws = (centres - step / 2) / max(1 - step, 1e-9)
        lower, upper = self.stencils(np.where(self.discrete, centres, draws), step)
        if pair is not None:
            others = np.delete(np.arange(self.size), self.pairs[pair])
            lower[:, others] = upper[:, others] = self.snap(centres)[:, others]
        return lower, upper
