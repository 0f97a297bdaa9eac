"""The ranked numbers of one trace, each computed once for a run."""

from abc import ABC, abstractmethod
from collections import defaultdict

import numpy as np

from hint_adaptive.readouts import automatic, named
from hint_adaptive.readouts.priors import Measured, departure
from hint_adaptive.readouts.source import Source, TraceBatch
from hint_adaptive.readouts.timebase import Grid, chunks
from hint_adaptive.readouts.trace_store import TraceStore
from hint_adaptive.study.growable import GrowableArray
from hint_adaptive.study.records import Bools, Floats, Ints, Note
from hint_adaptive.study.spec import REFERENCE, Readout, Study

AUTOMATIC = -1
"""In place of a source, it keeps the columns of automatic readouts apart from any of the same name."""
_SURVEYED = 256
"""The first runs, which settle the time base and the rounding."""
_DEFAULTS = (Readout(kind="final"), Readout(kind="mean"))


def column() -> GrowableArray:
    """A value and its error for each run."""
    return GrowableArray(np.empty((0, 2)))


def fill(table: GrowableArray, runs: Ints, measured: Measured) -> None:
    table.pad(int(runs.max(initial=-1)) + 1, np.nan)
    table.array[runs] = np.column_stack(measured)


def first(table: GrowableArray, runs: int) -> Measured:
    table.pad(runs, np.nan)
    return Measured(*table.array[:runs].T.copy())


class RemoteFunction(ABC):
    """Stands for a user's function that runs in another process, on many runs at a time."""

    @abstractmethod
    def __call__(self, batch: TraceBatch, faults: list[str]) -> Measured:
        """As `batch.apply`. It raises if that process crashes or hangs."""


