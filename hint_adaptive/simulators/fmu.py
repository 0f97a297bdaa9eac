"""The `fmu` kind: a Functional Mock-up Unit, run by FMPy."""

import ctypes
import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from hint_adaptive.errors import SimulatorError
from hint_adaptive.simulators.base import Simulator
from hint_adaptive.simulators.external import (
    Outline,
    TimeCourseBackend,
    import_extra,
    require,
    solver_isolation,
)
from hint_adaptive.simulators.fmu_instances import Log, load
from hint_adaptive.simulators.supervisor import Supervisor


class FmuBackend(TimeCourseBackend):
    kind: Literal["fmu"] = "fmu"
    seed_key: str | None = Field(None, description="The variable that gets each run's seed.")

    def inputs(self) -> list[str]:
        return _settable(self._describe())

    def outline(self) -> Outline:
        description = self._describe()
        variables = _numeric(description)
        keys: dict[str, Any] = {"outputs": [v.name for v in variables if v.causality == "output"]}
        if description.defaultExperiment and description.defaultExperiment.stopTime:
            keys["end_time"] = float(description.defaultExperiment.stopTime)
        readers = {"Boolean": lambda start: start in ("true", "1"), "Real": float}
        readers |= {"Float32": float, "Float64": float}
        values = {
            v.name: v.start and readers.get(v.type, int)(v.start)
            for v in variables
            if v.causality in ("parameter", "input")
        }
        return Outline(values, keys)

    def build(self, parameters: Sequence[str]) -> Simulator:
        self.check_unchanged()
        fixed, description, owner = self._held(parameters), self._describe(), self.path.name
        if self.seed_key in (*parameters, *fixed):
            raise SimulatorError(f"{self.seed_key!r} gets each run's seed, so it cannot be varied or fixed")
        names = [*parameters, *fixed, *filter(None, [self.seed_key])]
        require(owner, "settable variable", names, _settable(description))
        require(owner, "numeric variable", self.outputs, [v.name for v in _numeric(description)])
        return _Unit(self, description, fixed)

    def _describe(self) -> Any:
        fmpy = import_extra("fmpy", "fmu")
        try:
            # Many exporters write descriptions that are not strictly valid, and run well.
            description = fmpy.read_model_description(self.path, validate=False)
            platforms = fmpy.supported_platforms(self.path)
        except Exception as error:
            raise SimulatorError(f"{self.path} cannot be read as an FMU: {error}") from None
        if fmpy.platform not in platforms:
            raise SimulatorError(
                f"{self.path} has no binary for {fmpy.platform}, only: {', '.join(platforms)}"
            )
        return description


def _numeric(description: Any) -> list[Any]:
    return [v for v in description.modelVariables if v.type != "String" and not v.dimensions]


def _settable(description: Any) -> list[str]:
    return [
        variable.name
        for variable in description.modelVariables
        if variable.variability != "constant"
        and (variable.start is not None or variable.causality in ("parameter", "input"))
    ]


class _Unit(Simulator):
    """Unpacks and loads the FMU once."""

    def __init__(self, backend: FmuBackend, description: Any, fixed: dict[str, Any]) -> None:
        self._fmpy = import_extra("fmpy", "fmu")
        self._backend, self._description, self._fixed = backend, description, fixed
        self._whole = {v.name for v in description.modelVariables if "Int" in v.type or "Enum" in v.type}
        experiment = description.defaultExperiment
        self._start = float(experiment.startTime or 0) if experiment else 0.0
        if backend.end_time <= self._start:
            raise SimulatorError(f"end_time must be after the FMU's start time, {self._start:g}")
        self._times = np.linspace(self._start, backend.end_time, backend.samples)
        # A co-simulation's result depends on its steps, so they are no longer than its author asked.
        interval = self._times[1] - self._times[0]
        asked = description.coSimulation and (
            description.coSimulation.fixedInternalStepSize or (experiment and experiment.stepSize)
        )
        self._interval = interval / (math.ceil(interval / float(asked) - 1e-9) if asked else 1)
        if asked and description.coSimulation.fixedInternalStepSize:
            self._interval = float(asked)
        if not description.coSimulation and (flags := solver_isolation()):
            solver = Path(self._fmpy.__path__[0], "sundials", self._fmpy.platform_tuple)
            for library in sorted(solver.glob("sundials_*"), key=lambda path: "core" not in path.name):
                ctypes.CDLL(str(library), flags)
        Log.complaint = ""
        with ExitStack() as held:
            self._folder = held.enter_context(closing(Supervisor())).folder / "fmu"
            try:
                self._fmpy.extract(backend.path, self._folder)
                self._instances = load(self._fmpy, self._folder, description, held)
            except Exception as error:
                raise SimulatorError(f"{backend.path} cannot be started: {error} {Log.complaint}") from None
            self._held = held.pop_all()

    def run(self, point: Mapping[str, Any], seed: Any) -> Any:
        backend = self._backend
        values = {**point, **self._fixed} | ({backend.seed_key: seed} if backend.seed_key else {})
        for name in self._whole & values.keys():
            if values[name] != int(values[name]):
                raise SimulatorError(f"{name!r} is an integer in the FMU; declare it with integer = true")
        Log.complaint = ""
        try:
            with self._instances.fresh() as instance:
                result = self._fmpy.simulate_fmu(
                    str(self._folder),
                    model_description=self._description,
                    fmu_instance=instance,
                    start_time=self._start,
                    stop_time=backend.end_time,
                    output_interval=self._interval,
                    relative_tolerance=backend.tolerance,
                    record_events=False,
                    start_values=values,
                    output=list(backend.outputs),
                )
        except Exception as error:
            if Log.complaint or self._instances.logging:
                raise SimulatorError(f"{error} {Log.complaint}".strip()) from None
            # Some FMUs give a cause only when they log, which is too slow to ask of those that never fail.
            self._instances.logging = True
            return self.run(point, seed)
        # An FMU may end its own run early; its trace then ends with the value at that time.
        times = self._times[: np.searchsorted(self._times, result["time"][-1] - 1e-6 * self._interval) + 1]
        return {
            name: np.interp(times, result["time"], result[name].astype(float)) for name in backend.outputs
        }

    def close(self) -> None:
        self._held.close()
