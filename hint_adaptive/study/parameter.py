"""One parameter of a study: its range, choices, distribution or held value, and what makes it valid."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
    Field,
    model_validator,
)

from hint_adaptive.study import distributions
from hint_adaptive.study.constraints import Constraint
from hint_adaptive.study.validation import (
    MAX_NAME_LENGTH,
    Finite,
    Frozen,
    Name,
    Number,
    Plain,
    Value,
    allowing,
    as_number,
    as_plain,
    is_unicode,
)

MAX_CHOICES = 1_000
_HUGE = 1e300


def _argument(raw: Any) -> Any:
    """JSON has no infinity, which a truncated distribution may have for an end."""
    return max(-_HUGE, min(raw, _HUGE)) if isinstance(raw, float) and math.isinf(raw) else as_number(raw)


_Argument = Annotated[
    Finite | Annotated[tuple[Finite, ...], Field(max_length=MAX_CHOICES + 1)],
    BeforeValidator(_argument),
    allowing("a number"),
]


class Parameter(Frozen):
    """A range (`[low, high]` for short), a list of choices, a distribution, or a value that is held (the number
    alone for short). A study checks it, so errors carry its name."""

    low: Number | None = None
    high: Number | None = None
    log: bool = False
    integer: bool = False
    choices: tuple[Plain, ...] | None = None
    weights: tuple[Finite, ...] | None = Field(default=None, description="How likely each choice is.")
    distribution: Name | None = Field(
        default=None, description="Its name in scipy.stats. Low and high cut it."
    )
    arguments: dict[Name, _Argument] = Field(
        default={}, max_length=8, description="The distribution's. They may also stand beside its name."
    )
    value: Plain | None = None
    unit: Annotated[str, Field(max_length=MAX_NAME_LENGTH)] | None = None
    group: Name | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_short(cls, raw: Any) -> Any:
        raw = as_plain(raw)
        if distributions.is_distribution(raw):
            return distributions.as_fields(raw)
        if isinstance(raw, Mapping) and distributions.is_distribution(frozen := raw.get("distribution")):
            return _cut(distributions.as_fields(frozen), raw)
        if isinstance(raw, Mapping) and raw.get("distribution") and "arguments" not in raw:
            own = {key: value for key, value in raw.items() if key in cls.model_fields}
            return own | {"arguments": {key: value for key, value in raw.items() if key not in own}}
        if isinstance(raw, Mapping | Parameter):
            return raw
        if isinstance(raw, list | tuple) and len(raw) == 2:
            return {"low": raw[0], "high": raw[1]}
        if isinstance(raw, int | float):
            return {"value": raw}
        raise ValueError(
            "give (low, high), a Real, an Integer, a Choice, a frozen SciPy distribution or a number to hold, "
            f"not {raw!r:.80}"
        )

    @property
    def held(self) -> Value | None:
        """Its only value, if it has only one."""
        if self.choices is not None:
            return self.choices[0] if len(self.choices) == 1 else None
        if self.low is not None and self.low == self.high:
            return int(self.low) if self.integer else self.low
        return self.value

    @property
    def discrete(self) -> bool:
        counted = self.distribution is not None and distributions.is_discrete(self.distribution)
        return self.integer or self.choices is not None or counted

    @property
    def logarithmic(self) -> bool:
        """Whether steps are in its logarithm."""
        lognormal = distributions.canonical(self.distribution or "") == "lognorm"
        return self.log or (lognormal and not self.arguments.get("loc") and not self.integer)

    def frozen(self) -> Any:
        """Its SciPy distribution, before `low` and `high` cut it; None if it is uniform on its scale."""
        return self.distribution and distributions.freeze(self.distribution, self.arguments)

    def span(self) -> tuple[float, float]:
        """The range that is explored."""
        if self.distribution:
            return distributions.span(
                self.frozen(), self.low, self.high, log=self.logarithmic, whole=self.discrete
            )
        if self.low is None or self.high is None:
            raise ValueError("needs both low and high, or choices, a distribution or a value")
        return self.low, self.high

    def law(self) -> str | None:
        """Its distribution in words, as "norm(loc=2, scale=1)"; None if it is uniform on its scale."""
        if self.weights:
            return "weights " + ", ".join(f"{weight / sum(self.weights):.3g}" for weight in self.weights)
        numbers = ", ".join(f"{key}={x:g}" for key, x in self.arguments.items() if isinstance(x, float))
        return self.distribution and self.distribution + f"({numbers})" * bool(numbers)

    def fault(self) -> str | None:
        """Why this cannot be explored, if it cannot."""
        given = self.model_dump(exclude_defaults=True, exclude={"unit", "group"})
        if not all((label or "").isprintable() for label in (self.unit, self.group)):
            return "needs a unit and a group of printable characters"
        if self.value is not None:
            return "has a value, so it takes no range" if len(given) > 1 else _choices_fault([self.value])
        if self.choices is not None:
            if others := given.keys() - {"choices", "weights"}:
                return f"has choices, so it takes no {' or '.join(sorted(others))}"
            if self.weights is not None and not (
                len(self.weights) == len(self.choices) and all(x > 0 for x in self.weights)
            ):
                return "needs one weight above 0 for each choice"
            return _choices_fault(self.choices)
        if self.weights is not None or (self.arguments and not self.distribution):
            return "takes weights only with choices, and arguments only with a distribution"
        if not all(math.isfinite(end) for end in (self.low, self.high) if end is not None):
            return f"needs finite bounds, not [{self.low}, {self.high}]"
        try:
            low, high = self.span()
        except ValueError as error:
            return str(error)
        bounds = f"[{low:g}, {high:g}]"
        if not math.isfinite(high - low):
            return f"needs finite bounds, not {bounds}"
        if low > high or (low == high and self.distribution):
            return f"needs low below high, not {bounds}"
        if self.log and low <= 0 and low < high:
            return f"is on a log scale, so it needs bounds above 0, not {bounds}"
        if self.discrete and not all(x.is_integer() and abs(x) <= 2**50 for x in (low, high)):
            return f"is an integer, so it needs whole bounds within ±2^50, not {bounds}"
        return None

    def identity(self) -> dict[str, Any]:
        """Without its labels, which change no run."""
        if self.held is not None:
            return {"value": self.held}
        facts = self.model_dump(mode="json", exclude_defaults=True, exclude={"unit", "group"})
        if self.distribution:
            facts["distribution"] = distributions.canonical(self.distribution)
            facts["arguments"] = {
                k: hash(x) if isinstance(x, tuple) else x for k, x in self.arguments.items()
            }
        return facts


def _cut(fields: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A frozen distribution's fields, with those given beside it. Bounds can only narrow its own."""
    merged = fields | {key: value for key, value in given.items() if key != "distribution"}
    for key, tighter in (("low", max), ("high", min)):
        if key in fields and isinstance(merged[key], int | float):
            merged[key] = tighter(fields[key], merged[key])
    return merged


def _choices_fault(choices: Sequence[Value]) -> str | None:
    if not 1 <= len(choices) <= MAX_CHOICES:
        return f"needs 1 to {MAX_CHOICES} choices, not {len(choices)}"
    if any(isinstance(choice, float) and not math.isfinite(choice) for choice in choices):
        return "needs finite " + ("choices" if len(choices) > 1 else "value")
    if not all(is_unicode(choice) for choice in choices if isinstance(choice, str)):
        return "has a choice that is not valid Unicode"
    return "lists a choice twice" if len(set(choices)) < len(choices) else None


def parse_constraint(text: str, parameters: Mapping[str, Parameter]) -> Constraint:
    values = {name: parameter.choices or (parameter.value,) for name, parameter in parameters.items()}
    labels = {name: each for name, each in values.items() if any(isinstance(x, str) for x in each)}
    return Constraint(text, list(parameters), labels)
