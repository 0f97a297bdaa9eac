"""A first study file for a model, from what the model says of itself."""

import inspect
import json
import math
import os
import re
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from pathlib import Path
from typing import Any

from hint_adaptive.errors import HintError, SimulatorError, SpecError
from hint_adaptive.simulators import Backend, PythonBackend, backend_class, parse_backend, targets
from hint_adaptive.simulators.estimator import feature_names
from hint_adaptive.simulators.external import ExternalBackend, Outline, TimeCourseBackend
from hint_adaptive.study.spec import MAX_PARAMETERS, Study

_MOST_OUTPUTS = 10
_KIND_OF_FILE = {
    ".xml": "sbml",
    ".sbml": "sbml",
    ".yaml": "petab",
    ".yml": "petab",
    ".fmu": "fmu",
    ".onnx": "onnx",
}
_REMARKS = {
    "target": "a function, or a class that is built once in each worker",
    "command": "a parameters file and a results file are appended",
    "format": 'or "dakota"',
    "end_time": "check this: it is in the model's unit of time",
    "outputs": "the first is ranked by default",
}
_SETTINGS = """\
budget = {budget}  # evaluations of every kind; raise it later to carry on
seed = 0
# workers = 4  # by default, one for each core
# timeout = 60  # seconds for one evaluation
"""
_FORMS = """\
# Each range below is a guess: set it to the range that you want to explore. A whole-number
# default is taken for a count; drop `integer` if fractions make sense. The forms are:
#   a = [0, 1]
#   k = { low = 1e-3, high = 1e2, log = true }
#   n = { low = 1, high = 5, integer = true }
#   solver = { choices = ["euler", "rk4"] }
"""


def draft_study(model: Sequence[str], path: Path, table: Path | None = None) -> str:
    """The text of the study file at `path`. `model` is a target, a model file, a URL or a command."""
    folder = path.absolute().parent
    keys = simulator_keys(model, folder)
    outline = outline_of(parse_backend(keys, folder))
    keys |= outline.keys
    if "outputs" in keys:
        keys["outputs"] = keys["outputs"][:_MOST_OUTPUTS]
    name = folder.name if path.stem == "study" and folder.name else path.stem
    lines = [
        "# Try it with `hint-adaptive check`, then start it with `hint-adaptive run`.",
        "# Paths are relative to this file.",
        f"name = {_toml(name)}",
        _SETTINGS.format(budget=Study.model_fields["budget"].default),
        *([f"parameters = {_toml(_relative(table, folder))}\n"] if table else []),
        "[simulator]",
        *(
            f"{key} = {_toml(value)}" + (f"  # {_REMARKS[key]}" if key in _REMARKS else "")
            for key, value in keys.items()
        ),
    ]
    if not table:
        rows = [parameter_line(name, outline) for name in outline.values or "ab"]
        varied = [i for i, row in enumerate(rows) if not row.startswith("#")]
        if keys["kind"] in _KIND_OF_FILE.values() and (not outline.values or len(varied) < 2):
            raise SpecError(
                f"an interaction needs two numbers to vary, and {model[0]} offers "
                f"{', '.join(outline.values) or 'none'}"
            )
        for i in varied[MAX_PARAMETERS:]:
            rows[i] = f"# {rows[i]}; a study has at most {MAX_PARAMETERS} parameters"
        lines += [f"\n{_FORMS}[parameters]", *rows]
    return "\n".join(lines) + "\n"


def simulator_keys(model: Sequence[str], folder: Path) -> dict[str, Any]:
    first = model[0]
    place, _, name = first.rpartition(":")
    if len(model) == 1:
        if re.match("https?://", first):
            return {"kind": "umbridge", "url": first}
        if kind := _KIND_OF_FILE.get(Path(first).suffix.lower()):
            keys = {"kind": kind, "path": _relative(first, folder)}
            # The model's own outline replaces these outputs.
            timed = issubclass(backend_class(kind), TimeCourseBackend)
            return keys | {"end_time": 10.0, "outputs": ["time"]} if timed else keys
        if place:
            place = _relative(place, folder) if place.endswith(".py") else place
            return {"kind": "python", "target": f"{place}:{name}"}
        if first.endswith(".py") and not os.access(first, os.X_OK):
            raise SpecError(
                f"name the function, as in {first}:simulate, or the program, as in: python {first}"
            )
    command = [_relative(word, folder) if os.path.isfile(word) else word for word in model]  # noqa: PTH113
    return {"kind": "command", "command": command, "format": "json"}


