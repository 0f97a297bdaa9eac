"""One parameter's map between the unit interval and its values."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hint_adaptive.errors import SpecError
from hint_adaptive.study.distributions import Marginal, cumulative
from hint_adaptive.study.parameter import Parameter
from hint_adaptive.study.records import Floats
from hint_adaptive.study.validation import Value


class Axis:
    """One parameter. A choice is treated as its position in the list."""

    def __init__(self, name: str, parameter: Parameter) -> None:
        self.name = name
        self.choices = parameter.choices
        self.parameter = parameter
        self.low, self.high = (0.0, len(self.choices) - 1.0) if self.choices else parameter.span()
        self.log = parameter.logarithmic
        self.discrete = parameter.discrete
        self.marginal = self._marginal()
        """None where it is uniform on its scale."""

    def _marginal(self) -> Marginal | None:
        if weights := self.parameter.weights:
            return Marginal(np.linspace(0, 1, len(weights) + 1), np.cumsum([0, *weights]))
        if (frozen := self.parameter.frozen()) is None:
            return None
        if not self.discrete:
            return Marginal.of(lambda unit: frozen.cdf(self.numbers(unit)), np.asarray)
        return Marginal.of(
            lambda draws: cumulative(frozen, self._border(draws)),
            lambda draws: self._draw_at(self._border(draws)),
        )

    def _border(self, draws: Floats) -> Floats:
        """For each draw, the number halfway to the level below its own; for 1, that above the last."""
        return np.where(draws < 1, self.level(draws + 1e-13) - 0.5, self.high + 0.5)

    def _draw_at(self, borders: Floats) -> Floats:
        if self.log:
            return self.unit(borders.clip(self.low, self.high))
        return (borders + 0.5 - self.low) / (self.high - self.low + 1)

    def probabilities(self) -> Floats:
        """Of each level of a discrete parameter."""
        levels = np.arange(self.low, self.high + 1)
        widths = np.diff(self._draw_at(levels - 0.5), append=1)
        return widths * self.marginal.density(self.unit(levels)) if self.marginal else widths

    def quantiles(self, draws: Floats) -> Floats:
        return self.marginal.quantiles(draws) if self.marginal else draws

    def snap(self, draws: Floats) -> Floats:
        return self.unit(self.level(draws)) if self.discrete else draws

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
        lower = self.level(draw * (1 - step), 1) if self.log else self.level(draw, self._stride(step))
        return self.unit(lower), self.unit(self.above(lower, step))

    def _stride(self, step: float) -> int:
        return max(1, round(step * (self.high - self.low)))

    def above(self, levels: Floats, step: float) -> Floats:
        """Where a step from each level ends, which may be past the last."""
        if self.log:
            return np.maximum(self.numbers(self.unit(levels) + step), levels + 1)
        return levels + self._stride(step)
