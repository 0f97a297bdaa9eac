"""From the model that someone chose on the page to a simulator's keys. None of its code runs here."""

import ast
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any, NamedTuple, Self

from pydantic import model_validator

from hint_adaptive import simulators
from hint_adaptive.errors import SpecError
from hint_adaptive.inputs.template import simulator_keys
from hint_adaptive.service import outlining
from hint_adaptive.service.documents import NotFoundError
from hint_adaptive.service.examples import EXAMPLES
from hint_adaptive.service.registry import Registry
from hint_adaptive.simulators.snapshot import Snapshot, read_source
from hint_adaptive.study.validation import Frozen, checked

_FROM_THE_MODEL = 10
"""Outputs, of those that a model file offers."""


class ModelChoice(Frozen):
    """At most one of the first four; with none, the model is `files`."""

    simulator: str | None = None
    study: str | None = None
    """That study's own copy of its model."""
    example: str | None = None
    path: str | None = None
    """What `init` takes, on the service's machine."""
    reread: bool = False
    """Whether to take the model's files as they now are, if this machine has them."""
    files: dict[str, str] = {}  # noqa: RUF012
    """Python source, in place of the model's own."""
    function: str | None = None
    """As "model.py:simulate"."""
    keys: dict[str, Any] = {}  # noqa: RUF012
    """Simulator keys to change."""

    @model_validator(mode="after")
    def _one(self) -> Self:
        named = sum(map(bool, (self.simulator, self.study, self.example, self.path)))
        if named > 1 or not (named or self.files):
            raise ValueError("choose one model")
        return self


class Chosen(NamedTuple):
    name: str
    """For its simulator."""
    keys: dict[str, Any]


def chosen(choice: ModelChoice, registry: Registry) -> Chosen:
    name, files = "", choice.files
    keys: dict[str, Any] = {"kind": "python"}
    if choice.simulator:
        name, keys = choice.simulator, registry.keys(choice.simulator)
    elif choice.study:
        record = registry.study(choice.study).record
        name, keys = record.simulator, record.backend
    elif choice.example:
        if not (example := EXAMPLES.get(choice.example)):
            raise NotFoundError(f"there is no example named {choice.example!r:.80}")
        name, keys, files = choice.example, example.keys or keys, example.files | files
    elif choice.path:
        keys = _at(choice.path.strip(), registry)
    if choice.reread and all(Path(each["root"], each["entry"]).is_file() for each in _snapshots(keys)):
        keys = _resolved({key: x for key, x in keys.items() if key not in ("sources", "digests")})
    if files or choice.function:
        keys = _with_source(keys, files, choice.function, registry.folder.path / "uploaded")
    return Chosen(name or _name(keys), keys | choice.keys)


def source_of(keys: Mapping[str, Any]) -> Snapshot | None:
    """The files of a Python model, unless it is an installed package's."""
    snapshot = keys.get("sources", {}).get(str(keys.get("target")).rpartition(":")[0])
    return Snapshot.model_validate(snapshot) if snapshot else None


def function_of(keys: Mapping[str, Any]) -> str | None:
    source = source_of(keys)
    return f"{source.entry}:{keys['target'].rpartition(':')[2]}" if source else None


def functions(files: Mapping[str, str]) -> list[str]:
    """What could be the model, the likeliest first: it returns a value, nothing calls it, and it takes the most."""
    found, used = {}, set()
    for file, text in files.items():
        try:
            tree = ast.parse(text)
        except (SyntaxError, ValueError):
            continue  # Importing it names the line.
        for node in tree.body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                arguments = [each for each in ast.walk(node) if isinstance(each, ast.arguments)]
                count = max((len(x.args + x.kwonlyargs) + 2 * bool(x.kwarg) for x in arguments), default=0)
                if count and not node.name.startswith("_"):
                    answers = any(isinstance(each, ast.Return) and each.value for each in ast.walk(node))
                    found[file, node.name] = not answers, -count
                    if answers:
                        used |= {x.id for x in ast.walk(node) if isinstance(x, ast.Name)} - {node.name}
    order = sorted(found, key=lambda each: (found[each][0], each[1] in used, found[each][1]))
    return [":".join(each) for each in order]


