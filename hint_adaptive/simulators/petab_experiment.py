"""Takes an SBML model through the periods of one PEtab experiment."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from hint_adaptive.errors import SimulatorError
from hint_adaptive.simulators import sbml_model
from hint_adaptive.simulators.petab_formulas import TIME, compiled, symbols_of
from hint_adaptive.simulators.petab_problem import Period
from hint_adaptive.simulators.sbml_model import Resettable, RoadrunnerBackend, selection
from hint_adaptive.simulators.sbml_state import ELAPSED, HELD, HELD_UNTIL, TRIGGER
from hint_adaptive.study.records import Floats

_STEADY = 1e-8
"""The most that a state at rest moves, as a share of its largest size, while the time grows by `_GROWTH`."""
_GROWTH = math.e**2
"""Irrational, so that no oscillation is met at the same phase each time."""
_ROUNDS = 16
_INSTANT = 1e-13, 1e-15
"""The shortest time that roadrunner integrates over, with a margin: as a share of its clock, and at least."""
_INTERVALS = 20
"""The solver may spend this part of a run's spare steps between two measurements."""


class Experiment:
    def __init__(
        self,
        name: str,
        periods: Sequence[Period],
        times: Collection[float],
        backend: RoadrunnerBackend,
        model: Callable[[Collection[str], float], Resettable],
        symbols: Sequence[str],
        in_model: Collection[str],
    ) -> None:
        """
        Args:
            times: Those of its measurements. Infinity stands for the steady state.
            model: Gives the model that takes initial values for some ids, and starts at some time.
            symbols: What `run` reports.
        """
        self.times = np.array(sorted(times), float)
        self._title = f"in {name!r}, " if name else ""
        self._periods = list(periods)
        if self._periods[-1].start == -math.inf:
            self._periods.append(Period(0, {}))
        first = next(period.start for period in self._periods if period.start > -math.inf)
        if self.times[0] < first:
            raise SimulatorError(
                f"{self._title}a measurement at {self.times[0]:g} precedes the start, {first:g}"
            )
        self._periods = [period for period in self._periods if period.start <= self.times[-1]]
        last = max(self._periods[-1].start, self.times[self.times < math.inf].max(initial=first))
        self._length = last - first or 1.0
        self._origin = first if self._periods[0].start == first else 0.0
        """The model's time when roadrunner's clock reads 0."""
        self._backend, self._symbols, self._model = backend, symbols, model(periods[0].changes, self._origin)

        runner, later = self._model.runner, [period.changes for period in self._periods[1:]]
        targets = {name for changes in later for name in changes if name in in_model}
        sbml_model.require_settable(runner, "the model", targets)
        self._volumes = set(runner.model.getCompartmentIds())
        self._kept = sbml_model.concentrations_in(runner, targets & self._volumes)
        read = symbols_of(*(formula for changes in later for formula in changes.values()))
        self._keys = {
            n: selection(runner, n) for n in (*symbols, *targets, *read, *self._kept) if n in in_model
        }
        self._states = [*runner.model.getFloatingSpeciesIds(), *sbml_model.rate_rule_ids(runner)]
        self._recorded = [k for k, symbol in enumerate(symbols) if symbol in in_model]
        self._triggers = sum(name.startswith(TRIGGER) for name in runner.model.getGlobalParameterIds())

    def run(self, parameters: Mapping[str, float], seed: Any) -> Floats:
        """The symbols' values, [time, symbol]."""
        try:
            return self._backend.solve(lambda tolerance: self._run(dict(parameters), seed, tolerance))
        except SimulatorError as error:
            raise SimulatorError(f"{self._title}{error}") from None

    def _run(self, values: dict[str, float], seed: Any, tolerance: float) -> Floats:
        values[TIME] = self._origin
        values |= _evaluated(self._periods[0], values)
        runner = self._model.reset(values, seed, tolerance)
        runner.timeCourseSelections = [TIME, *(self._keys[self._symbols[k]] for k in self._recorded)]
        states, clock = np.empty((len(self.times), len(self._symbols))), 0.0
        starts = [period.start for period in self._periods]
        ends, within = [*starts[1:], math.inf], np.searchsorted(starts, self.times, "right") - 1
        for number, (period, end) in enumerate(zip(self._periods, ends, strict=True)):
            if period.start == -math.inf:
                self._settle(runner, clock)
                continue
            if number:
                clock = self._switch(runner, period, values)
            rows = np.flatnonzero(within == number)
            states[rows] = [values.get(symbol, math.nan) for symbol in self._symbols]
            timed = rows[self.times[rows] < math.inf]
            stops = [clock, *(self.times[timed] - self._origin)]
            stops += [self._just_before(end)] if end < math.inf else []
            states[timed[:, None], self._recorded] = self._advance(runner, stops)[1 : len(timed) + 1, 1:]
            if len(rows) > len(timed):
                states[-1, self._recorded] = self._settle(runner, stops[-1])[1:]
        if TIME in self._symbols:
            states[:, self._symbols.index(TIME)] = self.times
        return states

    def _advance(self, runner: Any, stops: Sequence[float]) -> Floats:
        """The selections at each of these times on the clock. The first is the present."""
        distinct, places = np.unique(stops, return_inverse=True)
        if len(distinct) == 1:
            return np.tile(runner.getSelectedValues(), (len(stops), 1))
        longest, spare = self._backend.step_limits(self._length, _INTERVALS)
        runner.integrator.maximum_time_step = longest
        runner.integrator.maximum_num_steps = min(spare + math.ceil(self._length / longest), 2**31 - 1)
        return np.array(runner.simulate(times=distinct.tolist()))[places]

    def _settle(self, runner: Any, clock: float) -> Floats:
        """Integrates until nothing moves: a root finder could end at a steady state that is never reached."""
        model, origin, span = runner.model, clock, self._length

        def state() -> Floats:
            return np.array([model.getValue(name) for name in self._states])

        size = np.abs(state())
        self._advance(runner, [clock, clock := origin + span])
        runner.integrator.maximum_time_step = 0
        for _ in range(_ROUNDS):
            before, span = state(), span * _GROWTH
            selected = np.array(runner.simulate(times=[clock, clock := origin + span]))[-1]
            size = np.maximum(size, np.abs(before))
            if (np.abs(state() - before) <= _STEADY * size + self._backend.absolute_tolerance).all():
                return np.asarray(selected)
        raise SimulatorError("the model reaches no steady state")

    def _switch(self, runner: Any, period: Period, values: dict[str, float]) -> float:
        """Makes a period's changes all at once, before the events that are then due. Returns the clock."""
        model, start = runner.model, period.start - self._origin
        present = {name: model.getValue(key) for name, key in self._keys.items()}
        changes = _evaluated(period, values | present | {TIME: period.start})
        values |= changes
        # Unlike an SBML event, a condition that changes a volume keeps the concentrations in it.
        changes = {name: present[name] for name, volume in self._kept.items() if volume in changes} | changes
        for number in range(self._triggers):
            model.setValue(f"{HELD}{number}", model.getValue(f"{TRIGGER}{number}"))
        if self._triggers:
            model.setValue(HELD_UNTIL, start)
        for name in sorted(changes, key=lambda name: name not in self._volumes):
            if name in self._keys:
                model.setValue(self._keys[name], changes[name])
        model.setTime(clock := self._just_before(period.start))
        if ELAPSED in model.getGlobalParameterIds():
            model.setValue(ELAPSED, clock)
        return clock

    def _just_before(self, time: float) -> float:
        """The clock at which to make a change that is due at this time. Triggers are held from then on."""
        clock, (share, least) = time - self._origin, _INSTANT
        return clock - max(share * abs(clock), least) if self._triggers else clock


def _evaluated(period: Period, values: Mapping[str, float]) -> dict[str, float]:
    return {name: float(compiled(formula)(values)) for name, formula in period.changes.items()}
