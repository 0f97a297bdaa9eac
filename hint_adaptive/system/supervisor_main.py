"""The supervisor's own process.

It makes its imports once and runs none of a model's code, so a new child takes milliseconds. For each socket
that its owner sends it starts a child, and reports the exit status when the child's whole tree is gone. The
owner's next byte kills the child and removes its scratch folder, and so does the owner's death.
"""

import faulthandler
import json
import os
import signal
import socket
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, NoReturn

from hint_adaptive.system.unix import c_library

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


class Settings(NamedTuple):
    serve: str | None
    finish: str | None
    control: int
    lifeline: int
    """Held open until the supervisor has ended."""
    descriptors: list[int]
    temporary: str | None
    detached: bool


def main() -> NoReturn:
    settings = Settings(*json.loads(sys.argv[1]))
    del sys.argv[1:]
    if settings.detached and os.fork():
        os._exit(0)
    # A SIGTERM for all of a job's processes ends our owner too, and then there is cleaning up to do.
    signal.signal(signal.SIGTERM, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # Orphans become our children, even from a session of their own.
    serve = resolve_name(settings.serve) if settings.serve else None
    for descriptor in settings.descriptors:
        os.set_inheritable(descriptor, False)
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    ours = [settings.control, settings.lifeline, signals, wakeup]
    with socket.socket(fileno=settings.control) as control, suppress(ConnectionError):
        control.sendall(b"!")
        while received := socket.recv_fds(control, 1, 1)[1]:
            with _scratch_folder(settings.temporary) as scratch:
                with Connection(received[0]) as owner:
                    if not serve:
                        child = _spawn(owner, control, scratch)
                    elif not (child := os.fork()):
                        _run_child(serve, owner, ours, scratch, *settings.descriptors)
                status = _watch(child, control, signals) if child else 0
                control.sendall(status.to_bytes(4, signed=True))
                control.recv(1)
            control.sendall(b"!")
    if settings.finish:
        resolve_name(settings.finish)(*settings.descriptors)
    os._exit(0)


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        c_library().prctl(option, value, 0, 0, 0)


def _scratch_folder(parent: str | None) -> "TemporaryDirectory[str]":
    try:
        return TemporaryDirectory(prefix="hint-adaptive-", dir=parent, ignore_cleanup_errors=True)
    except OSError:  # A full disk may have no room even for a folder.
        return TemporaryDirectory(prefix="hint-adaptive-", dir="/dev/shm", ignore_cleanup_errors=True)


def _spawn(owner: "Connection[Any, Any]", control: socket.socket, scratch: str) -> int | None:
    """Starts the program that the owner names, if it names one. This takes half the time of a fork."""
    with suppress(EOFError):
        owner.send(scratch)
        if control in wait([control, owner]):
            return None
        arguments, environment = owner.recv()
        try:
            program = subprocess.Popen(
                arguments, cwd=scratch, env=os.environ | environment, start_new_session=True
            )
        except OSError as error:
            owner.send(error.strerror or str(error))
            return None
        program.returncode = 0  # Or `subprocess` would reap it before we do.
        return program.pid
    return None


def _run_child(
    serve: Callable[..., None], owner: "Connection[Any, Any]", to_close: list[int], *arguments: object
) -> NoReturn:
    status = 1
    try:
        os.setsid()
        die_with_parent()
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGTERM, signal.SIGCHLD):
            signal.signal(number, signal.SIG_DFL)
        for descriptor in to_close:
            os.close(descriptor)
        os.set_inheritable(owner.fileno(), False)
        faulthandler.enable(all_threads=False)
        with suppress(EOFError):  # The owner is gone.
            serve(owner, *arguments)
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _watch(child: int, control: socket.socket, signals: int) -> int:
    """Waits for the child's end or the owner's word, kills every descendant, and returns the exit status."""
    codes: dict[int, int] = {}
    while child not in codes and control not in wait([control, signals]):
        os.read(signals, 4096)
        _reap(codes)
    with suppress(OSError):  # The group holds the orphans on systems where we cannot adopt them.
        os.killpg(child, signal.SIGKILL)
    killed = True
    while _reap(codes) and killed:
        import psutil  # Most programs leave nothing behind, and never pay for this.

        killed = False
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
                killed = True
        time.sleep(0.002)
    return codes.get(child, -signal.SIGKILL)


def _reap(codes: dict[int, int]) -> bool:
    """Notes the exit codes of the children that have ended, and returns whether any child is left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True
