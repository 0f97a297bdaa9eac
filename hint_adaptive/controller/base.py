"""What every controller does: keep the journal and the evidence in step, and hand out reports."""

import datetime
import logging
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from hint_adaptive.checks import imported
from hint_adaptive.controller.planning import new_draft
from hint_adaptive.errors import SpecError
from hint_adaptive.report.report import Report
from hint_adaptive.store.evidence import Evidence, EvidenceBuilder
from hint_adaptive.store.journal import Autosave, Journal
from hint_adaptive.study.origin import Origin
from hint_adaptive.study.records import Floats, Imported, Ints, Note, Record, Results, Role, Round
from hint_adaptive.study.runs import LateRun, Run
from hint_adaptive.study.spec import Focus, Study
from hint_adaptive.system.signals import uninterrupted

if TYPE_CHECKING:
    from hint_adaptive.sampling import Draft

Planner = Callable[[Evidence, int, int], Round]

POLL_SECONDS = 0.1
_MOST_NAMED = 10
_log = logging.getLogger(__name__)


class BaseController(ABC):
    """`report`, `focus`, the setters and the counts may be used from any thread; the rest from one at a time."""

    def __init__(
        self, study: Study, journal: Journal | Autosave | None, planner: Planner, model: str
    ) -> None:
        """`model` is the name under which results are recorded."""
        self._planner = planner
        self._journal = journal
        self._store = journal if isinstance(journal, Journal) else None
        self._builder = EvidenceBuilder(study)
        self._lock = threading.RLock()
        self._origin = Origin(model=model)
        self._imported: list[Imported] = []
        self._focuses: deque[Focus] = deque()
        self.focus_runs: range | None = None
        """The runs of the latest focus, once they are planned."""
        self.late: list[LateRun] = []
        """The runs that it has waited for longest, if that is worth knowing."""
        self.seconds_left: float | None = None
        self._began = time.monotonic(), 0
        self._report: Report | None = None

    @abstractmethod
    def run(self, stop: threading.Event | None = None, tick: Callable[[], None] = lambda: None) -> bool:
        """Goes on to the end and returns True, or until `stop` is set. See `drain` for the runs under way."""

    @abstractmethod
    def drain(self, seconds: float) -> bool:
        """Commits the runs under way that end within `seconds`. Returns whether that was all of them."""

    @abstractmethod
    def _run_now(self, draft: "Draft", rows: Ints) -> tuple[Ints, Evidence]:
        """Makes the draft's runs before any others."""

    @abstractmethod
    def _import(self, table: Imported, controls: Ints, stop: threading.Event | None) -> bool:
        """Commits a table, and sees to the control runs at these of its rows."""

    @property
    def study(self) -> Study:
        return self._builder.study

    @property
    def evaluations(self) -> int:
        return self._builder.evaluations

    @property
    def failures(self) -> int:
        return len(self._builder.failures)

    def report(self) -> Report:
        """All that is committed. Its analysis runs when it is first read."""
        with self._lock:
            if self._report is None:
                self._report = Report(
                    imported.vetted(self._builder.evidence()), self._journal.path if self._journal else None
                )
            return self._report

    def set_budget(self, budget: int | None) -> None:
        study = self.study.changed(budget=budget)
        with self._lock:
            if self._store:
                self._store.set_budget(budget)
            self._builder.study = study
            self._report = None

    def set_timeout(self, timeout: float | None) -> None:
        study = self.study.changed(timeout=timeout)
        with self._lock:
            if self._store:
                self._store.set_timeout(timeout)
            self._builder.study = study
            self._report = None

    def focus(self, focus: Focus) -> None:
        """Sends the next evaluations to a pair or a box."""
        space = self._builder.space
        space.box(focus.box)
        if focus.pair:
            space.pair(*focus.pair)
        elif not focus.box:
            raise SpecError("a focus needs a pair, a box or both")
        if self._unspent <= 0:
            raise SpecError("the budget is spent; raise it before you focus")
        self.focus_runs = None
        self._focuses.append(focus)

    def import_runs(self, table: Imported, stop: threading.Event | None = None) -> bool:
        """Takes the rows that it does not have yet, and has a few of them made again. Not during `run`.

        Returns False if `stop` was set first. The same call then goes on from there.
        """
        if not (new := imported.unseen(table, self._imported)):
            return True
        for remark in new.remarks:
            _log.warning("%s", remark)
        affordable = max(self._unspent // self.study.copies, 0)
        return self._import(new, imported.controls(new, min(imported.CONTROLS, -(-affordable // 10))), stop)

    def count_finished(self, runs: range) -> int:
        return int(self._builder.finished[runs.start : runs.stop].sum())

    def run_points(self, points: Floats) -> tuple[Ints, Evidence]:
        """Evaluates unit points outside the budget and the scores. Returns their rows. Not during `run`."""
        draft = new_draft(self._builder.evidence())
        return self._run_now(draft, draft.points(points, Role.EXPLAIN))

    def run_stencils(self, pair: int, centres: Floats, step: float) -> tuple[Ints, Evidence]:
        """As `run_points`, for a pair's stencils around unit centres. Returns their (n, 4) rows."""
        draft = new_draft(self._builder.evidence())
        cores = draft.cores(*draft.space.stencils_at(centres, step, pair), step)
        return self._run_now(draft, draft.stencils(cores, np.array([pair]), Role.EXPLAIN))

    @property
    def _unspent(self) -> int:
        return self.study.limit + self._builder.explaining - self.evaluations

    def _start_clock(self) -> None:
        self._began, self.seconds_left = (time.monotonic(), self.evaluations), None

    def _estimate_time(self, under_way: int) -> None:
        """From the pace since `_start_clock`. A run under way counts as half made."""
        done, elapsed = self.evaluations - self._began[1], time.monotonic() - self._began[0]
        left = max(self._unspent - under_way / 2, 0)
        known = done > 0 and self.study.budget is not None
        self.seconds_left = round(left * elapsed / (done + under_way / 2), 1) if known else None

    def _described(self, runs: Ints) -> list[Run]:
        with self._lock:
            job = self._builder.design().job(runs)
        rows = zip(*(column.tolist() for column in job.inputs.values()), strict=True)
        return [
            Run(id=run, parameters=dict(zip(job.inputs, row, strict=True)), seed=seed)
            for run, row, seed in zip(runs.tolist(), rows, job.seeds.tolist(), strict=True)
        ]

    def _name_late(self, since: Mapping[int, float]) -> None:
        """`since` gives each late run's start, in seconds since 1970."""
        oldest = sorted(since, key=since.__getitem__)[:_MOST_NAMED]
        if oldest != [run.id for run in self.late]:
            self.late = [
                LateRun(**dict(run), since=datetime.datetime.fromtimestamp(int(since[run.id]), datetime.UTC))
                for run in self._described(np.array(oldest, int))
            ]

    def _open(self, planned: Round) -> Ints:
        """Commits a round, and returns its runs that are to be made."""
        self._commit(planned)
        runs = np.arange(*self._builder.round_ends[-2:])
        return runs[~self._builder.finished[runs]]

    def _freeze(self, horizon: int, *, final: bool) -> None:
        if notes := self._builder.notes_due(horizon, final):
            self._commit(*notes)

    def _commit(self, *records: Record) -> None:
        if any(isinstance(record, Results) for record in records):
            origin = self._origin.model_copy(update={"date": datetime.date.today()})
            if (origin,) != self._builder.origins[-1:]:
                records = (Note({"origin": origin.model_dump(mode="json")}, {}), *records)
        with uninterrupted(), self._lock:
            if self._journal:
                self._journal.append(*records)
            for record in records:
                self._take(record)
            self._report = None

    def _take(self, record: Record) -> None:
        self._builder.take(record)
        if isinstance(record, Imported):
            self._imported.append(record)


def is_empty(planned: Round) -> bool:
    return not (len(planned.rows.core) or len(planned.quads.rows))
