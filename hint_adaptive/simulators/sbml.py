"""The `sbml` kind: a reaction network, integrated by libroadrunner."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hint_adaptive.simulators import sbml_model
from hint_adaptive.simulators.base import Simulator
from hint_adaptive.simulators.external import Outline, TimeCourseBackend, require
from hint_adaptive.simulators.sbml_model import Resettable, RoadrunnerBackend, selection


class SbmlBackend(RoadrunnerBackend, TimeCourseBackend):
    kind: Literal["sbml"] = "sbml"

    def files(self) -> list[Path]:
        return sbml_model.model_files(self.path)

    def inputs(self) -> list[str]:
        return sbml_model.settable(sbml_model.load(self.path))

    def outline(self) -> Outline:
        runner = sbml_model.load(self.path)
        derived = {*runner.getAssignmentRuleIds(), *runner.getInitialAssignmentIds()}
        changing = sbml_model.rate_rule_ids(runner)
        names = [name for name in sbml_model.parameter_ids(runner) if name not in {*derived, *changing}]
        outputs = [*runner.model.getFloatingSpeciesIds(), *changing]
        return Outline(
            {name: runner[selection(runner, name)] for name in names},
            {"outputs": list(dict.fromkeys(outputs))},
        )

    def build(self, parameters: Sequence[str]) -> Simulator:
        self.check_unchanged()
        return _TimeCourse(self, parameters, self._held(parameters))


class _TimeCourse(Simulator):
    def __init__(self, backend: SbmlBackend, parameters: Sequence[str], fixed: dict[str, Any]) -> None:
        runner, owner = sbml_model.load(backend.path), backend.path.name
        self._model = Resettable(runner, owner, [*parameters, *fixed], backend.absolute_tolerance)
        concentrations = [f"[{name}]" for name in sbml_model.species_ids(runner)]
        require(owner, "id", backend.outputs, [*sbml_model.readable(runner), *concentrations])
        runner.timeCourseSelections = [selection(runner, name) for name in backend.outputs]
        longest, most = backend.step_limits(backend.end_time, backend.samples - 1)
        runner.integrator.maximum_time_step, runner.integrator.maximum_num_steps = longest, most
        self._backend, self._fixed = backend, fixed

    def run(self, point: Mapping[str, Any], seed: Any) -> Any:
        backend = self._backend

        def simulate(tolerance: float) -> Any:
            runner = self._model.reset({**point, **self._fixed}, seed, tolerance)
            return np.array(runner.simulate(0, backend.end_time, backend.samples))

        return dict(zip(backend.outputs, backend.solve(simulate).T, strict=True))
