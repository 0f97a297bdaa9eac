"""The readouts that a study names as "file.py:name": kept as text like its model, and imported from it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from hint_adaptive.errors import SpecError
from hint_adaptive.simulators import targets
from hint_adaptive.study.spec import Function, Study
from hint_adaptive.study.validation import checked

AnyStudy = TypeVar("AnyStudy", bound=Study)


def functions_pinned(study: AnyStudy, sources: targets.Sources) -> tuple[AnyStudy, targets.Sources]:
    """The study with absolute targets, and `sources` with their files. None of their code runs."""
    readouts = []
    for readout in study.readouts:
        if function := readout.function:
            if function.call:
                raise SpecError('a service keeps its readouts on disk: name the function, as in "file.py:f"')
            target, sources = _resolved(function, sources)
            readout = readout.model_copy(update={"function": Function(str(target))})
        readouts.append(readout)
    return study.model_copy(update={"readouts": tuple(readouts)}), sources


@contextmanager
def functions_loaded(study: Study, sources: targets.Sources | None = None) -> Iterator[Study]:
    """The study with its functions imported. That runs their files, so never give it a store's study."""
    with ExitStack() as held:
        readouts = []
        for readout in study.readouts:
            if (function := readout.function) and not function.call:
                try:
                    call = held.enter_context(targets.loaded(*_resolved(function, sources or {})))
                    if not callable(call):
                        raise SpecError("it is not a function")
                except (Exception, SystemExit) as error:
                    raise SpecError(f"the readout {function.target!r} cannot be loaded: {error}") from error
                readout = readout.model_copy(update={"function": replace(function, call=call)})
            readouts.append(readout)
        yield study.model_copy(update={"readouts": tuple(readouts)})


def _resolved(function: Function, sources: targets.Sources) -> tuple[targets.Target, targets.Sources]:
    with checked():
        target: targets.Target = TypeAdapter(targets.Target).validate_python(function.target)
    return targets.resolve(target, function.folder or Path.cwd(), sources)
