"""The `command` kind: any program that reads a parameters file and writes a results file."""

# Unlike Path's tests, os.path's take any text, such as a whole script after -c.
# ruff: noqa: PTH111, PTH112, PTH113, PTH117

import filecmp
import json
import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator

from hint_adaptive.errors import SimulatorError, SpecError
from hint_adaptive.simulators import exchange
from hint_adaptive.simulators.base import Simulator
from hint_adaptive.simulators.external import CrashError, ExternalBackend
from hint_adaptive.simulators.redaction import Redactor
from hint_adaptive.simulators.snapshot import take_snapshot
from hint_adaptive.system.digest import digest, file_digest
from hint_adaptive.system.programs import open_launcher
from hint_adaptive.system.supervisor import signal_name

MAX_RESULTS_BYTES = 256 * 2**20
_SCRIPT = re.compile(r"[\w./ -]+\.(py|sh|jl|R|pl|rb|js|jar)")
_WRITTEN = (".log", ".out")
"""A file of these kinds among the arguments is the program's to write, and no part of the model."""


class CommandBackend(ExternalBackend):
    kind: Literal["command"] = "command"
    command: tuple[str, ...] = Field(min_length=1, description="The two files' names are appended to it.")
    format: exchange.Format = "json"
    copy_files: tuple[Path, ...] = Field((), description="Files and folders to copy into each run's folder.")

    _not_the_model = ExternalBackend._not_the_model | {"command", "copy_files"}

    @field_validator("command", mode="before")
    @classmethod
    def _argument_list(cls, raw: Any) -> Any:
        if not isinstance(raw, list | tuple):
            raise ValueError('must be a list such as ["./model", "--fast"]; no shell is used')
        if any("\0" in str(word) for word in raw):
            raise ValueError("must not hold a null character")
        return [str(word) if type(word) in (int, float) or isinstance(word, Path) else word for word in raw]

    def resolved(self, folder: Path) -> Self:
        """Runs happen in other folders, so each argument that names a file becomes an absolute path."""
        program, *arguments = self.command
        copied = tuple((folder / path.expanduser()).absolute() for path in self.copy_files)
        if missing := [path for path in copied if not path.exists()]:
            raise SpecError(f"{missing[0]}, in copy_files, does not exist")
        local = {path.name for path in copied}
        command = [_program(program, folder)]
        command += [word if word in local else _argument(word, folder) for word in arguments]
        backend = self.model_copy(update={"command": tuple(command), "copy_files": copied})
        # An interpreter on the PATH may differ between nodes, and the program may write to other files.
        usual = {Path(place) for place in os.get_exec_path()}
        return backend._pinned(
            path
            for path in _with_imports(backend.files())
            if path.parent not in usual
            and (_is_program(path) or _SCRIPT.fullmatch(path.name) or any(map(path.is_relative_to, copied)))
        )

    def files(self) -> list[Path]:
        named = [Path(path) for _, path in map(_split, self.command) if os.path.isabs(path)]
        copied = [file for path in self.copy_files for file in (path, *sorted(path.rglob("*")))]
        inputs = [path for path in named if path.suffix not in _WRITTEN] + copied
        return [path for path in inputs if os.path.isfile(path)]

    def portable_files(self) -> list[Path]:
        """With the neighbours that a Python script imports, and without an installed program."""
        self.check_unchanged()
        program = Path(self.command[0])
        installed = (
            str(program.parent) in os.get_exec_path() or (program.parent.parent / "pyvenv.cfg").exists()
        )
        paths = _with_imports([path for path in self.files() if not (installed and path == program)])
        for copied in self.copy_files:
            for folder, _, names in os.walk(copied, followlinks=True):
                paths += [Path(folder), *(Path(folder, name) for name in names)]
        return paths

    def moved(self, places: Mapping[Path, Path]) -> Self:
        program = Path(self.command[0])
        alone = sum(path.is_relative_to(program.parent) for path in places) == 1
        # One that the node has too, such as /opt/julia/bin/julia, needs what lies around it there.
        if alone and program in places and program.is_file() and filecmp.cmp(program, places[program], False):
            places = {path: place for path, place in places.items() if path != program}
        command = [f"{option}{places.get(Path(value), value)}" for option, value in map(_split, self.command)]
        changes = {"command": tuple(command), "copy_files": tuple(places[path] for path in self.copy_files)}
        return super().moved(places).model_copy(update=changes)

    def fingerprint(self) -> dict[str, str]:
        words = [
            option + (Path(value).name if os.path.isabs(value) else value)
            for option, value in map(_split, self.command)
        ]
        # Stores are shared, and a refusal quotes this, so it must not hold a licence key.
        labels = super().fingerprint() | {"the command": digest(json.dumps(words))}
        files = self.files()
        if len({path.name for path in files}) < len(files):
            # Files of one name share a label, under which only the last would count.
            labels["the content of the program's files"] = " ".join(map(file_digest, files))
        return labels

    def build(self, parameters: Sequence[str]) -> Simulator:
        fixed = self._held(parameters)
        if not shutil.which(self.command[0]):
            raise SimulatorError(f"the program {self.command[0]} is not on this worker's machine")
        if self.format == "json" and "seed" in fixed:
            raise SimulatorError("'seed' is set for each run, so it cannot be fixed; set the study's seed")
        names = [*parameters, *fixed, *self.outputs]
        if self.format != "json" and (spaced := [name for name in names if len(name.split()) > 1]):
            raise SimulatorError(f"Dakota's format cannot hold a name with a space, such as {spaced[0]!r}")
        return _Program(self, fixed)


