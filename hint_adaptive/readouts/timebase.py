"""Traces with their times, and how they get onto a common time base."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hint_adaptive.readouts.names import SHAPE, TIMES, names_clock
from hint_adaptive.readouts.priors import Measured
from hint_adaptive.readouts.trace_store import TraceStore
from hint_adaptive.study.records import Floats, Ints
from hint_adaptive.study.spec import REFERENCE

_CHUNK_SAMPLES = 2**19


class Grid(NamedTuple):
    times: Floats
    timed: bool
    """Otherwise the times only count the samples."""
    shape: tuple[int, ...] = ()
    """A field's; its samples are its cells, row by row."""

    def stretched(self, span: "Grid") -> Floats:
        """These times, scaled to start and end with `span`."""
        if self.times[0] == span.times[0] and self.times[-1] == span.times[-1]:
            return self.times
        return np.asarray(np.interp(self.times, self.times[[0, -1]], span.times[[0, -1]]))


@dataclass(frozen=True)
class Bundle:
    """Traces of one name that share their times."""

    rows: Ints
    """Their places among the runs that were asked for."""
    grid: Grid
    values: Floats

    def on(self, base: Grid, error: Floats, stretch: bool = False) -> Measured:
        """The values at the times of `base`. Without clocks, first and last samples are matched."""
        if base.shape != self.grid.shape:
            return Measured(*np.full((2, len(self.rows), len(base.times)), np.nan))
        times = base.times if base.timed and self.grid.timed and not stretch else base.stretched(self.grid)
        if np.array_equal(times, self.grid.times):
            return Measured(self.values, error)
        return _interpolate(self.grid.times, Measured(self.values, error), times)


def is_clock(times: Floats) -> bool:
    return len(times) > 1 and bool(times[-1] > times[0] and (times[1:] >= times[:-1]).all())


def chunks(stored: TraceStore, name: str, runs: Ints) -> list[Ints]:
    """The runs that have this trace, in batches that fit in memory."""
    sizes = stored.sizes(name, runs)
    runs, batch = runs[sizes > 0], np.cumsum(sizes[sizes > 0]) // _CHUNK_SAMPLES
    return np.split(runs, np.flatnonzero(np.diff(batch)) + 1) if len(runs) else []


def bundles(stored: TraceStore, name: str, runs: Ints) -> Iterator[Bundle]:
    traces = stored.read(name, runs)
    owners = (REFERENCE, "") if name.startswith(REFERENCE) else ("",)
    shared = [
        n for owner in owners for n in sorted(stored) if n.startswith(owner) and names_clock(n[len(owner) :])
    ]
    clocks = [
        stored.read(clock, runs) for clock in (name + TIMES, *shared) if clock in stored and clock != name
    ]
    shapes = stored.read(name + SHAPE, runs)
    groups: dict[tuple[object, ...], list[int]] = {}
    for row, trace in enumerate(traces):
        if len(trace):
            key = len(trace), shapes[row].tobytes(), *(clock[row].tobytes() for clock in clocks)
            groups.setdefault(key, []).append(row)
    for rows in groups.values():
        size, shape = len(traces[rows[0]]), tuple(map(int, shapes[rows[0]]))
        own = [times for clock in clocks if len(times := clock[rows[0]]) == size and is_clock(times)]
        grid = (
            Grid(own[0].copy(), True)
            if own and not shape
            else Grid(np.arange(size, dtype=float), False, shape)
        )
        yield Bundle(np.array(rows), grid, np.array([traces[row] for row in rows]))


def _interpolate(times: Floats, known: Measured, targets: Floats) -> Measured:
    """A cubic spline. One through every other sample misses the rest by more, which bounds its error."""
    from scipy.interpolate import make_interp_spline
    from scipy.ndimage import maximum_filter1d

    def spline(knots: Ints, at: Floats) -> Floats:
        curve = make_interp_spline(times[knots], filled[:, knots], k=min(3, len(knots) - 1), axis=1)
        return np.asarray(curve(at))

    if len(times) == 1:
        return Measured(*(np.repeat(array, len(targets), axis=1) for array in known))
    filled, missing = known.values.copy(), np.isnan(known.values)
    for row in np.flatnonzero(missing.any(axis=1) & ~missing.all(axis=1)):
        filled[row] = np.interp(times, times[~missing[row]], filled[row, ~missing[row]])
    filled[missing.all(axis=1)] = 0
    knots = np.flatnonzero(np.diff(times, append=np.inf) > 0)  # a solver repeats the time of an event
    miss = np.abs(spline(np.union1d(knots[::2], knots[-1:]), times) - filled)
    bound = 2 * maximum_filter1d(miss + np.nan_to_num(known.error), 7, axis=1)
    after = np.searchsorted(times, targets).clip(max=len(times) - 1)
    exact = times[after] == targets
    gap = missing[:, after] | missing[:, after - 1] | (targets < times[0]) | (targets > times[-1])
    values = np.where(exact, known.values[:, after], np.where(gap, np.nan, spline(knots, targets)))
    return Measured(values, np.where(exact, known.error[:, after], bound[:, after]))
