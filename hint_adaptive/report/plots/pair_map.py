"""Where a pair interacts."""

import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import AsinhNorm
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from hint_adaptive.analysis import Adaptive, Estimate
from hint_adaptive.report.base import BaseReport
from hint_adaptive.report.plots.style import (
    FAINT,
    INK,
    MUTED,
    ORANGE,
    Figure,
    dress,
    new_figure,
    position,
    short,
    styled,
)
from hint_adaptive.study.records import Floats, Ints
from hint_adaptive.study.results import CELLS, Interaction, Region
from hint_adaptive.study.space import Axis, Space

_MOST_POINTS = 1500
_MOST_FAILURES = 400
_EDGES = np.linspace(0, 1, CELLS + 1)
_KEY_COLUMNS = 5


@styled()
def figure(
    report: BaseReport, first: str, second: str, output: str | None, signed: bool, points: bool
) -> Figure:
    drawing = new_figure(5.5, 4.9)
    plot = drawing.add_subplot()
    space, threshold = report.evidence.space, report.study.threshold
    maps, entry = report.map(first, second, output), report.interaction(first, second, output)
    columns = [space.index(first), space.index(second)]
    across, up = (space.axes[k] for k in columns)
    dress(plot.xaxis, across)
    dress(plot.yaxis, up)
    plot.set_autoscale_on(False)
    plot.set_title(f"{short(first, 16)} × {short(second, 16)} on {short(report.output_name(output), 16)}")
    _colour(plot, across, up, maps.signed if signed else maps.magnitude, threshold, signed)

    def mark(units: Floats, label: str, **look: object) -> list[Line2D]:
        x, y = position(across, units[:, 0]), position(up, units[:, 1])
        return plot.plot(x, y, linestyle="", label=label, **look) if len(units) else []  # type: ignore[arg-type]

    key: list[Artist] = []
    known = maps.magnitude[np.isfinite(maps.magnitude)]
    if known.size < maps.magnitude.size:
        # The mesh is transparent there, and grey alone could pass for a pale colour of the scale.
        hatched = {"facecolor": FAINT, "edgecolor": MUTED, "hatch": "////", "linewidth": 0}
        plot.patch.set(**hatched)
        key.append(Patch(label="unknown", **hatched))  # type: ignore[arg-type]
    if points:
        rows = _thin(_sampled(report.analysis(output).estimate, space.pair(first, second)), _MOST_POINTS)
        dots = report.evidence.points(rows)[:, columns]
        if mark(dots, "", marker="o", ms=1.6, mew=0, color=INK, alpha=0.4, rasterized=True):
            key.append(Line2D([], [], linestyle="", marker="o", ms=2.5, color=MUTED, label="sampled"))
        failed = np.array([failure.run for failure in report.evidence.failures], int) // report.study.copies
        crosses = report.evidence.points(_thin(failed, _MOST_FAILURES))[:, columns]
        key += mark(crosses, "failed", marker="X", ms=5, mew=0.4, mec=INK, color=ORANGE, rasterized=True)
    if known.size and known.min() < threshold < known.max():
        centres = (_EDGES[1:] + _EDGES[:-1]) / 2
        grid = position(across, centres), position(up, centres), maps.magnitude.T
        plot.contour(*grid, [threshold], colors=INK, linewidths=0.8)
        key.append(Line2D([], [], color=INK, linewidth=0.8, label=f"{threshold:g} SD"))
    regions = enumerate(outlined(space, entry), 1)
    key += [_outline(plot, across, up, *numbered) for numbered in regions][:1]
    if peak := entry.peak:
        middle = [
            (axis.locate(peak.point[axis.name]) + axis.locate(peak.stepped[axis.name])) / 2
            for axis in (across, up)
        ]
        look = {"marker": "*", "ms": 12, "mew": 0.8, "mec": INK, "color": "white", "zorder": 5}
        key += mark(np.array([middle]), "peak", clip_on=False, **look)
    if entry.verdict == "not_seen":
        plot.text(
            0.5, 0.5, "No interaction seen", ha="center", transform=plot.transAxes, backgroundcolor="white"
        )
    if key:
        across_key = len(key) if len(key) <= _KEY_COLUMNS else -(-len(key) // 2)
        drawing.legend(handles=key, loc="outside lower center", ncols=across_key)
    return drawing


def outlined(space: Space, entry: Interaction) -> list[Region]:
    """A pair's regions, unless its one region is the whole box."""
    boxes = (space.box(region.bounds) for region in entry.regions)
    return entry.regions if any(low.any() or (high < 1 - 1e-9).any() for low, high in boxes) else []


def _colour(plot: Axes, across: Axis, up: Axis, values: Floats, threshold: float, signed: bool) -> None:
    """The scale bends at large values, so that one sharp peak does not bleach the rest."""
    largest = float(np.nanmax(np.abs(values), initial=0))
    limit = max(largest, min(2 * largest, threshold)) or threshold
    mesh = plot.pcolormesh(
        position(across, _EDGES),
        position(up, _EDGES),
        values.T,
        cmap="RdBu_r" if signed else "Purples",
        norm=AsinhNorm(max(threshold, limit / 10), vmin=-limit if signed else 0, vmax=limit),
        rasterized=True,
    )
    bar = plot.figure.colorbar(mesh, ax=plot, aspect=32, pad=0.025, format="{x:g}")
    # SVG shrinks a run of ordinary spaces to one.
    words = ("← antagonism", "interaction (SD)", "synergy →") if signed else ("size of the interaction (SD)",)
    bar.set_label((4 * "\N{NO-BREAK SPACE}").join(words))
    if limit > 2 * threshold:
        ladder = threshold * np.array(
            [1, 2, 4] if limit < 6 * threshold else [1, 3, 10, 30, 100, 300, 1000, 3000]
        )
        ladder = ladder[ladder > limit / 30]
        bar.set_ticks([tick for tick in (*-ladder[::-1] * signed, 0, *ladder) if abs(tick) <= limit])
    else:
        bar.locator = ticker.MaxNLocator(6, symmetric=signed)
    bar.minorticks_off()
    bar.outline.set_visible(False)


def _outline(plot: Axes, across: Axis, up: Axis, number: int, region: Region) -> Artist:
    def ends(axis: Axis) -> Floats:
        drawn = position(axis, np.array([axis.locate(end) for end in region.bounds[axis.name]]))
        return np.asarray(np.clip(drawn + axis.discrete * np.array([-0.5, 0.5]), axis.low, axis.high))

    (left, right), (bottom, top) = ends(across), ends(up)
    box = Rectangle((left, bottom), right - left, top - bottom, fill=False, label="region", zorder=3)
    box.set(edgecolor=INK, linewidth=0.9, linestyle=(0, (4, 2.5)))
    badge = {"boxstyle": "circle,pad=0.2", "color": INK}
    plot.text(
        left, top, str(number), size=8, weight="bold", color="white", ha="center", va="center", bbox=badge
    ).set_in_layout(False)
    return plot.add_patch(box)


def _sampled(estimate: Estimate, pair: int) -> Ints:
    """A finished row for each stencil of the pair, and the single points that tell of it."""
    evidence = estimate.differences.evidence
    parts = [
        evidence.quads.rows[estimate.differences.stencils(pair), 0],
    ]
    if isinstance(estimate, Adaptive):
        parts += [part.rows for part in estimate.slices if pair in part.pairs]
    rows = np.unique(np.concatenate(parts))
    return np.asarray(rows[~evidence.pending[rows]])


def _thin(rows: Ints, most: int) -> Ints:
    """At random, since rows come in patterns."""
    return rows if len(rows) <= most else np.random.default_rng(0).choice(rows, most, replace=False)
