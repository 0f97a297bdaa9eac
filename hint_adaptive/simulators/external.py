"""What the kinds that are not Python functions have in common."""

import difflib
import importlib
import json
import math
import os
import sys
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic.json_schema import SkipJsonSchema

from hint_adaptive.errors import SimulatorError, SpecError
from hint_adaptive.simulators.base import Backend
from hint_adaptive.study.spec import MAX_OUTPUTS
from hint_adaptive.study.validation import MAX_NAME_LENGTH, Number, Value, Whole
from hint_adaptive.system.digest import file_digest
from hint_adaptive.system.unix import IS_UNIX, c_library

MOST_NUMBERS = 20
"""A vector of up to this many numbers is that many outputs, and a longer one a trace."""
_LISTED = 30
_FEWEST_STEPS = 1000
"""Where nothing moves, a solver's steps grow until they pass over a brief input."""
_TIGHTEST = 1e-13
"""A solver asked for less than this contends with rounding."""
_SPARE_STEPS = 2_000_000
"""A solver gives up when a run needs steps at this rate, so that a hopeless point fails soon."""


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if not name.strip() or not name.isprintable() or len(name) > MAX_NAME_LENGTH:
            raise ValueError(f"{name!r:.80} must be a name of 1 to {MAX_NAME_LENGTH} printable characters")
        if names.count(name) > 1:
            raise ValueError(f"{name!r} is listed twice")
    return names


Outputs = Annotated[
    tuple[str, ...],
    Field(max_length=MAX_OUTPUTS),
    BeforeValidator(lambda raw: (raw,) if isinstance(raw, str) else raw),
    AfterValidator(_distinct),
]


def unknown(owner: str, noun: str, name: str, known: Collection[str]) -> str:
    """Says that a name is not known, which one may have been meant, and which there are."""
    by_lower_case = {other.lower(): other for other in known}
    close = difflib.get_close_matches(name.lower()[:MAX_NAME_LENGTH], by_lower_case, n=1)
    guess = f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""
    listed = ", ".join(list(known)[:_LISTED]) + (", ..." if len(known) > _LISTED else "")
    return f"{owner} has no {noun} {name!r:.80}.{guess} It has: {listed or 'none'}"


