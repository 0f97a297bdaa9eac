"""Where each outcome is put as its run ends, so that it survives the process that made it."""

import io
import math
import os
import pickle
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from hint_adaptive.study.records import Job, Results
from hint_adaptive.system.unix import IS_UNIX
from hint_adaptive.workers.evaluator import Made, results_of
from hint_adaptive.workers.outputs import Fault, gather

_RECOVERY_SECONDS = 5
_WHOLE = b"whole"


class Progress(NamedTuple):
    results: list[Results]
    rest: Job
    """The runs without an outcome. The first was under way."""
    seconds: float
    """How long that one has had."""

    def blaming(self, runs: int, fault: Fault) -> list[Results]:
        """The results, and a failure for each of the first `runs` of the rest."""
        if not len(failed := self.rest.runs[:runs]):
            return self.results
        return [*self.results, gather(failed, [fault] * len(failed), max(self.seconds, 0))]


def log_file() -> IO[bytes]:
    """In memory where the system allows, so that a full disk costs no run."""
    if not IS_UNIX:
        return tempfile.NamedTemporaryFile("a+b", buffering=0)
    import fcntl

    file: IO[bytes]
    if hasattr(os, "memfd_create"):
        file = io.FileIO(os.memfd_create("hint-progress"), "r+")
    else:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)
    return file


class ProgressLog:
    """Wraps a descriptor that is open for appending."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def clear(self) -> None:
        os.ftruncate(self.descriptor, 0)

    def begin(self, job: Job) -> None:
        self.clear()
        os.write(self.descriptor, pickle.dumps((time.monotonic(), job.runs)))

    def note(self, outcome: Made | None = None, *, paused: bool = False) -> None:
        """Restarts the clock, or stops it."""
        os.write(self.descriptor, pickle.dumps((math.inf if paused else time.monotonic(), outcome)))

    def save(self, descriptor: int) -> None:
        """Copies it to a file for `recover`."""
        with suppress(OSError), os.fdopen(descriptor, "wb", closefd=False) as file:
            file.writelines([self._contents(), _WHOLE])

    def progress(self, job: Job) -> Progress | None:
        """None if the job was never begun."""
        return _progress(self._contents(), job)

    def _contents(self) -> bytes:
        size = os.fstat(self.descriptor).st_size
        if IS_UNIX:  # A forked child shares our position in the file.
            return os.pread(self.descriptor, size, 0)
        os.lseek(self.descriptor, 0, os.SEEK_SET)
        return os.read(self.descriptor, size)


def _progress(contents: bytes, job: Job) -> Progress | None:
    file, records = io.BytesIO(contents), []
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            records.append(pickle.load(file))
    if not records or not np.array_equal(records[0][1], job.runs):
        return None
    now, begun, latest = time.monotonic(), records[0][0], records[-1][0]
    made = [outcome for _, outcome in records[1:] if outcome is not None]
    results = results_of(job, made, min(latest, now) - begun)
    return Progress(results, job[sum(len(part.runs) for part in results) :], now - latest)


def recover(path: str, job: Job) -> Progress | None:
    """Reads the copy that a supervisor saves when its owner dies. Raises `OSError` if there is no whole one."""
    import fcntl

    with Path(path).open("rb") as file:
        deadline = time.monotonic() + _RECOVERY_SECONDS
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        Path(path).unlink()
        if not (contents := file.read()).endswith(_WHOLE):
            raise OSError(f"{path} is incomplete")
        return _progress(contents.removesuffix(_WHOLE), job)
