"""The `fmu` kind: a Functional Mock-up Unit, run by FMPy."""

import contextlib
import ctypes
import math
from collections.abc import Mapping, Sequence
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
from hint_adaptive.simulators.supervisor import Supervisor

_WARNING = 1
"""FMI's status for a warning; those above it are errors."""


class FmuBackend(TimeCourseBackend):
    kind: Literal["fmu"] = "fmu"
    seed_key: str | None = Field(None, description="The variable that gets each run's seed.")

    def inputs(self) -> list[str]:
        return _settable(self._describe())

    def outline(self) -> Outline:
        description = self._describe()
        variables = [v for v in description.modelVariables if v.type != "String" and not v.dimensions]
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
        names = [*parameters, *fixed, *filter(None, [self.seed_key])]
        require(owner, "settable variable", names, _settable(description))
        numeric = [v.name for v in description.modelVariables if v.type != "String" and not v.dimensions]
        require(owner, "numeric variable", self.outputs, numeric)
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


def _settable(description: Any) -> list[str]:
    return [
        variable.name
        for variable in description.modelVariables
        if variable.variability != "constant"
        and (variable.start is not None or variable.causality in ("parameter", "input"))
    ]


class _Log:
    """FMPy sends the messages of all FMUs in a process to the callback that it was given last."""

    complaint = ""
    callbacks: Any = None
    """Keeps that callback alive."""

    @classmethod
    def write(cls, *arguments: Any) -> None:
        status, _, message = arguments[-3:]
        if status > _WARNING and message:
            cls.complaint = message.decode(errors="replace").strip()


class _Unit(Simulator):
    """Unpacks and loads the FMU once, and makes a fresh instance for each run."""

    def __init__(self, backend: FmuBackend, description: Any, fixed: dict[str, Any]) -> None:
        self._fmpy = import_extra("fmpy", "fmu")
        self._backend, self._description, self._fixed = backend, description, fixed
        self._whole = {v.name for v in description.modelVariables if "Int" in v.type or "Enum" in v.type}
        self._logging = False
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
        self._scratch = Supervisor()
        try:
            self._folder = self._fmpy.extract(backend.path, self._scratch.folder / "fmu")
            # FMPy leaves the process in the FMU's folder when a library fails to load.
            with contextlib.chdir("."):
                self._library = self._fmpy.instantiate_fmu(self._folder, description, logger=_Log.write)
        except Exception as error:
            self.close()
            raise SimulatorError(f"{backend.path} cannot be started: {error} {_Log.complaint}") from None
        # Unloading and reloading the library for every run is slow, and crashes some FMUs in the end.
        self._library.freeLibrary = lambda: None
        self._library.freeInstance()
        if keyword := {"1.0": "functions", "2.0": "callbacks"}.get(description.fmiVersion):
            _Log.callbacks = self._library.callbacks
            self._logger = {keyword: self._library.callbacks}
        else:
            self._logger = {"logMessage": _Log.write}

    def run(self, point: Mapping[str, Any], seed: Any) -> Any:
        backend = self._backend
        values = {**point, **self._fixed} | ({backend.seed_key: seed} if backend.seed_key else {})
        for name in self._whole & values.keys():
            if values[name] != int(values[name]):
                raise SimulatorError(f"{name!r} is an integer in the FMU; declare it with integer = true")
        _Log.complaint = ""
        self._library.instantiate(loggingOn=self._logging, **self._logger)
        try:
            result = self._fmpy.simulate_fmu(
                self._folder,
                model_description=self._description,
                fmu_instance=self._library,
                start_time=self._start,
                stop_time=backend.end_time,
                output_interval=self._interval,
                relative_tolerance=backend.tolerance,
                record_events=False,
                start_values=values,
                output=list(backend.outputs),
            )
        except Exception as error:
            if _Log.complaint or self._logging:
                raise SimulatorError(f"{error} {_Log.complaint}".strip()) from None
            result = None
        finally:
            self._library.freeInstance()
        if result is None:
            # Some FMUs give a cause only when they log, which is too slow to ask of those that never fail.
            self._logging = True
            return self.run(point, seed)
        # An FMU may end its own run early; its trace then ends with the value at that time.
        times = self._times[: np.searchsorted(self._times, result["time"][-1] - 1e-6 * self._interval) + 1]
        return {
            name: np.interp(times, result["time"], result[name].astype(float)) for name in backend.outputs
        }

    def close(self) -> None:
        self._scratch.close()
