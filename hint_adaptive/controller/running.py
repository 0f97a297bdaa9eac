"""The only run loop: plan a round, run it, commit what comes back, plan again."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import numpy as np

from hint_adaptive.checks import imported
from hint_adaptive.checks.hangs import HangWatch
from hint_adaptive.checks.model_checker import ModelChecker
from hint_adaptive.checks.triage import FailureTriage
from hint_adaptive.controller.base import POLL_SECONDS, BaseController, Planner, is_empty
from hint_adaptive.controller.lookahead import Lookahead
from hint_adaptive.controller.planning import new_draft, plan, plan_focus
from hint_adaptive.errors import SimulatorError, SpecError
from hint_adaptive.store.evidence import Evidence
from hint_adaptive.store.journal import Autosave, Journal
from hint_adaptive.study.records import Floats, Imported, Ints, Record, Results, Retry, Role
from hint_adaptive.study.spec import Study
from hint_adaptive.system.signals import uninterrupted
from hint_adaptive.workers.base import Runner

if TYPE_CHECKING:
    from hint_adaptive.sampling import Draft

_HOPELESS_POINTS = (24, 60)
"""Scattered points that all fail end the study once they are a fortieth of the budget, within these limits."""


class _StoppedError(Exception):
    """Leaves a check of the model, which begins again when the study does."""


class Controller(BaseController):
    """Runs one study on workers."""

    def __init__(
        self,
        study: Study,
        runner: Runner,
        journal: Journal | Autosave | None = None,
        planner: Planner = plan,
        model: str = "unnamed",
    ) -> None:
        super().__init__(study, journal, planner, model)
        self._runner = runner
        self._lookahead = Lookahead()
        self._hangs = HangWatch()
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
        self._empty_plan: tuple[int, int, int] | None = None
        self._feeding = False
        """Whether other runs go on while the model is checked."""

    def set_timeout(self, timeout: float | None) -> None:
        """A longer one takes back the runs that timed out."""
        self._runner.set_timeout(timeout)
        super().set_timeout(timeout)
        if self._store and self._store.timeout_raised:
            self._unreviewed = True

    def run(self, stop: threading.Event | None = None, tick: Callable[[], None] = lambda: None) -> bool:
        self._start_clock()
        with self._until(stop, tick):
            while not self._stop.is_set():
                self._check(feeding=self._runner.width > 0)
                self._review()
                self._dispatch()
                if self._plan():
                    self._dispatch()
                    if self._lookahead.eager:
                        self._collect(0)
                        tick()
                    continue
                if not (self._in_flight or self._uncommitted or self._triage):
                    self._freeze(self._builder.round_ends[-1], final=True)
                    self._give_up_if_hopeless(points=1)
                    return True
                self._collect(POLL_SECONDS)
                self._give_up_if_hopeless(int(np.clip(self.study.limit / 40, *_HOPELESS_POINTS)))
                tick()
        return False

    @contextmanager
    def _until(self, stop: threading.Event | None, tick: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Once `stop` is set, any wait in the block ends it."""
        self._stop, self._tick = stop or threading.Event(), tick
        try:
            with suppress(_StoppedError):
                yield
        finally:
            self._stop, self._tick = threading.Event(), lambda: None
            self.seconds_left = None
            self._recall()

    def drain(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self._in_flight or self._uncommitted:
            self._collect(min(POLL_SECONDS, seconds))
            if time.monotonic() >= deadline:
                break
        return not self._in_flight

    def _run_now(self, draft: "Draft", rows: Ints) -> tuple[Ints, Evidence]:
        self._check()
        self._finish(self._open(draft.round()))
        return rows, self._builder.evidence()

    def _finish(self, runs: Ints) -> None:
        while len(unfinished := runs[~self._builder.finished[runs]]):
            self._waiting = self._waiting[~np.isin(self._waiting, runs)]
            self._submit(unfinished, urgent=True)
            self._settle()

    def _settle(self) -> None:
        """Until every run that was submitted is committed, or waits to be made again."""
        while self._in_flight or self._uncommitted or self._triage:
            if self._stop.is_set():
                raise _StoppedError
            self._collect(POLL_SECONDS)
            self._check()

    def _import(self, table: Imported, controls: Ints, stop: threading.Event | None) -> bool:
        with self._until(stop):
            self._commit(self._checked(table, controls))
            return True
        return False

    def _checked(self, table: Imported, controls: Ints) -> Imported:
        """The table under the model's names. One that is not this model's is refused; its control runs stay."""
        if not len(controls):
            raise SpecError("the budget is spent; raise it, so that a few of the new runs can be checked")
        self._settle()
        self._check()
        self._review()
        points = table.points[controls]
        evidence = self._control(points, table.seeds[controls], times=1)
        if not evidence.outputs:
            raise SimulatorError(
                f"the model fails where the imported runs worked: {evidence.failures[-1].message}"
            )
        table = imported.as_outputs(table, evidence.outputs)
        if imported.difference(evidence, table, controls):
            evidence = self._control(points, None, times=1 + imported.REPEATS)
            if difference := imported.difference(evidence, table, controls):
                raise SpecError(f"the imported runs are not this model's: {difference}")
        return table

    def _control(self, points: Floats, seeds: Ints | None, times: int) -> Evidence:
        """Sees that each point has had so many control runs, as far as the budget goes."""
        draft = new_draft(evidence := self._builder.evidence())
        made = [imported.control_rows(evidence, point) for point in points]
        lacking = np.repeat(np.arange(len(points)), [max(times - len(rows), 0) for rows in made])
        lacking = lacking[: max(self._unspent // self.study.copies, 0)]
        if len(lacking):
            made.append(
                draft.points(points[lacking], Role.CONTROL, None if seeds is None else seeds[lacking])
            )
            self._open(draft.round())
        copies = self.study.copies
        self._finish((np.concatenate(made)[:, None] * copies + np.arange(copies)).ravel())
        return self._builder.evidence()

    def _check(self, *, feeding: bool = False) -> None:
        """Makes sure of the model: that it is working, and that it is the same."""
        if self._triage.due(idle=not self._in_flight):
            self._judge_failures(feeding)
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
            self._take_back(self._checker.recovered(patient))
            if self._store:
                with self._lock:
                    self._store.adopt()
            self._unreviewed = False
        # One that triage still holds is not a failure yet.
        if misjudged := [run for run in self._hangs.misjudged() if self._builder.finished[run]]:
            self._hangs.take_back(misjudged)
            self._take_back(
                np.array([each.run for each in self._builder.failed() if each.run in misjudged], int)
            )

    def _take_back(self, runs: Ints) -> None:
        if len(runs):
            self._commit(Retry(runs))
            self._requeue(np.unique(runs))
            self._empty_plan = None

    def _judge_failures(self, feeding: bool) -> None:
        """Blames the held failures on their points if they repeat while other points work, else on an outage."""
        before, suspects = len(self._triage.held), self._triage.suspects()
        self._feeding = feeding
        try:
            their_own = self._checker.works() and self._checker.fail_again(suspects)
        finally:
            self._feeding = False
        if their_own:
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
            if self._stop.wait(0 if busy else min(seconds, POLL_SECONDS)):
                raise _StoppedError
            self._collect(POLL_SECONDS if busy else 0, trusting=False)
            if self._feeding:
                self._plan()
                self._send()
            self._tick()
            if time.monotonic() >= deadline:
                return

    def _room(self) -> int:
        uncommitted = sum(len(results.runs) for results in self._uncommitted) + len(self._triage)
        return self._unspent - self._in_flight - uncommitted

    def _plan(self) -> bool:
        """Plans a round if one is due."""
        room, width = self._room() - len(self._waiting), self._runner.width
        if room <= 0:
            return False
        ends = self._builder.round_ends
        if self._lookahead.eager:
            shortfall = self._lookahead.shortfall(self._runner.load(), width) - len(self._waiting)
            return shortfall > 0 and self._plan_from(ends[-1], room, max(width, shortfall))
        # Workers stay busy with the latest runs while the next round is planned from all before them.
        latest = ends[-1] - ends[-2:][0]
        tail = min(max(2 * width, latest // 4), latest) if width else 0
        for horizon in (ends[-1] - tail, ends[-1]):
            if not self._builder.finished[:horizon].all():
                if width:
                    self._lookahead.blocked(self._runner.load(), width)
                return False
            if self._plan_from(horizon, room, width):
                return True
        return False

    def _plan_from(self, horizon: int, room: int, width: int) -> bool:
        """From the finished runs before `horizon`. Returns whether that gave a round."""
        known = int(self._builder.finished[:horizon].sum())
        attempt = (len(self._builder.round_ends), known, self.study.limit)
        if self._empty_plan and self._empty_plan[::2] == attempt[::2] and known <= self._empty_plan[1]:
            return False
        start = time.monotonic()
        self._freeze(horizon, final=False)
        with self._lock:
            evidence = imported.vetted(self._builder.evidence(horizon))
        if is_empty(planned := self._planner(evidence, room, width)):
            self._empty_plan = attempt
            return False
        self._waiting = np.concatenate([self._waiting, self._open(planned)])
        self._lookahead.planned(time.monotonic() - start)
        return True

    def _dispatch(self) -> None:
        while self._focuses:
            self._recall()
            planned = plan_focus(self._builder.evidence(), self._focuses.popleft(), self._room())
            self._waiting = np.concatenate([self._open(planned), self._waiting])
            if not self._focuses:
                self.focus_runs = range(*self._builder.round_ends[-2:])
        if self._room() < 0:
            self._recall()
        self._send()

    def _send(self) -> None:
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
                    self._hangs.note(results)
                    continue
                self._in_flight -= len(results.runs)
                if self.study.timeout is None and self._hangs.forgives(results):
                    self._requeue(results.runs)
                    continue
                self._lookahead.note(results)
                ready, again = self._triage.classify(results, trusting)
                self._uncommitted += ready
                self._requeue(again)
            if self._uncommitted:
                self._commit(*self._uncommitted)
                runs = np.concatenate([results.runs for results in self._uncommitted])
                self._uncommitted = []
                self._requeue(runs[~self._builder.finished[runs]])
                self._estimate_time(self._runner.load().busy)
        self._watch()

    def _watch(self) -> None:
        """Names the late runs, and ends those that have hung."""
        load, now = self._runner.load(), time.time()
        self._name_late(
            {run: now - seconds for run, seconds in load.slow.items() if self._hangs.is_late(seconds)}
        )
        if load.slow and self.study.timeout is None:
            self._runner.end(self._hangs.hung(load.slow, load.busy, load.withheld))

    def _take(self, record: Record) -> None:
        super()._take(record)
        if isinstance(record, Results):
            self._checker.controls.take(record)
            self._hangs.note(record)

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
