"""What the analysis is given to rank."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hint_adaptive.errors import SpecError
from hint_adaptive.readouts.named import OF_FIELDS
from hint_adaptive.study.records import Floats
from hint_adaptive.study.spec import Readout


@dataclass(frozen=True)
class Output:
    """One ranked number for each run; NaN where there is none."""

    values: Floats
    error: Floats | None = None
    """For a derived number: how far the rounding of what it was derived from can have moved each value."""
    about: str | None = None
    trace: str | None = None
    """The trace that it was read from."""
    automatic: bool = False
    """Added by us, not asked for: it gets a smaller share of the refinement."""
    window: tuple[float, float] | None = None
    """When in the trace it looks, unless that is the whole run."""
    raw: Floats | None = None
    """The values before a prior changed them. A linear readout has none, as its trace takes the prior."""
    fault: str | None = None
    """Why a user's function has given no value at all."""
    field: bool = False
    """Whether `trace` names a field, which has cells in place of times."""


def quantity(name: str, output: Output | None, multiply: bool) -> str:
    """The name of what is ranked, once the prior has changed an output."""
    referenced = bool(output and "reference model" in (output.about or ""))
    if output is None or not (multiply or referenced):
        return name
    subject = name if output.raw is not None else output.trace
    ranked = f"log|{subject}{' / reference' * referenced}|" if multiply else f"({subject} - reference)"
    return ranked if output.raw is not None else f"{name} of {ranked}"


def check_readouts(readouts: Sequence[Readout], outputs: Mapping[str, Output]) -> None:
    """Refuses a readout that has no trace to read, or that fails on every one."""
    is_field = {output.trace: output.field for output in outputs.values() if output.trace}
    for readout in readouts if outputs else ():
        traces = [name for name, field in is_field.items() if not field or readout.kind in OF_FIELDS]
        if not any(readout.trace in (None, name) for name in traces):
            wanted = f"the trace {readout.trace!r}" if readout.trace else "a trace"
            raise SpecError(
                f"the readout {readout.label!r} needs {wanted}; "
                f"the simulator's traces are {', '.join(traces) or 'none'}"
                + ", and a field has no time"
                * (len(traces) < len(is_field))
            )
    for name, output in outputs.items():
        if output.fault:
            raise SpecError(f"the readout {name!r} fails on every run, first with {output.fault}")
