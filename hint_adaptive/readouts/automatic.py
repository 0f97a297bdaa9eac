"""Where in a trace to look: its informative time points, and the parts that vary together."""

from collections.abc import Iterable

import numpy as np

from hint_adaptive.readouts.timebase import Grid
from hint_adaptive.records import Floats, Ints, Note
from hint_adaptive.threads import one_blas_thread

FEWEST_CORES = 12
MOST_CORES = 64
FEW_TRACES = 4
"""With more traces than this, each gets two time points and no parts: every output costs analysis."""
_RANK = 3
_COLUMNS = 1024
_FLAT = 0.98
"""A part whose cosine with a constant is higher only repeats the mean."""


def fitted_columns(samples: int) -> Ints:
    return np.linspace(0, samples - 1, min(samples, _COLUMNS)).round().astype(int)


def fit(name: str, grid: Grid, traces: Floats, seed: int, brief: bool) -> Note:
    """Weights that sum to 1 over `grid`, from the `fitted_columns` of one trace for each uniform core."""
    from hint_adaptive.uoi import UoICSS, UoINMF

    samples, cores = len(grid.times), len(traces)
    traces = traces[np.isfinite(traces).any(axis=1)]
    usable = np.isfinite(traces).sum(axis=0) >= 0.9 * len(traces)
    columns, traces = fitted_columns(samples)[usable], traces[:, usable]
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
            if column < samples - 1:
                time = grid.times[column]
                label = f"at_{time:.4g}" if grid.timed else f"at_{column}"
                found[label] = f"{name} at {_when(grid, column)}.", time, time, np.arange(samples) == column
        shaped = [part for part in parts if part.sum() < _FLAT * np.sqrt(len(part))]
        for number, part in enumerate(shaped, 1):
            spread = np.zeros(len(usable))
            spread[usable] = part
            weights = np.interp(np.arange(samples), fitted_columns(samples), spread)
            weights /= weights.sum()
            start, stop = grid.times[np.searchsorted(np.cumsum(weights), [0.1, 0.9])]
            about = (
                f"A weighted mean of {name}, heaviest at {_when(grid, int(weights.argmax()))}, "
                f"with 80% of its weight from {start:g} to {stop:g}."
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


def _when(grid: Grid, sample: int) -> str:
    time, (start, end) = grid.times[sample], grid.times[[0, -1]]
    unit = "time" if grid.timed else "sample"
    return f"{unit} {time:g} ({(time - start) / (end - start):.0%} through the run)"
