"""External programs, each run in a scratch folder."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from hint_adaptive.errors import SimulatorError
from hint_adaptive.system.output_tail import KEPT_BYTES, OutputTail
from hint_adaptive.system.spawner import kill_tree
from hint_adaptive.system.supervisor import Supervisor, model_environment
from hint_adaptive.system.unix import IS_UNIX

_TAIL_CHARACTERS = 1500


class _SupervisedLauncher:
    """Each program is a supervisor's child."""

    def __init__(self) -> None:
        self.closed = False
        self._stderr, self._stdout = OutputTail(), OutputTail()
        with self._stdout.inlet() as stdout, self._stderr.inlet() as stderr:
            environment = model_environment(os.environ, threads=None)
            self._supervisor = Supervisor(None, environment, stdout=stdout, stderr=stderr, detached=True)

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """A scratch folder, which goes even if this process is killed. One program may `run` in it."""
        with self._guarded():
            self._child = self._supervisor.start()
            folder = Path(self._child.recv())
        try:
            yield folder
        finally:
            with suppress(SimulatorError), self._guarded():
                self._supervisor.end()

    def run(self, arguments: list[str], environment: dict[str, str]) -> int:
        """The program's exit code, or minus the signal that ended it. None of its processes is left."""
        self._stdout.clear()
        self._stderr.clear()
        with self._guarded():
            self._child.send((arguments, environment))
            status = self._supervisor.wait()
        try:
            why = self._child.recv()
        except (EOFError, OSError):  # Starting the program closed the connection.
            return status
        raise SimulatorError(f"{arguments[0]} cannot be started: {why}; check its #! line and line ends")

    def last_words(self, redact: Callable[[str], str]) -> str:
        """The end of the latest program's standard error or, if that is empty, of its standard output."""
        return _last_words(self._stderr.text(), self._stdout.text(), redact)

    def close(self) -> None:
        self.closed = True
        self._supervisor.close()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """An exchange that is cut short, as by Ctrl-C, cannot be taken up again."""
        try:
            yield
        except BaseException as error:
            self.close()
            if isinstance(error, EOFError | OSError):
                raise SimulatorError("the process that supervises the program was killed") from None
            raise


class _PlainLauncher:
    """The same without `fork`. What a program leaves running stays, and so does its folder if we are killed."""

    closed = False
    _printed = ("", "")

    @contextmanager
    def folder(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="hint-adaptive-", ignore_cleanup_errors=True) as self._folder:
            yield Path(self._folder)

    def run(self, arguments: list[str], environment: dict[str, str]) -> int:
        # Unlike a pipe, a file never waits for a process that the program left behind.
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            try:
                program = subprocess.Popen(
                    arguments,
                    cwd=self._folder,
                    env=model_environment(os.environ, threads=None) | environment,
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                )
            except OSError as error:
                raise SimulatorError(
                    f"{arguments[0]} cannot be started: {error.strerror}; put a script's interpreter before it"
                ) from None
            try:
                return program.wait()
            finally:
                if program.poll() is None:
                    kill_tree(program.pid)
                    program.wait()
                self._printed = _tail(stderr), _tail(stdout)

    def last_words(self, redact: Callable[[str], str]) -> str:
        return _last_words(*self._printed, redact)

    def close(self) -> None:
        self.closed = True


def open_launcher() -> _SupervisedLauncher | _PlainLauncher:
    return _SupervisedLauncher() if IS_UNIX else _PlainLauncher()


def _tail(file: IO[bytes]) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - KEPT_BYTES, 0))
    return file.read().decode(errors="replace")


def _last_words(stderr: str, stdout: str, redact: Callable[[str], str]) -> str:
    return redact(stderr.strip() or stdout.strip())[-_TAIL_CHARACTERS:]