class Trace:
    """Linear readouts take the prior sample by sample, so what meets it at every time meets it in them."""

    def __init__(self, study: Study, stored: TraceStore, name: str) -> None:
        self.study, self.stored, self.name = study, stored, name
        self.multiply = study.prior == "multiply"
        self.readouts = {r.label: r for r in (*_DEFAULTS, *study.readouts) if r.trace in (None, name)}
        self.readers = {
            label: named.reader(r) for label, r in self.readouts.items() if r.kind not in named.LINEAR
        }
        self.faults: dict[str, list[str]] = defaultdict(list)
        self.frozen: Note | None = None
        self.sources: list[Source] = []
        """The simulator's trace, then the reference model's."""
        self.columns: dict[tuple[str, int], GrowableArray] = defaultdict(column)
        """By label and source. A linear readout has one, with the prior already taken."""
        self._surveyed: tuple[bytes, bool] | None = None
        self._done = GrowableArray(np.empty((0, 2), bool))
        """By run: whether its named readouts are computed, and its automatic ones."""
        self._clockless = GrowableArray(np.empty(0, np.int32))
        """By run: the length of a trace that has no clock, or 0."""
        self.usable = np.zeros(0, bool)
        """The samples that enter the mean and the integral."""

    def adopt(self, note: Note) -> None:
        self.frozen = note
        self._done.array[:, 1] = False

    def update(self, known: Ints) -> None:
        """Brings the columns up to date for these runs."""
        runs = known[self.stored.sizes(self.name, known) > 0]
        # A power of two, so that everything is computed again only a few times, and early.
        leading = runs[: min(_SURVEYED, 2 ** len(runs).bit_length() // 2)]
        if (surveyed := (leading.tobytes(), REFERENCE + self.name in self.stored)) != self._surveyed:
            self._survey(leading)
            self._surveyed = surveyed
        self._done.pad(int(runs.max(initial=-1)) + 1, False)
        if not self.frozen:
            self._done.array[:, 1] = True
        for batch in chunks(self.stored, self.name, runs[~self._done.array[runs].all(axis=1)]):
            batches = self._read(self.sources, batch)
            if not self._done.array[batch, 0].all():
                self._named(batch, batches)
                self._clockless.pad(int(batch.max()) + 1, 0)
                for rows, own in ((bundle.rows, bundle.grid) for bundle in batches[0].bundles):
                    self._clockless.array[batch[rows]] = 0 if own.timed or own.shape else len(own.times)
            if self.frozen and self.frozen.facts["automatic"]:
                grid = Grid(
                    self.frozen.arrays["times"], self.frozen.facts["timed"], self.sources[0].grid.shape
                )
                samples = self._departure([each.on(grid) for each in batches])
                for label, weights in zip(
                    self.frozen.facts["automatic"], self.frozen.arrays["weights"], strict=True
                ):
                    fill(self.columns[label, AUTOMATIC], batch, _weigh(samples, weights))
            self._done.array[batch] = True

    def stretching(self, known: Bools) -> str:
        """Says so if some of these runs had to be stretched for want of a clock."""
        self._clockless.pad(len(known), 0)
        sizes, grid = self._clockless.array[: len(known)][known], self.sources[0].grid
        sizes = sizes[sizes > 1]
        if not len(sizes) or (not grid.timed and sizes.min() == sizes.max()):
            return ""
        return (
            f" {self.name} has {sizes.min()} to {sizes.max()} samples and no clock in {len(sizes)} runs, so each is "
            "stretched to one length. Unless all span the same time in even steps, that can invent "
            'interactions: return their times as "time".'
        )

    def fit(self, runs: Ints, brief: bool) -> Note:
        """Automatic readouts from these runs alone."""
        sources = self._sources(runs)
        grid = sources[0].grid
        columns = automatic.fitted_columns(grid)
        traces = [
            self._departure([each.on(grid) for each in self._read(sources, batch)]).values[:, columns]
            for batch in chunks(self.stored, self.name, runs)
        ]
        return automatic.fit(self.name, grid, np.vstack(traces), self.study.seed % 2**32, brief)

    def _sources(self, runs: Ints) -> list[Source]:
        names = [name for name in (self.name, REFERENCE + self.name) if name in self.stored]
        return [Source.survey(self.stored, name, runs, self.study.discrete) for name in names]

    def _read(self, sources: list[Source], runs: Ints) -> list[TraceBatch]:
        own, *expected = (source.read(runs, self.multiply) for source in sources)
        return [own, *(each.aligned(own) for each in expected)]

    def _departure(self, measured: list[Measured]) -> Measured:
        return departure(measured[0], measured[1] if measured[1:] else None, self.multiply)

    def _survey(self, runs: Ints) -> None:
        self.sources = self._sources(runs)
        self._done.array[:] = False
        # A mean over whatever samples each run has would invent interactions, so all use the same ones.
        grid = self.sources[0].grid
        counts = np.zeros(len(grid.times))
        for batch in chunks(self.stored, self.name, runs):
            samples = self._departure(
                [each.on(grid, stretch=True) for each in self._read(self.sources, batch)]
            )
            counts += np.isfinite(samples.values).sum(axis=0)
        self.usable = counts >= 0.9 * counts.max()

    def _named(self, runs: Ints, batches: list[TraceBatch]) -> None:
        grid = self.sources[0].grid
        samples = self._departure([each.on(grid, stretch=True) for each in batches])
        halves = np.diff(grid.times) / 2
        trapezoid = (np.append(halves, 0) + np.append(0, halves) + (len(halves) == 0)) * self.usable
        for label, readout in self.readouts.items():
            if readout.kind == "final":
                fill(self.columns[label, 0], runs, self._departure([each.final() for each in batches]))
            elif readout.kind == "mean":
                weights = trapezoid if grid.timed else self.usable.astype(float)
                fill(self.columns[label, 0], runs, _weigh(samples, weights))
            elif readout.kind == "integral":
                (mean, error), span = _weigh(samples, trapezoid), batches[0].durations()
                if self.multiply:  # the duration is one more factor, which a reference model shares
                    factor = np.log(np.where(span > 0, span, np.nan)) * (len(batches) == 1)
                    fill(self.columns[label, 0], runs, Measured(mean + factor, error))
                else:
                    fill(self.columns[label, 0], runs, Measured(mean * span, error * span))
            elif reader := self.readers[label]:
                call, faults = readout.function and readout.function.call, self.faults[label]
                for source, each in enumerate(batches):
                    read = (
                        call(each, faults) if isinstance(call, RemoteFunction) else each.apply(reader, faults)
                    )
                    fill(self.columns[label, source], runs, read)


def _weigh(samples: Measured, weights: Floats) -> Measured:
    """A weighted mean. Rows are summed one by one, as a matrix product's last bit depends on the batch."""
    used = np.flatnonzero(weights)
    shares = weights[used] / weights.sum()
    values, error = ((array.take(used, axis=1) * shares).sum(axis=1) for array in samples)
    return Measured(values, error)
