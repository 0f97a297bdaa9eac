"""Every pair at a glance."""

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.colors import ListedColormap, PowerNorm
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from hint_adaptive.report import formatting
from hint_adaptive.report.base import BaseReport
from hint_adaptive.report.plots.style import FAINT, INK, MUTED, Figure, new_figure, short, styled

_MOST_LABELS = 34
_MOST_NUMBERED = 16


@styled()
def figure(report: BaseReport, output: str | None) -> Figure:
    """The pair of parameters i < j is in column i and row j - 1, counted from the top left."""
    names, document = report.evidence.space.names, report.document("local", output)
    side, place = len(names) - 1, {name: k for k, name in enumerate(names)}
    seen = formatting.seen(document)
    column, row = (np.array([place[entry.pair[end]] - end for entry in seen], int) for end in (0, 1))
    # A pair that was not seen lies under the colour scale.
    scores = np.where(np.tri(side, dtype=bool), -1.0, np.nan)
    scores[row, column] = [entry.global_score for entry in seen]
    # Among thousands of pairs, most are far weaker than the best.
    top = max(np.nanmax(scores), 0) or 1
    scale = PowerNorm(0.5 if side <= _MOST_LABELS else 0.25, 0, top)

    drawing = new_figure(5.2, min(5.0, 2.0 + 0.5 * side))
    plot = drawing.add_subplot()
    edges = np.arange(side + 1) - 0.5
    # The palest end is left off, so that a weak pair stands out from one that was not seen.
    colours = ListedColormap(colormaps["YlGnBu"](np.linspace(0.17, 1, 256))).with_extremes(under=FAINT)
    mesh = plot.pcolormesh(edges, edges, scores, cmap=colours, norm=scale, rasterized=side > _MOST_NUMBERED)
    if side <= _MOST_LABELS:
        for rule in (plot.hlines, plot.vlines):
            rule(edges, edges[0], edges[-1], color="white", linewidth=min(2, 18 / side))
    elif len(seen) < 4 * side:
        # A lone cell would be a speck, so it is drawn larger, the strongest on top.
        at = tuple(index[np.argsort(scores[row, column])] for index in (row, column))
        cells = plot.scatter(
            at[1], at[0], max(6, 280 / side) ** 2, scores[at], marker="s", cmap=colours, norm=scale
        )
        cells.set(edgecolor=MUTED, linewidth=0.3, clip_on=False)
    plot.set(xlim=(-0.5, side - 0.5), ylim=(side - 0.5, -0.5))
    plot.set_title(f"Every pair's effect on {short(document.output)}")
    ticks = range(0, side, -(-side // _MOST_LABELS))
    size = 10 if side <= _MOST_NUMBERED else 7.5
    across = [short(names[k], 16) for k in ticks]
    upright = len(across) * max(map(len, across)) > 44
    plot.set_xticks(ticks, across, size=size, color=INK, rotation=90 * upright)
    plot.set_yticks(ticks, [short(names[k + 1], 16) for k in ticks], size=size, color=INK)
    plot.tick_params(length=2 * (ticks.step > 1))
    plot.spines[:].set_visible(False)

    key: list[Patch | Line2D] = []
    local = np.array([entry.local_score for entry in seen], int)
    undecided = np.array([entry.verdict == "undecided" for entry in seen], bool)
    if side <= _MOST_NUMBERED:
        for k in np.flatnonzero(local | undecided):
            text = f"{local[k] or ''}{'?' * int(undecided[k])}"
            ink = "white" if scale(scores[row[k], column[k]]) > 0.45 else INK
            plot.text(column[k], row[k], text, color=ink, size=min(13, 130 / side), ha="center", va="center")
        notes = ["numbers are local scores"] * int(local.any()) + ["?: undecided"] * int(undecided.any())
        key += [Patch(visible=False, label=note) for note in notes]
    elif local.any():
        look = {"linestyle": "", "marker": "o", "mfc": "white", "mec": INK, "mew": 0.5}
        at = column[local > 0], row[local > 0]
        key += plot.plot(*at, ms=3 if side > _MOST_LABELS else 4, label="has a region", clip_on=False, **look)  # type: ignore[arg-type]
    if len(seen) < len(document.interactions):
        key.insert(0, Patch(color=FAINT, label="not seen"))
    if key:
        drawing.legend(handles=key, loc="outside lower center", ncols=len(key), handlelength=1)
    if seen:
        # The empty corner has room for the scale, unless one cell fills the plot.
        tall = drawing.get_figheight() - 1
        corner = plot.inset_axes((0.6, 1 - 0.42 / tall, 0.36, 0.11 / tall)) if side > 1 else None
        bar = drawing.colorbar(mesh, corner, plot, orientation="horizontal", ticks=scale.inverse([0, 0.5, 1]))
        bar.formatter = ticker.FuncFormatter(lambda value, _: formatting.number(value))
        bar.ax.set_title("global score", size=9.5, weight="normal")
        bar.outline.set_visible(False)
    return drawing
