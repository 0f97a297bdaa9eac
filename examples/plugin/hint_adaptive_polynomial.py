"""The `polynomial` kind: a fitted response surface, stored as a JSON list of terms."""

import json
import math
from pathlib import Path
from typing import Literal

from hint_adaptive.errors import SimulatorError, SpecError
from hint_adaptive.simulators import Backend, Simulator


class PolynomialBackend(Backend):
    """Its fields are the keys of `[simulator]`."""

    kind: Literal["polynomial"] = "polynomial"
    path: Path

    def resolved(self, folder):
        path = folder / self.path
        if not path.is_file():
            raise SpecError(f"the polynomial {path} does not exist")
        return self.model_copy(update={"path": path})

    def files(self):
        return [self.path]

    def build(self, parameters):
        terms = json.loads(self.path.read_text(encoding="utf-8"))
        names = {name for term in terms for name in term["powers"]}
        if parameters and set(parameters) != names:
            raise SimulatorError(f"the parameters must be {', '.join(sorted(names))}")
        return Polynomial(terms)


class Polynomial(Simulator):
    def __init__(self, terms):
        self.terms = terms

    def run(self, point, seed):
        return sum(
            term["coefficient"] * math.prod(point[name] ** power for name, power in term["powers"].items())
            for term in self.terms
        )
