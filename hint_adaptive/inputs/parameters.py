"""Every way to give a study its parameters."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from hint_adaptive.errors import SpecError
from hint_adaptive.inputs import conventions
from hint_adaptive.inputs.tables import Table, is_logarithmic, read_table
from hint_adaptive.simulators import Backend, PythonBackend
from hint_adaptive.simulators.external import ExternalBackend
from hint_adaptive.study.parameter import Parameter
from hint_adaptive.study.validation import checked

_log = logging.getLogger(__name__)
_PARAMETERS = TypeAdapter(dict[str, Parameter])


def as_parameters(raw: Any) -> dict[str, Parameter]:
    """From a mapping, a SALib problem, uqtestfuns' input, scikit-optimize dimensions or a table's path."""
    if isinstance(raw, str | os.PathLike):
        return read_table(Path(raw).expanduser()).parameters
    if isinstance(raw, Mapping):
        raw = _from_salib(raw) if _is_salib(raw) else dict(raw)
    elif hasattr(raw, "marginals"):
        if raw.copulas is not None:
            raise SpecError("inputs joined by a copula cannot be explored; give their marginals alone")
        named = ((each.name or f"x{i}", each) for i, each in enumerate(raw.marginals))
        raw = _by_name((name, conventions.from_uqtestfuns(each)) for name, each in named)
    elif isinstance(dimensions := getattr(raw, "dimensions", raw), list | tuple):
        raw = _by_name(_from_dimension(i, dimension) for i, dimension in enumerate(dimensions))
    else:
        raise SpecError(
            "parameters must be a mapping of names to bounds, a SALib problem, a list of scikit-optimize "
            f"dimensions or the path of a parameter table, not {raw!r:.80}"
        )
    with checked():
        return _PARAMETERS.validate_python(raw)


def parameters_for(raw: Any, backend: Backend) -> tuple[dict[str, Parameter], Backend]:
    """As `as_parameters`, with the backend that holds a table's fixed rows at their nominal values."""
    if isinstance(backend, PythonBackend) and hasattr(backend.target, "prob_input"):
        backend = _from_uqtestfuns(backend)
    if not isinstance(raw, str | os.PathLike):
        return as_parameters(raw), backend
    path = Path(raw).expanduser()
    table = read_table(path)
    if isinstance(backend, PythonBackend) and not backend.array:
        return table.parameters, backend.model_copy(update={"options": table.fixed | backend.options})
    if not isinstance(backend, ExternalBackend):
        if table.fixed:
            _log.warning("%s: fixed rows keep the model's own values: %s", path.name, ", ".join(table.fixed))
        return table.parameters, backend
    if table.petab and (inputs := backend.inputs()) is not None:
        if absent := [name for name in (*table.parameters, *table.fixed) if name not in inputs]:
            _log.warning("%s: left out, as the model does not have them: %s", path.name, ", ".join(absent))
        table = Table(
            {name: parameter for name, parameter in table.parameters.items() if name in inputs},
            {name: value for name, value in table.fixed.items() if name in inputs},
        )
    return table.parameters, backend.model_copy(update={"fixed": table.fixed | backend.fixed})


def _from_uqtestfuns(backend: PythonBackend) -> PythonBackend:
    """Its functions take an (n, parameters) array, and some return a trace for each row."""
    function: Any = backend.target
    target = function if function.output_dimension == 1 else lambda points: {"y": function(points)}
    return backend.model_copy(update={"target": target, "array": True, "vectorized": True})


def _is_salib(raw: Mapping[Any, Any]) -> bool:
    names = raw.get("names")
    return "bounds" in raw and isinstance(names, Iterable) and all(isinstance(name, str) for name in names)


def _from_salib(problem: Mapping[str, Any]) -> dict[str, Any]:
    try:
        names, bounds = list(problem["names"]), [tuple(pair) for pair in problem["bounds"]]
        scales = ["unif"] * len(names) if problem.get("dists") is None else list(problem["dists"])
        groups = names if problem.get("groups") is None else list(problem["groups"])
    except TypeError:
        raise SpecError(
            "a SALib problem's bounds must be a list of [low, high], and its dists and groups lists"
        ) from None
    counts = {"bounds": len(bounds), "dists": len(scales), "groups": len(groups)}
    for key, count in (counts | {"num_vars": problem.get("num_vars", len(names))}).items():
        if count != len(names):
            raise SpecError(f"the SALib problem has {len(names)} names, but its {key} count {count}")
    entries = []
    for name, numbers, scale, group in zip(names, bounds, map(str, scales), groups, strict=True):
        try:
            if conventions.salib_name(scale):
                fields = conventions.from_salib(scale, numbers)
            elif len(numbers) == 2:
                fields = {"low": numbers[0], "high": numbers[1], "log": is_logarithmic(scale)}
            else:
                raise ValueError(f"give [low, high], not {len(numbers)} numbers")
        except (TypeError, ValueError) as error:
            raise SpecError(f"{str(name)!r}: {error}") from None
        entries.append((str(name), fields | {"group": None if groups == names else str(group)}))
    return _by_name(entries)


def _from_dimension(index: int, dimension: Any) -> tuple[str, Any]:
    from skopt.space import Categorical, Dimension, Integer

    if not isinstance(dimension, Dimension):
        raise SpecError(
            f"parameter {index} is {dimension!r:.80}, not a scikit-optimize Real, Integer or Categorical; "
            'name plain bounds in a mapping, as in {"a": (0, 1)}'
        )
    name = dimension.name or f"x{index}"
    if isinstance(dimension, Categorical):
        return name, {"choices": dimension.categories, "weights": dimension.prior}
    return name, {
        "low": dimension.low,
        "high": dimension.high,
        "log": dimension.prior == "log-uniform",
        "integer": isinstance(dimension, Integer),
    }


def _by_name(entries: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    named = {}
    for name, entry in entries:
        if name in named:
            raise SpecError(f"{name!r} is listed twice")
        named[name] = entry
    return named
