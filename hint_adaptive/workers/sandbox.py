"""One simulator instance in a child process, where a crash or a hang costs only the guilty run."""

import fcntl
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from hint_adaptive.errors import SimulatorError
from hint_adaptive.study.records import Job
from hint_adaptive.system.output_tail import Printed
from hint_adaptive.workers import child
from hint_adaptive.workers.child import Answer
from hint_adaptive.workers.outputs import Fault
from hint_adaptive.workers.progress_log import Progress, Spool, spool_file
from hint_adaptive.workers.worker_spec import Recipe

_CLOSE_SECONDS = 5
_START = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    f"from {child.__name__} import main; main(*map(int, sys.argv[1].split()))"
)


class Sandbox:
    """What a Ray actor is, and what `workers=0` uses to enforce a timeout."""

    def __init__(self, spool: Path | None = None) -> None:
        """With a path for the spool, `salvage` can read it after our death, and the model's prints are kept
        only to explain a crash. Without one, they go to standard error."""
        self._file, self._printed = spool_file(), Printed()
        self._spool = Spool(self._file.fileno())
        self._greeted = self._worn_out = False
        self._changed: frozenset[str] = frozenset()
        self._control, theirs = socket.socketpair()
        self._child: Connection[Any, Any] | None = None
        descriptors = [theirs.fileno(), self._spool.descriptor]
        # An actor that exits kills its direct children. The shell takes that blow, and the warden cleans up.
        shell = ["/bin/sh", "-c", '"$@"; exit', "sh"]
        with theirs, ExitStack() as handed_over:
            handed_over.callback(os.close, self._printed.inlet)
            if spool:
                with suppress(OSError):  # Without it, only our own death costs more.
                    bequest = handed_over.enter_context(spool.open("xb"))
                    fcntl.flock(bequest, fcntl.LOCK_SH)
                    descriptors.append(bequest.fileno())
            self._warden = subprocess.Popen(
                [*shell, sys.executable, "-c", _START, " ".join(map(str, descriptors)), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=self._printed.inlet if spool else 2,
                stderr=subprocess.STDOUT,
                env=child.model_environment(dict(os.environ), threads=1),
                pass_fds=descriptors,
                start_new_session=True,
            )

    def ready(self) -> None:
        """Waits for the warden to start."""
        if not self._greeted and not self._control.recv(1):
            raise ConnectionError(f"the worker's warden did not start. {self._printed.last_words()}")
        self._greeted = True

    def load(self, recipe: Recipe) -> bool:
        """Builds the simulator in a new child, and returns whether it is vectorized."""
        self.ready()
        self.unload()
        self._recipe, self._worn_out = recipe, False
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._control, [b"+"], [theirs.fileno()])
        ours.setblocking(True)
        self._child = Connection(ours.detach())
        try:
            self._child.send(recipe)
            answer = self._child.recv()
        except (EOFError, OSError):
            raise SimulatorError(f"the simulator cannot be built: {self._death().message}") from None
        if isinstance(answer, str):
            self._end_child()
            raise SimulatorError(answer)
        self._vectorized = bool(answer)
        return self._vectorized

    def run(self, job: Job, patience: float, singly: bool = False) -> Answer:
        """Makes the first runs of a job, for about `patience` seconds. Those not in the results have not run."""
        if self._child is None or self._worn_out or self._child.poll():
            self.load(self._recipe)
        assert self._child
        # The spool only helps to place a fault, so a full disk is no reason to fail the runs.
        with suppress(OSError):
            self._spool.begin(job)
        self._printed.clear()
        timeout = self._recipe.timeout or 0
        try:
            self._child.send((job, max(1, timeout) if singly else patience, singly))
            if not timeout or self._answers(self._child, job, timeout):
                answer: Answer | str = self._child.recv()
                if isinstance(answer, str):
                    raise SimulatorError(answer)
                self._changed, self._worn_out = answer.files, answer.worn_out
                return answer
            self._end_child()
            fault = Fault("timeout", f"the run took longer than the timeout of {timeout:g} s")
        except (EOFError, OSError):
            fault = self._death()
        progress = self._progress(job)
        # A child that is gone cannot say which files it changed, so they are taken to be those of last time.
        if fault.kind == "timeout" and progress.seconds < timeout:
            return Answer(progress.results, self._changed)  # The late run ended just as we gave up on it.
        if self._vectorized and len(progress.rest) > 1 and not singly:
            rest = self.run(progress.rest, patience, singly=True)
            return Answer(progress.results + rest.results, rest.files)
        return Answer(progress.blaming(1, fault), self._changed)

    def unload(self) -> None:
        """Lets the simulator close itself, then ends its processes."""
        if self._child:
            with suppress(OSError):
                self._child.send(None)
                self._child.poll(_CLOSE_SECONDS)
            self._end_child()
        self._spool.clear()

    def kill(self) -> None:
        """Ends everything at once. Any thread may call it; a call under way then raises `OSError`."""
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        with suppress(subprocess.TimeoutExpired):
            self._warden.wait(_CLOSE_SECONDS)

    def close(self) -> None:
        self.kill()
        self._control.close()
        self._file.close()
        if self._child:
            self._child.close()

    def _progress(self, job: Job) -> Progress:
        return self._spool.progress(job) or Progress([], job, self._recipe.timeout or 0)

    def _answers(self, child: "Connection[Any, Any]", job: Job, timeout: float) -> bool:
        """Waits for the child for as long as none of its runs is overdue."""
        remaining = timeout
        while not child.poll(min(remaining, timeout, 3600)):
            if (remaining := timeout - self._progress(job).seconds) <= 0:
                return False
        return True

    def _end_child(self) -> int:
        assert self._child
        child, self._child = self._child, None
        with child:
            self._control.sendall(b"-")
            status = self._control.recv(4, socket.MSG_WAITALL)
        if not status:
            raise ConnectionError(f"the worker's warden ended. {self._printed.last_words()}")
        return int.from_bytes(status, signed=True)

    def _death(self) -> Fault:
        if self._child is None:
            raise ConnectionError("the worker's warden ended")
        status = self._end_child()
        if status == -signal.SIGKILL:
            return Fault("memory", "the model's process was killed (SIGKILL), most likely for lack of memory")
        how = f"exited with code {status}"
        if status < 0:
            how = f"died of signal {-status} ({signal.strsignal(-status)})"
        return Fault("crash", f"the model's process {how}. {self._printed.last_words()}".strip())
