"""The map between the unit box and the user's parameter values, and where in the box the study lies."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from hint_adaptive.errors import SpecError
from hint_adaptive.study.axis import Axis
from hint_adaptive.study.constraints import Constraint
from hint_adaptive.study.lattice import Lattice
from hint_adaptive.study.parameter import Parameter, parse_constraint
from hint_adaptive.study.records import Bools, Columns, Floats, Ints
from hint_adaptive.study.region import ValidRegion
from hint_adaptive.study.spec import Study
from hint_adaptive.study.validation import Value

__all__ = ["Axis", "Space"]

_MOST_REJECTED = 2**21
"""Draws times axes that a sample may cost. Past that it gives up being evenly spread."""
_CORES_AT_ONCE = 2048
_TRIES_IN_A_BOX = 50


class Space:
    """The parameters that vary, and their pairs in the order (0, 1), (0, 2), ..., (1, 2), ..."""

    def __init__(
        self,
        parameters: Mapping[str, Parameter],
        constraints: Sequence[str] = (),
        groups: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self._order = list(parameters)
        self.held = {name: each.held for name, each in parameters.items() if each.held is not None}
        self.names = [name for name in parameters if name not in self.held]
        self.axes = [Axis(name, parameters[name]) for name in self.names]
        self.size = len(self.names)
        self.discrete = np.array([axis.discrete for axis in self.axes])
        self.pairs: Ints = np.column_stack(np.triu_indices(self.size, 1))
        self.pair_index = np.full((self.size, self.size), -1)
        self.pair_index[*self.pairs.T] = self.pair_index[*self.pairs.T[::-1]] = np.arange(len(self.pairs))
        self.stencil_size = 1 + self.size + len(self.pairs)
        self.groups = self._grouped(groups or {})
        """By name, the axes of each group. A parameter in none is a group of its own."""
        self.regions = self._tied([parse_constraint(text, parameters) for text in constraints])
        """One for each set of axes (its `indices`) that constraints tie together. The sets are independent."""
        self.coupled: Bools = np.isin(
            np.arange(self.size), [k for each in self.regions for k in each.indices]
        )
        """By axis, whether some constraint names it."""
        self.uniform = not self.regions and not any(axis.marginal for axis in self.axes)

    @classmethod
    def of(cls, study: Study) -> "Space":
        """Refuses constraints that nothing satisfies."""
        return cls(study.parameters, study.constraints, study.groups)

    def _grouped(self, groups: Mapping[str, Sequence[str]]) -> dict[str, Ints]:
        home = {name: group for group, members in groups.items() for name in members}
        labels = np.array([home.get(name, name) for name in self.names], object)
        return {label: np.flatnonzero(labels == label) for label in dict.fromkeys(labels)}

    def _tied(self, constraints: list[Constraint]) -> list[ValidRegion]:
        sets: list[tuple[set[int], list[Constraint]]] = []
        for constraint in constraints:
            axes, own = {self.index(name) for name in constraint.names if name not in self.held}, [constraint]
            for other in [each for each in sets if each[0] & axes]:
                sets.remove(other)
                axes, own = axes | other[0], other[1] + own
            sets.append((axes, own))
        regions = [
            ValidRegion(np.array(sorted(axes), int), [self.axes[k] for k in sorted(axes)], own, self.held)
            for axes, own in sets
        ]
        return [region for region in regions if len(region.indices)]

    def index(self, name: str) -> int:
        if name in self.held:
            raise SpecError(
                f"{name!r} is held at {self.held[name]!r}; those that vary are {', '.join(self.names)}"
            )
        if name not in self.names:
            raise SpecError(f"there is no parameter {name!r}; the parameters are {', '.join(self.names)}")
        return self.names.index(name)

    def pair(self, first: str, second: str) -> int:
        if self.index(first) == self.index(second):
            raise SpecError(f"a pair needs two different parameters, not {first!r} twice")
        return int(self.pair_index[self.index(first), self.index(second)])

    def pair_names(self, pair: int) -> tuple[str, str]:
        return self._pair_names[pair]

    @cached_property
    def _pair_names(self) -> list[tuple[str, str]]:
        return list(combinations(self.names, 2))

    def columns(self, points: Floats) -> Columns:
        """What the simulator is given, held values included, in the order of the study's parameters."""
        columns = {axis.name: axis.values(points[:, k]) for k, axis in enumerate(self.axes)}
        columns |= {name: np.full(len(points), value) for name, value in self.held.items()}
        return {name: columns[name] for name in self._order}

    def values(self, axes: Ints, unit: Floats) -> NDArray[np.object_]:
        """Python's own values, for unit coordinates along the given axes."""
        values = np.empty(unit.shape, object)
        for k in np.unique(axes):
            values[axes == k] = self.axes[k].values(unit[axes == k])
        return values

    def points(self, unit: Floats) -> list[dict[str, Value]]:
        columns = [column.tolist() for column in self.columns(unit).values()]
        return [dict(zip(self._order, row, strict=True)) for row in zip(*columns, strict=True)]

    def point(self, unit: Floats) -> dict[str, Value]:
        return self.points(unit[None])[0]

    def box(self, bounds: Mapping[str, tuple[Value, Value]]) -> tuple[Floats, Floats]:
        """The unit corners of a box in the user's units; parameters that it leaves out keep their range."""
        low, high = np.zeros(self.size), np.ones(self.size)
        for name, ends in bounds.items():
            k = self.index(name)
            low[k], high[k] = sorted(self.axes[k].locate(end) for end in ends)
        return low, high

    def bounds(self, k: int, low: float, high: float) -> tuple[Value, Value]:
        return self.axes[k].value(low), self.axes[k].value(high)

    def snap(self, draws: Floats) -> Floats:
        """Points whose discrete axes lie on a level; uniform where the draws are. One that does stays where it is."""
        points = np.clip(draws, 0, 1)
        for k in np.flatnonzero(self.discrete):
            points[:, k] = self.axes[k].snap(points[:, k])
        return points

    def stencils(self, draws: Floats, step: float) -> tuple[Floats, Floats]:
        """Lower and upper corners of cores inside the box; uniform where the draws are."""
        draws = np.clip(draws, 0, 1)
        lower = draws * (1 - step)
        upper = np.minimum(lower + step, 1)
        for k in np.flatnonzero(self.discrete):
            lower[:, k], upper[:, k] = self.axes[k].span(draws[:, k], step)
        return lower, upper

    def stencils_at(self, centres: Floats, step: float, pair: int | None = None) -> tuple[Floats, Floats]:
        """Corners of the cores nearest to the given centres. With `pair`, the other parameters stay there."""
        draws = (centres - step / 2) / max(1 - step, 1e-9)
        lower, upper = self.stencils(np.where(self.discrete, centres, draws), step)
        if pair is not None:
            others = np.delete(np.arange(self.size), self.pairs[pair])
            lower[:, others] = upper[:, others] = self.snap(centres)[:, others]
        return lower, upper

    def quantiles(self, draws: Floats) -> Floats:
        """Uniform draws, moved to follow each axis's distribution. `snap` and `stencils` take them as they are."""
        moved = np.array(draws, float)
        for k, axis in enumerate(self.axes):
            moved[:, k] = axis.quantiles(moved[:, k])
        return moved

    def density(self, points: Floats, axes: Ints | None = None) -> Floats:
        """The product of the axes' densities, relative to uniform on the box. Constraints play no part.

        With `axes`, only theirs; `points` then has either every axis or just those.
        """
        chosen = np.arange(self.size) if axes is None else np.arange(self.size)[axes]
        columns = points[:, chosen] if points.shape[1] == self.size else points
        density = np.ones(len(points))
        for k, column in zip(chosen, columns.T, strict=True):
            if marginal := self.axes[k].marginal:
                density *= marginal.density(column)
        return density

    def valid(self, points: Floats) -> Bools:
        """Whether the values that the simulator would be given satisfy every constraint."""
        valid = np.ones(len(points), bool)
        for region in self.regions:
            valid &= region.valid(points[:, region.indices])
        return valid

    @property
    def valid_share(self) -> float:
        """The probability that a point satisfies every constraint, estimated."""
        return float(np.prod([region.share for region in self.regions]))

    @cached_property
    def lattice(self) -> Lattice | None:
        """None unless every parameter is discrete, and there are few combinations."""
        return Lattice(self.axes, self.valid) if Lattice.fits(self.axes) else None

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        """As `sample`, before `snap`."""
        from scipy.stats import qmc

        needed = (count + 16) * 1.3 / self.valid_share if self.regions else count
        total = needed if needed * self.size < _MOST_REJECTED else count
        draws = qmc.Sobol(self.size, rng=rng).random_base2(int(np.ceil(np.log2(max(total, 1)))))
        valid = self.valid(self.snap(self.quantiles(draws)))
        if valid.sum() >= count:
            return self.quantiles(draws[valid][:count])
        draws = draws[:count]
        for region in self.regions:
            draws[:, region.indices] = region.draws(count, rng)
        return self.quantiles(draws)

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Well-spread valid points under the distributions."""
        return self.snap(self.draws(count, rng))

    def draws_in(
        self, low: Floats, high: Floats, count: int, rng: np.random.Generator, boxed: Bools
    ) -> Floats:
        """Valid draws, spread over a box along the `boxed` axes. Fewer if little of the box is valid."""
        if self.uniform:
            return rng.uniform(low, high, (count, self.size))
        drawn = self.draws(count * (_TRIES_IN_A_BOX if self.regions else 1), rng)
        inside = ((low <= drawn) & (drawn <= high))[:, boxed].all(axis=1, keepdims=True)
        draws = np.where(boxed & ~(self.coupled & inside), rng.uniform(low, high, drawn.shape), drawn)
        return draws[self.valid(self.snap(draws))][:count]

    @cached_property
    def centre(self) -> Floats:
        """The middle of the box or, along coupled axes, a valid point in the middle of their region."""
        centre = self.snap(np.full((1, self.size), 0.5))[0]
        for region in self.regions:
            centre[region.indices] = region.centre()
        return np.asarray(centre)

    def holds(self, base: Floats, far: Floats) -> Bools:
        """Whether every corner of each core is valid."""
        holds = np.ones(len(base), bool)
        for region, part in self._parts(len(base)):
            holds[part[0]] &= region.holds(base[part], far[part])
        return holds

    def fit(self, base: Floats, far: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The cores, moved and shrunk until they hold. Only coupled axes change; one not stepped stays so."""
        base, far = base.copy(), far.copy()
        for region, part in self._parts(len(base)):
            base[part], far[part] = region.fit(base[part], far[part], rng)
        return base, far

    def _parts(self, count: int) -> list[tuple[ValidRegion, tuple[slice, Ints]]]:
        starts = range(0, count, _CORES_AT_ONCE)
        return [(each, (slice(k, k + _CORES_AT_ONCE), each.indices)) for each in self.regions for k in starts]

    def cores(
        self, count: int, step: float, rng: np.random.Generator, pair: int | None = None
    ) -> tuple[Floats, Floats]:
        """Lower and upper corners of well-spread cores that hold, under the distributions.

        With `pair`, only its two axes are stepped. A step is shorter where the valid region has no room for it.
        """
        draws = self.draws(count, rng)
        lower, upper = self.stencils(draws, step)
        if pair is not None:
            others = np.delete(np.arange(self.size), self.pairs[pair])
            lower[:, others] = upper[:, others] = self.snap(draws)[:, others]
        return self.fit(lower, upper, rng)
