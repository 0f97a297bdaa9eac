"""A check for the authors of new kinds: `check_backend` raises unless a kind keeps every promise."""

import math
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from hint_adaptive.errors import HintError, SimulatorError
from hint_adaptive.simulators import Backend, Simulator, parse_backend

_SEED = 12345


class ConformanceError(SimulatorError):
    """A kind breaks a promise that studies rely on."""


def check_backend(
    keys: Mapping[str, Any], points: Sequence[Mapping[str, Any]], folder: str | Path = "."
) -> None:
    """Tries an installed kind on a `[simulator]` table and on points at which its outputs differ."""
    if len(points) < 2:
        raise ConformanceError("give at least two points, at which the model's outputs differ")
    folder = Path(folder).absolute()
    with _promise("be installed under its name, and accept these keys"):
        backend = parse_backend(keys, folder)
        assert backend.kind == keys["kind"], f"its kind is {backend.kind!r}"
    with _promise("refuse a key that it does not know"):
        _assert_refused({**keys, "no_such_key": 1}, folder)
    with _promise("list existing files, by absolute paths, once it is resolved"):
        for path in backend.files():
            assert path.is_absolute() and path.is_file(), f"{path} is not such a path"
    with _promise("stay the same when it is resolved again, from another folder"):
        assert backend.resolved(folder.parent) == backend, "it changed"
    with _promise("have a fingerprint of strings that is the same each time"):
        fingerprint = backend.fingerprint()
        assert all(isinstance(text, str) for item in fingerprint.items() for text in item), fingerprint
        assert parse_backend(keys, folder).fingerprint() == fingerprint, "it changed"
    with _promise("keep its fingerprint when its files move, and change it when they are edited"):
        _assert_follows_files(backend, keys, folder)
    with _promise("travel as JSON, to the service, and pickled, to a worker"):
        sent = parse_backend(backend.model_dump(mode="json", exclude={"sources"}), folder)
        assert sent.fingerprint() == fingerprint, "JSON changed it"
        backend = cloudpickle.loads(cloudpickle.dumps(backend))
    with _promise("build without parameters, as it does when it is attached to the service"):
        backend.build([]).close()
    with _promise("build, and give a number or a dict of numbers and arrays at each point"):
        with closing(backend.build(list(points[0]))) as simulator:
            forward = [_run(simulator, point) for point in points]
            backward = [_run(simulator, point) for point in reversed(points)][::-1]
        with closing(backend.build(list(points[0]))) as simulator:
            alone = _run(simulator, points[-1])
    with _promise("give outputs that depend on the point"):
        assert not all(_same(forward[0], other) for other in forward[1:]), "all were equal"
    with _promise("give the same outputs for the same point and seed, whatever ran before"):
        assert all(map(_same, forward, backward)) and _same(alone, forward[-1]), "they differed"


@contextmanager
def _promise(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ConformanceError(f"a kind must {what}: {error}") from error


def _assert_refused(keys: Mapping[str, Any], folder: Path) -> None:
    try:
        parse_backend(keys, folder)
    except HintError:
        return
    raise AssertionError("it was accepted")


def _assert_follows_files(backend: Backend, keys: Mapping[str, Any], folder: Path) -> None:
    own = [path.relative_to(folder) for path in backend.files() if path.is_relative_to(folder)]
    if not own or str(folder) in repr(keys) or any(".." in path.parts for path in own):
        return
    with tempfile.TemporaryDirectory() as name:
        moved = Path(name)
        for path in own:
            (moved / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(folder / path, moved / path)
        assert parse_backend(keys, moved).fingerprint() == backend.fingerprint(), "moving changed it"
        with (moved / own[0]).open("ab") as file:
            file.write(b"\n")
        assert parse_backend(keys, moved).fingerprint() != backend.fingerprint(), f"editing {own[0]} did not"


def _run(simulator: Simulator, point: Mapping[str, Any]) -> dict[str, Any]:
    if simulator.vectorized:
        value = simulator.run({name: np.array([x]) for name, x in point.items()}, np.array([_SEED]))
    else:
        value = simulator.run(dict(point), _SEED)
    outputs = {}
    for name, entry in value.items() if isinstance(value, Mapping) else [("y", value)]:
        array = np.array(math.nan if entry is None else entry, dtype=float)
        assert isinstance(name, str), f"{name!r} is not a name"
        assert isinstance(value, Mapping) or array.ndim <= simulator.vectorized, (
            f"{name} has shape {array.shape}"
        )
        outputs[name] = array
    assert any(np.isfinite(array).any() for array in outputs.values()), f"nothing is finite at {point}"
    return outputs


def _same(first: dict[str, Any], second: dict[str, Any]) -> bool:
    return first.keys() == second.keys() and all(
        np.array_equal(first[name], second[name], equal_nan=True) for name in first
    )
