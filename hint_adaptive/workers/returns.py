"""Reads whatever a model returns as floats by name."""

import dataclasses
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from hint_adaptive.errors import SimulatorError
from hint_adaptive.readouts.names import COMPANIONS, SHAPE, TIMES, names_clock
from hint_adaptive.readouts.timebase import is_clock
from hint_adaptive.study.records import Floats
from hint_adaptive.study.spec import MAX_OUTPUTS, REFERENCE
from hint_adaptive.study.validation import MAX_NAME_LENGTH

MAX_SAMPLES = 10_000_000
_ALLOWED = 'a number, or a dict of names to numbers or arrays, as in {"peak": 1.5, "V": trace}'

Outputs = dict[str, Any]
_Members = Iterable[tuple[Any, Any]]


class WrongReturnError(SimulatorError):
    """A model returned something that is not outputs."""


def named(value: Any, runs: int | None = None) -> Outputs:
    """Copies a return value. `runs` is the length of a vectorized call."""
    outputs: Outputs = {}
    members = _members(value, runs)
    _read(_unnamed(value, runs) if members is None else members, "", runs, outputs)
    if (
        len(outputs) > MAX_OUTPUTS
        and (count := sum(not n.endswith(COMPANIONS) for n in outputs)) > MAX_OUTPUTS
    ):
        raise WrongReturnError(f"the model returned {count} outputs; the most is {MAX_OUTPUTS}")
    return outputs


def _is(value: Any, package: str, kind: str) -> bool:
    """A package that the model has not imported made none of its values, and is slow to import."""
    return isinstance(value, getattr(sys.modules.get(package), kind, ()))


def _members(value: Any, runs: int | None) -> _Members | None:
    """The parts of something whose parts have names."""
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return zip(value._fields, value, strict=True)
    if isinstance(value, np.ndarray | np.void) and value.dtype.names:
        return [(name, value[name]) for name in value.dtype.names]
    if dataclasses.is_dataclass(value):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    if _is(value, "pandas", "DataFrame"):
        return [
            (str(name), column.iloc[0] if runs is None and len(value) == 1 else column)
            for name, column in value.items()
        ]
    if runs is None and _is(value, "pandas", "Series") and value.index.inferred_type == "string":
        return list(value.items())
    return None


def _unnamed(value: Any, runs: int | None) -> _Members:
    array = _floats(value, "the model returned", runs)
    if array.size == (runs or 1):
        # A model with named outputs may return a bare None or NaN when it fails, and that is no "y".
        return [("y", array.reshape(() if runs is None else runs))] if np.isfinite(array).any() else []
    # A plain list could as well be several outputs as one trace.
    if _index(value) is None and array.ndim < (2 if runs is None else 3):
        raise WrongReturnError(
            f"the model returned a {type(value).__name__} of shape {array.shape}; return {_ALLOWED}"
        )
    name = getattr(value, "name", None)
    return [(name if name and isinstance(name, str) else "y", value)]


def _read(members: _Members, prefix: str, runs: int | None, outputs: Outputs) -> None:
    """Adds to `outputs`. The parts of a part are named `part.name`."""
    traces, clocks = {}, {}
    for key, entry in members:
        name = _name(prefix, key, outputs)
        if runs is None and isinstance(entry, float):
            outputs[name] = entry
        elif (parts := _members(entry, runs)) is not None:
            _read(parts, f"{name}.", runs, outputs)
        else:
            timing = names_clock(key)
            array = _floats(_seconds(entry) if timing else entry, f"the output {name!r} is", runs)
            outputs |= _flat(name, array, runs)
            if runs is None and array.ndim == 1:
                if timing and is_clock(array):
                    clocks[name] = array
                else:
                    traces[name] = entry
    for name, entry in traces.items():
        shared = next((clock for clock in clocks.values() if len(clock) == len(outputs[name])), None)
        if (own := _own_times(entry, shared)) is not None:
            outputs[name + TIMES] = own
        elif prefix and shared is not None:
            outputs[name + TIMES] = shared
    for name in clocks if prefix and traces else ():
        del outputs[name]


def _name(prefix: str, key: Any, taken: Outputs) -> str:
    name = prefix + key if isinstance(key, str) and key else ""
    if not 0 < len(name) <= MAX_NAME_LENGTH or name.startswith(REFERENCE) or name.endswith(COMPANIONS):
        raise WrongReturnError(
            f"the model named an output {name or key!r:.80}; a name is text of 1 to {MAX_NAME_LENGTH} "
            f"characters that does not start with {REFERENCE!r} or end with {TIMES!r} or {SHAPE!r}"
        )
    if name in taken:
        raise WrongReturnError(f"the model returned two outputs named {name!r}")
    return name


def _flat(name: str, array: Floats, runs: int | None) -> Outputs:
    each = () if runs is None else (runs,)
    if array.ndim - len(each) < 2:
        return {name: array}
    shape = np.array([size for size in array.shape[len(each) :] if size != 1], float)
    flat = {name: array.reshape(*each, array.size // (runs or 1))}
    return flat | {name + SHAPE: np.tile(shape, (*each, 1))} if len(shape) > 1 and array.size else flat


def _index(value: Any) -> Any:
    if _is(value, "xarray", "DataArray") and value.ndim == 1:
        value = value.to_series()
    return value.index if _is(value, "pandas", "Series") else None


def _own_times(trace: Any, shared: Floats | None) -> Floats | None:
    """A trace's index, unless that only numbers its rows or repeats the clock beside it."""
    if (index := _index(trace)) is None:
        return None
    times = np.asarray(_seconds(index))
    if times.dtype.kind not in "iuf" or not is_clock(times):
        return None
    numbering = times.dtype.kind != "f" and not names_clock(str(index.name))
    if numbering and (shared is not None or np.array_equal(times, np.arange(len(times)))):
        return None
    return None if shared is not None and np.array_equal(times, shared) else times.astype(float)


def _seconds(times: Any) -> Any:
    """Durations in seconds, and dates in seconds since 1970. Anything else stays as it is."""
    if _is(getattr(times, "dtype", None), "pandas", "PeriodDtype"):
        times = times.array.to_timestamp()
    kind = getattr(getattr(times, "dtype", None), "kind", None)
    if kind == "M":
        return np.asarray(times, "M8[us]").astype(np.int64) / 1e6
    return np.asarray(times) / np.timedelta64(1, "s") if kind == "m" else times


def _floats(value: Any, subject: str, runs: int | None) -> Floats:
    if value is None or _is(value, "pandas.api.typing", "NAType"):
        return np.full(() if runs is None else runs, np.nan)
    try:
        array = np.ma.filled(value.astype(float), np.nan) if np.ma.isMaskedArray(value) else np.asarray(value)
        if array.dtype.kind not in "biufO":
            raise TypeError
        if array.dtype.kind == "O" and (pandas := sys.modules.get("pandas")):
            array = np.where(pandas.isna(array), np.nan, array)
        array = array.astype(float)
    except (TypeError, ValueError, OverflowError):
        raise WrongReturnError(
            f"{subject} {value!r:.80} ({type(value).__name__}); return {_ALLOWED}"
        ) from None
    if runs is not None and array.shape[:1] != (runs,):
        raise WrongReturnError(
            f"{subject} an array of shape {array.shape} for {runs} runs; a vectorized model returns "
            "an (n,) array, or a dict of names to (n,) or (n, samples) arrays"
        )
    if array.size > MAX_SAMPLES * (runs or 1):
        raise WrongReturnError(f"{subject} longer than the limit of {MAX_SAMPLES:,} samples")
    return np.asarray(array)
