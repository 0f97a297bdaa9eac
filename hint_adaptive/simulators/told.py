"""The kind `external`: a model that runs elsewhere. Its runs are asked for, and its results are told."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NoReturn, Self

from hint_adaptive.errors import SpecError
from hint_adaptive.simulators.base import Backend


class ToldBackend(Backend):
    kind: Literal["external"] = "external"

    def resolved(self, folder: Path) -> Self:
        if self.reference is not None:
            raise SpecError("an external simulator takes no reference; tell the departures from it instead")
        return self

    def build(self, parameters: Sequence[str]) -> NoReturn:
        raise SpecError(
            "an external simulator cannot be run from here; use `hint-adaptive ask` and `hint-adaptive tell`, "
            "or a Campaign"
        )
