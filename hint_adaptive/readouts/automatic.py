"""Where in a trace or a field to look: its informative samples, and the parts that vary together."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from hint_adaptive.readouts.timebase import Grid
from hint_adaptive.study.records import Floats, Ints, Note
from hint_adaptive.system.threads import one_blas_thread

FEWEST_CORES = 12
MOST_CORES = 64
FEW_TRACES = 4
"""With more traces than this, each gets two time points and no parts: every output costs analysis."""
_RANK = 3
_COLUMNS = 1024
_FLAT = 0.98
"""A part whose cosine with a constant is higher only repeats the mean."""


def fitted_columns(grid: Grid) -> Ints:
    """Samples that are evenly spread along every axis."""
    shape = grid.shape or (len(grid.times),)
    return np.asarray(np.ravel_multi_index(np.ix_(*_fitted_axes(shape)), shape)).ravel()


def _fitted_axes(shape: tuple[int, ...]) -> list[Ints]:
    counts, room = {}, float(_COLUMNS)
    for done, axis in enumerate(np.argsort(shape).tolist()):
        counts[axis] = min(shape[axis], round(room ** (1 / (len(shape) - done))))
        room /= counts[axis]
    return [np.linspace(0, size - 1, counts[axis]).round().astype(int) for axis, size in enumerate(shape)]


def _spread(grid: Grid, fitted: Floats) -> Floats:
    """From the fitted columns to every sample, linearly along each axis."""
    shape = grid.shape or (len(grid.times),)
    axes = _fitted_axes(shape)
    values = fitted.reshape([len(known) for known in axes])
    for axis, known in enumerate(axes):
        values = np.apply_along_axis(partial(np.interp, np.arange(shape[axis]), known), axis, values)
    return values.ravel()


def fit(name: str, grid: Grid, traces: Floats, seed: int, brief: bool) -> Note:
    """Weights that sum to 1 over `grid`, from the `fitted_columns` of one trace for each uniform core."""
    from hint_adaptive.uoi import UoICSS, UoINMF

    samples, cores = len(grid.times), len(traces)
    traces = traces[np.isfinite(traces).any(axis=1)]
    usable = np.isfinite(traces).sum(axis=0) >= 0.9 * len(traces)
    columns, traces = fitted_columns(grid)[usable], traces[:, usable]
    traces = traces[np.isfinite(traces).all(axis=1)]
    found: dict[str, tuple[str, float, float, Floats]] = {}
    if min(traces.shape) > 1:
        with one_blas_thread():
            points = UoICSS(max_rank=2 if brief else _RANK, random_state=seed).fit(traces).columns_
            parts: Iterable[Floats] = (
                []
                if brief
                else UoINMF(max_rank=_RANK, n_resamples=8, random_state=seed).fit(traces).components_
            )
        for column in columns[points]:
            if grid.shape or column < samples - 1:  # A trace's last sample is its final value.
                time, only = grid.times[column], np.arange(samples) == column
                found[f"at_{_label(grid, column)}"] = f"{name} at {_place(grid, column)}.", time, time, only
        shaped = [part for part in parts if part.sum() < _FLAT * np.sqrt(len(part))]
        for number, part in enumerate(shaped, 1):
            spread = np.zeros(len(usable))
            spread[usable] = part
            weights = _spread(grid, spread)
            weights /= weights.sum()
            start, stop = grid.times[np.searchsorted(np.cumsum(weights), [0.1, 0.9])]
            span = (
                _extent(weights.reshape(grid.shape))
                if grid.shape
                else f"from {_time(grid, start)} to {_time(grid, stop)}"
            )
            about = (
                f"A weighted mean of {name}, heaviest at {_place(grid, int(weights.argmax()))}, "
                f"with 80% of its weight {span}."
            )
            found[f"part_{number}"] = about, start, stop, weights
    facts = {
        "trace": name,
        "cores": cores,
        "timed": grid.timed,
        "automatic": {label: entry[:3] for label, entry in found.items()},
    }
    rows = np.array([entry[3] for entry in found.values()], float).reshape(-1, samples)
    return Note(facts, {"times": grid.times, "weights": rows})


def _time(grid: Grid, time: float, digits: int = 6) -> str:
    """With more digits for a clock that starts far from zero."""
    digits += max(0, int(np.log10(max(abs(grid.times[0]) / np.ptp(grid.times), 1))))
    return f"{time:.{digits}g}"


def _label(grid: Grid, sample: int) -> str:
    if grid.shape:
        return "_".join(map(str, np.unravel_index(sample, grid.shape)))
    return _time(grid, grid.times[sample], 4) if grid.timed else str(sample)


def _place(grid: Grid, sample: int) -> str:
    if grid.shape:
        return f"cell [{_label(grid, sample).replace('_', ', ')}] of {' × '.join(map(str, grid.shape))}"
    time, (start, end) = grid.times[sample], grid.times[[0, -1]]
    unit = "time" if grid.timed else "sample"
    return f"{unit} {_time(grid, time)} ({(time - start) / (end - start):.0%} through the run)"


def _extent(weights: Floats) -> str:
    along = (
        np.moveaxis(weights, axis, 0).reshape(size, -1).sum(axis=1) for axis, size in enumerate(weights.shape)
    )
    spans = ("{} to {}".format(*np.searchsorted(np.cumsum(each), [0.1, 0.9])) for each in along)
    return f"along each axis in [{', '.join(spans)}]"
