"""A study's readout functions, kept as text like its model, so that an edit never changes the study."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from hint_adaptive.errors import SpecError
from hint_adaptive.simulators import targets
from hint_adaptive.spec import Function, Study, checked

AnyStudy = TypeVar("AnyStudy", bound=Study)
_TARGET: TypeAdapter[targets.Target] = TypeAdapter(targets.Target)


def pinned(study: AnyStudy, sources: targets.Sources) -> tuple[AnyStudy, targets.Sources]:
    """The study with absolute targets, and `sources` with their files. None of their code runs."""
    readouts = []
    for readout in study.readouts:
        if function := readout.function:
            if function.call:
                raise SpecError('a service keeps its readouts on disk: name the function, as in "file.py:f"')
            with checked():
                named = _TARGET.validate_python(function.target)
            target, sources = targets.resolve(named, function.folder or Path.cwd(), sources)
            readout = readout.model_copy(update={"function": Function(str(target))})
        readouts.append(readout)
    return study.model_copy(update={"readouts": tuple(readouts)}), sources


@contextmanager
def loaded(study: Study, sources: targets.Sources) -> Iterator[Study]:
    """A pinned study, with its functions imported from `sources`."""
    with ExitStack() as held:
        readouts = []
        for readout in study.readouts:
            if function := readout.function:
                try:
                    if not callable(call := held.enter_context(targets.loaded(function.target, sources))):
                        raise SpecError("it is not a function")
                except (Exception, SystemExit) as error:
                    raise SpecError(f"the readout {function.target!r} cannot be loaded: {error}") from error
                readout = readout.model_copy(update={"function": replace(function, call=call)})
            readouts.append(readout)
        yield study.model_copy(update={"readouts": tuple(readouts)})
