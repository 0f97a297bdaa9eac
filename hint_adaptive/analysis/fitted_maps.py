"""A pair's map as a slice's fit has it: the mean of H over the slice's other parameters."""

import numpy as np

from hint_adaptive.analysis.layers import SMALL
from hint_adaptive.analysis.slices import Slice
from hint_adaptive.analysis.smoothing import CENTRES, on_grid
from hint_adaptive.analysis.subspace import sobol
from hint_adaptive.study.records import Bools, Floats
from hint_adaptive.study.results import CELLS

_HIDDEN = 48


def _field(part: Slice, step: float, which: int, centres: Floats, hidden: Floats) -> Floats:
    """H as (hidden, centres, centres); NaN where a stencil leaves the valid region."""
    i, j = part.places[which]
    ends = np.array(part.space.stencils_at(part.embed(centres[:, None]), step))
    ends = ends[..., part.axes[[i, j]]].round(12)
    (first, rows), (second, columns) = (np.unique(ends[..., k], return_inverse=True) for k in (0, 1))
    planes = part.fit.planes((i, j), [first, second], hidden)
    if part.space.coupled[part.axes].any():
        planes[~part.valid(on_grid(hidden, part.places[which], first, second))] = np.nan
    planes = (planes[:, rows[1]] - planes[:, rows[0]]) / (ends[1] - ends[0])[:, :1]
    return np.asarray((planes[..., columns[1]] - planes[..., columns[0]]) / (ends[1] - ends[0])[:, 1])


def _hidden(part: Slice, step: float, which: int) -> tuple[Floats, Floats]:
    """Values for the axes outside a pair, and their weights in a uniform mean."""
    others = len(part.axes) - 2
    count = (
        1
        if not others
        else _HIDDEN // (6 if part.planning else 2 if others == 1 else 3 if others > SMALL - 2 else 1)
    )
    narrow = 1 < others <= SMALL - 2
    draws = sobol(len(part.axes), count * (1 + 7 * narrow), 0)
    if others == 1:
        draws = np.tile((np.arange(count)[:, None] + 0.5) / count, 3)
    draws = part.snap(part.distributed(draws, np.random.default_rng(0)))
    if not narrow:
        return draws, np.ones(count)
    # A feature that is narrow in three hidden parameters would slip between a few dozen even values.
    size = np.nan_to_num(np.abs(_field(part, step, which, CENTRES[2::5], draws))).max(axis=(1, 2)) + 1e-300
    density = 0.3 + 0.7 * size / size.mean()
    order = np.argsort(density, kind="stable")
    chosen = order[np.searchsorted(density[order].cumsum(), (np.arange(count) + 0.5) * 8)]
    return draws[chosen], 1 / density[chosen]


def draw(part: Slice, step: float, which: int) -> Floats:
    """The means of H's negative and of its positive part; NaN where the simulator only fails."""
    hidden, weights = _hidden(part, step, which)
    field = _field(part, step, which, CENTRES, hidden)
    share = weights[:, None, None] * _works(part, which, hidden) * np.isfinite(field)
    total = share.sum(axis=0)
    parts = [(np.fmax(sign * field, 0) * share).sum(axis=0) for sign in (-1, 1)]
    return np.asarray(np.array(parts) / np.where(total, total, np.nan), "f4")


def _works(part: Slice, which: int, hidden: Floats) -> Bools:
    if not part.failed.any():
        return np.ones((1, 1, 1), bool)
    where = on_grid(hidden, part.places[which], CENTRES[2::4], CENTRES[2::4])
    works = part.works(where.reshape(-1, hidden.shape[1])).reshape(where.shape[:3])
    return works.repeat(4, axis=1).repeat(4, axis=2)


def spread_points(part: Slice, step: float, which: int, magnitude: Floats) -> tuple[Floats, Floats]:
    """Points where a pair's map is strong, uniform in the other parameters, and |H| at each."""
    rng, chance = np.random.default_rng(0), ((magnitude / (magnitude.max() + 1e-300)) ** 2 + 1e-12).ravel()
    cells = np.unravel_index(rng.choice(CELLS**2, 1000, p=chance / chance.sum()), magnitude.shape)
    points, axes = (
        part.space.quantiles(rng.random((len(cells[0]), len(part.mask)))),
        part.axes[part.places[which]],
    )
    points[:, axes] = (np.column_stack(cells) + rng.random((len(points), 2))) / CELLS
    ends = part.space.stencils_at(points, step, part.pairs[which])
    size = np.abs(part.derivatives(*(end[:, part.axes] for end in ends))[:, which])
    return points, size * part.works(points[:, part.axes])
