"""What a study found, as frozen documents in the user's names and units."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Literal

from pydantic import Field

from hint_adaptive.study.importance import Importance, Interval
from hint_adaptive.study.parameter import Parameter
from hint_adaptive.study.records import FailureKind, Floats
from hint_adaptive.study.validation import Frozen, Value

CELLS = 100
"""Cells along each side of a map."""

Verdict = Literal["confirmed", "undecided", "not_seen"]
Effect = Literal["synergy", "antagonism", "mixed"]
"""Raising both parameters gives more than the sum of their effects, less, or each in places."""
Order = Literal["local", "global", "share"]
Bounds = dict[str, tuple[Value, Value]]
_LISTED_CHOICES = 8


def value_in_words(value: Value, parameter: Parameter | None = None, beside: Value | None = None) -> str:
    """With digits enough for a hundredth of the parameter's range, and to tell it from the value `beside` it."""
    if not isinstance(value, float) or (parameter and (parameter.choices or parameter.held is not None)):
        return str(value)
    span = abs(value)
    if parameter:
        low, high = parameter.span()
        span = min(span, high - low)
    if isinstance(beside, float) and beside != value:
        span = min(span, 10 * abs(beside - value))
    digits = 3 + math.floor(math.log10(abs(value))) - math.floor(math.log10(span)) if span else 1
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:.15g}" if abs(rounded) < 1e6 else f"{value:.{digits}g}"


def in_words(bounds: Bounds, parameters: Mapping[str, Parameter] | None = None) -> str:
    """Such as "a 0.2 to 0.5, drug in {none, high}, n = 3"."""

    def part(name: str, low: Value, high: Value) -> str:
        parameter = (parameters or {}).get(name)
        unit = f" {parameter.unit}" if parameter and parameter.unit else ""
        if low == high:
            return f"{name} = {value_in_words(low, parameter)}{unit}"
        if parameter and (choices := parameter.choices):
            start, end = sorted(map(choices.index, (low, high)))
            listed = [str(choice) for choice in choices[start : end + 1]]
            if len(listed) > _LISTED_CHOICES:
                listed[2:-1] = [f"the next {len(listed) - 3}"]
            return f"{name} in {{{', '.join(listed)}}}{unit}"
        return (
            f"{name} {value_in_words(low, parameter, high)} to {value_in_words(high, parameter, low)}{unit}"
        )

    return ", ".join(part(name, *ends) for name, ends in bounds.items())


def region_letter(index: int) -> str:
    """What maps and texts call a pair's region. A number would be taken for its index, which starts at 0."""
    return ascii_uppercase[index]


class Region(Frozen):
    bounds: Bounds = Field(description="The pair's two parameters, then any other that confines the region.")
    strength: float = Field(description="In SD units: the top of the map there; for the whole box, its mean.")
    effect: Effect | None


class Peak(Frozen):
    """The strongest stencil that was really evaluated."""

    point: dict[str, Value] = Field(description="The corner where both parameters of the pair are lower.")
    stepped: dict[str, Value] = Field(description="The higher values of the pair's two parameters.")
    outputs: tuple[float, float, float, float] = Field(
        description="With neither, the first, the second, both."
    )
    additive: float = Field(description="What the fourth output would be if the two effects added.")
    derivative: float = Field(description="The mixed derivative, in output units per (range x range).")
    rows: tuple[int, int, int, int] = Field(description="The rows of the four outputs in the study's data.")
    repeats: int = Field(description="The seeds over which the outputs are means.")
    error: float = Field(
        description="The standard error of the fourth output less `additive`, from randomness."
    )


class Interaction(Frozen):
    pair: tuple[str, str]
    global_score: float = Field(description="Mean absolute mixed derivative, per (range x range).")
    global_interval: tuple[float, float | None] = Field(description="95%; open above on too little evidence.")
    local_score: int = Field(description="Side, in cells, of the largest window over the threshold.")
    local_interval: tuple[int, int]
    verdict: Verdict
    effect: Effect | None
    regions: list[Region]
    peak: Peak | None
    share: float | None = Field(
        description="The share of the output's variance that involves both; None if unknown."
    )
    share_interval: Interval = Field(description="95%.")
    second_order: float | None = Field(description="The part of the share that involves no third parameter.")
    negligible: bool = Field(description="Confirmed, and yet surely under 1% of the variance.")


class FailureGroup(Frozen):
    kind: FailureKind
    count: int
    message: str = Field(description="The first message of this cause.")
    point: dict[str, Value] = Field(description="Where it first happened.")
    bounds: Bounds = Field(description="The parameters that confine these failures; empty if none does.")
    where: str


class GapGroup(Frozen):
    """Runs that did not fail, and in which these outputs have no value."""

    outputs: list[str]
    count: int
    bounds: Bounds = Field(description="The parameters that confine these gaps; empty if none does.")
    where: str


class Pilot(Frozen):
    """How the simulator behaves; None where that has not been tested."""

    stochastic: bool | None
    honours_seed: bool | None
    carries_state: bool | None
    noise: float = Field(description="The standard deviation of the output's noise, of every kind.")
    remarks: list[str]


class Rankings(Frozen):
    """The rankings document of one output."""

    output: str
    quantity: str = Field(description="What is ranked: the output, or what the study's prior makes of it.")
    outputs: list[str]
    parameters: dict[str, Parameter]
    strategy: Literal["adaptive", "paper"]
    by: Order
    evaluations: int
    failures: int
    imported: int = Field(default=0, description="Runs made elsewhere; not among the evaluations.")
    interactions: list[Interaction]
    importance: Importance
    threshold: float
    sd: float = Field(description="The unit of the maps, in output units per (range x range).")
    step: float
    step_reason: str
    pilot: Pilot
    settled: float = Field(description="From 0 to 1: the share of the leading pairs whose place is firm.")
    hidden_share: float = Field(description="The largest share of the box that scouting could have missed.")
    hidden_effect: float = Field(
        description="The largest departure from additivity that noise hides from one look, in output units."
    )
    hidden: str
    failure_groups: list[FailureGroup]
    about: str | None = Field(description="For a trace's readout: what it measures, and when in the trace.")
    gap_groups: list[GapGroup] = Field(default=[], description="Of every output.")
    remarks: list[str] = Field(default=[], description="On values of this output that may dwarf the rest.")

    @property
    def from_table(self) -> bool:
        """Whether every run was made elsewhere, so that nothing was tested directly and noise is unmeasured."""
        return bool(self.imported) and not self.evaluations


@dataclass(frozen=True)
class PairMap:
    """(100, 100) arrays in SD units, indexed [along the first parameter, along the second]; NaN is unknown."""

    pair: tuple[str, str]
    magnitude: Floats
    """The mean of |H| over the other parameters."""
    signed: Floats
    """The mean of H over them."""
