"""Numbers that a model returns to say that it has none."""

from collections.abc import Mapping

import numpy as np

from hint_adaptive.errors import SpecError
from hint_adaptive.readouts.names import COMPANIONS, names_clock
from hint_adaptive.readouts.output import Output
from hint_adaptive.study.records import Floats
from hint_adaptive.study.spec import REFERENCE, Study


def without_missing(study: Study, name: str, values: Floats) -> Floats:
    """A stored output, with a gap for each value that the study declares missing."""
    name = name.removeprefix(REFERENCE)
    declared = study.missing.get(name, ()) if isinstance(study.missing, dict) else study.missing
    if not declared or name.endswith(COMPANIONS) or (values.ndim > 1 and names_clock(name)):
        return values
    with np.errstate(over="ignore"):
        single = np.array(declared, np.float32)  # What a model that works in float32 makes of them.
    found = np.isin(values, [*declared, *single[single != 0].tolist()])
    # In a trace, NaN is padding and infinity a gap.
    return np.where(found, np.nan if values.ndim == 1 else np.inf, values)


def check_missing(study: Study, outputs: Mapping[str, Output]) -> None:
    """Refuses a missing value for an output that the simulator does not return."""
    names = list(dict.fromkeys(output.trace or name for name, output in outputs.items()))
    for name in study.missing if isinstance(study.missing, dict) and names else ():
        if name not in names:
            raise SpecError(f"missing names the output {name!r}; the simulator's are {', '.join(names)}")
