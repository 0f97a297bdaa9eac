"""A study's records, gathered into arrays."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hint_adaptive.readouts import Output, OutputTable, Recordings
from hint_adaptive.study.growable import GrowableArray
from hint_adaptive.study.origin import Origin
from hint_adaptive.study.records import (
    INVALID,
    OWN,
    RETRIED,
    SEED_RANGE,
    Asked,
    Bools,
    Cores,
    Failure,
    Floats,
    Imported,
    Ints,
    Job,
    Note,
    Quads,
    Record,
    Results,
    Retry,
    Role,
    Round,
    Rows,
)
from hint_adaptive.study.space import Space
from hint_adaptive.study.spec import Study

UNIFORM_ROLES = (Role.SCOUT, Role.PROBE, Role.SURVEY, Role.FILL)
"""Rows that are spread over the box without regard to any finding."""


def empty_round(parameters: int) -> Round:
    """The types and shapes of every array of a round."""
    corners, index, role, weight = np.empty((0, parameters)), *(np.empty(0, t) for t in ("i4", "u1", "f4"))
    return Round(
        Cores(corners, corners, np.empty(0)),
        Rows(index, np.empty((0, (parameters + 7) // 8), "u1"), index, role, weight, index),
        Quads(np.empty((0, 4), "i4"), index, role, weight, index),
    )


@dataclass(frozen=True)
class Design:
    """The rows planned so far."""

    study: Study
    space: Space
    cores: Cores
    rows: Rows
    quads: Quads

    def masks(self, rows: Ints) -> Bools:
        return np.unpackbits(self.rows.mask[rows].view(np.uint8), axis=-1, count=self.space.size).view(
            np.bool_
        )

    def points(self, rows: Ints) -> Floats:
        """Unit coordinates."""
        core = self.rows.core[rows]
        return np.where(self.masks(rows), self.cores.far[core], self.cores.base[core])

    def sides(self, quads: Ints) -> tuple[Bools, Bools, Bools]:
        """The mask of each quad's first row, and the two sets of parameters that it switches from there."""
        start, first, second = (self.masks(self.quads.rows[quads, corner]) for corner in range(3))
        return start, first ^ start, second ^ start

    def in_words(self, run: int) -> str:
        point = self.space.point(self.points(np.array([run // self.study.copies]))[0])
        return ", ".join(f"{name}={value!r}" for name, value in point.items())

    @cached_property
    def made_by(self) -> Ints:
        """By run, itself or, at a deterministic point, the earlier run that stands for it."""
        source, copies = self.rows.source, self.study.copies
        rows = np.where(source >= 0, source, np.arange(len(source)))
        return np.asarray((rows[:, None] * copies + np.arange(copies)).ravel())

    def job(self, runs: Ints) -> Job:
        rows, copy = np.divmod(runs.astype(np.int64), self.study.copies)
        seeds = 1 + (self.rows.seed[rows] - 1 + copy * 1_000_000_007) % (SEED_RANGE - 1)
        return Job(runs, self.space.columns(self.points(rows)), seeds)


@dataclass(frozen=True)
class Evidence(Design):
    """Everything known at one moment. It never changes."""

    finished: Bools
    """By run: it has its output, has failed for good, or is invalid."""
    outputs: dict[str, Output]
    failures: tuple[Failure, ...]
    evaluations: int
    seconds: float
    rounds: int
    trace: Recordings
    """A trace by name and run."""
    import_remarks: tuple[str, ...] = ()
    origins: tuple[Origin, ...] = ()
    """Each model, version and day that gave results, in order. Stores before format 3 have none."""

    @cached_property
    def imported(self) -> int:
        """The rows that were run elsewhere, and are used."""
        return int(((self.rows.role == Role.IMPORTED) & (self.rows.source == OWN)).sum())

    @cached_property
    def ran(self) -> Bools:
        """By run: it is finished, and was really made. These are the runs to list and to count."""
        return np.asarray(self.finished & (self.rows.source == OWN).repeat(self.study.copies))

    @cached_property
    def pending(self) -> Bools:
        """By row."""
        return np.asarray(~self.finished.reshape(-1, self.study.copies).all(axis=1))

    def by_row(self, by_run: Floats) -> Floats:
        """The mean over each row's runs that gave a value; NaN until they have all finished."""
        if self.study.copies > 1:
            copies = by_run.reshape(-1, self.study.copies)
            with np.errstate(invalid="ignore"):
                by_run = np.nansum(copies, axis=1) / np.isfinite(copies).sum(axis=1)
        return np.where(self.pending, np.nan, by_run)

    def without(self, rows: Ints) -> "Evidence":
        """As if these rows were invalid, and so are those that they stand for."""
        gone = np.isin(self.rows.source, rows)
        gone[rows] = True
        source = np.where(gone, INVALID, self.rows.source).astype(self.rows.source.dtype)
        lost = gone.repeat(self.study.copies)
        outputs = {
            name: _mapped(x, lambda values: np.where(lost, np.nan, values))
            for name, x in self.outputs.items()
        }
        return replace(self, rows=self.rows._replace(source=source), outputs=outputs)


def _mapped(output: Output, change: Callable[[Floats], Floats]) -> Output:
    error, raw = (None if values is None else change(values) for values in (output.error, output.raw))
    return replace(output, values=change(output.values), error=error, raw=raw)


class EvidenceBuilder:
    """Takes records in the journal's order and hands out evidence."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.space = Space.of(study)
        self._tables = [[GrowableArray(array) for array in table] for table in empty_round(self.space.size)]
        self._finished = GrowableArray(np.empty(0, bool))
        self._outputs = OutputTable(study)
        self._retried: set[int] = set()
        self.round_ends = [0]
        """The number of runs planned after each round."""
        self.failures: list[Failure] = []
        self.evaluations = 0
        self.explaining = 0
        """The evaluations made for explanations, which have budgets of their own."""
        self.seconds = 0.0
        self.asked: dict[int, float] = {}
        """When each run that is still to be told was last handed out."""
        self.import_remarks: tuple[str, ...] = ()
        self.origins: tuple[Origin, ...] = ()

    def take(self, record: Record) -> None:
        if isinstance(record, Imported):
            self._import(record)
            return
        if isinstance(record, Note) and "origin" in record.facts:
            self.origins += (Origin.model_validate(record.facts["origin"]),)
            return
        if isinstance(record, Asked):
            self.asked |= dict.fromkeys(record.runs.tolist(), record.time)
            return
        if isinstance(record, Round):
            for columns, table in zip(self._tables, record, strict=True):
                for column, array in zip(columns, table, strict=True):
                    column.extend(array)
            self.round_ends.append(self.round_ends[-1] + len(record.rows.core) * self.study.copies)
            self._finished.extend((record.rows.source != OWN).repeat(self.study.copies))
            return
        if isinstance(record, Retry):
            again = set(record.runs.tolist())
            self._charge(record.runs, -1)
            self.failures = [failure for failure in self.failures if failure.run not in again]
            self._retried -= again
            self.finished[record.runs] = False
            return
        self._outputs.take(record)
        if isinstance(record, Results):
            self._charge(record.runs, 1)
            self.seconds += record.seconds
            self.failures += record.failures
            self.finished[record.runs] = True
            for run in record.runs.tolist() if self.asked else ():
                self.asked.pop(run, None)
            for run, kind, _ in record.failures:
                if kind in RETRIED and run not in self._retried:
                    self._retried.add(run)
                    self.finished[run] = False

    def _import(self, record: Imported) -> None:
        count, empty = len(record.points), empty_round(self.space.size)
        rows = Rows(
            core=len(self.design().cores.step) + np.arange(count),
            mask=np.zeros((count, empty.rows.mask.shape[1]), "u1"),
            seed=record.seeds,
            role=np.full(count, Role.IMPORTED),
            weight=np.zeros(count),
            source=np.full(count, OWN),
        )
        self.take(Round(Cores(record.points, record.points, np.zeros(count)), rows, empty.quads))
        # Where a study averages several runs at each point, the one that was made stands for them all.
        outputs = {name: values.repeat(self.study.copies) for name, values in record.outputs.items()}
        runs = np.arange(*self.round_ends[-2:])
        self._outputs.take(Results(runs, outputs, 0.0))
        self.finished[runs] = True
        self.import_remarks += record.remarks

    def _charge(self, runs: Ints, sign: int) -> None:
        roles = self._tables[1][Rows._fields.index("role")].array[runs // self.study.copies]
        self.evaluations += sign * len(runs)
        self.explaining += sign * int((roles == Role.EXPLAIN).sum())

    def failed(self) -> list[Failure]:
        """The failures of the runs that have failed for good."""
        tries = Counter(failure.run for failure in self.failures)
        lost = {run for run, kind, _ in self.failures if kind not in RETRIED or tries[run] > 1}
        return [failure for failure in self.failures if failure.run in lost]

    @property
    def finished(self) -> Bools:
        """By run: nothing is left to do for it."""
        return self._finished.array

    def _arrays(self) -> list[Any]:
        kinds = (Cores, Rows, Quads)
        return [kind(*(c.array for c in table)) for kind, table in zip(kinds, self._tables, strict=True)]

    def design(self) -> Design:
        return Design(self.study, self.space, *self._arrays())

    def notes_due(self, horizon: int, final: bool) -> list[Note]:
        """What the outputs want frozen, given the runs before `horizon`."""
        rows, copies = self.design().rows, self.study.copies
        uniform = np.flatnonzero(np.isin(rows.role[: horizon // copies], UNIFORM_ROLES))
        uniform = uniform[self.finished[uniform * copies] & (rows.source[uniform] == OWN)]
        return self._outputs.freeze(uniform * copies, rows.core[uniform], final)

    def evidence(self, horizon: int | None = None) -> Evidence:
        """What is known; runs from `horizon` on count as pending, however soon they came back."""
        finished = self.finished.copy()
        if horizon is not None:
            finished[horizon:] = False
        cores, rows, quads = self._arrays()
        own = (rows.source == OWN).repeat(self.study.copies)
        outputs, trace = self._outputs.outputs(len(finished), finished & own), self._outputs.trace
        if (rows.source >= 0).any():
            made_by = self.design().made_by
            outputs = {name: _mapped(output, lambda x: x[made_by]) for name, output in outputs.items()}
            finished, trace = finished & finished[made_by], replace(trace, made_by=made_by)
        return Evidence(
            self.study,
            self.space,
            cores,
            rows,
            quads,
            finished=finished,
            outputs=outputs,
            failures=tuple(self.failures),
            evaluations=self.evaluations,
            seconds=self.seconds,
            rounds=len(self.round_ends) - 1,
            trace=trace,
            import_remarks=self.import_remarks,
            origins=self.origins,
        )
