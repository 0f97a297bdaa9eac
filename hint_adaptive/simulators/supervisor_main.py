"""The supervisor's own process, run as a script with a scratch folder as its argument.

Each line of its input is a program to run, and it answers with the exit code. At an empty line, or when
its input ends because the worker died, it kills all its descendants and removes the folder.

To start quickly it imports nothing of this package, so a worker's warden takes its process tools from here.
"""

import ctypes
import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

_PR_SET_CHILD_SUBREAPER = 36


def prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def adopt_orphans() -> None:
    """Makes our descendants' orphans our children, even those that start a session of their own."""
    prctl(_PR_SET_CHILD_SUBREAPER, 1)


def reap(codes: dict[int, int]) -> bool:
    """Notes the exit codes of the children that have ended, and returns whether any child is left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True


def kill_descendants(group: int | None = None) -> dict[int, int]:
    """Also kills a process group, which holds the orphans where we cannot adopt them. Returns exit codes."""
    if group:
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    codes: dict[int, int] = {}
    killed = True
    while reap(codes) and killed:
        import psutil  # Most runs leave nothing behind, and never pay for this.

        killed = False
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
                killed = True
        time.sleep(0.002)
    return codes


def _run(arguments: list[str], folder: str, log: str, environment: dict[str, str]) -> int | str:
    try:
        with Path(log).open("wb") as errors, Path(f"{log}.out").open("wb") as output:
            program = subprocess.Popen(
                arguments,
                cwd=folder,
                env=os.environ | environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                start_new_session=True,
            )
    except OSError as error:
        return error.strerror or str(error)
    try:
        return program.wait()
    finally:
        kill_descendants(program.pid)


def main() -> NoReturn:
    # Leave the worker's process tree, so that whoever kills that tree does not prevent the clean-up.
    if os.fork():
        os._exit(0)
    adopt_orphans()
    requests: queue.SimpleQueue[list[Any]] = queue.SimpleQueue()
    main_thread = threading.get_ident()

    def stop(*_: object) -> NoReturn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise SystemExit

    def listen() -> None:
        try:
            while line := sys.stdin.readline().strip():
                requests.put(json.loads(line))
        finally:
            signal.pthread_kill(main_thread, signal.SIGTERM)

    try:
        signal.signal(signal.SIGTERM, stop)
        threading.Thread(target=listen, daemon=True).start()
        while True:
            print(json.dumps(_run(*requests.get())), flush=True)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        try:
            kill_descendants()
        finally:
            shutil.rmtree(sys.argv[1], ignore_errors=True)
            os._exit(0)


if __name__ == "__main__":
    main()
