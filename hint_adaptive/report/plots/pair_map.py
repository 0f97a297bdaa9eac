"""Where a pair interacts.

A report holds dozens of these, so the margins are reckoned, not solved for, and nothing is rasterised.
"""

from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import AsinhNorm
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from hint_adaptive.analysis import Adaptive, Estimate
from hint_adaptive.report import formatting
from hint_adaptive.report.base import BaseReport
from hint_adaptive.report.plots.labels import height_of, tick, width_of, wrapped
from hint_adaptive.report.plots.style import (
    INK,
    MUTED,
    ORANGE,
    Figure,
    drawn,
    dress,
    hatch_unknown,
    new_figure,
    position,
    sample,
    thinned,
)
from hint_adaptive.study.records import Floats, Ints
from hint_adaptive.study.results import CELLS, Interaction, Region, region_letter
from hint_adaptive.study.space import Axis, Space

_MOST_POINTS = 1500
_MOST_FAILURES = 400
_WIDTH, _HEIGHT = 4.0, 3.7
"""Of the plot itself, in inches."""
_MARKS = {
    "sampled": "Dots: runs that inform this pair (a random sample, if there are many).",
    "failed": "Crosses: failed runs.",
    "unknown": "Hatching: unknown, as the model gives no value there.",
    "region": "Dashed boxes: the regions above the threshold, lettered from the strongest.",
    "peak": "Star: the peak, the strongest interaction that was measured directly.",
}


@drawn
def figure(
    report: BaseReport,
    first: str,
    second: str,
    output: str | None,
    signed: bool,
    points: bool,
    over: Figure | None = None,
) -> Figure:
    """`over` is a map that is no longer needed. Making a plot and its ticks is a third of the work."""
    space, document = report.evidence.space, report.document("local", output)
    maps, entry = report.map(first, second, output), report.interaction(first, second, output)
    columns = [space.index(first), space.index(second)]
    across, up = (space.axes[k] for k in columns)
    drawing = _wiped(over) if over else new_figure(_WIDTH, _HEIGHT, laid_out=False)
    plot = drawing.axes[0] if over else drawing.add_axes((0, 0, 1, 1))
    _frame(drawing, plot, across, up, f"{first} × {second} on {document.quantity}")
    _colour(plot, maps.signed if signed else maps.magnitude, document.threshold, signed)

    def mark(units: Floats, label: str, **look: Any) -> list[Line2D]:
        x, y = position(across, units[:, 0]), position(up, units[:, 1])
        return plot.plot(x, y, linestyle="", label=label, **look) if len(units) else []

    known = maps.magnitude[np.isfinite(maps.magnitude)]
    key: list[Artist] = [hatch_unknown(plot)] if known.size < maps.magnitude.size else []
    if points:
        rows = thinned(_sampled(report.analysis(output).estimate, space.pair(first, second)), _MOST_POINTS)
        key += _dots(plot, across, up, report.evidence.points(rows)[:, columns])
        failed = np.array([failure.run for failure in report.evidence.failures], int) // report.study.copies
        crosses = report.evidence.points(thinned(failed, _MOST_FAILURES))[:, columns]
        key += mark(crosses, "failed", marker="X", ms=5, mew=0.4, mec=INK, color=ORANGE)
    contoured = bool(known.size and known.min() < document.threshold < known.max())
    if contoured:
        centres = (np.arange(CELLS) + 0.5) / CELLS
        grid = position(across, centres), position(up, centres), maps.magnitude.T
        plot.contour(*grid, [document.threshold], colors=INK, linewidths=0.8)
        key.append(sample(f"{document.threshold:g} SD", color=INK, linewidth=0.8))
    key += [_outline(plot, across, up, *each) for each in enumerate(outlined(space, entry))][:1]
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
    _key(drawing, key)

    others = ", averaged over the other parameters" * (space.size > 2)
    source = "of a fit to the table" if document.from_table else formatting.spacing(document, maps.pair)
    colours = (
        f"Red: raising both gives a higher {document.quantity} than adding their separate effects predicts "
        "(synergy); blue: a lower one (antagonism); white: the effects add."
        if signed
        else "Darker is stronger, whichever the sign."
    )
    drawing.caption = " ".join(
        [
            f"Where {first} and {second} interact in their effect on {document.quantity}. Colour is the "
            f"{'size of the ' * (not signed)}mixed derivative {source}"
            f"{others}. {colours} The unit, 1 SD, is the typical size over all pairs: "
            f"{formatting.number(document.sd)} output units per (range × range).",
            *[f"Solid line: the mean size reaches the threshold, {document.threshold:g} SD."] * contoured,
            *(text for name, text in _MARKS.items() if name in {each.get_label() for each in key}),
        ]
    )
    return drawing


