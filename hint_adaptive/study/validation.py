"""The field types and the base class of every document, and validation errors in plain words."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from hint_adaptive.errors import SpecError

MAX_NAME_LENGTH = 200

Value = bool | int | float | str


def as_plain(value: Any) -> Any:
    """NumPy numbers and arrays as Python's own."""
    return value.tolist() if hasattr(value, "tolist") else value


def as_number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return as_plain(value)


def is_unicode(text: str) -> bool:
    """JSON and Python allow a lone surrogate, which no store or report can hold."""
    return text.isascii() or text.encode(errors="replace").decode() == text


Whole = Annotated[int, BeforeValidator(as_number)]
Number = Annotated[float, BeforeValidator(as_number)]
Plain = Annotated[Value, BeforeValidator(as_plain)]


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
    """Turns a failed validation into the error that users catch."""
    try:
        yield
    except ValidationError as error:
        raise SpecError(describe(error)) from None


Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
Finite = Annotated[Number, Field(allow_inf_nan=False)]
