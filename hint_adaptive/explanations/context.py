"""What is being explained: a checked request, in the study's own terms."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from hint_adaptive.analysis.estimate import Estimate
from hint_adaptive.errors import SimulatorError, SpecError
from hint_adaptive.explanations.estimates import Estimates
from hint_adaptive.explanations.evaluator import BudgetedEvaluator
from hint_adaptive.explanations.recorded import LeftOut, row_values
from hint_adaptive.explanations.request import Request
from hint_adaptive.readouts.output import quantity
from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.records import Floats, Ints
from hint_adaptive.study.results import Interaction, region_letter
from hint_adaptive.study.validation import Value

_CHECKS = 3


class Context:
    def __init__(
        self, evidence: Evidence, output: str, estimate: Estimate, entry: Interaction, request: Request
    ) -> None:
        self.request, self.evidence, self.space = request, evidence, evidence.space
        self.output, self.entry = output, entry
        self.pair = self.space.pair(request.first, request.second)
        self.axes: Ints = self.space.pairs[self.pair]
        self.baseline = self.locate(request.baseline or {})
        if not self.space.valid(self.baseline[None])[0]:
            raise SpecError(f"the baseline breaks a constraint: {self.space.point(self.baseline)}")
        self.values = row_values(self.evidence, self.output)
        if not np.isfinite(self.values).any():
            raise SpecError(f"the study has no value of {self.output!r} yet, so there is nothing to explain")
        regions = self.entry.regions
        if request.region >= (count := max(len(regions), 1)):
            allowed = (
                f"from 0 to {count - 1} (A to {region_letter(count - 1)})"
                if count > 1
                else "0 (A), the only one"
            )
            raise SpecError(
                f"the region of {' × '.join(self.entry.pair)} must be {allowed}, not {request.region}"
            )
        self.region = regions[request.region] if regions else None
        whole = {self.space.names[k]: self.space.bounds(k, 0, 1) for k in self.axes}
        self.bounds = self.region.bounds if self.region else whole
        self.box = self.space.box(self.bounds)
        self.estimates = Estimates(estimate)
        self.noisy = self.estimates.noisy
        self.from_table = not evidence.evaluations

    def locate(self, point: Mapping[str, Value]) -> Floats:
        """Unit coordinates; a parameter that is left out is in the middle of its range, or of the valid region."""
        unit = self.space.centre.copy()
        for name, value in point.items():
            if self.space.held.get(name) == value:
                continue
            k = self.space.index(name)
            axis = self.space.axes[k]
            unit[k] = axis.locate(value)
            if axis.discrete and axis.value(unit[k]) != value:
                raise SpecError(f"{name!r} is a whole number, so it cannot be {value!r}")
        return np.asarray(np.clip(unit, 0, 1))

    @cached_property
    def partners(self) -> Ints:
        """The parameters that interact with both of the pair, strongest first. H depends on no other."""
        index = self.space.pair_index[self.axes]
        strength = (self.estimates.scores * self.estimates.seen)[index].min(axis=0)
        common = np.flatnonzero((self.estimates.seen[index] & (index >= 0)).all(axis=0))
        return common[np.argsort(-strength[common], kind="stable")]

    @cached_property
    def counts(self) -> bool:
        """Whether the output is a count."""
        runs = self.evidence.outputs[self.output].values
        runs = runs[np.isfinite(runs)]
        return bool(runs.min() >= 0 and runs.max() < 2**31 and (runs == np.rint(runs)).all())

    @property
    def quantity(self) -> str:
        """The name of what is ranked."""
        return quantity(
            self.output, self.evidence.outputs[self.output], self.evidence.study.prior == "multiply"
        )

    def require_seen(self) -> None:
        if self.entry.verdict == "not_seen":
            raise LeftOut("the pair was not seen to interact")

    def check_simulator(self, evaluator: BudgetedEvaluator) -> None:
        """Runs a few recorded points again: a report without a store cannot tell which model made it."""
        known = np.flatnonzero(np.isfinite(self.values))
        ranked = known[np.argsort(self.values[known], kind="stable")]
        rows = ranked[np.linspace(0, len(ranked) - 1, _CHECKS).astype(int)][: evaluator.room]
        if not len(rows):
            return
        points, before = self.evidence.points(rows), self.values[rows]
        again = evaluator.points(points)
        if np.isnan(again).all():
            raise SimulatorError(f"the model gives no {self.output!r} at points where the study has one")
        off = np.abs(again - before) > self.estimates.tolerance + 1e-9 * np.abs(before)
        if self.estimates.deterministic and off.any():
            k = int(off.argmax())
            raise SimulatorError(
                f"this is not the study's model: at {self.space.point(points[k])} it gives "
                f"{self.output} = {again[k]:.6g}, and the study has {before[k]:.6g}"
            )