def _snapshots(keys: Mapping[str, Any]) -> list[dict[str, Any]]:
    return list(keys.get("sources", {}).values())


def _resolved(keys: dict[str, Any]) -> dict[str, Any]:
    """With a Python model's files read. Other kinds have theirs read when they are attached."""
    return simulators.parse_backend(keys, Path.cwd()).model_dump() if keys["kind"] == "python" else keys


def _likeliest(files: Mapping[str, str]) -> str:
    if found := functions(files):
        return found[0]
    for file, text in files.items():
        try:
            ast.parse(text)
        except SyntaxError as error:
            raise SpecError(f"{file}, line {error.lineno}: {error.msg}") from None
        except ValueError:
            raise SpecError(f"{file} is not Python source") from None
    raise SpecError(
        f"found no function of parameters in {', '.join(files)}; define one, as in: def simulate(a=1.0, b=1.0)"
    )


def _at(text: str, registry: Registry) -> dict[str, Any]:
    try:
        file = Path(text.strip("\"'")).expanduser()
        # One file's name may hold spaces; otherwise they part a program's arguments.
        whole = any(Path(place).is_file() for place in (file, str(file).rpartition(":")[0]))
        words = [str(file)] if whole else shlex.split(text)
        if whole and file.suffix == ".py":
            words = [f"{file}:{_likeliest({file.name: read_source(file)}).rpartition(':')[2]}"]
    except (ValueError, OSError, RuntimeError) as error:
        raise SpecError(f"{text!r:.200} cannot be read: {error}") from None
    if not words or (not whole and len(words) == 1 and file.suffix == ".py"):
        raise SpecError(f"the service's machine has no file {file.absolute()}")
    keys = _resolved(simulator_keys(words, Path.cwd()))
    if keys["kind"] != "python":
        keys |= outlining.outline(keys, registry.stopping.is_set).keys
    return keys | ({"outputs": keys["outputs"][:_FROM_THE_MODEL]} if "outputs" in keys else {})


def _with_source(
    keys: dict[str, Any], files: dict[str, str], function: str | None, nowhere: Path
) -> dict[str, Any]:
    if keys["kind"] != "python":
        raise SpecError(f"only a Python model has source to replace, and this one's kind is {keys['kind']}")
    before, current = source_of(keys), function_of(keys)
    files = (before.files if before else {}) | files
    # A function that an edit has renamed is looked for again.
    renamed = before and current in functions(before.files) and current not in functions(files)
    entry, _, name = (function or (not renamed and current) or _likeliest(files)).rpartition(":")
    if entry not in files:
        raise SpecError(f"there is no file {entry!r:.80} among {', '.join(files) or 'its files'}")
    with checked():
        source = Snapshot(root=before.root if before else str(nowhere), entry=entry, files=files)
    place = str(PurePath(source.root, entry))
    return keys | {
        "target": f"{place}:{name}",
        "sources": keys.get("sources", {}) | {place: source.model_dump()},
    }


def _name(keys: Mapping[str, Any]) -> str:
    """The model's file, without its folder or ending, or its function if that says more."""
    place, _, function = str(keys.get("target", "")).rpartition(":")
    # An interpreter's script says more than the interpreter. Any other argument may be a secret.
    program, *scripts = keys.get("command") or [keys.get("path") or keys["kind"]]
    file = next((word for word in scripts[:1] if os.path.isfile(word)), program)  # noqa: PTH113
    stem = PurePath(place if place.endswith(".py") else function or file).stem
    return re.sub(r"[^\w-]+", "-", function or stem if stem == "model" else stem)[:40]
