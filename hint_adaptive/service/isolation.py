"""A child process for the users' code that the service needs outside its workers."""

import faulthandler
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NoReturn, TypeVar

from hint_adaptive.errors import HintError, SimulatorError
from hint_adaptive.simulators.supervisor_main import adopt_orphans, kill_descendants, reap
from hint_adaptive.workers.child import model_environment
from hint_adaptive.workers.evaluator import cause

_Result = TypeVar("_Result")

IMPORT_SECONDS = 120.0
_POLL_SECONDS = 0.1
_START = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import main; main(int(sys.argv[1]))"


class ProcessError(SimulatorError):
    """The child process crashed, hung or was no longer wanted."""


class ChildProcess:
    """Starts at the first call, and keeps its state between calls. Any thread may use it."""

    def __init__(self, cancelled: Callable[[], bool]) -> None:
        self._cancelled = cancelled
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._error: str | None = None

    def call(self, what: str, seconds: float, function: Callable[..., _Result], *arguments: Any) -> _Result:
        """Returns `function(heartbeat, *arguments)`, or raises its error as a `HintError`.

        It may go `seconds` without calling `heartbeat`. After a `ProcessError` every call raises the same.
        """
        with self._lock:
            self.check()
            try:
                connection = self._connection if self._process else self._start()
                connection.send((function, arguments))
                while (answer := self._receive(what, seconds)) is None:
                    pass
            except (EOFError, OSError) as error:
                self._fail(f"{what} {self._end() if self._process else f'could not start: {error}'}")
        result: _Result | HintError = answer[0]
        if isinstance(result, HintError):
            raise result
        return result

    def check(self) -> None:
        """Raises the `ProcessError` that any thread has met."""
        if self._error:
            raise ProcessError(self._error)

    def close(self) -> None:
        """Returns once all its processes are gone."""
        self._error = self._error or "the study was stopped"
        with self._lock:
            if self._process:
                self._end()

    def _start(self) -> "Connection[Any, Any]":
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=model_environment(dict(os.environ), threads=1),
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
            ours.setblocking(True)
            self._connection: Connection[Any, Any] = Connection(ours.detach())
        return self._connection

    def _receive(self, what: str, seconds: float) -> Any:
        deadline = time.monotonic() + seconds
        while True:
            if self._error or self._cancelled():
                self._fail(f"{what} was interrupted")
            if self._connection.poll(_POLL_SECONDS):
                return self._connection.recv()
            if time.monotonic() > deadline:
                self._fail(f"{what} gave no answer in {seconds:g} s")

    def _fail(self, why: str) -> NoReturn:
        self._error = why
        if self._process:
            self._end()
        raise ProcessError(why) from None

    def _end(self) -> str:
        """Returns how the child ended."""
        assert self._process
        process, self._process = self._process, None
        printed = process.communicate()[0]
        status = process.returncode or int(printed.rpartition(b"\n")[2])
        self._connection.close()
        if status < 0:
            return f"died of signal {-status} ({signal.strsignal(-status)})"
        return f"ended its process with code {status}"


def main(descriptor: int) -> None:
    """Forks the child. When that ends, or our input does, kills every descendant and prints the exit code.

    Code that hangs may hold the GIL, so only a second process can notice that the service has died.
    """
    # A SIGTERM for all of a job's processes ends the service too, and then there is cleaning up to do.
    signal.signal(signal.SIGTERM, lambda *_: None)
    adopt_orphans()
    del sys.argv[1:]
    if not (child := os.fork()):
        try:
            os.set_inheritable(descriptor, False)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(2, 1)
            faulthandler.enable(all_threads=False)
            _serve(Connection(descriptor))
        finally:
            os._exit(1)
    os.close(descriptor)
    codes: dict[int, int] = {}
    while child not in codes and not select.select([0], [], [], _POLL_SECONDS)[0]:
        reap(codes)
    status = (kill_descendants() | codes).get(child, -signal.SIGKILL)
    with suppress(OSError):  # The service may be gone.
        os.write(1, b"\n%d" % status)
    os._exit(0)


def _serve(service: "Connection[Any, Any]") -> None:
    last_beat = 0.0

    def heartbeat() -> None:
        nonlocal last_beat
        if time.monotonic() > last_beat + _POLL_SECONDS:
            service.send(None)
            last_beat = time.monotonic()

    while True:
        function, arguments = service.recv()
        try:
            result = function(heartbeat, *arguments)
        except BaseException as error:
            # Unpickling a user's own exception would import its module in the service.
            ours = type(error).__module__ == HintError.__module__
            result = (type(error) if ours else SimulatorError)(cause(error))
        sys.stdout.flush()
        service.send([result])
