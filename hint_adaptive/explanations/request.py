"""What a user may ask of an explanation."""

from typing import Annotated, Literal

from pydantic import Field

from hint_adaptive.study.spec import MAX_PARAMETERS
from hint_adaptive.study.validation import Frozen, Number, Plain, Whole, allowing

DEFAULT_BUDGET = 400
MAX_BUDGET = 5000


class Request(Frozen):
    first: str
    second: str
    output: str | None = None
    region: Whole = Field(0, ge=0, description="Its place among the pair's regions, from 0.")
    baseline: dict[str, Plain] | None = Field(
        None, max_length=MAX_PARAMETERS, description="Parameters left out start at the middle of their range."
    )
    target: Annotated[
        Annotated[Number, Field(allow_inf_nan=False)] | Literal["max", "min"] | None,
        allowing('"max", "min" or a finite number'),
    ] = Field(None, description='What the prototype aims at; by default "max".')
    budget: Whole = Field(DEFAULT_BUDGET, ge=0, le=MAX_BUDGET, description="The most new evaluations.")
