"""What a model says of its own parameters. Asking runs its code, so it is asked in a child process."""

import tomllib
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from hint_adaptive import simulators
from hint_adaptive.errors import SimulatorError
from hint_adaptive.inputs.template import outline_of, parameter_line
from hint_adaptive.service.isolation import IMPORT_SECONDS, ChildProcess
from hint_adaptive.simulators.external import ExternalBackend
from hint_adaptive.study.parameter import Parameter
from hint_adaptive.study.validation import Frozen


class Suggestion(Frozen):
    name: str
    parameter: Parameter | None
    """None leaves it to the model."""
    usual: str | None = None
    """The model's own value."""
    guessed: bool = False


class Outlined(NamedTuple):
    keys: dict[str, Any]
    """Keys that the model proposes for its simulator."""
    suggestions: list[Suggestion]


def outline(keys: Mapping[str, Any], cancelled: Callable[[], bool]) -> Outlined:
    with closing(ChildProcess(cancelled)) as child:
        return child.call("reading the model", IMPORT_SECONDS, _read, keys, Path.cwd())


def _read(_: Callable[[], None], keys: Mapping[str, Any], folder: Path) -> Outlined:
    backend = simulators.parse_backend(keys, folder)
    if not isinstance(backend, ExternalBackend | simulators.PythonBackend) or keys.get("array"):
        return Outlined({}, [])
    try:
        found = outline_of(backend)
    except SimulatorError as error:
        # A model that fails as it is imported is mended from the line of its own error.
        raise error.__cause__ or error from None
    given = {**keys.get("options", {}), **keys.get("fixed", {})}
    suggestions = [
        Suggestion(
            name=name,
            # The range that `init` would write, or nothing if it would write a comment.
            parameter=tomllib.loads(parameter_line(name, found)).get(name),
            usual=None if usual is None else f"{usual:g}" if isinstance(usual, float) else str(usual),
            guessed=name not in found.ranges and name not in found.choices,
        )
        for name, usual in found.values.items()
        if name not in given
    ]
    return Outlined(found.keys, suggestions)
