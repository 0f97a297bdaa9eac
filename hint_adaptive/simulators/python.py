"""The `python` kind: a function, a fitted estimator, or a class that is built once in each worker."""

import difflib
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from hint_adaptive.errors import SimulatorError
from hint_adaptive.simulators import targets
from hint_adaptive.simulators.base import Backend, Simulator
from hint_adaptive.simulators.estimator import Predictions
from hint_adaptive.simulators.network import Network
from hint_adaptive.system.digest import digest


class PythonBackend(Backend):
    kind: Literal["python"] = "python"
    target: targets.Target = Field(description='"model.py:name" or "package.module:name".')
    options: dict[str, Any] = Field(
        default={}, description="Keywords for a class's constructor, or for every call."
    )
    vectorized: bool = Field(default=False, description="The model takes and returns arrays of many runs.")
    array: bool = Field(
        default=False, description="The model takes one array of all the parameters, in order."
    )

    def resolved(self, folder: Path) -> Self:
        target, sources = targets.resolve(self.target, folder, self.sources)
        return self.model_copy(update={"target": target, "sources": sources})

    def fingerprint(self) -> dict[str, str]:
        labels = super().fingerprint() | targets.identify(self.target, self.sources, "model")
        if self.options:
            labels["the model's options"] = digest(repr(sorted(self.options.items())))
        return labels

    def network(self, parameters: Sequence[str], output: str) -> Network | None:
        """Only for an estimator in memory: a named target's code runs in workers alone."""
        if not targets.is_estimator(self.target):
            return None
        return Predictions(self.target, parameters, self.options, ExitStack()).network()

    def build(self, parameters: Sequence[str]) -> Simulator:
        with ExitStack() as held:
            model = held.enter_context(targets.loaded(self.target, self.sources))
            options = self.options
            if inspect.isclass(model):
                model, options = model(**options), {}
                if callable(close := getattr(model, "close", None)):
                    held.callback(close)
            if targets.is_estimator(model):
                return Predictions(model, parameters, options, held)
            if not callable(model):
                raise SimulatorError(
                    f"{targets.title(self.target)} must be a function, a class with a __call__ method "
                    "or a fitted estimator"
                )
            seeded = _check_signature(model, parameters, options, self.array)
            return _Function(model, self, options, seeded, held.pop_all())


class _Function(Simulator):
    def __init__(
        self,
        model: Callable[..., Any],
        backend: PythonBackend,
        options: dict[str, Any],
        seeded: bool,
        held: ExitStack,
    ) -> None:
        self.vectorized = backend.vectorized
        self._model = model
        self._array = backend.array
        self._options = options
        self._seeded = seeded
        self._held = held

    def run(self, point: Mapping[str, Any], seed: Any) -> Any:
        fixed = {**self._options, "seed": seed} if self._seeded else self._options
        if self._array:
            return self._model(np.array(list(point.values()), dtype=float).T, **fixed)
        return self._model(**point, **fixed)

    def close(self) -> None:
        self._held.close()


def _check_signature(
    model: Callable[..., Any], parameters: Sequence[str], options: Mapping[str, Any], array: bool
) -> bool:
    """Refuses a model that cannot be called with these names. Returns whether it takes a seed."""
    if inspect.iscoroutinefunction(model):
        raise SimulatorError("the model is an async function; give a plain one that calls asyncio.run")
    try:
        arguments = list(inspect.signature(model).parameters.values())[1 if array else 0 :]
    except (TypeError, ValueError):
        return False  # Compiled functions may have no signature.
    named = [a.name for a in arguments if a.kind in (a.POSITIONAL_OR_KEYWORD, a.KEYWORD_ONLY)]
    if twice := [name for name in options if name in parameters or name == "seed"]:
        raise SimulatorError(f"{twice[0]!r} is set for each run, so it cannot be among the options")
    given = [*(() if array else parameters), *options]
    free = [name for name in named if name not in given and name != "seed"]
    faults = []
    if not any(a.kind is a.VAR_KEYWORD for a in arguments):
        for name in (name for name in given if name not in named):
            guess = "".join(f" (did you mean {x!r}?)" for x in difflib.get_close_matches(name, free, 1))
            faults.append(f"the model takes no keyword {name!r}{guess}")
    for a in arguments if parameters else ():
        if a.default is a.empty and (a.name in free or a.kind is a.POSITIONAL_ONLY):
            faults.append(f"the model needs {a.name!r}, which the parameters do not give it")
    if faults:
        advice = f"Its keywords are: {', '.join(named) or 'none'}."
        if arguments and not array and not set(parameters) & set(named) and parameters:
            faults = [f"the model takes none of the parameters ({', '.join(parameters):.80}) by keyword"]
            advice += (
                " For a function of one array, pass hint_adaptive.simulators.from_array(f), or set"
                " `array = true` in a study file; for one of a dict, pass `lambda **point: f(point)`."
            )
        raise SimulatorError(f"{'; '.join(faults[:6])}. {advice}")
    return "seed" in named
