"""The ranked outputs of every run."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hint_adaptive.errors import SimulatorError, SpecError
from hint_adaptive.readouts import automatic, named
from hint_adaptive.readouts.missing import check_missing, without_missing
from hint_adaptive.readouts.names import COMPANIONS, SHAPE, names_clock
from hint_adaptive.readouts.output import Output, check_readouts
from hint_adaptive.readouts.priors import Measured, departure, explain_prior
from hint_adaptive.readouts.rounding import Rounding
from hint_adaptive.readouts.timebase import Grid, bundles, is_clock
from hint_adaptive.readouts.trace import AUTOMATIC, Trace, column, fill, first
from hint_adaptive.readouts.trace_store import TraceStore
from hint_adaptive.study.growable import GrowableArray
from hint_adaptive.study.records import Bools, Floats, Ints, Note, Results
from hint_adaptive.study.spec import MAX_OUTPUTS, REFERENCE, Study

_PATIENCE = 16
"""Successful runs after which a name that none of them returned is taken for a mistake."""
_ALL_MISSING = 200
"""Rows after which a study that has had only missing values ends."""


@dataclass(frozen=True)
class Recordings:
    """The simulator's traces as it returned them, before any prior."""

    stored: TraceStore
    grids: dict[str, Grid]
    """Each trace's common time base."""
    made_by: Ints | None = None
    """By run, the one that was made in its place."""

    def __call__(self, name: str, run: int) -> Floats | None:
        """A run's trace on the common time base."""
        run = run if self.made_by is None else int(self.made_by[run])
        for bundle in bundles(self.stored, name, np.array([run])) if name in self.grids else ():
            return np.asarray(bundle.on(self.grids[name], np.zeros_like(bundle.values)).values[0])
        return None


