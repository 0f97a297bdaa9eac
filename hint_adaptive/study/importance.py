"""How much of an output's variance is due to what, as frozen documents. An unknown index is None."""

from pydantic import Field

from hint_adaptive.study.validation import Frozen, Value

NEGLIGIBLE = 0.01
"""A share of the variance below which a parameter can be fixed, and an interaction hardly matters."""

Interval = tuple[float, float]


class Sensitivity(Frozen):
    """The Sobol indices of a parameter or of a group, as shares of the variance, with 95% intervals."""

    name: str
    first_order: float | None = Field(description="What knowing it alone would remove.")
    first_order_interval: Interval
    total: float | None = Field(description="What knowing all the others would leave.")
    total_interval: Interval
    fixable: bool = Field(description="Whether both intervals lie below 1%.")


class GroupPair(Frozen):
    pair: tuple[str, str]
    share: float | None = Field(description="The share of the variance that involves both groups.")
    share_interval: Interval
    second_order: float | None = Field(description="The part of it that involves no third group.")


class Triple(Frozen):
    triple: tuple[str, str, str]
    share: float = Field(description="The share of the variance that involves all three.")
    share_interval: Interval


class Importance(Frozen):
    """What one output's variance is due to. Each pair's share is in its entry of the ranking."""

    mean: float | None
    deviation: float | None = Field(description="The standard deviation; of a stochastic output, its mean's.")
    unexplained: float | None = Field(description="The share of the variance that the fit misses.")
    exact: bool = Field(description="Whether every combination was run, so that nothing is estimated.")
    dependent: bool = Field(description="Whether constraints or failures tie the parameters together.")
    parameters: list[Sensitivity] = Field(description="In the order they were given.")
    groups: list[Sensitivity] = Field(description="Empty if the study has none.")
    group_pairs: list[GroupPair] = Field(description="By share, largest first.")
    triples: list[Triple] = Field(description="The largest few, largest first.")
    remarks: list[str] = Field(description="Why indices are unknown or wide, or what they mean here.")


class MainEffect(Frozen):
    """The mean output at each value of one parameter, over all the others. None where no point is valid."""

    name: str
    output: str
    values: list[Value]
    mean: list[float | None]
    low: list[float | None]
    high: list[float | None] = Field(description="With `low`, a 95% interval at each value.")


class PairMean(Frozen):
    """The mean output on a grid of two parameters, over all the others. None where no point is valid."""

    pair: tuple[str, str]
    output: str
    values: tuple[list[Value], list[Value]]
    mean: list[list[float | None]] = Field(description="Indexed [along the first, along the second].")
