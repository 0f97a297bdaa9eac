"""The ranked outputs of every run."""

from dataclasses import dataclass

import numpy as np

from hint_adaptive.growing import Growing
from hint_adaptive.records import Floats, Ints, Note, Results
from hint_adaptive.spec import Study


@dataclass(frozen=True)
class Output:
    """One ranked number for each run; NaN where there is none."""

    values: Floats
    error: Floats | None = None
    """For a derived number: how far the rounding of what it was derived from can have moved each value."""
    about: str | None = None
    trace: str | None = None
    """The trace that it was read from."""
    automatic: bool = False
    """Added by us, not asked for: it gets a smaller share of the refinement."""


class OutputTable:
    def __init__(self, study: Study) -> None:
        self._columns: dict[str, Growing] = {}

    def take(self, record: Results | Note) -> None:
        if isinstance(record, Results):
            ranked = {}
            for name, values in record.outputs.items():
                if values.ndim == 2:
                    present = np.isfinite(values)
                    last = values.shape[1] - 1 - present[:, ::-1].argmax(axis=1)
                    ranked[f"{name}.final"] = values[np.arange(len(values)), last]
                    with np.errstate(invalid="ignore"):
                        ranked[f"{name}.mean"] = np.nansum(values, axis=1) / present.sum(axis=1)
                elif np.isfinite(values).any():
                    ranked[name] = values
            for name, values in ranked.items():
                column = self._columns.setdefault(name, Growing(np.empty(0)))
                column.pad(int(record.runs.max()) + 1, np.nan)
                column.array[record.runs] = values

    def freeze(self, uniform_runs: Ints, cores: Ints, final: bool) -> list[Note]:
        """Whatever is now ready to be fitted on these finished uniform runs; `final` when no more will come."""
        return []

    def outputs(self, runs: int) -> dict[str, Output]:
        """A copy of the outputs of the first `runs` runs, the one to rank by default first."""
        for column in self._columns.values():
            column.pad(runs, np.nan)
        return {name: Output(column.array[:runs].copy()) for name, column in self._columns.items()}

    def trace(self, name: str, run: int) -> Floats | None:
        """A run's trace on the common time base."""
        return None
