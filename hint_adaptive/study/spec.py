"""A study as users give it: its parameters and settings. This is the only home of the settings' defaults."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from hint_adaptive.errors import SpecError
from hint_adaptive.study.parameter import Parameter, parse_constraint
from hint_adaptive.study.validation import (
    MAX_NAME_LENGTH,
    Finite,
    Frozen,
    Name,
    Number,
    Value,
    Whole,
    allowing,
    as_plain,
    checked,
    is_unicode,
)

MAX_PARAMETERS = 300
MAX_EVALUATIONS = 20_000_000
MAX_OUTPUTS = 100
MAX_CONSTRAINTS = 100
MAX_CONSTRAINT_LENGTH = 4_000
FINEST_STEP = 0.01
"""The published step, and the first that `step="auto"` tries."""
REFERENCE = "reference:"
"""What the names of a reference model's outputs start with."""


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
    trace: Name | None = None
    name: Name | None = None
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
    tuple[Finite, ...],
    Field(max_length=MAX_OUTPUTS),
    BeforeValidator(lambda raw: (raw,) if isinstance(raw := as_plain(raw), int | float) else raw),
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
    groups: dict[Name, Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_PARAMETERS)]] = Field(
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
        _Numbers | Annotated[dict[Name, _Numbers], Field(max_length=MAX_OUTPUTS)],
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
