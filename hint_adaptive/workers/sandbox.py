"""One simulator instance in a child process, where a crash or a hang costs only the guilty run."""

import fcntl
import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO, Any

from hint_adaptive.errors import SimulatorError
from hint_adaptive.records import Job, Results
from hint_adaptive.workers import warden
from hint_adaptive.workers.outputs import Fault
from hint_adaptive.workers.recipe import Recipe
from hint_adaptive.workers.spool import Progress, Spool

_CLOSE_SECONDS = 5
_LAST_WORDS = 600
_START = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    f"from {warden.__name__} import main; main(int(sys.argv[1]), int(sys.argv[2]))"
)


class Sandbox:
    """What a Ray actor is, and what `workers=0` uses to enforce a timeout."""

    def __init__(self, spool: Path | None = None) -> None:
        """With a path for the spool, `salvage` can read it after our death, and the model's prints are kept
        only to explain a crash. Without one, they go to standard error."""
        self._file, self._printed = _appendable(spool), _appendable(None)
        fcntl.flock(self._file, fcntl.LOCK_SH)
        self._spool = Spool(self._file.fileno())
        self._greeted = False
        self._control, theirs = socket.socketpair()
        self._child: Connection[Any, Any] | None = None
        descriptors = theirs.fileno(), self._spool.descriptor
        # An actor that exits kills its direct children. The shell takes that blow, and the warden cleans up.
        shell = ["/bin/sh", "-c", '"$@"; exit', "sh"]
        with theirs:
            self._warden = subprocess.Popen(
                [*shell, sys.executable, "-c", _START, *map(str, [*descriptors, *sys.path])],
                stdin=subprocess.DEVNULL,
                stdout=self._printed if spool else 2,
                stderr=subprocess.STDOUT,
                env=warden.model_environment(dict(os.environ), threads=1),
                pass_fds=descriptors,
                start_new_session=True,
            )

    def ready(self) -> None:
        """Waits for the warden to start."""
        if not self._greeted and not self._control.recv(1):
            raise ConnectionError(f"the worker's warden did not start. {self._last_words()}")
        self._greeted = True

    def load(self, recipe: Recipe) -> bool:
        """Builds the simulator in a new child, and returns whether it is vectorized."""
        self.ready()
        self.unload()
        self._recipe = recipe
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

    def run(self, job: Job, patience: float, singly: bool = False) -> list[Results]:
        """Makes the first runs of a job, for about `patience` seconds. Those not in the results have not run."""
        if self._child is None or self._child.poll():
            self.load(self._recipe)
        assert self._child
        # The spool only helps to place a fault, so a full disk is no reason to fail the runs.
        with suppress(OSError):
            self._spool.begin(job)
        self._printed.truncate(0)
        timeout = self._recipe.timeout or 0
        try:
            self._child.send((job, max(1, timeout) if singly else patience, singly))
            if not timeout or self._answers(self._child, job, timeout):
                answer: list[Results] | str = self._child.recv()
                if isinstance(answer, str):
                    raise SimulatorError(answer)
                return answer
            self._end_child()
            fault = Fault("timeout", f"the run took longer than the timeout of {timeout:g} s")
        except (EOFError, OSError):
            fault = self._death()
        progress = self._progress(job)
        if fault.kind == "timeout" and progress.seconds < timeout:
            return progress.results  # The late run ended just as we gave up on it.
        if self._vectorized and len(progress.rest) > 1 and not singly:
            return progress.results + self.run(progress.rest, patience, singly=True)
        return progress.blaming(1, fault)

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
        self._printed.close()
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
            raise ConnectionError(f"the worker's warden ended. {self._last_words()}")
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
        return Fault("crash", f"the model's process {how}. {self._last_words()}".strip())

    def _last_words(self) -> str:
        file, most = self._printed.fileno(), 100 * _LAST_WORDS
        printed = os.pread(file, most, max(0, os.fstat(file).st_size - most)).decode(errors="replace")
        # Of the stack that Python prints for a crash, only the innermost frame is worth showing.
        printed, _, stack = printed.partition("Fatal Python error:")
        frames = [line.strip() for line in stack.splitlines() if line.startswith("  File ")]
        words = " ".join([printed.strip()[-_LAST_WORDS:], *frames[:1]]).strip()
        return words and f"Its last output: {words}"


def _appendable(path: Path | None) -> IO[bytes]:
    file = path.open("x+b", buffering=0) if path else tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)
    return file
