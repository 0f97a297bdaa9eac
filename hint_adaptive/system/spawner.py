"""What stands in for the supervisor where there is no `fork`. Each child is a new interpreter."""

import faulthandler
import os
import pickle
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Client, Connection, Listener
from pkgutil import resolve_name
from typing import Any, NoReturn

import psutil

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import main; main()"
# Windows opens a file that goes with its last descriptor only for those who ask the same.
_APPENDING = os.O_RDWR | os.O_APPEND | getattr(os, "O_BINARY", 0) | getattr(os, "O_TEMPORARY", 0)


def kill_tree(pid: int) -> None:
    """A process and its descendants, but not those whose parents have already ended."""
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (*root.children(recursive=True), root):
            with suppress(psutil.Error):
                process.kill()


class Spawner:
    """Its methods are a `Supervisor`'s."""

    def __init__(self, serve: Callable[..., None], environment: Mapping[str, str], log: str) -> None:
        """Each child runs `serve(connection, scratch, descriptor)`, and may append to the temporary file `log`."""
        self._serve, self._environment, self._log = f"{serve.__module__}:{serve.__name__}", environment, log
        self._process: subprocess.Popen[bytes] | None = None
        self._child: Connection[Any, Any] | None = None
        self._killed = False

    def ready(self) -> None:
        if self._killed:
            raise ConnectionError("the worker was ended")

    def start(self) -> "Connection[Any, Any]":
        self.ready()
        key, self._scratch = secrets.token_bytes(32), tempfile.mkdtemp(prefix="hint-adaptive-")
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self._environment,
        )
        orders, answer = self._process.stdin, self._process.stdout
        assert orders and answer
        with orders:
            pickle.dump((self._serve, self._scratch, self._log, key, os.getpid()), orders)
        with answer:
            if not (address := answer.readline().strip().decode()):
                raise ConnectionError("its process did not start")
        self._child = Client(address, authkey=key)
        return self._child

    def end(self) -> int:
        assert self._process
        if self._child:
            self._child.close()
        # One that has hung up is on its way out, and killing it would hide why.
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.2)
        self._kill_child()
        status = self._process.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)
        self.ready()
        return status

    def kill(self) -> None:
        self._killed = True
        self._kill_child()

    def close(self) -> None:
        self.kill()
        if self._process:
            with suppress(ConnectionError):
                self.end()

    def _kill_child(self) -> None:
        if self._process and self._process.poll() is None:
            kill_tree(self._process.pid)


def main() -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The console sends Ctrl-C to every process.
    del sys.argv[1:]
    serve, scratch, log, key, owner = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with, args=(owner, scratch), daemon=True).start()
    # On Windows it is a named pipe, which has no folder.
    with Listener(None if sys.platform == "win32" else f"{scratch}/socket", authkey=key) as listener:
        os.write(1, f"{listener.address}\n".encode())
        os.dup2(2, 1)
        connection = listener.accept()
    faulthandler.enable(all_threads=False)
    with suppress(EOFError):
        resolve_name(serve)(connection, scratch, os.open(log, _APPENDING))
    _end(scratch)


def _end_with(owner: int, scratch: str) -> NoReturn:
    with suppress(psutil.NoSuchProcess):
        psutil.Process(owner).wait()
    _end(scratch)


def _end(scratch: str) -> NoReturn:
    for child in psutil.Process().children():
        kill_tree(child.pid)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)
