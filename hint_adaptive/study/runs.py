"""Single runs, as users see them."""

from datetime import datetime

from pydantic import Field

from hint_adaptive.study.spec import Frozen, Value


class Run(Frozen):
    id: int
    parameters: dict[str, Value]
    seed: int = Field(description="For a random model. Runs that share a seed do so on purpose.")


class LateRun(Run):
    since: datetime = Field(description="When it started, or was handed out.")

    def __str__(self) -> str:
        point = ", ".join(f"{name}={value!r}" for name, value in self.parameters.items())
        return f"run {self.id} ({point:.300}), out since {self.since.astimezone():%Y-%m-%d %H:%M:%S %Z}"


def waiting_for(late: list[LateRun]) -> str:
    """Names the first, and counts the rest."""
    return f"waiting for {late[0]}" + (", and others" if late[1:] else "") if late else ""
