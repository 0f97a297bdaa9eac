"""The `fmu` kind: a Functional Mock-up Unit, run by FMPy."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field

from hint_adaptive.errors import SimulatorError
from hint_adaptive.simulators import fmu_variables
from hint_adaptive.simulators.base import Simulator
from hint_adaptive.simulators.external import CrashError, Outline, TimeCourseBackend, import_extra, require
from hint_adaptive.simulators.fmu_instances import Log, load
from hint_adaptive.simulators.fmu_solver import Solver
from hint_adaptive.system.programs import open_launcher

_MOST_STEPS = 10**7
"""Each step of a co-simulation is a call from Python, and a row in memory."""


class FmuBackend(TimeCourseBackend):
    kind: Literal["fmu"] = "fmu"
    seed_key: str | None = Field(None, description="The variable that gets each run's seed.")
    interface: Literal["co-simulation", "model-exchange"] | None = Field(
        None, description="By default co-simulation, if the FMU has it."
    )

    def inputs(self) -> list[str]:
        return [name for name, scalar in fmu_variables.scalars(self._describe()).items() if scalar.settable]

    def outline(self) -> Outline:
        description = self._describe()
        outline = fmu_variables.outline(description)
        steps = outline.keys.get("end_time", self.end_time) / self.communication_step(description)
        if description.modelExchange and steps > _MOST_STEPS:
            outline.keys["interface"] = "model-exchange"
        return outline

    def communication_step(self, description: Any) -> float:
        """A co-simulation's result depends on its steps, so they are no longer than its author asked."""
        if not description.coSimulation:
            return math.inf
        asked = description.defaultExperiment and description.defaultExperiment.stepSize
        return (
            float(description.coSimulation.fixedInternalStepSize or self.max_step or asked or 0) or math.inf
        )

    def build(self, parameters: Sequence[str]) -> Simulator:
        self.check_unchanged()
        fixed, description, owner = self._held(parameters), self._describe(), self.path.name
        if self.seed_key in (*parameters, *fixed):
            raise SimulatorError(f"{self.seed_key!r} gets each run's seed, so it cannot be varied or fixed")
        names = [*parameters, *fixed, *filter(None, [self.seed_key])]
        known = fmu_variables.scalars(description)
        require(owner, "settable variable", names, [name for name in known if known[name].settable])
        require(owner, "numeric variable", self.outputs, [name for name in known if known[name].numeric])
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
        # The rest of the backend, and FMPy, take the first interface that the description still has.
        if self.interface == "model-exchange":
            description.coSimulation = None
        elif self.interface == "co-simulation":
            description.modelExchange = None
        if not (description.coSimulation or description.modelExchange):
            raise SimulatorError(
                f"{self.path} has no interface for {self.interface or 'co-simulation or model exchange'}"
            )
        return description


def _advancing() -> Callable[[float, Any], bool]:
    """FMPy repeats a step that a co-simulation discards, for ever."""
    reached = -math.inf

    def check(time: float, _: Any) -> bool:
        nonlocal reached
        if time <= reached:
            raise SimulatorError(f"the FMU discarded its step from time {time:g}")
        reached = time
        return True

    return check


class _Unit(Simulator):
    """Unpacks and loads the FMU once."""

    def __init__(self, backend: FmuBackend, description: Any, fixed: dict[str, Any]) -> None:
        self._fmpy = import_extra("fmpy", "fmu")
        self._backend, self._description, self._fixed = backend, description, fixed
        self._scalars = fmu_variables.scalars(description)
        self._recorded = list({self._scalars[name].variable.name for name in backend.outputs})
        experiment = description.defaultExperiment
        self._tolerances = [backend.tolerance] if description.coSimulation else backend.step_tolerances()
        own = float(experiment.tolerance or 0) if experiment else 0
        if own > backend.tolerance == FmuBackend.model_fields["tolerance"].default:
            self._tolerances.append(own)
        self._start = float(experiment.startTime or 0) if experiment else 0.0
        if backend.end_time <= self._start:
            raise SimulatorError(f"end_time must be after the FMU's start time, {self._start:g}")
        self._times = np.linspace(self._start, backend.end_time, backend.samples)
        self._interval = self._times[1] - self._times[0]
        self._solver, step = None, backend.communication_step(description)
        if backend.end_time - self._start > step * _MOST_STEPS:
            raise SimulatorError(
                f"a run would take over {_MOST_STEPS:,} steps of {step:g}; shorten end_time"
                + (', or set interface = "model-exchange"' if description.modelExchange else "")
            )
        if not description.coSimulation:
            self._solver = Solver(
                self._fmpy, *backend.step_limits(backend.end_time - self._start, backend.samples - 1)
            )
        elif description.coSimulation.fixedInternalStepSize:
            self._interval = step
        else:
            self._interval /= max(1, math.ceil(self._interval / step - 1e-9))
        Log.complaint = ""
        with ExitStack() as held:
            self._folder = held.enter_context(held.enter_context(closing(open_launcher())).folder()) / "fmu"
            try:
                self._fmpy.extract(backend.path, self._folder)
                self._instances = load(self._fmpy, self._folder, description, held)
            except Exception as error:
                raise SimulatorError(f"{backend.path} cannot be started: {error} {Log.complaint}") from None
            self._held = held.pop_all()

    def run(self, point: Mapping[str, Any], seed: Any) -> Any:
        key = self._backend.seed_key
        values = fmu_variables.start_values(self._scalars, {**point, **self._fixed})
        values |= {key: seed} if key else {}
        for tolerance in self._tolerances:
            try:
                return self._instances.run(partial(self._simulate, values, tolerance))
            except CrashError:
                raise
            except SimulatorError as error:
                failure = error
        if Log.complaint or self._instances.logging:
            raise failure
        # Some FMUs give a cause only when they log, which is too slow to ask of those that never fail.
        self._instances.logging = True
        return self.run(point, seed)

    def _simulate(self, values: dict[str, Any], tolerance: float, instance: Any) -> dict[str, Any]:
        with self._solver.in_use() if self._solver else nullcontext():
            result = self._fmpy.simulate_fmu(
                str(self._folder),
                model_description=self._description,
                fmu_instance=instance,
                start_time=self._start,
                stop_time=self._backend.end_time,
                output_interval=self._interval,
                relative_tolerance=tolerance,
                record_events=False,
                start_values=values,
                output=self._recorded,
                step_finished=None if self._solver else _advancing(),
            )
        last = result[-1:]
        if self._solver:
            # FMPy records nothing when a model ends itself between two samples.
            recorder = self._fmpy.simulation.Recorder(instance, self._description, self._recorded)
            recorder.sample(self._backend.end_time, force=True)
            last = recorder.result()
        return {name: self._trace(name, result, last) for name in self._backend.outputs}

    def _trace(self, name: str, result: Any, last: Any) -> Any:
        """At the sample times. After a model has ended itself, its last value holds."""
        if name == "time":
            return self._times
        scalar, steps, slack = self._scalars[name], result["time"], 1e-6 * self._interval
        values = scalar.trace(result)
        if scalar.variable.variability == "continuous":
            trace = np.interp(self._times, steps, values)
        else:
            trace = values[np.searchsorted(steps, self._times + slack) - 1]
        return np.where(self._times > steps[-1] + slack, scalar.trace(last)[0], trace)

    def close(self) -> None:
        self._held.close()
