"""Every pair at a glance."""

import numpy as np
from matplotlib import ticker
from matplotlib.colors import PowerNorm
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from hint_adaptive.report import formatting
from hint_adaptive.report.base import BaseReport
from hint_adaptive.report.plots.labels import height_of, rounded_tick, width_of, wrapped
from hint_adaptive.report.plots.style import FAINT, INK, MUTED, STRENGTHS, Figure, drawn, new_figure
from hint_adaptive.study.records import Ints

_MOST_LABELS = 45
_MOST_NUMBERED = 16


@drawn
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

    size = 10 if side <= _MOST_NUMBERED else 7.5
    labels = [wrapped(name, 40) for name in names]
    pitch = height_of(labels, size)
    width = max(4.2, min(side * pitch, _MOST_LABELS * height_of([""], size)))
    height = width if side > _MOST_NUMBERED else min(0.7 + 0.5 * side, max(3.6, side * pitch))
    upright = side * (width_of(labels[:-1], size) + 0.1) > width
    below = width_of(labels[:-1], size) if upright else pitch
    drawing = new_figure(width + width_of(labels[1:], size) + 0.3, height + below + 0.9)
    plot = drawing.add_subplot()
    edges = np.arange(side + 1) - 0.5
    mesh = plot.pcolormesh(edges, edges, scores, cmap=STRENGTHS, norm=scale, rasterized=side > _MOST_NUMBERED)
    if side <= _MOST_LABELS:
        for rule in (plot.hlines, plot.vlines):
            rule(edges, edges[0], edges[-1], color="white", linewidth=min(2, 18 / side))
    elif len(seen) < 4 * side:
        # A lone cell would be a speck, so it is drawn larger, the strongest on top.
        at = tuple(index[np.argsort(scores[row, column])] for index in (row, column))
        cells = plot.scatter(
            at[1], at[0], max(6, 280 / side) ** 2, scores[at], marker="s", cmap=STRENGTHS, norm=scale
        )
        cells.set(edgecolor=MUTED, linewidth=0.3, clip_on=False)
    plot.set(xlim=(-0.5, side - 0.5), ylim=(side - 0.5, -0.5))
    plot.set_title(wrapped(f"Every pair's effect on {document.quantity}", 44))
    columns, rows = (
        _labelled(leaders, side, side * pitch / room) for leaders, room in ((column, width), (row, height))
    )
    plot.set_xticks(columns, [labels[k] for k in columns], size=size, color=INK, rotation=90 * upright)
    plot.set_yticks(rows, [labels[k + 1] for k in rows], size=size, color=INK)
    plot.tick_params(length=2 * (len(rows) < side))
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
    drawing.key(key)
    if seen:
        # The empty corner has room for the scale, unless one cell fills the plot.
        corner = plot.inset_axes((0.6, 1 - 0.42 / height, 0.36, 0.11 / height)) if side > 1 else None
        bar = drawing.colorbar(mesh, corner, plot, orientation="horizontal", ticks=scale.inverse([0, 0.5, 1]))
        bar.formatter = ticker.FuncFormatter(rounded_tick)
        bar.ax.set_title("global score", size=9.5, weight="normal")
        bar.outline.set_visible(False)
    drawing.caption = (
        f"How strongly each pair of parameters interacts in its effect on {document.quantity}. Colour is the global "
        "score, the mean size of the mixed derivative, on a scale that spreads the small values."
        + " Grey: no interaction was seen." * (len(seen) < len(document.interactions))
        + (
            " A number is the local score: the width of the pair's largest hot spot, in % of each range."
            if side <= _MOST_NUMBERED
            else " A dot marks a pair with a hot spot."
        )
        * bool(local.any())
    )
    return drawing


def _labelled(leaders: Ints, side: int, apart: float) -> list[int]:
    """The rows or columns that get a name: the leading pairs' first, then any other that has room."""
    chosen: list[int] = []
    for k in dict.fromkeys([*leaders.tolist(), *range(side)]):
        if all(abs(k - other) >= apart - 1e-9 for other in chosen):
            chosen.append(k)
    return sorted(chosen)
