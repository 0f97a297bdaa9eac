"""The readouts that are not linear in the trace, and so are ranked only on request."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from hint_adaptive.study.records import Floats
from hint_adaptive.study.spec import Readout

Reader = Callable[[Floats, Floats], float]
"""From a trace and its times to a number; NaN for none."""

ABOUT = {
    "final": "The final value of {trace}.",
    "mean": "The mean of {trace} over the whole {extent}.",
    "integral": "The integral of {trace} over the whole run.",
    "max": "The highest value of {trace}.",
    "min": "The lowest value of {trace}.",
    "peak_time": "When {trace} is first at its highest.",
    "spike_count": "How often {trace} rises through {threshold:g}.",
    "isi_cv": "The coefficient of variation of the intervals between rises of {trace} through {threshold:g}; "
    "a gap below three rises.",
    None: "The function {function} of {trace}.",
}
LINEAR = ("final", "mean", "integral")
OF_FIELDS = ("mean", "max", "min", None)
"""The others need time."""


def spike_times(trace: Floats, times: Floats, threshold: float) -> Floats:
    before = np.flatnonzero((trace[:-1] < threshold) & (trace[1:] >= threshold))
    share = (threshold - trace[before]) / (trace[before + 1] - trace[before])
    return np.asarray(times[before] + share * (times[before + 1] - times[before]))


def _variation(spikes: Floats) -> float:
    intervals = np.diff(spikes)
    return float(intervals.std(ddof=1) / intervals.mean()) if len(intervals) > 1 else np.nan


def reader(readout: Readout) -> Reader | None:
    """None for a function that is only named, as in a store: those are never loaded here."""
    if readout.function:
        return readout.function.call and _users(readout.function.call)
    readers: dict[str | None, Reader] = {
        "max": lambda trace, _: float(np.nanmax(trace)),
        "min": lambda trace, _: float(np.nanmin(trace)),
        "peak_time": lambda trace, times: times[np.nanargmax(trace)],
        "spike_count": lambda trace, times: len(spike_times(trace, times, readout.threshold)),
        "isi_cv": lambda trace, times: _variation(spike_times(trace, times, readout.threshold)),
    }
    return readers[readout.kind]


def _users(function: Callable[..., Any]) -> Reader:
    wants_time = False
    with suppress(TypeError, ValueError):  # compiled functions have no signature
        wants_time = "time" in inspect.signature(function).parameters

    def read(trace: Floats, times: Floats) -> float:
        value = function(trace.copy(), **({"time": times.copy()} if wants_time else {}))
        if value is not None and (np.size(value) != 1 or np.asarray(value).dtype.kind not in "biuf"):
            raise TypeError(f"it must return one number, not {value!r:.80}")
        return np.nan if value is None else float(np.asarray(value).item())

    return read
