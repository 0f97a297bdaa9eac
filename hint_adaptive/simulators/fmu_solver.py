"""The solver of model exchange: FMPy's own, with limits that `simulate_fmu` gives no way to set."""

import ctypes
import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hint_adaptive.simulators.external import solver_isolation

_DISCARD = 2
"""FMI's status for a state that the model cannot take, after which a shorter step may do."""


class Solver:
    def __init__(self, fmpy: Any, longest_step: float, most_steps: int) -> None:
        if flags := solver_isolation():
            folder = Path(fmpy.__path__[0], "sundials", fmpy.platform_tuple)
            for library in sorted(folder.glob("sundials_*"), key=lambda path: "core" not in path.name):
                ctypes.CDLL(str(library), flags)
        self._sundials: Any = importlib.import_module("fmpy.sundials")
        usual: Any = self._sundials.CVodeSolver

        class Bounded(usual):  # type: ignore[misc]
            error: BaseException | None = None

            def __init__(self, **keys: Any) -> None:
                super().__init__(**keys | {"maxStep": longest_step, "maxNumSteps": most_steps})

            def f(self, *arguments: Any) -> int:
                return self._status(super().f, arguments)

            def g(self, *arguments: Any) -> int:
                return self._status(super().g, arguments)

            def _status(self, callback: Callable[..., int], arguments: Any) -> int:
                # ctypes drops a callback's exception, and the solver would go on with stale derivatives.
                try:
                    return callback(*arguments)
                except BaseException as error:
                    if getattr(error, "status", None) == _DISCARD:
                        return 1
                    self.error = error
                    return -1

            def step(self, *arguments: Any) -> Any:
                try:
                    return super().step(*arguments)
                finally:
                    if self.error:
                        raise self.error

        self._usual, self._bounded = usual, Bounded

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._sundials.CVodeSolver = self._bounded
        try:
            yield
        finally:
            self._sundials.CVodeSolver = self._usual
