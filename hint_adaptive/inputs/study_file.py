"""A study as a TOML file."""

import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any, get_args

from pydantic import Field

from hint_adaptive import simulators
from hint_adaptive.errors import SpecError
from hint_adaptive.inputs.parameters import parameters_for
from hint_adaptive.inputs.text import SAVE_AS_UTF8, UNDECODED, read_text
from hint_adaptive.simulators.base import Backend
from hint_adaptive.simulators.exchange import Format
from hint_adaptive.simulators.external import unknown
from hint_adaptive.study.parameter import Parameter
from hint_adaptive.study.spec import Study
from hint_adaptive.study.validation import Frozen, Whole, checked

STORE_SUFFIX = ".hint"
_RUN_SETTINGS = ("workers", "store", "runs", "progress")
_WORDS = (*simulators.BUILT_IN, *get_args(Format))
"""Values that are read in any letter case."""
_TOP_LEVEL = (*Study.model_fields, *_RUN_SETTINGS, "simulator", "vectorized")
_PARAMETER_KEYS = (*Parameter.model_fields, "loc", "scale")


class StudyFile(Frozen):
    study: Study
    backend: Backend
    workers: Whole | None = Field(None, ge=0)
    store: Path
    """By default beside the study file."""
    runs: Path | None = None
    """A table of runs that were made elsewhere."""
    progress: bool = True


def read_study(path: str | Path) -> StudyFile:
    """Reads and checks a study file. Its paths are relative to its own folder."""
    path = Path(path).expanduser()
    if path.suffix in (".py", STORE_SUFFIX):
        raise SpecError(
            f"{path} is not a study file; `hint-adaptive init model.py:simulate` writes one, and "
            "`hint-adaptive report` shows a store"
        )
    text = read_text(path)
    try:
        return _study_file(_parse(text), path.absolute())
    except SpecError as error:
        raise SpecError(f"{path}: {error}") from None


def store_of(path: Path) -> Path:
    """Where the study file at `path` keeps its runs. Any other path is taken to be the store."""
    path = path.expanduser()
    if path.suffix.lower() != ".toml":
        return path
    return read_study(path).store


def _parse(text: str) -> dict[str, Any]:
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise SpecError("its lists or tables are nested too deeply") from None
    except ValueError as error:
        raise SpecError(f"{error}{_advice(text, str(error))}") from None
    if UNDECODED in repr(document):
        raise SpecError(f"a name or a value {SAVE_AS_UTF8}")
    return document


def _advice(text: str, error: str) -> str:
    """The offending line, and the usual cause."""
    lines = text.split("\n")
    line = next((line for i, line in enumerate(lines, 1) if f"(at line {i}," in error), lines[-1]).strip()
    if "overwrite" in error or "twice" in error:
        cause = "each name may be given once"
    elif "\u00a0" in line:
        cause = "this line has a non-breaking space; type an ordinary one"
    elif "\\" in line:
        cause = "write a path with / or between single quotation marks"
    else:
        cause = 'in TOML, text is in "straight quotes", numbers look like 0.5 or 1e-3, and true is lower case'
    return f"\n  {line:.200}\n  Note: {cause}."


def _study_file(document: dict[str, Any], path: Path) -> StudyFile:
    keys = _spelt(document, "the study file", _TOP_LEVEL)
    if not isinstance(keys.get("simulator"), dict):
        raise SpecError('a [simulator] table is needed, with a kind such as kind = "python"')
    simulator = _spelt(keys.pop("simulator"), "[simulator]")
    for key in ("kind", "format"):
        if isinstance(simulator.get(key), str) and simulator[key].lower() in _WORDS:
            simulator[key] = simulator[key].lower()
    if misplaced := [
        key for key in ("parameters", "constraints", "budget", "seed", "workers") if key in simulator
    ]:
        raise SpecError(f"{misplaced[0]} belongs at the top of the file, above [simulator]")
    if "vectorized" in keys:
        vectorized = keys.pop("vectorized")
        if simulator.setdefault("vectorized", vectorized) != vectorized:
            raise SpecError("vectorized is given twice, with different values")
        if vectorized is False:
            del simulator["vectorized"]
    known = simulators.backend_class(simulator.get("kind")).model_fields.keys() - {"sources", "digests"}
    simulator = _spelt(simulator, "[simulator]", sorted(known))
    backend = simulators.parse_backend(simulator, path.parent)

    raw = keys.get("parameters")
    if isinstance(raw, str):
        keys["parameters"], backend = parameters_for(path.parent / Path(raw).expanduser(), backend)
    elif isinstance(raw, dict):
        keys["parameters"] = {name: _parameter(name, entry) for name, entry in raw.items()}
    else:
        raise SpecError('give a [parameters] table, or the path of one as parameters = "params.csv"')

    settings = {key: keys.pop(key) for key in _RUN_SETTINGS if key in keys}
    settings.setdefault("store", path.with_suffix(STORE_SUFFIX))
    for key in ("store", "runs"):
        if isinstance(settings.get(key), str):
            settings[key] = path.parent / Path(settings[key]).expanduser()
    with checked():
        return StudyFile(
            study=Study.model_validate({"name": path.stem} | keys, context={"folder": path.parent}),
            backend=backend,
            **settings,
        )


def _parameter(name: str, entry: Any) -> Any:
    where, alone = f"parameter {name!r}", isinstance(entry, int | float)
    if name.lower() in _TOP_LEVEL and (alone or _is_text(entry)):
        raise SpecError(
            f"{where} needs [low, high], not {entry!r:.80}; a setting belongs at the top of the file, "
            "and a parameter of this name is held by { value = ... }"
        )
    if isinstance(entry, dict):
        if "distribution" in map(str.lower, entry):
            # Some of SciPy's arguments differ only in their case.
            arguments = {key: entry.pop(key) for key in list(entry) if key.lower() not in _PARAMETER_KEYS}
            return _spelt(entry, where, _PARAMETER_KEYS) | arguments
        if any(isinstance(inner, dict) or (isinstance(inner, list) and key.lower() not in ("choices", "weights"))
               for key, inner in entry.items()):  # fmt: skip
            raise SpecError(
                f"{where} takes low, high, log, integer, choices, distribution or value, "
                f"not {', '.join(entry):.80}; a name with a dot in it needs quotation marks"
            )
        return _spelt(entry, where, Parameter.model_fields)
    if alone:
        return entry
    if not isinstance(entry, list):
        raise SpecError(f"{where} needs [low, high], not {entry!r:.80}; text is held by {{ value = ... }}")
    if len(entry) != 2:
        raise SpecError(
            f"parameter {name!r} needs [low, high], not {entry!r:.80}; "
            "decimals take a point, and a list of values is written { choices = [...] }"
        )
    return entry


def _is_text(entry: Any) -> bool:
    return isinstance(entry, str) or (isinstance(entry, list) and any(isinstance(x, str) for x in entry))


def _spelt(table: dict[str, Any], where: str, known: Collection[str] | None = None) -> dict[str, Any]:
    """The table with its keys spelt as they are in `known`, or else in lower case."""
    keys, spellings = {}, {name.lower(): name for name in known or ()}
    for key, value in table.items():
        name = spellings.get(key.lower(), key.lower())
        if name in keys:
            raise SpecError(f"{where} gives {name!r} twice")
        if known is not None and name not in known:
            raise SpecError(unknown(where, "key", key, known))
        keys[name] = value
    return keys
