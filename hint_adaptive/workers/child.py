"""The two processes behind a `Sandbox`: a warden, and the child that it forks to hold the simulator.

The warden has its imports done and runs none of the model's code, so a new child takes milliseconds. It
ends the child's whole process tree when asked to, when the child dies, and when its own owner does.
"""

import faulthandler
import os
import select
import shutil
import signal
import socket
import sys
import tempfile
import time
import traceback
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from hint_adaptive.errors import SimulatorError
from hint_adaptive.simulators import Backend, PythonBackend
from hint_adaptive.simulators.snapshot import SCRATCH
from hint_adaptive.simulators.supervisor import without_secrets
from hint_adaptive.simulators.supervisor_main import adopt_orphans, kill_descendants, prctl, reap
from hint_adaptive.study.records import Results
from hint_adaptive.workers.evaluator import Evaluator, Made, results_of
from hint_adaptive.workers.file_tracker import Footprint
from hint_adaptive.workers.inline import flush_output
from hint_adaptive.workers.leaks import Wear
from hint_adaptive.workers.progress_log import Spool
from hint_adaptive.workers.worker_spec import Recipe

_PR_SET_PDEATHSIG = 1
_THREAD_LIMITS = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA")


class Answer(NamedTuple):
    """What a child says of a batch."""

    results: list[Results]
    files: frozenset[str]
    """Those that its runs changed."""
    worn_out: bool = False


def model_environment(environment: dict[str, str], threads: int) -> dict[str, str]:
    """Without our secrets, and with thread pools no larger than a worker's share of the machine."""
    limits = [*(f"{library}_NUM_THREADS" for library in _THREAD_LIMITS), "VECLIB_MAXIMUM_THREADS"]
    return without_secrets(environment) | dict.fromkeys(limits, str(threads))


def main(control_descriptor: int, spool: int, bequest: int | None = None) -> None:
    """Forks a child for each socket it is sent. The next byte ends it, and is answered with its status.

    When its owner is gone, it leaves the spool in the file `bequest`.
    """
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    # A SIGTERM for all of a job's processes ends our owner too, and then there is cleaning up to do.
    signal.signal(signal.SIGTERM, lambda *_: None)
    adopt_orphans()
    for descriptor in filter(None, (spool, bequest)):
        os.set_inheritable(descriptor, False)
    del sys.argv[1:]
    with socket.socket(fileno=control_descriptor) as control, suppress(ConnectionError):
        control.sendall(b"!")
        while descriptors := socket.recv_fds(control, 1, 1)[1]:
            scratch = _scratch_folder()
            if not (child := os.fork()):
                control.close()
                _be_child(descriptors[0], Spool(spool), scratch)
            os.close(descriptors[0])
            status = _watch(child, control)
            shutil.rmtree(scratch, ignore_errors=True)
            control.recv(1)
            control.sendall(status.to_bytes(4, signed=True))
    if bequest:
        Spool(spool).bequeath(bequest)


def _scratch_folder() -> str:
    try:
        return tempfile.mkdtemp(prefix="hint-worker-")
    except OSError:  # A full disk may have no room even for a folder.
        return tempfile.mkdtemp(prefix="hint-worker-", dir="/dev/shm")


def _watch(child: int, control: socket.socket) -> int:
    """Waits for the child's end or the owner's word, ends every descendant, and returns the exit code."""
    codes: dict[int, int] = {}
    while child not in codes and not select.select([control], [], [], 0.1)[0]:
        reap(codes)
    return (kill_descendants(child) | codes).get(child, -signal.SIGKILL)


def _be_child(descriptor: int, spool: Spool, scratch: str) -> NoReturn:
    try:
        os.setpgid(0, 0)
        os.set_inheritable(descriptor, False)
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        faulthandler.enable(all_threads=False)
        with suppress(OSError):  # When memory runs out, the kernel should pick this process.
            Path("/proc/self/oom_score_adj").write_text("1000")
        _serve(Connection(descriptor), spool, scratch)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    flush_output()
    os._exit(0)


def _serve(owner: "Connection[Any, Any]", spool: Spool, scratch: str) -> None:
    recipe: Recipe = owner.recv()
    try:
        backend = _settle(recipe, scratch)
        # Other kinds give each instance its own files.
        footprint = Footprint() if isinstance(backend, PythonBackend) else None
        evaluator = Evaluator(backend, recipe.parameters)
    except SimulatorError as error:
        owner.send(str(error))
        return
    made: list[Made] = []
    wear = Wear()

    def report(outcome: Made) -> None:
        made.append(outcome)
        spool.note(outcome)

    if recipe.timeout and "numba" in sys.modules:
        _stop_clock_for_numba(spool)
    owner.send(evaluator.vectorized)
    with closing(evaluator):
        while request := owner.recv():
            job, seconds, singly = request
            made.clear()
            if footprint:
                footprint.begin()
            start = time.perf_counter()
            try:
                evaluator.run(job, report, seconds, singly)
            except SimulatorError as error:
                owner.send(str(error))
                continue
            flush_output()
            results = results_of(job, made, time.perf_counter() - start)
            owner.send(Answer(results, footprint.changed() if footprint else frozenset(), wear.worn_out()))


def _settle(recipe: Recipe, scratch: str) -> Backend:
    """Takes on the environment that the model is to see, and unpacks its backend."""
    environment = dict(os.environ)
    if recipe.environment is not None:
        # Ray tells an actor which GPUs are its own.
        devices = {name: x for name, x in environment.items() if name.endswith("_VISIBLE_DEVICES") and x}
        environment = recipe.environment | devices
    os.environ.clear()
    os.environ.update(model_environment(environment, recipe.threads) | {SCRATCH: scratch})
    if "numpy.random" in sys.modules:  # Or every child would draw the same numbers.
        sys.modules["numpy.random"].seed()
    if recipe.threads > 1:
        from threadpoolctl import threadpool_limits

        threadpool_limits(recipe.threads)
    backend = recipe.backend()
    tempfile.tempdir = None
    # What other kinds leave in temporary folders is litter; a Python model's may be the user's data.
    if not isinstance(backend, PythonBackend):
        os.environ["TMPDIR"] = scratch
    return backend


def _stop_clock_for_numba(spool: Spool) -> None:
    """Compiling is start-up, though it happens inside the first run."""
    from numba.core import event

    class Clock(event.TimingListener):
        def on_start(self, happening: Any) -> None:
            super().on_start(happening)  # type: ignore[no-untyped-call]
            spool.note(paused=True)

        def on_end(self, happening: Any) -> None:
            super().on_end(happening)  # type: ignore[no-untyped-call]
            if not self._depth:
                spool.note()

    event.register("numba:compiler_lock", Clock())  # type: ignore[no-untyped-call]
