"""Calls a simulator, and its reference model, on the runs of a job."""

import math
import os
import re
import subprocess
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from time import perf_counter
from typing import Any

from hint_adaptive.errors import HintError, SimulatorError
from hint_adaptive.simulators import Backend, PythonBackend, Simulator
from hint_adaptive.simulators.redaction import Redactor
from hint_adaptive.study.records import FailureKind, Job, Results
from hint_adaptive.study.spec import REFERENCE
from hint_adaptive.system.digest import is_installed
from hint_adaptive.workers.outputs import Fault, Outcome, finish, gather
from hint_adaptive.workers.returns import Outputs, WrongReturnError, named

MAX_MESSAGE = 4000
_MOST_CALLS = 8
_CALLED_FROM = ", called from "
_CALLS = re.compile(r" \(((?:[^()\n]|\(\d+\))+, line \d{1,9})\)$")
Made = Outcome | Results
"""A single run's outcome, or the results of a vectorized call."""


def cause(error: BaseException) -> str:
    """An error in words, with the lines of the user's own code that it passed through, innermost first."""
    if isinstance(error, HintError):
        return str(error)[:MAX_MESSAGE]
    text = "".join(traceback.format_exception_only(error)).strip()[:MAX_MESSAGE]
    if isinstance(error, subprocess.CalledProcessError | subprocess.TimeoutExpired):
        # Its message quotes the whole command, which may hold a licence key.
        program = error.cmd[0] if isinstance(error.cmd, list | tuple) else str(error.cmd).split(" ")[0]
        shown = "a command" if "=" in str(program) else f"{program} ..."
        text = f"{type(error).__name__}: {str(error).replace(str(error.cmd), shown, 1)}"[:MAX_MESSAGE]
    calls = [
        f"{file.rpartition('/')[2]}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not is_installed(file := frame.f_code.co_filename)
    ]
    if calls:
        text += f" ({_CALLED_FROM.join(list(dict.fromkeys(reversed(calls)))[:_MOST_CALLS])})"
    return text.encode(errors="backslashreplace").decode()


def split_cause(message: str) -> tuple[str, list[tuple[str, int]]]:
    """A message, and the files and lines that `cause` put at its end, outermost first."""
    if not (found := _CALLS.search(message)):
        return message, []
    calls = (call.rpartition(", line ") for call in reversed(found[1].split(_CALLED_FROM)))
    return message[: found.start()], [(file, int(line)) for file, _, line in calls if line.isdecimal()]


def _ends_study(error: BaseException) -> bool:
    return isinstance(error, SimulatorError) and getattr(error, "ends_study", False)


def _fault(error: BaseException, first: bool, redact: Redactor) -> Fault:
    """A wrong type from a study's `first` run is a mistake; later it may be the model's way to fail."""
    if _ends_study(error) or (first and isinstance(error, WrongReturnError)):
        raise error
    if isinstance(error, WrongReturnError):
        return Fault("no_value", cause(error))
    kind: FailureKind = "memory" if isinstance(error, MemoryError) else "exception"
    if isinstance(error, HintError):
        return Fault(getattr(error, "failure_kind", kind), cause(error))
    return Fault(kind, redact(cause(error)))


def results_of(job: Job, made: Sequence[Made], seconds: float) -> list[Results]:
    """What `Evaluator.run` reported, which covers the first runs of its job."""
    if not made or isinstance(made[0], Results):
        return list(made)  # type: ignore[arg-type]
    return [gather(job.runs[: len(made)], made, seconds)]  # type: ignore[arg-type]


class Evaluator:
    """One built simulator."""

    def __init__(self, backend: Backend, parameters: Sequence[str]) -> None:
        self._fatal: SimulatorError | None = None
        with ExitStack() as held:
            self._simulator = _build(backend, parameters, "simulator", held)
            self.vectorized = self._simulator.vectorized
            self._reference = None
            if backend.reference is not None:
                reference = PythonBackend(
                    target=backend.reference,
                    sources=backend.sources,
                    array=isinstance(backend, PythonBackend) and backend.array,
                )
                self._reference = _build(reference, parameters, "reference model", held)
            self.close = held.pop_all().close
        options = backend.options if isinstance(backend, PythonBackend) else {}
        self._redact = Redactor(
            (), {**os.environ, **{key: x for key, x in options.items() if isinstance(x, str)}}
        )

    def run(self, job: Job, report: Callable[[Made], None], seconds: float, singly: bool = False) -> None:
        """Reports runs in order, each as it ends. Starts none but the first after `seconds` have passed."""
        if self._fatal:
            raise self._fatal
        try:
            self._run(job, report, seconds, singly)
        except SimulatorError as error:
            self._fatal = error  # The next call raises it, once the runs before it are safe.
            if len(job) == 1:
                raise

    def _run(self, job: Job, report: Callable[[Made], None], seconds: float, singly: bool) -> None:
        deadline = perf_counter() + seconds
        if self.vectorized:
            blocks = [job[row : row + 1] for row in range(len(job))][::-1] if singly else [job]
            while blocks:
                block = blocks.pop()
                if (results := self._run_block(block)) is None:
                    blocks += [block[len(block) // 2 :], block[: len(block) // 2]]
                    continue
                report(results)
                if perf_counter() > deadline:
                    return
            return
        names, simulate = list(job.inputs), self._simulator.run
        rows = zip(*(column.tolist() for column in job.inputs.values()), strict=True)
        for run, row, seed in zip(job.runs.tolist(), rows, job.seeds.tolist(), strict=True):
            try:
                outcome = simulate(dict(zip(names, row)), seed)  # noqa: B905
                if self._reference:
                    outcome = named(outcome) | self._expected(dict(zip(names, row, strict=True)), seed, None)
                elif not (isinstance(outcome, float) and math.isfinite(outcome)):
                    outcome = named(outcome)
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                outcome = _fault(error, run == 0, self._redact)
            report(outcome)
            if perf_counter() > deadline:
                return

    def _run_block(self, job: Job) -> Results | None:
        """None if several runs raised together, so that nobody knows yet which of them fail."""

        def arguments() -> tuple[dict[str, Any], Any]:
            return {name: column.copy() for name, column in job.inputs.items()}, job.seeds.copy()

        start = perf_counter()
        try:
            outputs = named(self._simulator.run(*arguments()), len(job))
            outputs |= self._expected(*arguments(), len(job))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            if len(job) > 1 and not isinstance(error, WrongReturnError) and not _ends_study(error):
                return None
            return gather(
                job.runs, [_fault(error, 0 in job.runs, self._redact)] * len(job), perf_counter() - start
            )
        return finish(job.runs, outputs, perf_counter() - start)

    def _expected(self, point: Mapping[str, Any], seed: Any, runs: int | None) -> Outputs:
        if not self._reference:
            return {}
        try:
            outputs = named(self._reference.run(point, seed), runs)
        except Exception as error:
            kind = WrongReturnError if isinstance(error, WrongReturnError) else SimulatorError
            raise kind(f"the reference model failed: {self._redact(cause(error))}") from error
        return {REFERENCE + name: value for name, value in outputs.items()}


def _build(backend: Backend, parameters: Sequence[str], what: str, held: ExitStack) -> Simulator:
    try:
        simulator = backend.build(parameters)
    except (Exception, SystemExit) as error:
        raise SimulatorError(f"the {what} cannot be built: {cause(error)}") from error
    held.callback(simulator.close)
    return simulator
