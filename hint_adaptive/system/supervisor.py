"""The one process supervisor, for workers, external programs and the service's user code.

It runs one child at a time, with a scratch folder. Neither they nor the child's descendants outlive the
supervisor's owner, however that ends. This is the owner's side; `supervisor_main` is the process.
"""

import json
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from hint_adaptive.system import supervisor_main

CLOSE_SECONDS = 5
_SECRETS = ("RAY_AUTH_", "HINT_ADAPTIVE_")
_THREAD_LIMITS = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA")
_START = f"import sys; sys.path[:] = sys.argv[2:]; from {supervisor_main.__name__} import main; main()"


def model_environment(environment: Mapping[str, str], threads: int | None) -> dict[str, str]:
    """Without our secrets, and with thread pools no larger than `threads`."""
    limits = [*(f"{library}_NUM_THREADS" for library in _THREAD_LIMITS), "VECLIB_MAXIMUM_THREADS"]
    public = {name: value for name, value in environment.items() if not name.startswith(_SECRETS)}
    return public | dict.fromkeys(limits if threads else (), str(threads))


def signal_name(status: int) -> str:
    """For a negative exit status."""
    return f"signal {-status} ({signal.strsignal(-status)})"


class Supervisor:
    """Once its process is gone, `ready`, `start`, `wait` and `end` raise `OSError`."""

    def __init__(
        self,
        serve: Callable[..., None] | None,
        environment: Mapping[str, str],
        *,
        stdout: int = 2,
        stderr: int = 2,
        descriptors: Sequence[int] = (),
        finish: Callable[..., None] | None = None,
        detached: bool = False,
    ) -> None:
        """Each child runs `serve(connection, scratch, *descriptors)`, or else is a program: see `programs`.

        The supervisor ends with `finish(*descriptors)`. If `detached`, it leaves our process tree, and so
        still cleans up after someone has killed that whole tree.
        """
        self._ready = False
        self._child: Connection[Any, Any] | None = None
        self._status: int | None = None
        (self._control, control), (self._lifeline, lifeline) = _socket_pair(), _socket_pair()
        self._lifeline.settimeout(CLOSE_SECONDS)
        with control, lifeline:
            settings = supervisor_main.Settings(
                serve=_name(serve),
                finish=_name(finish),
                control=control.fileno(),
                lifeline=lifeline.fileno(),
                descriptors=list(descriptors),
                temporary=tempfile.tempdir,
                detached=detached,
            )
            # A Ray actor that exits kills its direct children, so a shell stands in between.
            shell = [] if detached else ["/bin/sh", "-c", '"$@"; exit', "sh"]
            self._process = subprocess.Popen(
                [*shell, sys.executable, "-c", _START, json.dumps(settings), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env=environment,
                pass_fds=[settings.control, settings.lifeline, *descriptors],
                start_new_session=True,
            )
        if detached:
            self._process.wait()

    def ready(self) -> None:
        """Waits until it has made its imports."""
        if not self._ready:
            self._receive(1)
        self._ready = True

    def start(self) -> "Connection[Any, Any]":
        """Asks for a child, and returns the connection to it at once."""
        ours, theirs = _socket_pair()
        with ours, theirs:
            socket.send_fds(self._control, [b"+"], [theirs.fileno()])
            self._child, self._status = Connection(ours.detach()), None
        return self._child

    def wait(self) -> int:
        """The child's exit code, or minus the signal that ended it, once its descendants are gone too."""
        if self._status is None:
            self.ready()
            self._status = int.from_bytes(self._receive(4), signed=True)
        return self._status

    def end(self) -> int:
        """Kills the child if it still runs, and removes its scratch folder. Returns what `wait` does."""
        assert self._child
        with self._child:
            self._control.sendall(b"-")
            status = self.wait()
            self._receive(1)
        return status

    def kill(self) -> None:
        """Ends everything at once, and waits for that. Any thread may call it."""
        with suppress(OSError, subprocess.TimeoutExpired):
            # A process that we forked may hold the socket too, so closing it is not enough.
            self._control.shutdown(socket.SHUT_RDWR)
            self._lifeline.recv(1)
            self._process.wait(CLOSE_SECONDS)

    def close(self) -> None:
        self.kill()
        for end in (self._control, self._lifeline, self._child):
            if end:
                end.close()

    def _receive(self, size: int) -> bytes:
        if not (answer := self._control.recv(size, socket.MSG_WAITALL)):
            raise ConnectionError("the supervisor process ended")
        return answer


def _name(function: Callable[..., None] | None) -> str | None:
    return f"{function.__module__}:{function.__name__}" if function else None


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair()
    for end in pair:
        end.setblocking(True)  # A model may have set a default timeout.
    return pair
