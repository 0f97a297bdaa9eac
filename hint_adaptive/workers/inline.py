"""Runs a simulator in the caller's own thread."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from pathlib import Path
from time import perf_counter

from hint_adaptive.errors import SpecError
from hint_adaptive.simulators import Backend
from hint_adaptive.study.records import Ints, Job, Results
from hint_adaptive.study.spec import Study
from hint_adaptive.system.threads import shared
from hint_adaptive.system.unix import c_library
from hint_adaptive.workers.backlog import Backlog
from hint_adaptive.workers.base import Load
from hint_adaptive.workers.evaluator import Evaluator, Made, results_of


class InlineRunner:
    width = 0

    def __init__(self, backend: Backend, study: Study) -> None:
        self._folder: Path | None = None
        """The working folder that the model chose, if it did."""
        with self._inside():
            self._evaluator = Evaluator(backend, list(study.parameters))
        self._backlog = Backlog()
        self._finished: list[Results] = []

    def submit(self, job: Job, *, urgent: bool = False) -> None:
        self._backlog.put(job, first=urgent)

    def collect(self, timeout: float) -> list[Results]:
        if not self._finished and self._backlog:
            job = self._backlog.peek(self._backlog.batch)
            made: list[Made] = []
            start = perf_counter()
            try:
                with self._inside():
                    self._evaluator.run(job, made.append, self._backlog.time_limit)
            finally:
                # After Ctrl-C, the runs already made wait here for the next call.
                self._finished = results_of(job, made, perf_counter() - start)
                self._backlog.drop(sum(len(results.runs) for results in self._finished))
            self._backlog.measure(self._finished, self._evaluator.vectorized)
        finished, self._finished = self._finished, []
        return finished

    def recall(self) -> Ints:
        return self._backlog.clear()

    def load(self) -> Load:
        return Load(len(self._backlog), 0, {})

    def end(self, runs: Iterable[int]) -> None:
        """None is under way while the caller has the thread."""

    def set_timeout(self, timeout: float | None) -> None:
        if timeout is not None:
            raise SpecError(
                "a run in the caller's own thread cannot be stopped; open the study with a timeout"
            )

    def close(self) -> None:
        with self._inside():
            self._evaluator.close()

    @contextmanager
    def _inside(self) -> Iterator[None]:
        """The model keeps its working folder and its prints to itself, as it would in a worker."""
        ours = _working_folder()
        try:
            _move_to(self._folder)
            with _prints_diverted():
                yield
        finally:
            self._folder = None if (now := _working_folder()) == ours else now
            if now != ours:
                _move_to(ours)


def _working_folder() -> Path | None:
    try:
        return Path.cwd()
    except OSError:  # It has been removed.
        return None


def _move_to(folder: Path | None) -> None:
    if folder:
        with suppress(OSError):
            os.chdir(folder)


@shared
def _prints_diverted() -> ExitStack:
    """Sends standard output, C's too, to standard error."""
    with ExitStack() as undo:
        flush_output()
        undo.enter_context(redirect_stdout(sys.stderr))
        with suppress(OSError):  # A daemon may have closed these descriptors.
            saved = os.dup(1)
            undo.callback(os.close, saved)
            undo.callback(os.dup2, saved, 1)
            undo.callback(flush_output)
            os.dup2(2, 1)
        return undo.pop_all()


def flush_output() -> None:
    """Empties Python's and C's buffers."""
    with suppress(OSError, ValueError):
        if sys.__stdout__:
            sys.__stdout__.flush()
    c_library().fflush(None)
