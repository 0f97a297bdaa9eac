"""The `petab` kind: a whole parameter estimation problem, with its conditions, observables and data."""

import functools
import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from hint_adaptive.errors import SimulatorError
from hint_adaptive.simulators import sbml_model
from hint_adaptive.simulators.base import Simulator
from hint_adaptive.simulators.external import Outline, require
from hint_adaptive.simulators.petab_experiment import Experiment
from hint_adaptive.simulators.petab_formulas import TIME, Observed, symbols_of
from hint_adaptive.simulators.petab_problem import Measurement, Problem, Row, listed_files, read_problem
from hint_adaptive.simulators.sbml_model import Resettable, RoadrunnerBackend
from hint_adaptive.study.records import Floats, Ints
from hint_adaptive.study.spec import MAX_OUTPUTS

LOG_LIKELIHOOD = "log_likelihood"
_FACTOR = 10
"""How far from its nominal value a proposed range goes. Published bounds often span ten decades."""


class PetabBackend(RoadrunnerBackend):
    kind: Literal["petab"] = "petab"

    def files(self) -> list[Path]:
        models, tables = listed_files(self.path)
        return [self.path, *(file for model in models for file in sbml_model.model_files(model)), *tables]

    def inputs(self) -> list[str]:
        return list(read_problem(self.path).parameters)

    def outline(self) -> Outline:
        problem = read_problem(self.path)
        estimated = {name: row for name, row in problem.parameters.items() if row.estimated}
        return Outline(
            {name: row.nominal for name, row in estimated.items()},
            {"outputs": [LOG_LIKELIHOOD, *_series(problem.measurements)]},
            limits={name: (row.low, row.high) for name, row in estimated.items()},
            ranges={name: found for name, row in estimated.items() if (found := _proposed_range(row))},
        )

    def build(self, parameters: Sequence[str]) -> "PetabSimulator":
        self.check_unchanged()
        problem, fixed = read_problem(self.path), self._held(parameters)
        require(self.path.name, "parameter", [*parameters, *fixed], problem.parameters)
        values = {name: row.nominal for name, row in problem.parameters.items()} | fixed
        for name, value in values.items() if parameters else ():
            if name not in parameters and (isinstance(value, str) or math.isnan(value)):
                raise SimulatorError(
                    f"{name!r} has no nominal value; vary it, or give it a number in `fixed`"
                )
        return PetabSimulator(self, problem, values)


def _proposed_range(row: Row) -> tuple[float, float, bool] | None:
    """Around the nominal value and inside the bounds. Without a nominal value to scale, the bounds."""
    near = sorted([row.nominal / _FACTOR, row.nominal * _FACTOR])
    for low, high in [(max(near[0], row.low), min(near[1], row.high)), (row.low, row.high)]:
        if -math.inf < low < high < math.inf:
            return low, high, row.log and low > 0
    return None


class _Series(NamedTuple):
    """One observable in one experiment."""

    rows: Ints
    """Among the problem's measurements."""
    times: Floats
    places: Ints
    """Of each row among the times."""


def _series(measurements: Sequence[Measurement]) -> dict[str, _Series]:
    several = len({row.experiment for row in measurements}) > 1
    groups = defaultdict(list)
    for index, row in enumerate(measurements):
        name = f"{row.observable}[{row.experiment}]" if several and row.experiment else row.observable
        groups[name + ".steady_state" * (row.time == math.inf)].append(index)
    return {
        name: _Series(np.array(rows), *np.unique([measurements[k].time for k in rows], return_inverse=True))
        for name, rows in groups.items()
    }


class PetabSimulator(Simulator):
    def __init__(self, backend: PetabBackend, problem: Problem, values: dict[str, Any]) -> None:
        measurements, series = problem.measurements, _series(problem.measurements)
        if LOG_LIKELIHOOD in series:
            raise SimulatorError(
                f"an observable is called {LOG_LIKELIHOOD!r}, as the first output is; rename it"
            )
        require(backend.path.name, "output", backend.outputs, [LOG_LIKELIHOOD, *series])
        self._outputs = backend.outputs or [LOG_LIKELIHOOD, *series][:MAX_OUTPUTS]
        self._series, self._values, self._count = series, values, len(measurements)

        times, self._rows = defaultdict(set), defaultdict(list)
        for index, row in enumerate(measurements):
            times[row.experiment].add(row.time)
            self._rows[row.observable].append(index)
        stops = [(name, time) for name in times for time in sorted(times[name])]
        place = {stop: index for index, stop in enumerate(stops)}
        self._observed = {}
        for name, indices in self._rows.items():
            rows = [measurements[index] for index in indices]
            places = np.array([place[row.experiment, row.time] for row in rows])
            self._observed[name] = Observed(name, problem.observables[name], rows, places)
        self._symbols = sorted({symbol for each in self._observed.values() for symbol in each.symbols})
        self._experiments = _experiments(backend, problem, times, self._symbols)

    def simulate(self, point: Mapping[str, Any], seed: Any) -> tuple[Floats, float]:
        """The simulated value of each row of the measurement table, and the log-likelihood."""
        values, simulated, total = {**self._values, **point}, np.empty(self._count), 0.0
        with np.errstate(all="ignore"):  # A value that a formula lacks is a gap.
            states = np.vstack([experiment.run(values, seed) for experiment in self._experiments])
            by_symbol = dict(zip(self._symbols, states.T, strict=True))
            for name, observed in self._observed.items():
                simulated[self._rows[name]], part = observed.evaluate(by_symbol)
                total += part
        return simulated, total

    def run(self, point: Mapping[str, Any], seed: Any) -> Any:
        import pandas as pd

        simulated, log_likelihood = self.simulate(point, seed)

        def output(series: _Series) -> Any:
            means = np.bincount(series.places, simulated[series.rows]) / np.bincount(series.places)
            return pd.Series(means, series.times) if len(means) > 1 else float(means[0])

        return {
            name: log_likelihood if name == LOG_LIKELIHOOD else output(self._series[name])
            for name in self._outputs
        }


def _experiments(
    backend: PetabBackend, problem: Problem, times: Mapping[str, Collection[float]], symbols: list[str]
) -> list[Experiment]:
    """Those that set the same initial values share a compiled model."""
    in_model = set(sbml_model.readable(sbml_model.load(problem.model, 0, switched=True))) - {TIME}

    @functools.cache
    def prepared(names: tuple[str, ...], start: float) -> Resettable:
        runner = sbml_model.load(problem.model, start, switched=True)
        return Resettable(runner, problem.model.name, names, backend.absolute_tolerance)

    def model(targets: Collection[str], start: float) -> Resettable:
        return prepared(tuple(sorted({*problem.parameters, *targets} & in_model)), start)

    changes = [
        item for name in times for period in problem.experiments[name] for item in period.changes.items()
    ]
    known = {TIME, *in_model, *problem.parameters, *(target for target, _ in changes)}
    used = [*symbols, *symbols_of(*(formula for _, formula in changes))]
    require(backend.path.name, "parameter or model quantity", used, sorted(known))
    return [
        Experiment(name, problem.experiments[name], times[name], backend, model, symbols, in_model)
        for name in times
    ]
