"""The raw facts of a study, as arrays: what was planned and what came back.

A *core* is a small box, given by two opposite corners in unit coordinates. A *row* is one corner of a core,
run with one seed. A *quad* is four rows of one core (neither of two sets of parameters stepped, the first,
the second, both) whose mixed difference is zero when the two sets do not interact. A pair's stencil is a
quad whose sets hold one parameter each, and a single point is a core with one row.

A *run* is one evaluation of a row. Row r has runs `r * copies` to `(r + 1) * copies - 1`, and `copies`
is 1 unless the study fixes `repeats`.
"""

import re
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Columns = dict[str, NDArray[Any]]
"""Parameter values in the user's units, one array for each name."""

SEED_RANGE = 2**31 - 1
"""Seeds run from 1 to just below this, which suits C, Fortran and NumPy generators alike."""

OWN, INVALID = -1, -2
"""The source of a row that is run, and of one that breaks a constraint and so has no value."""


class Role(IntEnum):
    """Why a row or a quad was asked for. Stores hold these numbers, so they never change."""

    PILOT = 0
    LINE = 1
    SCREEN = 2
    SCOUT = 3
    SPLIT = 4
    PROBE = 5
    SURVEY = 6
    FACTORIAL = 7
    REFINE = 8
    VERDICT = 9
    PEAK = 10
    FOCUS = 11
    EXPLAIN = 12
    FILL = 13
    LINK = 14
    SLICE = 15
    NESTED = 16
    CLIMB = 17
    IMPORTED = 18
    CONTROL = 19
    ENUMERATED = 20


class Cores(NamedTuple):
    base: Floats
    """(cores, parameters): the corner where nothing is stepped."""
    far: Floats
    """(cores, parameters): the corner where everything is."""
    step: Floats
    """The nominal step; 0 for a single point."""


class Rows(NamedTuple):
    core: Ints
    mask: Ints
    """(rows, bytes): packed bits, set for the stepped parameters."""
    seed: Ints
    role: Ints
    weight: Floats
    """For a factorial row, what `Quads.weight` is for a quad."""
    source: Ints
    """`OWN`, `INVALID`, or the earlier row whose runs stand for its own. Only `OWN` rows are run and charged."""


class Quads(NamedTuple):
    rows: Ints
    """(quads, 4)"""
    pair: Ints
    """The index of the pair whose stencil this is; -1 for a group test."""
    role: Ints
    weight: Floats
    """Uniform density over sampling density; 0 for a quad that must not enter the scores."""
    parent: Ints
    """The quad that this one follows up; -1 for none."""


class Round(NamedTuple):
    """What one planning step adds. Its indices count from the start of the study."""

    cores: Cores
    rows: Rows
    quads: Quads


FailureKind = Literal["exception", "no_value", "timeout", "crash", "memory", "lost"]
RETRIED: frozenset[FailureKind] = frozenset({"crash", "memory", "lost"})
"""Failures that may not be the point's own fault."""


class Failure(NamedTuple):
    run: int
    kind: FailureKind
    message: str

    @property
    def cause(self) -> tuple[str, str]:
        """Messages that differ only in their numbers are one cause."""
        return self.kind, re.sub(r"[-+]?\d[\d.e+-]*", "#", self.message[:300])[:60]


@dataclass(frozen=True)
class Job:
    """Runs for a simulator to make."""

    runs: Ints
    inputs: Columns
    seeds: Ints

    def __len__(self) -> int:
        return len(self.runs)

    def __getitem__(self, part: slice | Ints) -> "Job":
        return Job(self.runs[part], {name: x[part] for name, x in self.inputs.items()}, self.seeds[part])


@dataclass(frozen=True)
class Results:
    """Finished runs, the failed ones among them. Each counts as one evaluation."""

    runs: Ints
    outputs: dict[str, Floats]
    """(runs,) for a number, (runs, samples) for a trace. NaN marks a gap and pads a shorter trace."""
    seconds: float
    """Time spent in the simulator, over all the runs."""
    failures: list[Failure] = field(default_factory=list)

    @property
    def worked(self) -> Bools:
        if not self.failures:
            return np.ones(len(self.runs), bool)
        return ~np.isin(self.runs, [failure.run for failure in self.failures])

    def part(self, chosen: Bools) -> "Results":
        runs = set(self.runs[chosen].tolist())
        failures = [failure for failure in self.failures if failure.run in runs]
        outputs = {name: x[chosen] for name, x in self.outputs.items() if len(failures) < len(runs)}
        seconds = self.seconds * len(runs) / len(self.runs)
        return replace(self, runs=self.runs[chosen], outputs=outputs, seconds=seconds, failures=failures)


@dataclass(frozen=True)
class Retry:
    """Takes back failures whose cause has gone. They are no longer evaluations, and their runs are made again."""

    runs: Ints
    """A run is listed once for each of its failures."""


@dataclass(frozen=True)
class Note:
    """Something fitted once and then frozen, such as a trace's automatic readouts."""

    facts: dict[str, Any]
    arrays: dict[str, Floats]


@dataclass(frozen=True)
class Imported:
    """Runs made elsewhere. Each becomes a finished row of its own core, and is no evaluation."""

    points: Floats
    """(runs, parameters), in unit coordinates."""
    seeds: Ints
    outputs: dict[str, Floats]
    """(runs,) each; NaN marks a gap."""
    remarks: tuple[str, ...] = ()
    """On the rows and columns of their table that were left out."""


@dataclass(frozen=True)
class Asked:
    """Runs that were handed out, to be made elsewhere and told."""

    runs: Ints
    time: float
    """Seconds since 1970."""


Record = Round | Results | Retry | Note | Imported | Asked
