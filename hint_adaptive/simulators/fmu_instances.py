"""An FMU's library in this process, and an instance in its initial state for each run."""

import ctypes
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from typing import Any

from hint_adaptive.errors import SimulatorError
from hint_adaptive.simulators.external import CrashError
from hint_adaptive.simulators.snapshot import SnapshotImporter, take_snapshot
from hint_adaptive.system.supervisor_main import die_with_parent
from hint_adaptive.system.unix import IS_UNIX

_WARNING = 1
"""FMI's status for a warning; those above it are errors."""
_PYTHON_MODULE = Path("resources", "slavemodule.txt")
"""In an FMU that PythonFMU built, this file names the model's module."""


class Log:
    """FMPy sends the messages of all FMUs in a process to the callback that it was given last."""

    complaint = ""
    callbacks: Any = None
    """Keeps that callback alive."""

    @classmethod
    def write(cls, *arguments: Any) -> None:
        status, _, message = arguments[-3:]
        if status > _WARNING and message:
            cls.complaint = message.decode(errors="replace").strip()


def load(fmpy: Any, folder: Path, description: Any, held: ExitStack) -> "Instances":
    """Loads an unpacked FMU. Closing `held` releases it."""
    if (folder / _PYTHON_MODULE).is_file():
        return _PythonInstances(fmpy, folder, description, held)
    if (description.coSimulation or description.modelExchange).canBeInstantiatedOnlyOncePerProcess:
        return _SoleInstances(fmpy, folder, description)
    return Instances(fmpy, folder, description)


class Instances:
    """Each run gets a new instance, since not every FMU resets completely."""

    logging = False

    def __init__(self, fmpy: Any, folder: Path, description: Any) -> None:
        # FMPy leaves the process in the FMU's folder when a library fails to load.
        with chdir("."), self._instantiating():
            self._library = fmpy.instantiate_fmu(str(folder), description, logger=Log.write)
        # Unloading and reloading the library for every run is slow, and crashes some FMUs in the end.
        self._library.freeLibrary = lambda: None
        self._library.freeInstance()
        if keyword := {"1.0": "functions", "2.0": "callbacks"}.get(description.fmiVersion):
            Log.callbacks = self._library.callbacks
            self._logger = {keyword: self._library.callbacks}
        else:
            self._logger = {"logMessage": Log.write}

    def run(self, use: Callable[[Any], Any]) -> Any:
        """What `use` returns for an instance in its initial state. A failure carries the FMU's complaint."""
        Log.complaint = ""
        try:
            with self._fresh() as instance:
                return use(instance)
        except Exception as error:
            raise SimulatorError(f"{error} {Log.complaint}".strip()) from None

    @contextmanager
    def _fresh(self) -> Iterator[Any]:
        self._instantiate()
        try:
            yield self._library
        finally:
            self._library.freeInstance()

    def _instantiate(self) -> None:
        with self._instantiating():
            self._library.instantiate(loggingOn=self.logging, **self._logger)

    @contextmanager
    def _instantiating(self) -> Iterator[None]:
        yield


class _SoleInstances(Instances):
    """Such an FMU keeps its state in global variables, so each run gets a process of its own."""

    def __init__(self, fmpy: Any, folder: Path, description: Any) -> None:
        if not IS_UNIX:
            raise SimulatorError("it allows one instance in a process, which needs Unix's fork; use WSL")
        self._fmpy, self._folder, self._description = fmpy, folder, description
        self.run(lambda _: None)

    def run(self, use: Callable[[Any], Any]) -> Any:
        reader, writer = os.pipe()
        if not (child := os.fork()):
            try:
                die_with_parent()
                try:
                    outcome = super().run(use)
                except SimulatorError as error:
                    outcome = error
                with os.fdopen(writer, "wb") as pipe:
                    pickle.dump(outcome, pipe)
                os._exit(0)
            finally:
                os._exit(1)
        try:
            os.close(writer)
            with os.fdopen(reader, "rb") as pipe:
                answer = pipe.read()
        except BaseException:
            os.kill(child, signal.SIGKILL)
            raise
        finally:
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if code or not answer:
            how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            raise CrashError(f"the FMU ended its process ({how})")
        if isinstance(outcome := pickle.loads(answer), SimulatorError):
            raise outcome
        return outcome

    @contextmanager
    def _fresh(self) -> Iterator[Any]:
        instance = self._fmpy.instantiate_fmu(
            str(self._folder), self._description, debug_logging=self.logging, logger=Log.write
        )
        try:
            yield instance
        finally:
            instance.freeInstance()


class _PythonInstances(Instances):
    """PythonFMU runs its model in our own interpreter, which must be kept from harm.

    Its reset builds a new model object, whereas each new instance leaks a copy of the model's code.
    """

    logging = True

    def __init__(self, fmpy: Any, folder: Path, description: Any, held: ExitStack) -> None:
        resources, name = folder / _PYTHON_MODULE.parent, (folder / _PYTHON_MODULE).read_text("utf-8").strip()
        # Left to itself it would run any module of that name that is already imported, such as another FMU's.
        self._importer = SnapshotImporter(take_snapshot(resources, resources / f"{name}.py"))
        self._module = held.enter_context(self._importer.imported())
        super().__init__(fmpy, folder, description)
        self._alive = False
        # Left to the process's exit, PythonFMU 0.7 releases its state twice. Our interpreter is not its to end.
        held.callback(getattr(self._library.dll, "finalizePythonInterpreter", lambda: None))
        held.callback(lambda: self._alive and self._library.freeInstance())

    @contextmanager
    def _fresh(self) -> Iterator[Any]:
        # When a model raises, PythonFMU releases its objects. Freeing that instance would release them
        # again and corrupt the interpreter, so only one that has ended its run is ever touched again.
        alive, self._alive = self._alive, False
        with _interruptible():
            if alive:
                self._library.reset()
            else:
                self._instantiate()
            yield self._library
            self._alive = True

    @contextmanager
    def _instantiating(self) -> Iterator[None]:
        # PythonFMU 0.7 releases a reference to the module's namespace that it never took.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(vars(self._module)))
        with self._importer.in_front():
            path = list(sys.path)
            try:
                yield
            finally:
                sys.path[:] = path


@contextmanager
def _interruptible() -> Iterator[None]:
    """Raises Ctrl-C's exception again, as PythonFMU takes it for a failure of the model."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    raised = []

    def note(*arguments: Any) -> None:
        try:
            handler(*arguments)
        except BaseException as error:
            raised.append(error)
            raise

    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if raised:
            raise raised[0] from None
