"""What a kind of simulator provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from hint_adaptive.simulators.network import Network
from hint_adaptive.simulators.targets import Sources, Target, identify
from hint_adaptive.study.validation import Frozen
from hint_adaptive.system.digest import file_digest


class Simulator(ABC):
    """A built model. It lives in one worker, and makes one run at a time."""

    vectorized = False
    """Whether `run` takes an (n,) array for each parameter and for the seed, and returns arrays."""

    @abstractmethod
    def run(self, point: Mapping[str, Any], seed: Any) -> Any:
        """A number, or a dict of names to numbers, arrays or None. Raising fails this run alone.

        A `SimulatorError` whose `failure_kind` is "crash" says that the run deserves a second try. One
        whose `ends_study` is true stops the study, and the run is not counted.
        """

    def close(self) -> None:  # noqa: B027
        """Releases whatever the model holds."""


class Backend(Frozen, ABC):
    """A kind's keys, as in a study file. It travels to each worker, and builds the simulator there."""

    kind: str
    cpus: float = Field(default=1, ge=0, le=1024, description="Ray CPUs for each instance.")
    gpus: float = Field(default=0, ge=0, le=64, description="Ray GPUs for each instance.")
    concurrency: int | None = Field(
        default=None, ge=1, le=10_000, description="The most instances to run at once."
    )
    ignore_files: list[str] = Field(
        default=[],
        description="Patterns of files that runs may change at once, since no result depends on them.",
    )
    reference: Target | None = Field(
        default=None, description="A cheap Python model with the same parameters."
    )
    sources: SkipJsonSchema[Sources] = Field(default={}, repr=False)
    """The Python files of the targets, as they were when the backend was resolved."""

    def resolved(self, folder: Path) -> Self:
        """A copy whose paths are absolute, taken from `folder`. Raises `SpecError` for a missing one."""
        return self

    def files(self) -> list[Path]:
        """The files that define the model."""
        return []

    def portable_files(self) -> list[Path]:
        """The files and folders to send to a node that lacks them. A kind that lists any also has `moved`."""
        return []

    def moved(self, places: Mapping[Path, Path]) -> Self:
        """A copy that uses the copies of its `portable_files`."""
        return self

    def fingerprint(self) -> dict[str, str]:
        """What identifies the model, under labels that can name a difference. Moving a model keeps it.

        A store refuses any other value, except under a label that starts with "the content of" or "the
        model's". Those may change in ways that do not matter, so more stored runs are made again instead.
        """
        contents = {f"the content of {path.name}": file_digest(path) for path in self.files()}
        reference = (
            {} if self.reference is None else identify(self.reference, self.sources, "reference model")
        )
        return {"the simulator's kind": self.kind} | contents | reference

    def network(self, parameters: Sequence[str], output: str) -> Network | None:
        """The layers behind a trained model's output, or `NotDenseError` with the reason. None for other models."""
        return None

    @abstractmethod
    def build(self, parameters: Sequence[str]) -> Simulator:
        """Raises `SimulatorError` with the real cause, such as a parameter that the model does not have.

        `parameters` is empty when the backend is only being tried out, before any study uses it.
        """
