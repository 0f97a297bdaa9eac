"""Every pair at a glance."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.colors import PowerNorm
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from hint_adaptive.plots.style import FAINT, INK, Figure, new_figure, short, styled
from hint_adaptive.wording import number

if TYPE_CHECKING:
    from hint_adaptive.report import Report

_MOST_LABELS = 34
_MOST_NUMBERED = 16


@styled()
def figure(report: "Report", output: str | None) -> Figure:
    """The pair of parameters i < j is in column i and row j - 1, counted from the top left."""
    names, entries = report.evidence.space.names, report.ranking("local", output)
    side, place = len(names) - 1, {name: k for k, name in enumerate(names)}
    seen = [entry for entry in entries if entry.verdict != "not_seen"]
    column, row = (np.array([place[entry.pair[end]] - end for entry in seen], int) for end in (0, 1))
    # A pair that was not seen lies under the colour scale.
    scores = np.where(np.tri(side, dtype=bool), -1.0, np.nan)
    scores[row, column] = [entry.global_score for entry in seen]
    scale = PowerNorm(0.5, 0, max(np.nanmax(scores), 0) or 1)

    drawing = new_figure(5.2, 5.0)
    plot = drawing.add_subplot()
    edges = np.arange(side + 1) - 0.5
    colours = colormaps["YlGnBu"].with_extremes(under=FAINT)
    mesh = plot.pcolormesh(edges, edges, scores, cmap=colours, norm=scale, rasterized=side > _MOST_NUMBERED)
    if side <= _MOST_LABELS:
        for rule in (plot.hlines, plot.vlines):
            rule(edges, edges[0], edges[-1], color="white", linewidth=min(2, 18 / side))
    plot.set(xlim=(-0.5, side - 0.5), ylim=(side - 0.5, -0.5))
    plot.set_title(f"Every pair's effect on {short(report.output_name(output))}")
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
            ink = "white" if scale(scores[row[k], column[k]]) > 0.55 else INK
            plot.text(column[k], row[k], text, color=ink, size=min(13, 130 / side), ha="center", va="center")
        notes = ["number: local score"] * int(local.any()) + ["?: undecided"] * int(undecided.any())
        key += [Patch(visible=False, label=note) for note in notes]
    elif local.any():
        look = {"linestyle": "", "marker": "o", "mfc": "none", "mec": INK, "mew": 0.7}
        at = column[local > 0], row[local > 0]
        key += plot.plot(*at, ms=max(5, 200 / side), label="has a region", clip_on=False, **look)  # type: ignore[arg-type]
    if len(seen) < len(entries):
        key.insert(0, Patch(color=FAINT, label="not seen"))
    if key:
        drawing.legend(handles=key, loc="outside lower center", ncols=len(key), handlelength=1)
    if seen:
        # The empty corner has room for the scale, unless one cell fills the plot.
        corner = plot.inset_axes((0.58, 0.88, 0.38, 0.028)) if side > 1 else None
        bar = drawing.colorbar(mesh, corner, plot, orientation="horizontal", ticks=ticker.MaxNLocator(2))
        bar.formatter = ticker.FuncFormatter(lambda value, _: number(value))
        bar.ax.set_title("global score", size=9.5, weight="normal")
        bar.outline.set_visible(False)  # type: ignore[operator]
    return drawing
