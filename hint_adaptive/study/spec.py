"""What a study is: its parameters and settings. This is the only home of their defaults and limits."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
    field_validator,
    model_validator,
)

from hint_adaptive.errors import SpecError
from hint_adaptive.study import distributions
from hint_adaptive.study.constraints import Constraint

MAX_PARAMETERS = 300
MAX_EVALUATIONS = 20_000_000
MAX_CHOICES = 1_000
MAX_NAME_LENGTH = 200
MAX_OUTPUTS = 100
MAX_CONSTRAINTS = 100
MAX_CONSTRAINT_LENGTH = 4_000
_HUGE = 1e300
FINEST_STEP = 0.01
"""The published step, and the first that `step="auto"` tries."""
REFERENCE = "reference:"
"""What the names of a reference model's outputs start with."""

Value = bool | int | float | str


def _plain(value: Any) -> Any:
    """NumPy numbers and arrays as Python's own."""
    return value.tolist() if hasattr(value, "tolist") else value


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return _plain(value)


def is_unicode(text: str) -> bool:
    """JSON and Python allow a lone surrogate, which no store or report can hold."""
    return text.isascii() or text.encode(errors="replace").decode() == text


Whole = Annotated[int, BeforeValidator(_number)]
Number = Annotated[float, BeforeValidator(_number)]
Plain = Annotated[Value, BeforeValidator(_plain)]


def allowing(text: str) -> WrapValidator:
    """One message for a union, in place of one for each of its members."""

    def validate(raw: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(raw)
        except ValidationError:
            raise ValueError(f"must be {text}, not {raw!r:.80}") from None

    return WrapValidator(validate)


class Frozen(BaseModel):
    """An immutable record that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")


def describe(error: ValidationError) -> str:
    """One line for each thing that is wrong, by its key."""
    lines = []
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        text = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            text = "is not a known key"
        elif problem["type"] not in ("missing", "value_error"):
            text += f", not {problem['input']!r:.80}"
        lines.append(f"{key}: {text}" if key else text)
    return "\n".join(lines)


@contextmanager
def checked() -> Iterator[None]:
    """FileConflicts a failed validation into the error that users catch."""
    try:
        yield
    except ValidationError as error:
        raise SpecError(describe(error)) from None


_Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
_Finite = Annotated[Number, Field(allow_inf_nan=False)]


def _argument(raw: Any) -> Any:
    """JSON has no infinity, which a truncated distribution may have for an end."""
    return max(-_HUGE, min(raw, _HUGE)) if isinstance(raw, float) and math.isinf(raw) else _number(raw)


_Argument = Annotated[
    _Finite | Annotated[tuple[_Finite, ...], Field(max_length=MAX_CHOICES + 1)],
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
    weights: tuple[_Finite, ...] | None = Field(default=None, description="How likely each choice is.")
    distribution: _Name | None = Field(
        default=None, description="Its name in scipy.stats. Low and high cut it."
    )
    arguments: dict[_Name, _Argument] = Field(
        default={}, max_length=8, description="The distribution's. They may also stand beside its name."
    )
    value: Plain | None = None
    unit: Annotated[str, Field(max_length=MAX_NAME_LENGTH)] | None = None
    group: _Name | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_short(cls, raw: Any) -> Any:
        raw = _plain(raw)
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


class Real(Parameter):
    """A real number from `low` to `high`. With `log`, sampling and steps are in its logarithm."""

    def __init__(self, low: float, high: float, log: bool = False, *, unit: str | None = None) -> None:
        with checked():
            super().__init__(low=low, high=high, log=log, unit=unit)


class Integer(Parameter):
    """A whole number from `low` to `high`, both included. A step is at least 1."""

    def __init__(self, low: int, high: int, log: bool = False, *, unit: str | None = None) -> None:
        with checked():
            super().__init__(low=low, high=high, log=log, integer=True, unit=unit)


class Choice(Parameter):
    """One of the listed numbers or strings, each as likely as its weight. A step moves along the list."""

    def __init__(
        self, choices: Sequence[Value], *, weights: Sequence[float] | None = None, unit: str | None = None
    ) -> None:
        with checked():
            super().__init__(choices=choices, weights=weights, unit=unit)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Function:
    """A user's function of a trace. Stores and pickles keep only its name."""

    target: str
    call: Callable[..., Any] | None = field(default=None, compare=False)
    folder: Path | None = field(default=None, compare=False)
    """Where a relative target starts."""

    def __reduce__(self) -> tuple[type["Function"], tuple[str]]:
        return Function, (self.target,)


def _function(raw: Any, info: ValidationInfo) -> Function:
    if callable(raw):
        return Function(getattr(raw, "__name__", type(raw).__name__).strip("<>"), raw)
    if isinstance(raw, str) and raw.strip() and is_unicode(raw):
        return Function(raw.strip(), folder=(info.context or {}).get("folder"))
    if isinstance(raw, Function):
        return raw
    raise ValueError(f'must be a function or "file.py:name", not {raw!r:.80}')


ReadoutKind = Literal["final", "mean", "integral", "max", "min", "peak_time", "spike_count", "isi_cv"]


class Readout(Frozen):
    """A number to rank from each trace, or one. In short: "max", "V.max", a function or "f.py:name"."""

    kind: ReadoutKind | None = None
    function: (
        Annotated[
            Function,
            PlainValidator(_function),
            PlainSerializer(lambda function: function.target),
            WithJsonSchema({"type": "string"}),
        ]
        | None
    ) = None
    trace: _Name | None = None
    name: _Name | None = None
    threshold: Number = Field(
        default=0.0, allow_inf_nan=False, description="The level that a spike rises through."
    )

    @model_validator(mode="before")
    @classmethod
    def _from_short(cls, raw: Any) -> Any:
        if not isinstance(raw, str):
            return {"function": raw} if callable(raw) else raw
        trace, _, kind = raw.strip().rpartition(".")
        if kind in get_args(ReadoutKind):
            return {"kind": kind, "trace": trace or None}
        if ":" in raw:
            return {"function": raw}
        kinds = ", ".join(get_args(ReadoutKind))
        raise ValueError(f'{raw!r:.80} is no readout; give one of {kinds}, a function or "file.py:name"')

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.kind is None) == (self.function is None):
            raise ValueError("a readout needs either a kind or a function")
        if self.threshold and self.kind not in ("spike_count", "isi_cv"):
            raise ValueError("only spike_count and isi_cv take a threshold")
        if self.label in ("final", "mean") and self.label != self.kind:
            raise ValueError(f"every trace has a readout named {self.label!r}; give this one another name")
        return self

    @property
    def label(self) -> str:
        """What follows the trace's name in the output's."""
        return self.name or (self.function.target.rpartition(":")[2] if self.function else str(self.kind))


