"""External programs, each run as a supervisor's child, in that child's scratch folder."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hint_adaptive.errors import SimulatorError
from hint_adaptive.system.output_tail import OutputTail
from hint_adaptive.system.supervisor import Supervisor, model_environment

_TAIL_CHARACTERS = 1500


class Launcher:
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
        return redact(self._stderr.text().strip() or self._stdout.text().strip())[-_TAIL_CHARACTERS:]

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
