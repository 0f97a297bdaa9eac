"""Loads the readouts that a study names as "file.py:name"."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from hint_adaptive.errors import SpecError
from hint_adaptive.simulators import targets
from hint_adaptive.spec import Readout, Study, checked


@contextmanager
def functions_loaded(study: Study) -> Iterator[Study]:
    """The study with its functions imported. That runs their files, so never give it a store's study."""
    with ExitStack() as held:
        yield study.model_copy(update={"readouts": tuple(_loaded(each, held) for each in study.readouts)})


def _loaded(readout: Readout, held: ExitStack) -> Readout:
    function = readout.function
    if function is None or function.call:
        return readout
    try:
        with checked():
            target = TypeAdapter(targets.Target).validate_python(function.target)
        call = held.enter_context(targets.loaded(*targets.resolve(target, function.folder or Path.cwd(), {})))
        if not callable(call):
            raise SpecError("it is not a function")
    except (Exception, SystemExit) as error:
        raise SpecError(f"the readout {function.target!r} cannot be loaded: {error}") from error
    return readout.model_copy(update={"function": replace(function, call=call)})
