"""A scratch folder, and programs run in it, that never outlive the worker, however it ends."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from hint_adaptive.errors import SimulatorError

_SECRETS = ("RAY_AUTH_", "HINT_ADAPTIVE_")
_TAIL_CHARACTERS = 1500
_READ_BYTES = 2**18
"""More than the longest argument, so that the cut never leaves the end of a secret in the tail."""


def without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """What a model may see of an environment."""
    return {name: value for name, value in environment.items() if not name.startswith(_SECRETS)}


class Supervisor:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="hint-adaptive-"))
        self._log = self.folder / "log"
        launcher = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("supervisor_main.py"), self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=without_secrets(os.environ),
            start_new_session=True,
        )
        assert launcher.stdin and launcher.stdout
        self._requests, self._answers = launcher.stdin, launcher.stdout
        launcher.wait()

    def run(self, arguments: list[str], folder: Path, environment: dict[str, str]) -> int:
        """The program's exit code, or minus the signal that ended it. None of its processes is left."""
        request = [arguments, str(folder), str(self._log), environment]
        try:
            self._requests.write(json.dumps(request).encode() + b"\n")
            self._requests.flush()
            code: int | str = json.loads(self._answers.readline())
        except BaseException as error:
            self.close()
            if isinstance(error, BrokenPipeError | json.JSONDecodeError):
                raise SimulatorError(f"the process that supervises {arguments[0]} was killed") from None
            raise
        if isinstance(code, str):
            raise SimulatorError(f"{arguments[0]} cannot be started: {code}; check its #! line and line ends")
        return code

    def last_words(self, redact: Callable[[str], str]) -> str:
        """The end of the latest program's standard error or, if that is empty, of its standard output."""
        for path in (self._log, self._log.with_suffix(".out")):
            with path.open("rb") as file:
                file.seek(max(0, path.stat().st_size - _READ_BYTES))
                if text := file.read().decode(errors="replace").strip():
                    return redact(text)[-_TAIL_CHARACTERS:]
        return ""

    @property
    def closed(self) -> bool:
        return self._answers.closed

    def close(self) -> None:
        """Returns once the programs and the folder are gone."""
        if not self.closed:
            # A forked child may hold the pipe open, so closing it is not enough.
            with suppress(OSError), self._requests:
                self._requests.write(b"\n")
            with self._answers:
                self._answers.read()
