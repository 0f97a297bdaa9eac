"""Some of the parameters, and the pairs among them that are in question. Points have a column for each."""

import math

import numpy as np

from hint_adaptive.study.records import Bools, Floats, Ints
from hint_adaptive.study.space import Space


def sobol(size: int, count: int, seed: np.random.Generator | int) -> Floats:
    from scipy.stats import qmc

    return np.asarray(qmc.Sobol(size, rng=seed).random_base2(int(np.ceil(np.log2(count))))[:count])


class Subspace:
    def __init__(self, space: Space, axes: tuple[int, ...], edges: Ints) -> None:
        self.space = space
        self.axes = np.array(axes)
        self.pairs: Ints = space.pair_index[*edges.T]
        self.places: Ints = np.searchsorted(self.axes, edges)
        """(pairs, 2): where their parameters are among its axes."""
        self.columns: Ints = np.searchsorted(
            space.pair_index[*self.axes[np.array(np.triu_indices(len(axes), 1))]], self.pairs
        )
        """Where they are among all the pairs of its axes."""
        self.mask = np.isin(np.arange(space.size), self.axes)
        self.regions = [each for each in space.regions if self.mask[each.indices].all()]

    def valid(self, points: Floats) -> Bools:
        """For (..., axes) points."""
        valid, flat = np.ones(points.shape[:-1], bool), points.reshape(-1, len(self.axes))
        for region in self.regions:
            valid &= region.valid(flat[:, np.searchsorted(self.axes, region.indices)]).reshape(valid.shape)
        return valid

    def holds(self, base: Floats, far: Floats) -> Bools:
        """(cores, pairs): whether all four corners of a stencil are valid."""
        if not self.regions:
            return np.ones((1, len(self.pairs)), bool)
        every = range(len(self.pairs))
        return np.column_stack(
            [self.valid(self.corners(base, far, np.array([k]))).all(axis=1) for k in every]
        )

    def density(self, draws: Floats) -> Floats:
        """Of the study's distributions in the valid region, beside the uniform one on the box."""
        density = self.space.density(self.embed(draws), self.axes)
        return np.asarray(density / math.prod(region.share for region in self.regions))

    def distributed(self, draws: Floats, rng: np.random.Generator) -> Floats:
        """Uniform draws, moved to follow the distributions. Those outside the valid region are drawn again."""
        space, full = self.space, self.embed(draws.clip(0, 1))
        for region in self.regions:
            outside = np.flatnonzero(~region.valid(space.snap(space.quantiles(full))[:, region.indices]))
            full[np.ix_(outside, region.indices)] = region.draws(len(outside), rng)
        return space.quantiles(full)[:, self.axes]

    def embed(self, points: Floats, rest: Floats | float = 0.5) -> Floats:
        full = np.full((len(points), len(self.mask)), rest)
        full[:, self.axes] = points
        return full

    def snap(self, draws: Floats) -> Floats:
        return self.space.snap(self.embed(draws))[:, self.axes]

    def stencils(self, draws: Floats, step: float) -> tuple[Floats, Floats]:
        lower, upper = self.space.stencils(self.embed(draws), step)
        return lower[:, self.axes], upper[:, self.axes]

    def corners(self, base: Floats, far: Floats, which: Ints) -> Floats:
        """(cores, 4, axes), for one of its pairs at each core."""
        first, second = np.eye(len(self.axes), dtype=bool)[self.places[which].T]
        masks = np.stack([first & second, first, second, first | second], axis=1)
        return np.where(masks, far[:, None], base[:, None])

    def areas(self, moves: Floats, which: Ints) -> Floats:
        """Of one pair's stencil at each core."""
        return np.asarray(np.abs(np.take_along_axis(moves, self.places[which], 1).prod(axis=1)))
