"""One simulator instance in a child process, where a crash or a hang costs only the run that caused it."""

import math
import os
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from pathlib import Path
from typing import Any, NamedTuple

from hint_adaptive.errors import SimulatorError
from hint_adaptive.study.records import Job, Results
from hint_adaptive.system.output_tail import OutputTail
from hint_adaptive.system.spawner import Spawner
from hint_adaptive.system.supervisor import CLOSE_SECONDS, Supervisor, model_environment, signal_name
from hint_adaptive.system.unix import IS_UNIX, KILLED
from hint_adaptive.workers.child import Built, Ran, save_log, serve
from hint_adaptive.workers.file_tracker import FileTracker
from hint_adaptive.workers.outputs import Fault
from hint_adaptive.workers.progress_log import Progress, ProgressLog, log_file
from hint_adaptive.workers.python_files import Noted
from hint_adaptive.workers.shipping import Contents, send
from hint_adaptive.workers.worker_spec import WorkerSpec

_LAST_WORDS = 600
_CHECK_IN_SECONDS = (1.0, 5.0)
"""The sandbox hands control back after a tenth of the time that a run has had, within these limits."""


class Answer(NamedTuple):
    results: list[Results]
    files: frozenset[str]
    """Those that the batch changed, and another worker could be using."""


class UnderWay(NamedTuple):
    """The run that a slow batch has come to."""

    run: int
    seconds: float
    files: frozenset[str] | None
    """As in `Answer`, so far; None if that is unknown."""


class Orders(NamedTuple):
    timeout: float | None
    end: int | None = None
    """A run that is taken to have hung."""


def _too_long(seconds: float, timeout: float | None) -> str:
    if timeout:
        return f"the run took longer than the timeout of {timeout:g} s"
    return f"the run was ended as hung after {seconds:.0f} s; to allow it longer, set `timeout` and resume"


