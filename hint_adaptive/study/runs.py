"""Single runs, as users see them."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import Field

from hint_adaptive.study.validation import Frozen, Value

MAX_ASKED = 100_000
"""Runs at once."""


class Run(Frozen):
    id: int
    parameters: dict[str, Value]
    seed: int = Field(description="For a random model. Runs that share a seed do so on purpose.")


class LateRun(Run):
    since: datetime = Field(description="When it started, or was handed out.")

    def __str__(self) -> str:
        point = ", ".join(f"{name}={value!r}" for name, value in self.parameters.items())
        return f"run {self.id} ({point:.300}), out since {self.since.astimezone():%Y-%m-%d %H:%M:%S %Z}"


class Told(NamedTuple):
    run: Any
    outputs: Any
    """Whatever a model may return, or the exception that it raised."""
    parameters: Mapping[str, Value] | None = None
    """Those that the teller says it ran, which must be the run's."""


def waiting_for(late: list[LateRun]) -> str:
    """Names the first, and counts the rest."""
    return f"waiting for {late[0]}" + (", and others" if late[1:] else "") if late else ""


def time_left(seconds: float | None) -> str:
    if not seconds:
        return ""
    units = (("days", 86400), ("h", 3600), ("min", 60), ("s", 1))
    unit, size = next((entry for entry in units if seconds >= 2 * entry[1]), units[-1])
    return f"about {max(seconds / size, 1):.0f} {unit} left"