def outlined(space: Space, entry: Interaction) -> list[Region]:
    """A pair's regions, unless its one region is the whole box."""
    boxes = (space.box(region.bounds) for region in entry.regions)
    return entry.regions if any(low.any() or (high < 1 - 1e-9).any() for low, high in boxes) else []


def _wiped(drawing: Figure) -> Figure:
    plot = drawing.axes[0]
    for group in (
        plot.images,
        plot.lines,
        plot.collections,
        plot.patches,
        plot.texts,
        drawing.artists,
        drawing.texts,
    ):
        for artist in list(group):
            artist.remove()
    plot.patch.set(facecolor="white", hatch=None)
    plot.set(xscale="linear", yscale="linear")
    plot.tick_params(labelrotation=0)
    return drawing


def _frame(drawing: Figure, plot: Axes, across: Axis, up: Axis, title: str) -> None:
    """Dresses the plot, and grows the figure around it."""
    below, beside = dress(plot.xaxis, across, _WIDTH), dress(plot.yaxis, up, _HEIGHT)
    plot.set_autoscale_on(False)
    plot.set_title(title := wrapped(title, 52), pad=9)
    upright = across.choices and plot.get_xticklabels()[0].get_rotation()
    under, left_of = 0.14 + (width_of if upright else height_of)(below), 0.16 + width_of(beside)
    # Placing a label by itself would measure every tick again.
    plot.xaxis.set_label_coords(0.5, -under / _HEIGHT)
    plot.yaxis.set_label_coords(-left_of / _WIDTH, 0.5)
    left = left_of + height_of([plot.get_ylabel()], 10.5) + 0.08
    bottom = under + height_of([plot.get_xlabel()], 10.5) + 0.38
    width, height = left + _WIDTH + 0.95, bottom + _HEIGHT + height_of([title], 11) + 0.2
    drawing.set_size_inches(width, height)
    plot.set_position((left / width, bottom / height, _WIDTH / width, _HEIGHT / height))


def _colour(plot: Axes, values: Floats, threshold: float, signed: bool) -> None:
    """The scale bends at large values, so that one sharp peak does not bleach the rest."""
    largest = float(np.nanmax(np.abs(values), initial=0))
    limit = max(largest, min(2 * largest, threshold)) or threshold
    scale = AsinhNorm(max(threshold, limit / 10), vmin=-limit if signed else 0, vmax=limit)
    look: dict[str, Any] = {"cmap": "RdBu_r" if signed else "Purples", "origin": "lower"}
    # The cells are even in the logarithm of a log axis, so they are placed after its scale.
    (left, bottom), (right, top) = plot.transScale.transform(plot.viewLim.get_points())
    cells = AxesImage(plot, norm=scale, extent=(left, right, bottom, top), interpolation="none", **look)
    cells.set(data=values.T, transform=plot.transLimits + plot.transAxes, clip_path=plot.patch)
    plot.add_image(cells)
    bar = AxesImage(plot, extent=(1.03, 1.06, 0, 1), interpolation="none", **look)
    bar.set(data=np.linspace(0, 1, 256)[:, None], transform=plot.transAxes, clip_on=False)
    plot.add_image(bar)

    if limit > 2 * threshold:
        ladder = threshold * np.array(
            [1, 2, 4] if limit < 6 * threshold else [1, 3, 10, 30, 100, 300, 1000, 3000]
        )
        ladder = ladder[ladder > limit / 30]
        ticks = np.array([*-ladder[::-1], 0, *ladder])
    else:
        ticks = np.asarray(ticker.MaxNLocator(6, symmetric=signed).tick_values(-limit * signed, limit))
    place: dict[str, Any] = {"transform": plot.transAxes, "va": "center"}
    for value in ticks[(ticks >= -limit * signed) & (ticks <= limit)]:
        plot.text(1.072, float(scale(value)), tick(value), color=MUTED, size=9.5, **place)
    # SVG shrinks a run of ordinary spaces to one.
    words = ("← antagonism", "interaction (SD)", "synergy →") if signed else ("size of the interaction (SD)",)
    plot.text(1.2, 0.5, (4 * "\N{NO-BREAK SPACE}").join(words), rotation=90, ha="center", **place)