def _relative(path: str | Path, folder: Path) -> str:
    return str(path) if Path(path).is_absolute() else os.path.relpath(path, folder.resolve())


def outline_of(backend: Backend) -> Outline:
    if isinstance(backend, ExternalBackend):
        return backend.outline()
    assert isinstance(backend, PythonBackend)
    try:
        with targets.loaded(backend.target, backend.sources) as model:
            if targets.is_estimator(model):
                return Outline(dict.fromkeys(feature_names(model)), {})
            is_class = inspect.isclass(model)
            arguments = list(inspect.signature(model.__call__ if is_class else model).parameters.values())
    except HintError:
        raise
    except (Exception, SystemExit) as error:
        raise SimulatorError(f"{targets.title(backend.target)} cannot be loaded: {error!r}") from error
    values = {
        argument.name: _usual(argument)
        for argument in arguments[is_class:]
        if argument.kind in (argument.POSITIONAL_OR_KEYWORD, argument.KEYWORD_ONLY)
        and argument.name != "seed"
        and (argument.default is argument.empty or isinstance(argument.default, int | float))
    }
    return Outline(values, {})


def _usual(argument: inspect.Parameter) -> Any:
    if argument.default is argument.empty:
        return None
    return float(argument.default) if argument.annotation in (float, "float") else argument.default


def parameter_line(name: str, outline: Outline) -> str:
    key = name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _toml(name)
    usual = outline.values.get(name)
    least, most = outline.limits.get(name, (-math.inf, math.inf))
    choices = [choice for choice in outline.choices.get(name, []) if least <= choice <= most]
    if isinstance(usual, bool):
        # Most switches, such as `verbose` or `plot`, are no part of the science.
        return f"# {key} = {{ choices = [false, true] }}  # a switch, left at {_toml(usual)}"
    if least >= most or len(choices) == 1:
        return f"# {key} can take only one value"
    known = usual is not None and math.isfinite(usual)
    low, high = sorted([usual / 2, usual * 2]) if known and usual else (0, 1)
    if isinstance(usual, int):
        low, high = math.floor(low) or abs(usual), math.ceil(high)
    else:
        low, high = float(f"{low:.3g}"), float(f"{high:.3g}")
    width, low, high = high - low, max(low, least), min(high, most)
    if low >= high:
        # The guess lies beyond a limit, so it moves inside.
        low, high = (least, min(least + width, most)) if high <= least else (max(most - width, least), most)
    if name in outline.ranges:
        low, high, log = outline.ranges[name]
        ends = _short(low, high)
        bounds = "{{ low = {}, high = {}, log = true }}".format(*ends) if log else "[{}, {}]".format(*ends)
    elif choices:
        bounds = f"{{ choices = {choices} }}"
    elif isinstance(usual, int):
        bounds = f"{{ low = {int(low)}, high = {int(high)}, integer = true }}"
    else:
        bounds = f"[{low:.15g}, {high:.15g}]"
    return f"{key} = {bounds}" + (f"  # the model's own value is {usual:g}" if known else "")


def _short(low: float, high: float) -> tuple[str, str]:
    """The ends to three digits, rounded inward, unless that would leave nothing between them."""
    ends = Decimal(f"{low:.15g}"), Decimal(f"{high:.15g}")
    inner = Context(3, ROUND_CEILING).plus(ends[0]), Context(3, ROUND_FLOOR).plus(ends[1])
    first, second = inner if inner[0] < inner[1] else ends
    return f"{float(first):.15g}", f"{float(second):.15g}"


def _toml(value: Any) -> str:
    """TOML writes strings, numbers and lists as JSON does."""
    return json.dumps(value, ensure_ascii=False)