class Sandbox:
    """What a Ray actor is, and what `workers=0` uses to enforce a timeout."""

    def __init__(self, log_path: Path | None = None) -> None:
        """A Ray actor gives `log_path`. The progress log is then saved there at our death, the model's files are
        traced, and its prints are kept only to explain a crash. Without it, they go to standard error."""
        self._file, self._output = log_file(), OutputTail()
        self._log = ProgressLog(self._file.fileno())
        self.fetch: Callable[[], Contents] = list
        """Gets the files of the spec that is loaded next."""
        self._leaking = False
        self._has_neighbours = log_path is not None
        self._child: Connection[Any, Any] | None = None
        environment = model_environment(os.environ, threads=1)
        self._supervisor = (
            self._supervise(environment, log_path)
            if IS_UNIX
            else Spawner(serve, environment, self._file.name)
        )

    def _supervise(self, environment: dict[str, str], log_path: Path | None) -> Supervisor:
        import fcntl

        descriptors, output = [self._log.descriptor], 2
        with ExitStack() as handed_over:
            if log_path:
                output = handed_over.enter_context(self._output.inlet())
                with suppress(OSError):  # Without it, only our own death costs more.
                    saved = handed_over.enter_context(log_path.open("xb"))
                    fcntl.flock(saved, fcntl.LOCK_SH)
                    descriptors.append(saved.fileno())
            return Supervisor(
                serve, environment, stdout=output, stderr=output, descriptors=descriptors, finish=save_log
            )

    def ready(self) -> None:
        try:
            self._supervisor.ready()
        except ConnectionError:
            raise ConnectionError(f"its supervisor did not start. {self._last_words()}") from None

    def load(self, spec: WorkerSpec) -> bool:
        """Builds the simulator in a new child, and returns whether it is vectorized."""
        self._spec, self._traced = spec, self._has_neighbours
        self._build()
        return self._vectorized

    def _build(self) -> None:
        self.ready()
        self.unload()
        self._leaking, self._files, self._noted = False, FileTracker(), Noted()
        contents = self.fetch() if self._spec.manifest.is_needed() else None
        self._child = self._supervisor.start()
        try:
            self._child.send((self._spec, contents is not None, self._traced))
            if self._traced and (process := self._child.recv()):
                self._files.trace(recv_handle(self._child), process)
            send(self._child, contents or [])
            answer: Built | str = self._child.recv()
        except (EOFError, OSError):
            death = self._death()
            if not self._files.gave_up:
                raise SimulatorError(f"the simulator cannot be built: {death.message}") from None
            self._traced = False
            return self._build()
        if isinstance(answer, str):
            self._end_child()
            raise SimulatorError(answer)
        self._vectorized = answer.vectorized
        self._files.ignore(answer.ignored_files)
        self._files.take(answer.noted)  # What building changed is no run's doing.
        return None

    def run(self, job: Job, time_limit: float, timeout: float | None) -> Answer | UnderWay:
        """Makes the first runs of a job, for about `time_limit` seconds. Those not in the results have not run.

        While the answer is `UnderWay`, the caller must `go_on`.
        """
        self._orders = Orders(timeout)
        self._running = self._run(job, time_limit, singly=False)
        return self.go_on(self._orders)

    def go_on(self, orders: Orders) -> Answer | UnderWay:
        self._orders = orders
        try:
            return next(self._running)
        except StopIteration as ended:
            answer: Answer = ended.value
            return answer

    def _run(self, job: Job, time_limit: float, singly: bool) -> Generator[UnderWay, None, Answer]:
        if self._child is None or self._leaking or self._child.poll():
            self._build()
        assert self._child
        # The log only helps to place a fault, so a full disk is no reason to fail the runs.
        with suppress(OSError):
            self._log.begin(job)
        self._output.clear()
        self._orders = Orders(self._orders.timeout)
        self._began, overdue = time.monotonic(), None
        try:
            self._child.send((job, max(1, self._orders.timeout or 0) if singly else time_limit, singly))
            if not (overdue := (yield from self._wait(self._child, job))):
                answer: Ran | str = self._child.recv()
                if isinstance(answer, str):
                    raise SimulatorError(answer)
                self._noted, self._leaking = answer.noted, answer.leaking
                return Answer(answer.results, self._files.take(answer.noted))
            self._end_child()
            fault = Fault("timeout", _too_long(overdue.seconds, self._orders.timeout))
        except (EOFError, OSError):
            fault = self._death()
        progress = self._progress(job)
        # A child that is gone cannot say what it noted, so that is taken to be the same as last time.
        files = self._files.take(self._noted)
        if self._files.gave_up:
            self._traced = False
            return Answer(progress.results, files)
        if overdue and overdue.run not in progress.rest.runs[:1]:
            return Answer(progress.results, files)  # The late run ended just as we gave up on it.
        if self._vectorized and len(progress.rest) > 1 and not singly:
            rest = yield from self._run(progress.rest, time_limit, singly=True)
            return Answer(progress.results + rest.results, files | rest.files)
        return Answer(progress.blaming(1, fault), files)

    def unload(self) -> None:
        """Lets the simulator close itself, then ends its processes."""
        if self._child:
            with suppress(OSError):
                self._child.send(None)
                self._child.poll(CLOSE_SECONDS)
            self._end_child()
        self._log.clear()

    def kill(self) -> None:
        """Ends everything at once. Any thread may call it; a call under way then raises `OSError`."""
        self._supervisor.kill()

    def close(self) -> None:
        self._supervisor.close()
        self._file.close()

    def _progress(self, job: Job) -> Progress:
        return self._log.progress(job) or Progress([], job, time.monotonic() - self._began)

    def _wait(self, child: "Connection[Any, Any]", job: Job) -> Generator[UnderWay, None, UnderWay | None]:
        """Until the child answers, or else returns the run that has had all its time."""
        seconds = 0.0
        while True:
            timeout = self._orders.timeout or math.inf
            check_in = min(max(seconds / 10, _CHECK_IN_SECONDS[0]), _CHECK_IN_SECONDS[1])
            if child.poll(max(min(check_in, timeout - seconds), 0) if self._orders.end is None else 0):
                return None
            progress = self._progress(job)
            seconds = max(progress.seconds, 0)
            # A child may also hang after its last run.
            rest = progress.rest if len(progress.rest) else job[-1:]
            run = UnderWay(int(rest.runs[0]), seconds, self._files.so_far())
            if seconds >= timeout or run.run == self._orders.end:
                return run
            yield run

    def _end_child(self) -> int:
        self._child = None
        return self._supervisor.end()

    def _last_words(self) -> str:
        # Of the stack that Python prints for a crash, only the innermost frame is worth showing.
        printed, _, stack = self._output.text().partition("Fatal Python error:")
        frames = [line.strip() for line in stack.splitlines() if line.startswith("  File ")]
        words = " ".join([printed.strip()[-_LAST_WORDS:], *frames[:1]]).strip()
        return words and f"Its last output: {words}"

    def _death(self) -> Fault:
        if self._child is None:
            raise ConnectionError("the supervisor process ended")
        status = self._end_child()
        if status == KILLED:
            return Fault("memory", "the model's process was killed (SIGKILL), most likely for lack of memory")
        how = f"died of {signal_name(status)}" if status < 0 else f"exited with code {status}"
        return Fault("crash", f"the model's process {how}. {self._last_words()}".strip())
