"""What a user may ask of an explanation."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, field_validator

from hint_adaptive.spec import MAX_PARAMETERS, Frozen, Number, Value, Whole

DEFAULT_BUDGET = 400
MAX_BUDGET = 5000


class Request(Frozen):
    first: str
    second: str
    output: str | None = None
    region: Whole = Field(0, ge=0, description="Its place among the pair's regions, from 0.")
    baseline: dict[str, Value] | None = Field(
        None, max_length=MAX_PARAMETERS, description="Parameters left out start at the middle of their range."
    )
    target: Annotated[Number, Field(allow_inf_nan=False)] | Literal["max", "min"] | None = Field(
        None, description='What the prototype aims at; by default "max".'
    )
    budget: Whole = Field(DEFAULT_BUDGET, ge=0, le=MAX_BUDGET, description="The most new evaluations.")

    @field_validator("target", mode="wrap")
    @classmethod
    def _one_message(cls, raw: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(raw)
        except ValidationError:
            raise ValueError(f'must be "max", "min" or a finite number, not {raw!r:.80}') from None

    @field_validator("baseline", mode="before")
    @classmethod
    def _plain_numbers(cls, raw: Any) -> Any:
        """NumPy's as Python's own, since a NumPy integer would otherwise be read as a bool or a float."""
        if not isinstance(raw, Mapping):
            return raw
        return {name: value.tolist() if hasattr(value, "tolist") else value for name, value in raw.items()}
