"""A child process for the users' code that the service needs outside its workers."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from typing import Any, NoReturn, TypeVar

from hint_adaptive.errors import HintError, SimulatorError
from hint_adaptive.system.supervisor import Supervisor, model_environment, signal_name
from hint_adaptive.workers.evaluator import cause

_Result = TypeVar("_Result")

IMPORT_SECONDS = 120.0
_POLL_SECONDS = 0.1


class ProcessError(SimulatorError):
    """The child process crashed, hung or was no longer wanted."""


class ChildProcess:
    """Starts at the first call, and keeps its state between calls. Any thread may use it."""

    def __init__(self, cancelled: Callable[[], bool]) -> None:
        self._cancelled = cancelled
        self._supervisor: Supervisor | None = None
        self._lock = threading.Lock()
        self._error: str | None = None

    def call(self, what: str, seconds: float, function: Callable[..., _Result], *arguments: Any) -> _Result:
        """Returns `function(heartbeat, *arguments)`, or raises its error as a `HintError`.

        It may go `seconds` without calling `heartbeat`. After a `ProcessError` every call raises the same.
        """
        with self._lock:
            self.check()
            try:
                connection = self._connection if self._supervisor else self._start()
                connection.send((function, arguments))
                while (answer := self._receive(what, seconds)) is None:
                    pass
            except (EOFError, OSError) as error:
                self._fail(f"{what} {self._end() if self._supervisor else f'could not start: {error}'}")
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
            if self._supervisor:
                self._end()

    def _start(self) -> "Connection[Any, Any]":
        self._supervisor = Supervisor(_serve, model_environment(os.environ, threads=1))
        self._connection = self._supervisor.start()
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
        if self._supervisor:
            self._end()
        raise ProcessError(why) from None

    def _end(self) -> str:
        """Returns how the child ended."""
        assert self._supervisor
        supervisor, self._supervisor = self._supervisor, None
        status = -signal.SIGKILL.value
        with closing(supervisor), suppress(OSError):  # The child dies with its supervisor.
            status = supervisor.end()
        return f"died of {signal_name(status)}" if status < 0 else f"ended its process with code {status}"


def _serve(service: "Connection[Any, Any]", _: str) -> None:
    # A SIGTERM for all of a job's processes stops the service, and must not fail a study first.
    signal.signal(signal.SIGTERM, lambda *_: None)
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