class OutputTable:
    """Taking results only files them. Readouts are computed when they are asked for, from any thread."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._order: dict[str, tuple[int, int]] = {}
        self._scalars: dict[str, GrowableArray] = {}
        self._stored = TraceStore()
        self._traces: dict[str, Trace] = {}
        self._journalled: dict[tuple[str, str, int], GrowableArray] = defaultdict(column)
        """What users' functions gave, so that a store shows it without running them."""
        self._shapes: dict[str, set[tuple[int, ...]]] = defaultdict(set)
        self._successes = 0
        self._checked = self._has_value = False
        self._runs = 0
        self._lock = threading.RLock()

    def take(self, record: Results | Note) -> None:
        with self._lock:
            if isinstance(record, Results):
                self._successes += len(record.runs) - len(record.failures)
                self._runs = max(self._runs, int(record.runs.max(initial=-1)) + 1)
                for position, (name, values) in enumerate(record.outputs.items()):
                    if name.endswith(COMPANIONS):
                        self._describe(name, record.runs, values)
                        continue
                    place = int(record.runs.min()), position
                    self._order[name] = min(self._order.get(name, place), place)
                    kept = without_missing(self._study, name, values)
                    self._file(name, record.runs, kept)
                    if not (
                        self._has_value or name.startswith(REFERENCE) or (kept.ndim > 1 and names_clock(name))
                    ):
                        self._has_value = bool(np.isfinite(kept).any())
            elif "automatic" in record.facts:
                self._traces[record.facts["trace"]].adopt(record)
            else:
                measured = Measured(record.arrays["values"], record.arrays["error"])
                fill(
                    self._journalled[tuple(record.facts["function"])],
                    record.arrays["runs"].astype(int),
                    measured,
                )

    def _describe(self, name: str, runs: Ints, values: Floats) -> None:
        self._stored.add(name, runs, values)
        if name.endswith(SHAPE):
            shapes = {tuple(map(int, row[row > 0])) for row in np.unique(np.nan_to_num(values), axis=0)}
            self._shapes[name.removesuffix(SHAPE).removeprefix(REFERENCE)] |= shapes - {()}

    def _file(self, name: str, runs: Ints, values: Floats) -> None:
        if values.ndim == 1 and name not in self._stored:
            scalars = self._scalars.setdefault(name, GrowableArray(np.empty(0)))
            scalars.pad(self._runs, np.nan)
            scalars.array[runs] = values
        else:
            self._store_trace(name, runs, values.reshape(len(runs), -1))
        own = name.removeprefix(REFERENCE)
        # Beside traces, a number is a trace of one sample.
        for other in (own, REFERENCE + own) if own in self._stored else (name,) * (name in self._stored):
            if earlier := self._scalars.pop(other, None):
                given = np.flatnonzero(np.isfinite(earlier.array))
                self._store_trace(other, given, earlier.array[given, None])

    def _store_trace(self, name: str, runs: Ints, traces: Floats) -> None:
        self._stored.add(name, runs, traces)
        if name not in self._traces and not name.startswith(REFERENCE):
            self._traces[name] = Trace(self._study, self._stored, name)

    def _ranked(self) -> list[str]:
        """The simulator's outputs in its order, without the clock of its traces."""
        names = [
            name
            for name in sorted(self._order, key=self._order.__getitem__)
            if not name.startswith(REFERENCE)
        ]
        for clock in list(filter(names_clock, names)):
            if clock in self._traces and len(self._traces) > 1:
                timed = np.flatnonzero(self._stored.sizes(clock, np.arange(self._runs)))[:1]
                if any(map(is_clock, self._stored.read(clock, timed))):
                    names.remove(clock)
        return names

    def _check_steady(self) -> None:
        """Refuses outputs that cannot be compared from one run to the next."""
        if (
            self._study.missing
            and not self._has_value
            and self._successes >= _ALL_MISSING * self._study.copies
        ):
            raise SimulatorError(f"all {self._successes} runs returned only values that are declared missing")
        names = [name for name in self._order if not name.startswith(REFERENCE)]
        if len(names) > MAX_OUTPUTS:
            raise SimulatorError(
                f"the model has returned {len(names)} different output names, such as {names[-2]!r} and "
                f"{names[-1]!r}; the most is {MAX_OUTPUTS}. Return the same names from every run"
            )
        for name, shapes in self._shapes.items():
            if len(shapes) > 1:
                raise SimulatorError(
                    f"the field {name!r} has had the shapes {min(shapes)} and {max(shapes)}; return it on "
                    "one grid in every run, or return its rows as traces beside their times"
                )

    def _check(self) -> None:
        """Refuses a readout or a reference model that has had nothing to work on."""
        outputs = self.outputs(self._runs)
        check_readouts(self._study.readouts, outputs)
        check_missing(self._study, outputs)
        names = self._ranked()
        expected = [name.removeprefix(REFERENCE) for name in self._order if name.startswith(REFERENCE)]
        if expected and not set(expected) & set(names):
            raise SpecError(
                f"the reference model returns {', '.join(expected)}, and the simulator {', '.join(names)}; "
                "give the outputs to compare the same name"
            )
        for name in names:
            if (
                REFERENCE + name in self._stored
                and name in self._scalars
                and np.isfinite(self._scalars[name].array).any()
            ):
                raise SpecError(f"{name!r} is a number in the simulator, and a trace in the reference model")

    def freeze(self, uniform_runs: Ints, cores: Ints, final: bool) -> list[Note]:
        """What is ready to be fitted on these finished uniform runs; `final` when no more will come."""
        with self._lock:
            self._check_steady()
            traces = [self._traces[name] for name in self._ranked() if name in self._traces]
            notes = [note for trace in traces for note in self._function_values(trace)]
            if not self._checked and (final or self._successes >= _PATIENCE):
                self._check()
                self._checked = True
        for trace in traces:
            if trace.frozen and (
                trace.frozen.facts["automatic"] or trace.frozen.facts["cores"] >= automatic.MOST_CORES
            ):
                continue
            present = self._stored.sizes(trace.name, uniform_runs) > 0
            # A core's rows are near-duplicates, so one stands for all.
            runs = uniform_runs[present][np.unique(cores[present], return_index=True)[1]][
                : automatic.MOST_CORES
            ]
            # A trace that had not varied yet gets one more try.
            if len(runs) >= (
                automatic.MOST_CORES if trace.frozen else 2 if final else automatic.FEWEST_CORES
            ):
                notes.append(trace.fit(runs, brief=len(traces) > automatic.FEW_TRACES))
        return notes

    def _function_values(self, trace: Trace) -> Iterator[Note]:
        for label, readout in trace.readouts.items():
            if readout.function and readout.function.call:
                trace.update(np.arange(self._runs))
                for source in range(len(trace.sources)):
                    key = trace.name, label, source
                    new, old = (
                        first(t, self._runs) for t in (trace.columns[label, source], self._journalled[key])
                    )
                    runs = np.flatnonzero(~np.isclose(new, old, 0, 0, equal_nan=True).all(axis=0))
                    if len(runs):
                        arrays = {
                            "runs": runs.astype(float),
                            "values": new.values[runs],
                            "error": new.error[runs],
                        }
                        yield Note({"function": key}, arrays)

    def outputs(self, runs: int, known: Bools | None = None) -> dict[str, Output]:
        """A copy of the outputs of the first `runs` runs, the one to rank by default first.

        Runs that are not `known` have no say in the names or the others' values, however soon they came back.
        """
        known = np.ones(runs, bool) if known is None else known
        outputs: list[tuple[str, Output]] = []
        with self._lock:
            last = np.flatnonzero(known).max(initial=-1)
            names = [name for name in self._ranked() if self._order[name][0] <= last]
            for name in names:
                if name in self._traces:
                    outputs += self._read(self._traces[name], known)
                else:
                    outputs.append((name, self._scalar(name, known)))
        table: dict[str, Output] = {}
        for name, output in sorted(outputs, key=lambda entry: entry[1].automatic):
            while name in table or (output.trace and name in names):
                name += "_"
            table[name] = output
        return table

    def _scalar(self, name: str, known: Bools) -> Output:
        columns = [self._scalars[each] for each in (name, REFERENCE + name) if each in self._scalars]
        for each in columns:
            each.pad(len(known), np.nan)
        values = [each.array[: len(known)].copy() for each in columns]
        if len(values) == 1 and self._study.prior == "add":
            return Output(values[0])
        return self._against_prior(name, [Measured(each, np.zeros(len(each))) for each in values], known)

    def _against_prior(
        self, name: str, sources: list[Measured], known: Bools, about: str = "", trace: str | None = None
    ) -> Output:
        multiply, referenced = self._study.prior == "multiply", len(sources) > 1
        if multiply or referenced:  # the analysis can see the rounding of a number only as it was written
            for values, error in sources:
                rounding = Rounding.of(values[known], self._study.discrete)
                error += rounding.gaps(values[:, None], multiply)[:, 0] / 2
        ranked = departure(sources[0], sources[1] if referenced else None, multiply)
        about = f"{about} {explain_prior(name, multiply, referenced)}".strip()
        return Output(*ranked, about, trace, raw=sources[0].values if multiply or referenced else None)

    def _read(self, trace: Trace, known: Bools) -> Iterator[tuple[str, Output]]:
        trace.update(np.flatnonzero(known))
        runs, sources = len(known), range(len(trace.sources))
        field, stretching = bool(trace.sources[0].grid.shape), trace.stretching(known)
        prior = explain_prior(trace.name, trace.multiply, len(sources) > 1)
        end, left_out = float(trace.sources[0].grid.times[-1]), int((~trace.usable).sum())
        skipped = f" It skips {left_out} of {len(trace.usable)} samples, which are often gaps." * bool(
            left_out
        )

        def linear(label: str, about: str, window: tuple[float, float] | None, automatic: bool) -> Output:
            measured = first(trace.columns[label, AUTOMATIC if automatic else 0], runs)
            return Output(
                *measured,
                f"{about} {prior}".strip(),
                trace.name,
                automatic,
                None if field else window,
                field=field,
            )

        for label, readout in trace.readouts.items():
            if field and readout.kind not in named.OF_FIELDS:
                continue
            name = f"{trace.name}.{label}"
            function = readout.function and readout.function.target
            about = named.ABOUT[readout.kind].format(
                trace=trace.name,
                threshold=readout.threshold,
                function=function,
                extent="field" if field else "run",
            )
            if readout.kind in named.LINEAR:
                if readout.kind == "final":
                    yield name, linear(label, about, (end, end), False)
                else:
                    yield name, linear(label, about + skipped + stretching, None, False)
                continue
            if trace.readers[label]:
                tables = [trace.columns[label, source] for source in sources]
                about += "".join(
                    f" It is a gap where it raised, first with {fault}." for fault in trace.faults[label]
                )
            else:
                tables = [self._journalled[trace.name, label, source] for source in sources]
            measured = [first(table, runs) for table in tables]
            faults = trace.faults[label] if np.isnan(measured[0].values).all() else []
            output = self._against_prior(name, measured, known, about, trace.name)
            yield name, replace(output, fault=next(iter(faults), None), field=field)
        for label, (about, start, stop) in trace.frozen.facts["automatic"].items() if trace.frozen else ():
            yield f"{trace.name}.{label}", linear(label, about + stretching, (start, stop), True)

    @property
    def trace(self) -> Recordings:
        with self._lock:
            return Recordings(
                self._stored, {n: t.sources[0].grid for n, t in self._traces.items() if t.sources}
            )