def _key(drawing: Figure, entries: list[Artist]) -> None:
    """A row under the plot. A legend would lay itself out five times, for a quarter of the figure's cost."""
    widths = [0.5 + width_of([str(entry.get_label())], 9) for entry in entries]
    x, inches = (drawing.get_figwidth() - sum(widths)) / 2, drawing.dpi_scale_trans
    for entry, width in zip(entries, widths, strict=True):
        if isinstance(entry, Line2D):
            symbol: Artist = Line2D([x, x + 0.1, x + 0.2], [0.15] * 3, markevery=[1])
        else:
            symbol = Rectangle((x, 0.09), 0.2, 0.12)
        symbol.update_from(entry)
        symbol.set(transform=inches, clip_on=False)
        drawing.add_artist(symbol)
        drawing.text(x + 0.26, 0.15, str(entry.get_label()), size=9.5, va="center", transform=inches)
        x += width


def _dots(plot: Axes, across: Axis, up: Axis, units: Floats) -> list[Line2D]:
    """As one line of tiny round dashes, which is written many times faster than as many markers."""
    if not len(units):
        return []
    dashes = (units[:, None] + np.array([[0, 0], [1e-4, 0], [np.nan, np.nan]])).reshape(-1, 2)
    x, y = position(across, dashes[:, 0]), position(up, dashes[:, 1])
    (line,) = plot.plot(x, y, color=INK, alpha=0.4, linewidth=1.6, solid_capstyle="round", snap=False)
    line.get_path().should_simplify = False
    return [sample("sampled", "o", ms=2.5, color=MUTED)]


def _outline(plot: Axes, across: Axis, up: Axis, index: int, region: Region) -> Artist:
    def ends(axis: Axis) -> Floats:
        at = position(axis, np.array([axis.locate(end) for end in region.bounds[axis.name]]))
        return np.asarray(np.clip(at + axis.discrete * np.array([-0.5, 0.5]), axis.low, axis.high))

    (left, right), (bottom, top) = ends(across), ends(up)
    box = Rectangle((left, bottom), right - left, top - bottom, fill=False, label="region", zorder=3)
    box.set(edgecolor=INK, linewidth=0.9, linestyle=(0, (4, 2.5)))
    badge = {"boxstyle": "circle,pad=0.2", "color": INK}
    letter = region_letter(index)
    plot.text(
        left,
        top,
        letter,
        size=8,
        weight="bold",
        color="white",
        ha="center",
        va="center",
        bbox=badge,
        zorder=4,
    )
    return plot.add_patch(box)


def _sampled(estimate: Estimate, pair: int) -> Ints:
    """A row that was run for each stencil of the pair, and the single points that tell of it."""
    evidence = estimate.differences.evidence
    parts = [evidence.quads.rows[estimate.differences.stencils(pair), 0]]
    if isinstance(estimate, Adaptive):
        parts += [part.rows for part in estimate.slices if pair in part.pairs]
    rows = np.unique(np.concatenate(parts))
    return np.asarray(rows[evidence.ran[evidence.made_by[rows * evidence.study.copies]]])
