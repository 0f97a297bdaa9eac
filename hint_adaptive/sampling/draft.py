"""A round in the making."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from hint_adaptive.sampling.admitting import admit
from hint_adaptive.store.evidence import Evidence, empty_round
from hint_adaptive.study.growable import GrowableArray
from hint_adaptive.study.records import OWN, SEED_RANGE, Bools, Cores, Floats, Ints, Quads, Role, Round, Rows

_EVEN_DRAWS = 2048


@lru_cache(maxsize=16)
def _sobol(size: int, seed: int, stream: int) -> Floats:
    from scipy.stats import qmc

    return qmc.Sobol(size, rng=np.random.default_rng([seed, stream])).random(_EVEN_DRAWS)


class Draft:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.space = evidence.space
        self.rng = np.random.default_rng([evidence.study.seed, evidence.rounds])
        self._tables = [[GrowableArray(array) for array in table] for table in empty_round(self.space.size)]
        self._starts = (len(evidence.cores.step), len(evidence.rows.core), len(evidence.quads.pair))
        self._known: dict[tuple[int, int, bytes], int] = {}
        self._remembered: set[int] = set()
        self.echoes: dict[int, Ints] = {}
        """By core, its copy in this round, moved by a hair."""

    def __len__(self) -> int:
        """Its rows."""
        return len(self._tables[1][0].array)

    def round(self) -> Round:
        """What is to be run. Cores are moved into the valid region here, so that planners may ignore it."""
        return admit(self.evidence, self.so_far)

    @property
    def so_far(self) -> Round:
        """As it was asked for."""
        cores, rows, quads = ([column.array for column in table] for table in self._tables)
        return Round(Cores(*cores), Rows(*rows), Quads(*quads))

    def pairs(self, role: Role) -> Ints:
        """The pairs that have a stencil of this role in the draft."""
        quads = self.so_far.quads
        return quads.pair[np.flatnonzero(quads.role == role)]

    def _add(self, table: int, count: int, columns: Sequence[ArrayLike]) -> Ints:
        start = self._starts[table] + len(self._tables[table][0].array)
        for growing, column in zip(self._tables[table], columns, strict=True):
            growing.extend(np.broadcast_to(column, (count, *growing.array.shape[1:])))
        return np.arange(start, start + count)

    def draws(self, count: int, stream: Role, drawn: int) -> Floats:
        """Uniform draws that carry on a stream after its first `drawn`; evenly spread while they are few."""
        even = _sobol(self.space.size, self.evidence.study.seed, stream)[drawn : drawn + count]
        return np.vstack([even, self.rng.random((count - len(even), self.space.size))])

    def ends(self, draws: Floats, step: float) -> tuple[Floats, Floats]:
        """From uniform draws, the lower and upper corners of cores that hold, under the distributions."""
        return self.space.fit(*self.space.stencils(self.space.quantiles(draws), step), self.rng)

    def wide_ends(self, draws: Floats) -> tuple[Floats, Floats]:
        """As `ends`, but far apart. A fixed distance would be blind to anything with that period."""
        space = self.space
        base, far = map(space.quantiles, (draws, (draws + self.rng.uniform(0.3, 0.7, draws.shape)) % 1))
        (lower, upper), turned = space.stencils(base, 0.5), self.rng.random(draws.shape) < 0.5
        levels = np.where(turned, (upper, lower), (lower, upper))
        base, far = np.where(space.discrete, levels, (base, far))
        return space.fit(base, far, self.rng)

    def cuts(self, active: Bools, count: int) -> tuple[Bools, Bools, Bools]:
        """The sides of quads that part the active parameters into random halves."""
        rank = np.where(active, self.rng.random((count, len(active))), 2).argsort(axis=1).argsort(axis=1)
        first = rank < active.sum() // 2
        return np.zeros_like(first), first, active & ~first

    def affordable(self, rows: float, cost: float) -> int:
        """How many things of this cost to buy, so as to spend `rows` on average."""
        return int(max(rows, 0) / cost + self.rng.random())

    def seeds(self, cores: Ints, repeat: Ints | int = 0) -> Ints:
        """One seed for all the corners of a core, and a new one for each repeat."""
        mixed = cores.astype(np.uint64) * np.uint64(1 << 20) + np.asarray(repeat, np.uint64)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0x9E3779B97F4A7C15):
            mixed = (mixed + np.uint64(self.evidence.study.seed + 1)) * np.uint64(multiplier)
            mixed ^= mixed >> np.uint64(31)
        return np.asarray(1 + (mixed % np.uint64(SEED_RANGE - 1)).astype(np.int64))

    def cores(self, base: Floats, far: Floats, step: float) -> Ints:
        return self._add(0, len(base), (base, far, step))

    def turned_cores(self, lower: Floats, upper: Floats, step: float) -> Ints:
        """Cores that step each parameter up or down at random, so that none is held low on average."""
        turned = self.rng.random(lower.shape) < 0.5
        return self.cores(np.where(turned, upper, lower), np.where(turned, lower, upper), step)

    def rows(self, cores: Ints, masks: Bools, seeds: Ints, role: Role, weight: float = 0) -> Ints:
        """New rows, even where the same have been run."""
        return self._add(1, len(cores), (cores, np.packbits(masks, axis=-1), seeds, role, weight, OWN))

    def _corners(self, cores: Ints, packed: Ints, seeds: Ints, role: Role) -> Ints:
        """Rows of these cores, each new only if it has never been asked for."""
        old = self.evidence.rows
        if (
            unread := {core for core in np.unique(cores).tolist() if core < self._starts[0]}
            - self._remembered
        ):
            self._remembered |= unread
            for row in np.flatnonzero(np.isin(old.core, list(unread))).tolist():
                self._known.setdefault((int(old.core[row]), int(old.seed[row]), old.mask[row].tobytes()), row)
        fresh: list[int] = []
        rows, start = [], self._starts[1] + len(self)
        for k, key in enumerate(zip(cores.tolist(), seeds.tolist(), map(bytes, packed), strict=True)):
            if key not in self._known:
                self._known[key] = start + len(fresh)
                fresh.append(k)
            rows.append(self._known[key])
        self._add(1, len(fresh), (cores[fresh], packed[fresh], seeds[fresh], role, 0, OWN))
        return np.array(rows, int)

    def points(self, points: Floats, role: Role, seeds: Ints | None = None) -> Ints:
        cores = self.cores(points, points, 0)
        return self.rows(
            cores, np.zeros(points.shape, bool), self.seeds(cores) if seeds is None else seeds, role
        )

    def quads(
        self,
        cores: Ints,
        sides: tuple[Bools, Bools, Bools],
        role: Role,
        *,
        seeds: Ints | None = None,
        weight: ArrayLike = 0,
        parent: ArrayLike = -1,
    ) -> Ints:
        """A quad at each core: from a mask, switch a first set of parameters, a second, and both."""
        start, first, second = (np.broadcast_to(side, (len(cores), self.space.size)) for side in sides)
        # A pair's stencil always switches its earlier parameter first.
        swap = (first.argmax(axis=1) > second.argmax(axis=1))[:, None]
        first, second = np.where(swap, second, first), np.where(swap, first, second)
        masks = np.stack([start, start ^ first, start ^ second, start ^ first ^ second], axis=1)
        packed = np.packbits(masks.reshape(-1, self.space.size), axis=1)
        corners = (cores.repeat(4), packed, (self.seeds(cores) if seeds is None else seeds).repeat(4), role)
        if len(cores) > 1 and cores[0] >= self._starts[0] and (np.diff(cores) > 0).all():
            rows = self._add(1, len(packed), (*corners, 0, OWN))
        else:
            rows = self._corners(*corners)
        single = (first.sum(axis=1) == 1) & (second.sum(axis=1) == 1)
        pair = np.where(single, self.space.pair_index[first.argmax(axis=1), second.argmax(axis=1)], -1)
        return self._add(2, len(cores), (rows.reshape(-1, 4), pair, role, weight, parent))

    def cost(self, pairs: Ints) -> int:
        """The rows of one core with these pairs' stencils."""
        return 1 + len(np.unique(self.space.pairs[pairs])) + len(pairs)

    def stencils(
        self, cores: Ints, pairs: Ints, role: Role, *, weight: ArrayLike = 0, repeat: int = 0
    ) -> Ints:
        """The pairs' stencils at each core, sharing their rows. Returns those, as (cores x pairs, 4)."""
        axes, singles = np.unique(self.space.pairs[pairs], return_inverse=True)
        one = np.packbits(np.eye(self.space.size, dtype=bool)[axes], axis=1)
        packed = np.vstack([one[:1] * 0, one, one[singles[:, 0]] | one[singles[:, 1]]])
        corners = (
            cores.repeat(len(packed)),
            np.tile(packed, (len(cores), 1)),
            self.seeds(cores, repeat).repeat(len(packed)),
            role,
        )
        old = len(cores) and cores.min() < self._starts[0]
        rows = self._corners(*corners) if old else self._add(1, len(corners[0]), (*corners, 0, OWN))
        layout = np.column_stack(
            [np.zeros(len(pairs), int), 1 + singles, 1 + len(axes) + np.arange(len(pairs))]
        )
        rows = rows.reshape(len(cores), len(packed))[:, layout].reshape(-1, 4)
        weights = np.broadcast_to(weight, len(cores)).repeat(len(pairs))
        self._add(2, len(rows), (rows, np.tile(pairs, len(cores)), role, weights, -1))
        return rows
