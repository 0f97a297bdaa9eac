"""One study in the service: its thread, its state and its controller."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from hint_adaptive import api
from hint_adaptive.controller import AskingController, BaseController
from hint_adaptive.errors import HintError, OutageError, StoreError
from hint_adaptive.report.report import Report
from hint_adaptive.service import earlier_runs, page_cache, stored, user_code
from hint_adaptive.service.documents import ConflictError, FocusRound, NotFoundError, State, StudyStatus
from hint_adaptive.service.isolation import ChildProcess
from hint_adaptive.service.publishing import Publisher
from hint_adaptive.service.stored import StudyRecord
from hint_adaptive.simulators.told import ToldBackend
from hint_adaptive.store.journal import Journal
from hint_adaptive.study.runs import waiting_for
from hint_adaptive.study.spec import Focus
from hint_adaptive.workers import Pool

_log = logging.getLogger(__name__)
_GRACE_SECONDS = 5.0
"""How long pausing and stopping wait for the runs under way."""
_SHOWN_SECONDS = 60.0
_MOST_FOCUSES = 100
_STRAGGLERS = "Runs that were under way will be stored as they end."


class LiveStudy:
    """Any thread may call it. `status` never waits.

    The record says what is wanted, and is on disk before a command returns. `_shown` is what has come about:
    it leaves "running" only when the last ranking is published. The store and the workers are held only
    while the study runs or is borrowed.
    """

    def __init__(self, folder: Path, record: StudyRecord, pool: Pool, stopping: threading.Event) -> None:
        self.name = folder.name
        self.store = folder / stored.STORE
        self.record = record
        self.publisher = Publisher(self._load, record.headline)
        self.deleted = False
        self._pool = pool
        self._stopping = stopping
        self._counts = stored.count(self.store)
        self._shown: tuple[State, str | None] = (record.state, record.message)
        self._controller: BaseController | None = None
        self._child = ChildProcess(lambda: self._ending)
        """Runs the readout functions. Each controller gets a new one."""
        self._focused: tuple[range, FocusRound] | None = None
        """The latest focus, as it stood when the controller was last closed."""
        self._began = time.monotonic(), self._counts[0]
        self._paced: tuple[int, float | None] = self._counts[0], None
        self._held = ExitStack()
        self._holds_unstored = False
        self._thread: threading.Thread | None = None
        self._borrowers = 0
        self._changed = threading.Condition()
        self._turn = threading.Lock()
        """Held by whoever is driving the controller."""
        self._interrupt = threading.Event()
        """Makes the thread leave `run` and look at what is wanted."""

    def status(self) -> StudyStatus:
        (state, message), controller, record = self._shown, self._controller, self.record
        evaluations, failures = (controller.evaluations, controller.failures) if controller else self._counts
        late = controller.late if controller else []
        return StudyStatus.model_construct(
            name=self.name,
            state=state,
            message=message
            or (None if isinstance(controller, AskingController) else waiting_for(late) or None),
            evaluations=evaluations,
            failures=failures,
            budget=record.study.budget,
            per_second=self._speed(evaluations) if state == "running" else None,
            seconds_left=controller.seconds_left if controller and state == "running" else None,
            late=late,
            focus=self._focus_round(controller),
            simulator=record.simulator,
            created=record.created,
            parameters=record.study.parameters,
            settings=record.study.model_dump(exclude={"name", "parameters", "budget"}),
            **dict(self.publisher.headline),
        )

    def report(self) -> Report:
        """The latest published report, final unless the study is running. It may have to be loaded."""
        return self.publisher.cache().report

    def recover(self) -> None:
        """Carries on if it was running when the service stopped."""
        with self._changed:
            if self.record.state != "running":
                return self._show(self.record.state, self.record.message)
            try:
                self.resume()
            except Exception as error:
                # The record still says "running", so the next start tries again.
                if not self._ending:
                    self._show("paused" if _is_full_disk(error) else "failed", str(error))

    def resume(self) -> None:
        with self._changed:
            controller = self._open()
            try:
                focuses = self.record.focuses
                self._save(state="running", message=None, focuses=())
            except StoreError:
                self._close_if_idle()
                raise
            for focus in focuses:
                with suppress(HintError):  # The budget may have been lowered since.
                    controller.focus(focus)
            if not self._thread or self._shown[0] != "running":
                self._began, self._paced = (time.monotonic(), controller.evaluations), (-1, None)
            self._show("running")
            self._interrupt.set()
            if not self._thread:
                self._thread = threading.Thread(
                    target=self._work, args=(controller,), name="hint-study", daemon=True
                )
                self._thread.start()

    def pause(self) -> None:
        """Returns once no new run starts and the ranking is final. Slow runs under way are still stored."""
        with self._changed:
            if self.record.state == "running":
                self._save(state="paused")
                self._interrupt.set()
            self._changed.wait_for(
                lambda: self._shown[0] != "running" or self.record.state == "running", _SHOWN_SECONDS
            )

    def change(self, **settings: Any) -> None:
        """Its budget or its timeout. A finished study goes on if that leaves it something to do."""
        with self._changed:
            before, status = self.record.study, self.status()
            study = before.changed(**settings).check_budget()
            again = study.timeout != before.timeout and status.failures > 0
            more = self.record.state == "finished" and (study.limit > status.evaluations or again)
            if more:
                self._open()
            self._save(study=study, state="running" if more else self.record.state)
            if self._controller:
                self._controller.set_budget(study.budget)
                self._controller.set_timeout(study.timeout)
            self._interrupt.set()
            if more:
                self.resume()

    @contextmanager
    def exchange(self) -> Iterator[AskingController]:
        """The controller of a study on an external simulator, for this thread alone."""
        with self._changed:
            if self.record.backend["kind"] != "external":
                raise ConflictError(
                    f"study {self.name!r} makes its own runs; only one on an external simulator is asked and told"
                )
            controller = self._open()
            assert isinstance(controller, AskingController)
            before = controller.evaluations
            try:
                yield controller
            finally:
                # A running study publishes by itself.
                if not self._thread and controller.evaluations != before:
                    self.publisher.publish(self._load)
                self._close_if_idle()

    def focus(self, focus: Focus) -> None:
        """A paused study keeps it until it is resumed."""
        with self._changed:
            if self._shown[0] == "failed":
                raise ConflictError(f"study {self.name!r} has failed; resume it before you focus")
            try:
                self._open().focus(focus)
                self._focused = None
                if self.record.state == "paused":
                    self._save(focuses=(*self.record.focuses, focus)[-_MOST_FOCUSES:])
                else:
                    self.resume()
            finally:
                self._close_if_idle()

    @contextmanager
    def borrow(self) -> Iterator[BaseController]:
        """The controller, for this thread alone. A running study waits meanwhile, and then goes on."""
        with self._changed:
            controller = self._open()
            self._borrowers += 1
            self._interrupt.set()
        try:
            with self._turn:
                yield controller
        finally:
            self.publisher.publish(self._load)
            with self._changed:
                self._borrowers -= 1
                self._close_if_idle()
                self._changed.notify_all()

    def stop(self, *, delete: bool = False) -> None:
        """Ends its thread and leaves the record alone. For a deletion, or once the service is stopping."""
        if delete and self._borrowers:
            raise ConflictError(f"study {self.name!r} is being explained; delete it afterwards")
        # Before the lock, whose holder may be waiting for a user's code: this ends that wait.
        self.deleted = self.deleted or delete
        with self._changed:
            self._interrupt.set()
            self._changed.notify_all()

    def join(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._thread, _SHOWN_SECONDS)
            self._holds_unstored = False
            self._close_if_idle()

    def _speed(self, evaluations: int) -> float | None:
        """It changes only with the count, so that a status in which nothing happened is no event."""
        if evaluations != self._paced[0]:
            since, before = self._began
            speed = (evaluations - before) / (time.monotonic() - since)
            self._paced = evaluations, float(f"{speed:.3g}") if speed > 0 else None
        return self._paced[1]

    @property
    def _ending(self) -> bool:
        return self.deleted or self._stopping.is_set() or bool(self._pool.fault)

    def _work(self, controller: BaseController) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: not self._borrowers or self._ending)
                self._interrupt.clear()
                wanted = self.record.state == "running" and not self._ending
            state, message = self._drive(controller, wanted)
            if state == "running":
                continue
            if not self._ending:
                self.publisher.publish(self._load)
                with suppress(Exception):  # `publish` has logged any error of the analysis.
                    page_cache.renew(self.store, self._cached(self.report()))
            with self._changed:
                if self._interrupt.is_set() and not self._ending and message is None:
                    continue
                if not self._ending:
                    self._settle(state, message)
                self._thread = None
                self._close_if_idle()
                self._changed.notify_all()
                return

    def _drive(self, controller: BaseController, wanted: bool) -> tuple[State, str | None]:
        """Runs, or winds down, until that is done or interrupted. Returns the state that follows."""
        self._holds_unstored = False
        try:
            if not wanted:
                return ("paused" if self._wind_down(controller) else "running"), None
            with self.publisher.following(self._load), self._turn:
                ended = self._import(controller) and controller.run(self._interrupt, self._child.check)
                return ("finished" if ended else "running"), None
        except OutageError as error:
            return "paused", str(error)
        except HintError as error:
            if _is_full_disk(error):
                self._holds_unstored = True
                return "paused", f"{error}. Nothing is lost: free some space on the disk, then resume."
            return "failed", str(error)
        except (Exception, SystemExit) as error:
            _log.exception("study %r met an unexpected error", self.name)
            return "failed", f"{type(error).__name__}: {error}"

    def _import(self, controller: BaseController) -> bool:
        """Gives it the table that the study was started with, if that still waits. False if interrupted."""
        if table := earlier_runs.waiting(self.store.parent):
            if not controller.import_runs(table, self._interrupt):
                return False
            earlier_runs.forget(self.store.parent)
        return True

    def _wind_down(self, controller: BaseController) -> bool:
        """Stores the runs under way. Returns False if something else is wanted first."""
        deadline = time.monotonic() + _GRACE_SECONDS
        while not self._interrupt.is_set():
            if self.deleted or not self._turn.acquire(blocking=False):
                return self._ending
            try:
                if controller.drain(0.2):
                    return True
            finally:
                self._turn.release()
            if time.monotonic() > deadline:
                if self._ending:
                    return True
                self.publisher.publish(self._load)
                with self._changed:
                    if self.record.state == "paused":
                        self._show("paused", _STRAGGLERS)
        return False

    def _settle(self, state: State, message: str | None) -> None:
        changes = {"state": state, "message": message, "headline": self.publisher.headline}
        try:
            self._save(**changes)
        except StoreError:
            # The record on disk still says "running", so a restart arrives at this state again.
            self.record = self.record.model_copy(update=changes)
        self._show(state, message)

    def _show(self, state: State, message: str | None = None) -> None:
        message = message and message.encode(errors="backslashreplace").decode()
        if (state, message) != self._shown:
            level = logging.WARNING if message else logging.INFO
            _log.log(level, "study %r: %s%s", self.name, state, f": {message}" if message else "")
        self._shown = state, message
        with self._changed:
            self._changed.notify_all()

    def _save(self, **changes: Any) -> None:
        self._refuse_if_deleted()
        record = self.record.model_copy(update=changes)
        if record != self.record:
            record.write(self.store.parent)
        self.record = record

    def _refuse_if_deleted(self) -> None:
        if self.deleted:
            raise NotFoundError(f"study {self.name!r} was deleted")

    def _load(self) -> Report:
        if controller := self._controller:
            with suppress(HintError):  # If a readout function has failed, the store holds what it gave.
                return controller.report()
        else:
            self._refuse_if_deleted()
        return self._cached(api.load(self.store))

    def _cached(self, report: Report) -> Report:
        """Its rankings are kept beside the store, and so go with the study."""
        return report.cache_in(self.store.with_name("rankings"))

    def _open(self) -> BaseController:
        self._refuse_if_deleted()
        if self._stopping.is_set():
            raise ConflictError("the service is stopping")
        if not self._controller:
            if not self.store.is_file():
                raise StoreError(f"the store {self.store} has been removed")
            backend = user_code.parse_backend(self.record.backend, self.store.parent, lambda: self._ending)
            with ExitStack() as held:
                self._child = held.enter_context(closing(ChildProcess(lambda: self._ending)))
                study = user_code.functions_remote(self.record.study, self.record.sources, self._child)
                if isinstance(backend, ToldBackend):
                    writer = held.enter_context(closing(Journal(self.store, study, backend.fingerprint())))
                    self._import(controller := AskingController(study, writer))  # Before anyone asks.
                    self._controller = controller
                else:
                    self._controller = held.enter_context(
                        api.open_study(study, backend, store=self.store, pool=self._pool)
                    )
                self._held = held.pop_all()
        return self._controller

    def _focus_runs(self, controller: BaseController) -> range | None:
        runs, earlier = controller.focus_runs, self._focused
        return earlier[0] if runs is None and earlier else runs

    def _focus_round(self, controller: BaseController | None) -> FocusRound | None:
        if controller and (runs := self._focus_runs(controller)) is not None:
            return _progress(controller, runs)
        return earlier[1] if (earlier := self._focused) else None

    def _close_if_idle(self) -> None:
        if self._controller and not (self._thread or self._borrowers or self._holds_unstored):
            self._counts = self._controller.evaluations, self._controller.failures
            if (runs := self._focus_runs(self._controller)) is not None:
                self._focused = runs, _progress(self._controller, runs)
            self._controller = None
            self._held.close()


def _is_full_disk(error: Exception) -> bool:
    """Or a quota."""
    causes = ("disk is full", "No space left", "quota", "File too large")
    return isinstance(error, StoreError) and any(cause in str(error.__cause__) for cause in causes)


def _progress(controller: BaseController, runs: range) -> FocusRound:
    return FocusRound(planned=len(runs), finished=controller.count_finished(runs))
