"""The only run loop: plan a round, run it, commit what comes back, plan again."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from hint_adaptive.checks.model_checker import ModelChecker
from hint_adaptive.checks.triage import FailureTriage
from hint_adaptive.errors import SimulatorError, SpecError
from hint_adaptive.report.report import Report
from hint_adaptive.sampling import Draft, plan, plan_focus
from hint_adaptive.store.evidence import Evidence, EvidenceBuilder
from hint_adaptive.store.journal import Autosave, Journal
from hint_adaptive.study.records import Floats, Ints, Record, Results, Retry, Role, Round
from hint_adaptive.study.spec import Focus, Study
from hint_adaptive.system.signals import uninterrupted
from hint_adaptive.workers.base import Runner

Planner = Callable[[Evidence, int, int], Round]

_POLL_SECONDS = 0.1
_HOPELESS_POINTS = (24, 60)
"""Scattered points that all fail end the study once they are a fortieth of the budget, within these limits."""


class _StoppedError(Exception):
    """Leaves a check of the model, which begins again when the study does."""


class Controller:
    """Runs one study. `report`, `focus` and `set_budget` may be called from any thread; the rest from one."""

    def __init__(
        self, study: Study, runner: Runner, journal: Journal | Autosave | None = None, planner: Planner = plan
    ) -> None:
        self._planner = planner
        self._runner = runner
        self._journal = journal
        self._builder = EvidenceBuilder(study)
        self._lock = threading.RLock()
        self._store = journal if isinstance(journal, Journal) else None
        self._triage = FailureTriage()
        self._checker = ModelChecker(self._builder, self._triage.worked, self._rerun, self._wait)
        for record in self._store.replay() if self._store else ():
            self._take(record)
            if isinstance(record, Results):
                self._triage.note(record)
        self._unchecked = bool(self._triage.worked)
        """Whether the model may have changed since the results so far."""
        self._unreviewed = True
        """Whether failures so far may have a cause that has gone."""
        self._rerunning: set[int] = set()
        self._reruns: list[Results] = []
        self._stop = threading.Event()
        self._tick: Callable[[], None] = lambda: None
        self._waiting: Ints = np.flatnonzero(~self._builder.finished)
        self._in_flight = 0
        self._uncommitted: list[Results] = []
        self._focuses: deque[Focus] = deque()
        self.focus_runs: range | None = None
        """The runs of the latest focus, once they are planned."""
        self._empty_plan: tuple[int, int, int] | None = None
        self._report: Report | None = None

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
                self._report = Report(self._builder.evidence(), self._journal.path if self._journal else None)
            return self._report

    def set_budget(self, budget: int | None) -> None:
        study = self.study.changed(budget=budget)
        with self._lock:
            if self._store:
                self._store.set_budget(budget)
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
        if self.evaluations - self._builder.explaining >= self.study.limit:
            raise SpecError("the budget is spent; raise it before you focus")
        self.focus_runs = None
        self._focuses.append(focus)

    def count_finished(self, runs: range) -> int:
        return int(self._builder.finished[runs.start : runs.stop].sum())

    def run(self, stop: threading.Event | None = None, tick: Callable[[], None] = lambda: None) -> bool:
        """Runs to the end and returns True, or until `stop` is set. Runs under way then go on: see `drain`."""
        self._stop, self._tick = stop or threading.Event(), tick
        try:
            while not self._stop.is_set():
                self._check()
                self._review()
                self._dispatch()
                if self._plan():
                    continue
                if not (self._in_flight or self._uncommitted or self._triage):
                    self._freeze(self._builder.round_ends[-1], final=True)
                    self._give_up_if_hopeless(points=1)
                    return True
                self._collect(_POLL_SECONDS)
                self._give_up_if_hopeless(int(np.clip(self.study.limit / 40, *_HOPELESS_POINTS)))
                tick()
            return False
        except _StoppedError:
            return False
        finally:
            self._stop, self._tick = threading.Event(), lambda: None
            self._recall()

    def drain(self, seconds: float) -> bool:
        """Commits the runs under way that end within `seconds`. Returns whether that was all of them."""
        deadline = time.monotonic() + seconds
        while self._in_flight or self._uncommitted:
            self._collect(min(_POLL_SECONDS, seconds))
            if time.monotonic() >= deadline:
                break
        return not self._in_flight

    def run_points(self, points: Floats) -> tuple[Ints, Evidence]:
        """Evaluates unit points outside the budget and the scores. Returns their rows. Not during `run`."""
        draft = Draft(self._builder.evidence())
        return self._run_now(draft, draft.points(points, Role.EXPLAIN))

    def run_stencils(self, pair: int, centres: Floats, step: float) -> tuple[Ints, Evidence]:
        """As `run_points`, for a pair's stencils around unit centres. Returns their (n, 4) rows."""
        draft = Draft(self._builder.evidence())
        cores = draft.cores(*draft.space.stencils_at(centres, step, pair), step)
        return self._run_now(draft, draft.stencils(cores, np.array([pair]), Role.EXPLAIN))

    def _run_now(self, draft: Draft, rows: Ints) -> tuple[Ints, Evidence]:
        self._check()
        runs = self._open(draft.round())
        while len(unfinished := runs[~self._builder.finished[runs]]):
            self._submit(unfinished, urgent=True)
            while self._in_flight or self._uncommitted or self._triage:
                self._collect(_POLL_SECONDS)
                self._check()
            self._waiting = self._waiting[~np.isin(self._waiting, runs)]
        return rows, self._builder.evidence()

    def _check(self) -> None:
        """Makes sure of the model: that it is working, and that it is the same."""
        if self._triage.due(idle=not self._in_flight):
            self._judge_failures()
        if self._unchecked:
            edits = self._store.edits if self._store else []
            if difference := self._checker.difference(edits):
                if self._store:
                    raise self._store.refusal(difference)
                raise SimulatorError(f"the model has changed during the study: {difference}")
            self._unchecked = False

    def _review(self) -> None:
        """Takes back the failures whose cause has gone: from before a resume, or before any run worked."""
        if self._unreviewed and self._triage.worked:
            patient = self._store is not None and self._store.timeout_raised
            if len(runs := self._checker.recovered(patient)):
                self._commit(Retry(runs))
                self._requeue(np.unique(runs))
                self._empty_plan = None
            if self._store:
                with self._lock:
                    self._store.adopt()
            self._unreviewed = False

    def _judge_failures(self) -> None:
        """Blames the held failures on their points if they repeat while other points work, else on an outage."""
        before, suspects = len(self._triage.held), self._triage.suspects()
        if self._checker.works() and self._checker.fail_again(suspects):
            self._uncommitted += self._triage.clear(before)
            self._collect(0)
            return
        self._recall()
        try:
            # The model may have been changed during the outage.
            self._unchecked |= self._checker.await_recovery()
            self._uncommitted += self._triage.cause_of_outages()
        finally:
            self._requeue(self._triage.withdraw())
            self._triage.excuse(np.setdiff1d(np.flatnonzero(~self._builder.finished), self._waiting))
        self._collect(0, trusting=False)

    def _rerun(self, runs: Sequence[int]) -> list[Results]:
        """Makes finished runs again, neither stored nor charged. Other runs are committed meanwhile."""
        while self._rerunning:  # Those of a check that was stopped.
            self._wait(0)
        self._reruns = []
        with uninterrupted():
            self._runner.submit(self._builder.design().job(np.array(runs)), urgent=True)
            self._rerunning = set(runs)
        while self._rerunning:
            self._wait(0)
        return self._reruns

    def _wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while True:
            busy = self._in_flight or self._rerunning
            if self._stop.wait(0 if busy else min(seconds, _POLL_SECONDS)):
                raise _StoppedError
            self._collect(_POLL_SECONDS if busy else 0, trusting=False)
            self._tick()
            if time.monotonic() >= deadline:
                return

    def _room(self) -> int:
        uncommitted = sum(len(results.runs) for results in self._uncommitted) + len(self._triage)
        return self.study.limit + self._builder.explaining - self.evaluations - self._in_flight - uncommitted

    def _plan(self) -> bool:
        """Plans a round if one is due. It sees a fixed set of earlier runs, so timing never changes it."""
        ends, finished = self._builder.round_ends, self._builder.finished
        room = self._room() - len(self._waiting)
        if room <= 0:
            return False
        # Workers stay busy with the tail of the latest round while the next is planned from all before it.
        latest = ends[-1] - ends[-2:][0]
        tail = min(max(2 * self._runner.width, latest // 4), latest) if self._runner.width else 0
        for horizon in (ends[-1] - tail, ends[-1]):
            attempt = (len(ends), horizon, self.study.limit)
            if self._empty_plan and self._empty_plan[::2] == attempt[::2] and horizon <= self._empty_plan[1]:
                continue
            if not finished[:horizon].all():
                return False
            self._freeze(horizon, final=False)
            with self._lock:
                evidence = self._builder.evidence(horizon)
            planned = self._planner(evidence, room, self._runner.width)
            if len(planned.rows.core) or len(planned.quads.rows):
                self._waiting = np.concatenate([self._waiting, self._open(planned)])
                return True
            self._empty_plan = attempt
        return False

    def _dispatch(self) -> None:
        while self._focuses:
            self._recall()
            planned = plan_focus(self._builder.evidence(), self._focuses.popleft(), self._room())
            self._waiting = np.concatenate([self._open(planned), self._waiting])
            if not self._focuses:
                self.focus_runs = range(*self._builder.round_ends[-2:])
        if self._room() < 0:
            self._recall()
        room = max(self._room(), 0)
        runs, self._waiting = self._waiting[:room], self._waiting[room:]
        if len(runs):
            self._submit(runs, urgent=False)

    def _submit(self, runs: Ints, *, urgent: bool) -> None:
        job = self._builder.design().job(runs)
        with uninterrupted():
            self._runner.submit(job, urgent=urgent)
            self._in_flight += len(runs)

    def _recall(self) -> None:
        runs = self._runner.recall()
        if self._rerunning:
            again = np.isin(runs, list(self._rerunning))
            self._rerunning -= set(runs[again].tolist())
            runs = runs[~again]
        self._in_flight -= len(runs)
        self._requeue(runs)

    def _requeue(self, runs: Ints) -> None:
        if len(runs):
            self._waiting = np.concatenate([runs, self._waiting])

    def _collect(self, seconds: float, *, trusting: bool = True) -> None:
        # What a full disk refused is kept, and offered again.
        fresh = [] if self._uncommitted else self._runner.collect(seconds)
        with uninterrupted():
            for results in fresh:
                # A batch never spans two jobs.
                if self._rerunning and int(results.runs[0]) in self._rerunning:
                    self._rerunning -= set(results.runs.tolist())
                    self._reruns.append(results)
                    continue
                self._in_flight -= len(results.runs)
                ready, again = self._triage.classify(results, trusting)
                self._uncommitted += ready
                self._requeue(again)
            if self._uncommitted:
                self._commit(*self._uncommitted)
                runs = np.concatenate([results.runs for results in self._uncommitted])
                self._uncommitted = []
                self._requeue(runs[~self._builder.finished[runs]])

    def _open(self, planned: Round) -> Ints:
        self._commit(planned)
        runs = np.arange(*self._builder.round_ends[-2:])
        return runs[~self._builder.finished[runs]]

    def _freeze(self, horizon: int, *, final: bool) -> None:
        if notes := self._builder.notes_due(horizon, final):
            self._commit(*notes)

    def _commit(self, *records: Record) -> None:
        with uninterrupted(), self._lock:
            if self._journal:
                self._journal.append(*records)
            for record in records:
                self._take(record)
            self._report = None

    def _take(self, record: Record) -> None:
        self._builder.take(record)
        if isinstance(record, Results):
            self._checker.controls.take(record)

    def _give_up_if_hopeless(self, points: int) -> None:
        if self._triage.worked:
            return
        failed = (failure.run // self.study.copies for failure in self._builder.failures)
        if len(set(failed)) >= points:
            first = self._builder.failures[0]
            inputs = self._builder.design().in_words(first.run)
            raise SimulatorError(
                f"all {self.evaluations} evaluations failed. The first, at {inputs}: {first.message}"
            )
