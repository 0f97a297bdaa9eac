"""Turns whatever a model returns into arrays of outputs, gaps and failures."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hint_adaptive.errors import SimulatorError
from hint_adaptive.records import Failure, FailureKind, Floats, Ints, Results
from hint_adaptive.spec import MAX_NAME_LENGTH, MAX_OUTPUTS, REFERENCE

MAX_SAMPLES = 10_000_000
_ALLOWED = 'a number, or a dict of names to numbers or 1-D arrays, as in {"peak": 1.5, "V": trace}'


class Fault(NamedTuple):
    kind: FailureKind
    message: str


_EMPTY = Fault("no_value", "the model gave no finite value")
Outputs = dict[str, Any]
Outcome = float | Outputs | Fault
"""What one run gave; a float is the output "y"."""


class WrongReturnError(SimulatorError):
    """A model returned something that is not outputs."""


def named(value: Any, runs: int | None = None) -> Outputs:
    """Copies a return value into floats by name. `runs` is the length of a vectorized call."""
    if not isinstance(value, Mapping):
        array = _floats(value, "the model returned", runs)
        if array.size != (runs or 1):
            raise WrongReturnError(
                f"the model returned a {type(value).__name__} of shape {array.shape}; return {_ALLOWED}"
            )
        # A model with named outputs may return a bare None or NaN when it fails, and that is no "y".
        return {"y": array.reshape(() if runs is None else runs)} if np.isfinite(array).any() else {}
    if len(value) > MAX_OUTPUTS:
        raise WrongReturnError(f"the model returned {len(value)} outputs; the most is {MAX_OUTPUTS}")
    outputs = {}
    for name, entry in value.items():
        if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME_LENGTH or name.startswith(REFERENCE):
            raise WrongReturnError(
                f"the model named an output {name!r:.80}; a name is text of 1 to {MAX_NAME_LENGTH} "
                f"characters that does not start with {REFERENCE!r}"
            )
        plain = runs is None and isinstance(entry, float)
        outputs[str(name)] = entry if plain else _floats(entry, f"the output {name!r} is", runs)
    return outputs


def _floats(value: Any, subject: str, runs: int | None) -> Floats:
    if value is None:
        return np.full(() if runs is None else runs, np.nan)
    try:
        array = np.ma.filled(value.astype(float), np.nan) if np.ma.isMaskedArray(value) else np.asarray(value)
        if array.dtype.kind not in "biufO":
            raise TypeError
        array = array.astype(float)
    except (TypeError, ValueError, OverflowError):
        raise WrongReturnError(
            f"{subject} {value!r:.80} ({type(value).__name__}); return {_ALLOWED}"
        ) from None
    if runs is None and array.ndim > 1:
        raise WrongReturnError(f"{subject} an array of shape {array.shape}; return {_ALLOWED}")
    if runs is not None and (array.shape[:1] != (runs,) or array.ndim > 2):
        raise WrongReturnError(
            f"{subject} an array of shape {array.shape} for {runs} runs; a vectorized model returns "
            "an (n,) array, or a dict of names to (n,) or (n, samples) arrays"
        )
    if array.size > MAX_SAMPLES * (runs or 1):
        raise WrongReturnError(f"{subject} longer than the limit of {MAX_SAMPLES:,} samples")
    return np.asarray(array)


def gather(runs: Ints, outcomes: Sequence[Outcome], seconds: float) -> Results:
    """The results of runs that were made one at a time."""
    if all(isinstance(outcome, float) for outcome in outcomes):
        return finish(runs, {"y": np.array(outcomes)}, seconds)
    faults: dict[int, Fault] = {}
    entries: dict[str, dict[int, Any]] = {}
    for row, outcome in enumerate(outcomes):
        if isinstance(outcome, Fault):
            faults[row] = outcome
        else:
            for name, entry in outcome.items() if isinstance(outcome, dict) else [("y", outcome)]:
                entries.setdefault(name, {})[row] = entry
    columns = {name: _column(rows, len(runs)) for name, rows in entries.items()}
    return finish(runs, columns, seconds, faults)


def _column(entries: dict[int, Any], runs: int) -> Floats:
    lengths = [len(entry) for entry in entries.values() if getattr(entry, "ndim", 0)]
    if not lengths:
        column: Floats = np.full(runs, np.nan)
        column[list(entries)] = list(entries.values())
        return column
    column = np.full((runs, max(1, *lengths)), np.nan)
    for row, entry in entries.items():
        column[row, : np.size(entry)] = _marked(entry)
    return column


def _marked(traces: Any) -> Floats:
    """NaN pads a shorter trace, so a gap within one that has any value is written as infinity."""
    finite = np.isfinite(np.atleast_1d(traces))
    return np.where(finite, traces, np.where(finite.any(axis=-1, keepdims=True), np.inf, np.nan))


def finish(
    runs: Ints, columns: dict[str, Floats], seconds: float, faults: Mapping[int, Fault] | None = None
) -> Results:
    """Fails each run with no output of the simulator's own. `faults` is None for a vectorized call."""
    usable = np.zeros(len(runs), bool)
    for name, column in columns.items():
        finite = np.isfinite(column)
        if column.ndim == 1:
            column[~finite] = np.nan
        elif faults is None:
            column[:] = _marked(column)
        if not name.startswith(REFERENCE):
            usable |= finite if column.ndim == 1 else finite.any(axis=1)
    failures = [
        Failure(int(runs[row]), *(faults or {}).get(row, _EMPTY)) for row in np.flatnonzero(~usable).tolist()
    ]
    return Results(runs, columns if usable.any() else {}, seconds, failures)