def _with_imports(paths: list[Path]) -> list[Path]:
    """And the neighbours that the Python scripts among them import."""
    found = list(paths)
    for script in (path for path in paths if path.suffix == ".py"):
        with suppress(SpecError):  # Python says so itself if it cannot read the script.
            found += [script.parent / name for name in take_snapshot(script.parent, script).files]
    return found


def _program(name: str, folder: Path) -> str:
    path = (folder / os.path.expanduser(name)).absolute()
    if found := shutil.which(path) or (not _has_folder(name) and shutil.which(name)):
        return str(Path(found).absolute())
    if os.path.isfile(path):
        raise SpecError(f"{path} is not executable; run chmod +x on it, or put its interpreter before it")
    if " " in name:
        # The rest may be arguments, which no message shows.
        raise SpecError(
            f"the program {name.partition(' ')[0]:.200} ... is not found; give each argument as an item of its own"
        )
    where = (
        f"{path} does not exist"
        if _has_folder(name)
        else f"{name!r:.200} is neither in {folder} nor on the PATH"
    )
    raise SpecError(f"the program {where}")


def _is_program(path: Path) -> bool:
    """Windows goes by the name, and would call every file executable."""
    if sys.platform == "win32":
        return path.suffix.lower() in (".exe", ".com", ".bat", ".cmd")
    return os.access(path, os.X_OK)


def _has_folder(word: str) -> bool:
    return "/" in word or os.sep in word


def _split(word: str) -> tuple[str, str]:
    """`--mesh=wing.msh` as its option and its value."""
    option = re.match(r"--?[\w-]+=", word)
    return (option[0], word[option.end() :]) if option else ("", word)


def _argument(word: str, folder: Path) -> str:
    option, value = _split(word)
    path = (folder / value).absolute()
    if os.path.isfile(path) or (_has_folder(value) and os.path.isdir(path)):
        return f"{option}{path}"
    if not option and _SCRIPT.fullmatch(value) and " " not in value:
        raise SpecError(f"the script {path} does not exist")
    return word


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


class _Program(Simulator):
    def __init__(self, backend: CommandBackend, fixed: dict[str, Any]) -> None:
        self._backend = backend
        self._fixed = fixed
        self._stamps: list[tuple[int, int] | None] = []
        self._refuse_edits()
        self._launcher = open_launcher()
        self._names = ("params.json", "results.json")
        self._environment = {}
        self._redact = Redactor(backend.command[1:], os.environ)
        if backend.format != "json":
            self._names = ("params.in", "results.out")
            # Under Dakota, a driver finds the programs beside it and those copied into the run's folder.
            usual = os.get_exec_path()
            beside = [str(Path(word).parent) for word in backend.command if os.path.isabs(word)]
            folders = [".", *(folder for folder in beside if folder not in usual), *usual]
            self._environment["PATH"] = os.pathsep.join(folders)
            self._environment["DAKOTA_PARAMETERS_FILE"], self._environment["DAKOTA_RESULTS_FILE"] = (
                self._names
            )

    def run(self, point: Mapping[str, Any], seed: Any) -> Any:
        self._refuse_edits()
        if self._launcher.closed:
            self._launcher = open_launcher()
        backend = self._backend
        with self._launcher.folder() as folder:
            for path in backend.copy_files:
                (shutil.copytree if path.is_dir() else shutil.copy)(path, folder / path.name)
            parameters, results = (folder / name for name in self._names)
            text = exchange.write_parameters(backend.format, {**point, **self._fixed}, seed, backend.outputs)
            parameters.write_text(text, encoding="utf-8")
            environment = self._environment | {"HINT_ADAPTIVE_SEED": str(seed), "PWD": str(folder)}
            code = self._launcher.run([*backend.command, *self._names], environment)
            if code < 0:
                raise self._failure(f"was killed by {signal_name(code)}", CrashError)
            if code:
                raise self._failure(f"ended with exit code {code}")
            if not results.is_file():
                raise self._failure("did not write the results file, which its last argument names")
            if results.stat().st_size > MAX_RESULTS_BYTES:
                raise self._failure(f"wrote more than the limit of {MAX_RESULTS_BYTES >> 20} MB of results")
            text = results.read_text(encoding="utf-8-sig", errors="replace")
        return exchange.read_results(backend.format, text, backend.outputs, self._redact)

    def _refuse_edits(self) -> None:
        """Every run reads the program anew, so an edit would mix two models in one study."""
        stamps = list(map(_stamp, self._backend.digests))
        if stamps != self._stamps:
            self._backend.check_unchanged()
            self._stamps = stamps

    def _failure(self, what: str, kind: type[SimulatorError] = SimulatorError) -> SimulatorError:
        words = self._launcher.last_words(self._redact)
        return kind(f"{Path(self._backend.command[0]).name} {what}{f': {words}' if words else ''}")

    def close(self) -> None:
        self._launcher.close()
