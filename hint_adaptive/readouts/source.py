"""One stored trace, read with its error on a common time base."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hint_adaptive.readouts.automatic import fitted_columns
from hint_adaptive.readouts.named import Reader
from hint_adaptive.readouts.priors import ROUND_OFF, Measured
from hint_adaptive.readouts.rounding import Rounding
from hint_adaptive.readouts.timebase import Bundle, Grid, bundles, chunks
from hint_adaptive.readouts.trace_store import TraceStore
from hint_adaptive.study.records import Floats, Ints


def blank(*shape: int) -> Measured:
    return Measured(np.full(shape, np.nan), np.full(shape, np.nan))


@dataclass(frozen=True)
class Source:
    """A simulator's trace, or a reference model's, and what some of its runs show of all."""

    stored: TraceStore
    name: str
    grid: Grid
    """The longest run's."""
    rounding: Rounding
    size: float

    @classmethod
    def survey(cls, stored: TraceStore, name: str, runs: Ints, whole_is_exact: bool) -> Self:
        grid = Grid(np.zeros(1), False)
        pool: list[Floats] = [np.zeros(0)]
        for batch in chunks(stored, name, runs):
            for bundle in bundles(stored, name, batch):
                grid = max(
                    grid, bundle.grid, key=lambda g: (bool(g.shape), g.timed, np.ptp(g.times), len(g.times))
                )
                pool.append(bundle.values[:, fitted_columns(bundle.grid)].ravel())
        samples = np.concatenate(pool)
        samples = np.unique(samples[np.isfinite(samples)])
        size = float(np.median(np.abs(samples))) if len(samples) else 0.0
        return cls(stored, name, grid, Rounding.of(samples, whole_is_exact), size)

    def read(self, runs: Ints, relative: bool) -> "TraceBatch":
        """`relative` is for logarithms, where a tiny sample counts as much as a large one."""
        found = list(bundles(self.stored, self.name, runs))
        errors = [self.rounding.gaps(bundle.values, relative) / 2 for bundle in found]
        for bundle, error in zip(found, errors, strict=True):
            if not relative:
                error += ROUND_OFF * np.fmax.reduce(
                    np.abs(bundle.values), 1, keepdims=True, initial=self.size
                )
        return TraceBatch(len(runs), found, errors, self.rounding)


@dataclass(frozen=True)
class TraceBatch:
    """A trace's samples in some runs. Each result has a row for each run, NaN if it has no trace."""

    runs: int
    bundles: list[Bundle]
    errors: Sequence[Floats]
    rounding: Rounding

    def _each(self) -> Iterator[tuple[Bundle, Floats]]:
        return zip(self.bundles, self.errors, strict=True)

    def on(self, grid: Grid, stretch: bool = False) -> Measured:
        if len(self.bundles) == 1 and len(self.bundles[0].rows) == self.runs:
            return self.bundles[0].on(grid, self.errors[0], stretch)
        result = blank(self.runs, len(grid.times))
        for bundle, error in self._each():
            result.values[bundle.rows], result.error[bundle.rows] = bundle.on(grid, error, stretch)
        return result

    def aligned(self, other: "TraceBatch") -> "TraceBatch":
        """At the times that `other` has in each run."""
        found, errors, owner = [], [], np.full(self.runs, -1)
        for number, bundle in enumerate(other.bundles):
            owner[bundle.rows] = number
        for bundle, error in self._each():
            for number in set(owner[bundle.rows].tolist()) - {-1}:
                shared, grid = owner[bundle.rows] == number, other.bundles[number].grid
                part = Bundle(bundle.rows[shared], bundle.grid, bundle.values[shared])
                moved = part.on(grid, error[shared])
                found.append(Bundle(part.rows, grid, moved.values))
                errors.append(moved.error)
        return TraceBatch(self.runs, found, errors, self.rounding)

    def final(self) -> Measured:
        result = blank(self.runs)
        for bundle, error in self._each():
            result.values[bundle.rows], result.error[bundle.rows] = bundle.values[:, -1], error[:, -1]
        return result

    def durations(self) -> Floats:
        result = np.full(self.runs, np.nan)
        for bundle in self.bundles:
            result[bundle.rows] = np.ptp(bundle.grid.times)
        return result

    def apply(self, reader: Reader, faults: list[str]) -> Measured:
        """A run in which `reader` raises is a gap, and the first cause is added to `faults`."""

        def attempt(trace: Floats, grid: Grid) -> float:
            try:
                return (
                    value
                    if np.isfinite(value := reader(trace.reshape(grid.shape or -1), grid.times))
                    else np.nan
                )
            except Exception as error:
                faults[:] = faults or [f"{type(error).__name__}: {error!s:.300}"]
                return np.nan

        result = blank(self.runs)
        # Whole numbers are left alone, since a function may well test them for equality.
        coarse = self.rounding.lattice < 1 and self.rounding != Rounding(origin=self.rounding.origin)
        for bundle, errors in self._each():
            grid = bundle.grid
            # Nothing bounds a function's error, so it is measured: every sample moves by its own.
            nudges = [1, *np.random.default_rng(0).choice([-1, 1], (2, len(grid.times)))] if coarse else []
            for row, trace, error in zip(bundle.rows, bundle.values, errors, strict=True):
                result.values[row] = value = attempt(trace, grid)
                moved = [attempt(trace + nudge * error * (trace != 0), grid) - value for nudge in nudges]
                result.error[row] = np.nansum(np.abs(moved)) if moved else 0
        return result