def require(owner: str, noun: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise SimulatorError(unknown(owner, noun, name, known))


def numbered(name: str, values: Any) -> dict[str, Any]:
    """The outputs in an array whose first axis counts runs."""
    rows = values.reshape(len(values), -1)
    if rows.shape[1] == 1:
        return {name: rows[:, 0]}
    if rows.shape[1] <= MOST_NUMBERS:
        return {f"{name}[{k}]": column for k, column in enumerate(rows.T)}
    return {name: values}


def solver_isolation() -> int:
    """Flags that keep a library to its own SUNDIALS. NEURON exports an older one, which would crash it."""
    return getattr(os, "RTLD_DEEPBIND", 0) if hasattr(c_library(), "N_VNew_Serial") else 0


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        with ExitStack() as undo:
            if IS_UNIX:
                undo.callback(sys.setdlopenflags, flags := sys.getdlopenflags())
                sys.setdlopenflags(flags | solver_isolation())
            return importlib.import_module(module)
    except ImportError as error:
        raise SimulatorError(
            f'the {extra} kind needs an extra package ({error}). Run: pip install "hint-adaptive[{extra}]"'
        ) from error


class CrashError(SimulatorError):
    """A program or a server died during a run, which may not be the point's fault. The run is tried again."""

    failure_kind = "crash"


class ModelChangedError(SimulatorError):
    """A model's file is no longer the one that its study began with."""

    ends_study = True


class UnsuitableValueError(SimulatorError):
    """A parameter's range holds values that its variable cannot take, so the study itself is at fault."""

    ends_study = True


class Outline(NamedTuple):
    """What a model says of itself, from which a first study file is written."""

    values: dict[str, Any]
    """The inputs worth varying, each with its usual value or None."""
    keys: dict[str, Any]
    """Keys for `[simulator]`."""
    limits: Mapping[str, tuple[float, float]] = {}
    """The least and the greatest value that the model allows an input."""
    choices: Mapping[str, list[Any]] = {}
    """The values of each input that can take only a few."""
    ranges: Mapping[str, tuple[float, float, bool]] = {}
    """Ranges that the model proposes itself: low, high, and whether on a log scale."""


class ExternalBackend(Backend):
    """A model with named outputs, some of whose inputs can be held fixed."""

    outputs: Outputs = ()
    fixed: dict[str, Value] = Field({}, description="Inputs that keep one value in every run.")
    digests: SkipJsonSchema[dict[str, str]] = Field({}, repr=False)
    """By path, the model's files as they were when the backend was first resolved."""

    _not_the_model: ClassVar[set[str]] = {*Backend.model_fields, "digests"}
    """Keys that say where and how fast the model runs, which a stored study may change."""

    def inputs(self) -> Collection[str] | None:
        """The names that can be set, if the model can tell."""
        return None

    def outline(self) -> Outline:
        return Outline({}, {})

    def fingerprint(self) -> dict[str, str]:
        keys = self.model_dump(mode="json", exclude=self._not_the_model, exclude_defaults=True)
        return super().fingerprint() | {
            f"the simulator's {key}": json.dumps(value, sort_keys=True) for key, value in keys.items()
        }

    def check_unchanged(self) -> None:
        for name, expected in self.digests.items():
            if not Path(name).is_file():
                raise ModelChangedError(f"{name} is not on this worker's machine, or has been removed")
            if file_digest(Path(name)) != expected:
                raise ModelChangedError(
                    f"{name} has changed; restore it, or start anew with the edited model"
                )

    def moved(self, places: Mapping[Path, Path]) -> Self:
        digests = {str(places.get(Path(name), name)): digest for name, digest in self.digests.items()}
        return self.model_copy(update={"digests": digests})

    def _pinned(self, paths: Iterable[Path]) -> Self:
        try:
            return self.model_copy(
                update={"digests": self.digests or {str(p): file_digest(p) for p in paths}}
            )
        except OSError as error:
            raise SpecError(f"cannot read {error.filename}: {error.strerror}") from None

    def _held(self, parameters: Collection[str]) -> dict[str, Any]:
        if both := [name for name in parameters if name in self.fixed]:
            raise SimulatorError(f"{both[0]!r} is both a parameter and fixed; remove one of the two")
        return dict(self.fixed)


class FileBackend(ExternalBackend):
    """A model that is read from a file."""

    path: Path

    _not_the_model = ExternalBackend._not_the_model | {"path"}

    def resolved(self, folder: Path) -> Self:
        path = (folder / self.path.expanduser()).absolute()
        if not path.is_file():
            raise SpecError(f"the model file {path} does not exist")
        backend = self.model_copy(update={"path": path})
        return backend._pinned(backend.files())

    def files(self) -> list[Path]:
        return [self.path]

    def portable_files(self) -> list[Path]:
        self.check_unchanged()
        return [self.path, *self.files()]

    def moved(self, places: Mapping[Path, Path]) -> Self:
        return super().moved(places).model_copy(update={"path": places[self.path]})


class IntegratedBackend(FileBackend):
    """A model file that is integrated over time."""

    tolerance: Number = Field(1e-10, ge=1e-15, le=1e-2, description="The solver's relative tolerance.")
    max_step: Number | None = Field(None, gt=0, allow_inf_nan=False, description="The solver's longest step.")

    def step_tolerances(self) -> list[float]:
        """To try in turn. Held to short steps, a solver stays at a low order and errs by its tolerance in each."""
        shared = max(self.tolerance / _FEWEST_STEPS, _TIGHTEST)
        return [shared, self.tolerance] if shared < self.tolerance else [self.tolerance]

    def step_limits(self, duration: float, intervals: int) -> tuple[float, int]:
        """The solver's longest step, and the most steps that it may take in one of that many equal intervals."""
        longest = self.max_step or duration / max(_FEWEST_STEPS, intervals)
        spare = _SPARE_STEPS / min(intervals, 100)
        return longest, math.ceil(min(spare + duration / longest / intervals, 2**31 - 1))


class TimeCourseBackend(IntegratedBackend):
    """Each output is a trace, from time 0."""

    end_time: Number = Field(gt=0, allow_inf_nan=False, description="In the model's unit of time.")
    outputs: Outputs = Field(min_length=1)
    samples: Whole = Field(101, ge=2, le=100_000, description="Evenly spaced, with both ends.")