_Numbers = Annotated[
    tuple[_Finite, ...],
    Field(max_length=MAX_OUTPUTS),
    BeforeValidator(lambda raw: (raw,) if isinstance(raw := _plain(raw), int | float) else raw),
]


class Study(Frozen):
    """Everything about a study but its simulator."""

    name: str = Field(default="study", min_length=1, max_length=MAX_NAME_LENGTH)
    description: str = Field(
        default="", max_length=2000, description="The question and the outputs, for a report's reader."
    )
    parameters: dict[str, Parameter] = Field(max_length=MAX_PARAMETERS)
    constraints: tuple[Annotated[str, Field(max_length=MAX_CONSTRAINT_LENGTH)], ...] = Field(
        default=(),
        max_length=MAX_CONSTRAINTS,
        description='Conditions that every run meets, as "a + b <= 1".',
    )
    groups: dict[_Name, Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_PARAMETERS)]] = Field(
        default={},
        max_length=MAX_PARAMETERS,
        validate_default=True,
        description="Each group's parameters. By default, the groups that the parameters name.",
    )
    budget: Whole | None = Field(2000, ge=1, le=MAX_EVALUATIONS)
    seed: Whole = Field(0, ge=0, lt=2**63)
    strategy: Literal["adaptive", "paper"] = "adaptive"
    step: Annotated[
        Literal["auto"] | Annotated[Number, Field(ge=1e-6, le=1)],
        allowing('"auto" or a fraction of the range from 1e-6 to 1'),
    ] = "auto"
    repeats: Annotated[
        Literal["auto"] | Annotated[Whole, Field(ge=1, le=100_000)],
        allowing('"auto" or a whole number from 1 to 100000'),
    ] = "auto"
    threshold: Number = Field(3.0, gt=0, allow_inf_nan=False)
    timeout: Number | None = Field(None, gt=0, allow_inf_nan=False)
    stop_when_settled: bool = False
    readouts: tuple[Readout, ...] = Field(default=(), max_length=MAX_OUTPUTS)
    prior: Literal["add", "multiply"] = "add"
    missing: Annotated[
        _Numbers | Annotated[dict[_Name, _Numbers], Field(max_length=MAX_OUTPUTS)],
        allowing("a finite number, a list of them, or a table of those by output"),
    ] = Field(default=(), description="Values that stand for no value, in every output or by output.")

    @field_validator("readouts", mode="wrap")
    @classmethod
    def _distinct(cls, raw: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        readouts = handler([raw] if isinstance(raw, str | Mapping | Readout) or callable(raw) else raw)
        for one, other in itertools.combinations(readouts, 2):
            if one.label == other.label and (one.trace == other.trace or None in (one.trace, other.trace)):
                raise ValueError(f"two readouts of a trace are named {one.label!r}; give one another name")
        return readouts

    @field_validator("parameters")
    @classmethod
    def _explorable(cls, parameters: dict[str, Parameter]) -> dict[str, Parameter]:
        for name, parameter in parameters.items():
            if not name.strip() or not name.isprintable() or len(name) > MAX_NAME_LENGTH:
                raise ValueError(
                    f"{name!r:.80} must be a name of 1 to {MAX_NAME_LENGTH} printable characters"
                )
            if name == "seed":
                raise ValueError("'seed' is kept for the random seed; give the parameter another name")
            if fault := parameter.fault():
                raise ValueError(f"{name!r} {fault}")
        if (count := sum(parameter.held is None for parameter in parameters.values())) < 2:
            raise ValueError(f"an interaction needs at least two parameters that vary, not {count}")
        # As a store gives them back, since a `Real` does not equal the same `Parameter`.
        return {name: Parameter.model_construct(**dict(each)) for name, each in parameters.items()}

    @field_validator("constraints", mode="wrap")
    @classmethod
    def _readable(cls, raw: Any, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        texts = handler([raw] if isinstance(raw, str) or callable(raw) else () if raw is None else raw)
        for text in texts if "parameters" in info.data else ():
            try:
                parse_constraint(text, info.data["parameters"])
            except ValueError as error:
                raise ValueError(f"{text!r:.120}: {error}") from None
        return texts

    @field_validator("groups", mode="wrap")
    @classmethod
    def _disjoint(cls, raw: Any, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        groups = handler({} if raw is None else raw)
        if (parameters := info.data.get("parameters")) is None:
            return groups
        for name, parameter in () if groups else parameters.items():
            if parameter.group:
                groups[parameter.group] = (*groups.get(parameter.group, ()), name)
        home: dict[str, str] = {}
        for group, members in groups.items():
            if not group.strip() or not group.isprintable():
                raise ValueError(f"{group!r:.80} must be a name of printable characters")
            for name in members:
                if name not in parameters:
                    raise ValueError(f"{group!r} lists {name!r:.80}, which is not a parameter")
                if name in home:
                    raise ValueError(f"{name!r} is listed in {home[name]!r} and again in {group!r}")
                home[name] = group
        if clash := next((group for group in groups if group in parameters and group not in home), None):
            raise ValueError(f"{clash!r} names both a group and a parameter outside it; rename the group")
        return groups

    @property
    def varied(self) -> dict[str, Parameter]:
        """The parameters that are not held."""
        return {name: parameter for name, parameter in self.parameters.items() if parameter.held is None}

    @property
    def copies(self) -> int:
        """Runs that are averaged at every point."""
        return 1 if self.repeats == "auto" else self.repeats

    @property
    def discrete(self) -> bool:
        """Whether no parameter is continuous."""
        return all(parameter.discrete for parameter in self.varied.values())

    @property
    def limit(self) -> int:
        """The evaluations at which the study ends."""
        return self.budget or MAX_EVALUATIONS

    def check_budget(self) -> Self:
        """For a study that is about to run. A stored one opens whatever its budget."""
        if self.copies > 1 and self.limit < (least := 4 * self.copies):
            raise SpecError(
                f"budget: with {self.copies} repeats one stencil takes {least} evaluations, so {self.limit} "
                "can show nothing; raise the budget or lower repeats"
            )
        return self

    def changed(self, **settings: Any) -> Self:
        with checked():
            return self.model_validate({**dict(self), **settings})

    def identity(self) -> dict[str, Any]:
        """What must match for stored evaluations to belong to this study."""
        return {
            "the parameter list": list(self.parameters),
            **{f"parameter {name!r}": parameter.identity() for name, parameter in self.parameters.items()},
            "the constraint list": sorted({"".join(text.split()) for text in self.constraints}),
            **self.model_dump(include={"seed", "strategy", "step", "repeats"}),
        }


class Focus(Frozen):
    """Where the next evaluations go: a pair, a box in the user's units, or a box for one pair."""

    pair: tuple[str, str] | None = None
    box: dict[str, tuple[Value, Value]] = Field({}, max_length=MAX_PARAMETERS)
