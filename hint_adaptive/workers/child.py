"""The child process of a `Sandbox`, which holds the simulator."""

import os
import sys
import tempfile
import time
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any, NamedTuple

from hint_adaptive.errors import SimulatorError
from hint_adaptive.simulators import Backend, PythonBackend
from hint_adaptive.simulators.snapshot import SCRATCH
from hint_adaptive.study.records import Results
from hint_adaptive.system.seccomp import start_tracing
from hint_adaptive.system.supervisor import model_environment
from hint_adaptive.workers.evaluator import Evaluator, Made, results_of
from hint_adaptive.workers.inline import flush_output
from hint_adaptive.workers.leaks import LeakDetector
from hint_adaptive.workers.progress_log import ProgressLog
from hint_adaptive.workers.python_files import Noted, PythonFiles
from hint_adaptive.workers.worker_spec import WorkerSpec


class Built(NamedTuple):
    """What a child says once it has its simulator."""

    vectorized: bool
    ignored_files: list[str]
    noted: Noted


class Ran(NamedTuple):
    """What a child says of a batch."""

    results: list[Results]
    noted: Noted
    leaking: bool


def save_log(log: int, file: int | None = None) -> None:
    """In the supervisor, once its owner is gone."""
    if file:
        ProgressLog(log).save(file)


def serve(owner: "Connection[Any, Any]", scratch: str, descriptor: int, _: int | None = None) -> None:
    with suppress(OSError):  # When memory runs out, the kernel should pick this process.
        Path("/proc/self/oom_score_adj").write_text("1000")
    log = ProgressLog(descriptor)
    spec: WorkerSpec
    spec, with_files, traced = owner.recv()
    files = PythonFiles(scratch, traced and _hand_over_trace(owner))
    places = spec.manifest.receive(owner, Path(scratch, "files")) if with_files else None
    try:
        backend = _prepare(spec, scratch)
        backend = backend.moved(places) if places else backend
        evaluator = Evaluator(backend, spec.parameters)
    except SimulatorError as error:
        flush_output()
        owner.send(str(error))
        return
    made: list[Made] = []
    leaks = LeakDetector()

    def report(outcome: Made) -> None:
        made.append(outcome)
        log.note(outcome)

    if "numba" in sys.modules:
        _stop_clock_for_numba(log)
    owner.send(Built(evaluator.vectorized, backend.ignore_files, files.take()))
    with closing(evaluator):
        while request := owner.recv():
            job, seconds, singly = request
            made.clear()
            start = time.perf_counter()
            try:
                evaluator.run(job, report, seconds, singly)
            except SimulatorError as error:
                owner.send(str(error))
                continue
            flush_output()
            results = results_of(job, made, time.perf_counter() - start)
            owner.send(Ran(results, files.take(), leaks.leaking()))
    flush_output()


def _hand_over_trace(owner: "Connection[Any, Any]") -> bool:
    """Sends our process id and the listener, or None if this system cannot trace us."""
    listener = start_tracing()
    owner.send(None if listener is None else os.getpid())
    if listener is not None:
        send_handle(owner, listener, None)
        os.close(listener)
    return listener is not None


def _prepare(spec: WorkerSpec, scratch: str) -> Backend:
    """Takes on the environment that the model is to see, and unpacks its backend."""
    environment = dict(os.environ)
    if spec.environment is not None:
        # Ray tells an actor which GPUs are its own.
        devices = {name: x for name, x in environment.items() if name.endswith("_VISIBLE_DEVICES") and x}
        environment = spec.environment | devices
    os.environ.clear()
    os.environ.update(model_environment(environment, spec.threads) | {SCRATCH: scratch})
    if "numpy.random" in sys.modules:  # Or every child would draw the same numbers.
        sys.modules["numpy.random"].seed()
    if spec.threads > 1:
        from threadpoolctl import threadpool_limits

        threadpool_limits(spec.threads)
    backend = spec.backend()
    tempfile.tempdir = None
    # What other kinds leave in temporary folders is litter; a Python model's may be the user's data.
    if not isinstance(backend, PythonBackend):
        os.environ["TMPDIR"] = scratch
    return backend


def _stop_clock_for_numba(log: ProgressLog) -> None:
    """Compiling is start-up, though it happens inside the first run."""
    from numba.core import event

    class Clock(event.TimingListener):
        def on_start(self, happening: Any) -> None:
            super().on_start(happening)  # type: ignore[no-untyped-call]
            log.note(paused=True)

        def on_end(self, happening: Any) -> None:
            super().on_end(happening)  # type: ignore[no-untyped-call]
            if not self._depth:
                log.note()

    event.register("numba:compiler_lock", Clock())  # type: ignore[no-untyped-call]
