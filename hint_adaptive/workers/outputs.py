"""Gathers what runs gave into arrays of outputs, gaps and failures."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hint_adaptive.readouts.names import COMPANIONS
from hint_adaptive.study.records import Failure, FailureKind, Floats, Ints, Results
from hint_adaptive.study.spec import REFERENCE
from hint_adaptive.workers.returns import Outputs


class Fault(NamedTuple):
    kind: FailureKind
    message: str


_EMPTY = Fault("no_value", "the model gave no finite value")
Outcome = float | Outputs | Fault
"""What one run gave; a float is the output "y"."""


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
        if not name.startswith(REFERENCE) and not name.endswith(COMPANIONS):
            usable |= finite if column.ndim == 1 else finite.any(axis=1)
    failures = [
        Failure(int(runs[row]), *(faults or {}).get(row, _EMPTY)) for row in np.flatnonzero(~usable).tolist()
    ]
    return Results(runs, columns if usable.any() else {}, seconds, failures)
