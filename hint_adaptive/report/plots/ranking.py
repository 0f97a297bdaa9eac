"""The leading pairs' two scores, with their intervals."""

from typing import TYPE_CHECKING

from matplotlib import ticker
from matplotlib.lines import Line2D

from hint_adaptive.report.formatting import UNCLEAR, seen
from hint_adaptive.report.plots.style import (
    EFFECT_COLOURS,
    FAINT,
    INK,
    MUTED,
    Figure,
    dress_rows,
    new_figure,
    short,
    styled,
)
from hint_adaptive.study.results import Rankings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = {"synergy": "^", "antagonism": "v", "mixed": "o", None: "s"}


@styled()
def figure(document: Rankings, rows: int = 15) -> Figure:
    entries = seen(document)[:rows]
    drawing = new_figure(6.4, 1.5 + 0.26 * max(len(entries), 2))
    plots: list[Axes] = drawing.subplots(1, 2, sharey=True)
    for row, entry in enumerate(entries):
        colour = EFFECT_COLOURS[entry.effect]
        fill = colour if entry.verdict == "confirmed" else "white"
        scores = (entry.local_score, *entry.local_interval), (entry.global_score, *entry.global_interval)
        for plot, (score, low, high) in zip(plots, scores, strict=True):
            plot.plot([low, high or score], [row, row], color=colour, alpha=0.35, linewidth=3)
            plot.plot(score, row, _MARKERS[entry.effect], color=colour, mfc=fill, clip_on=False, zorder=3)
    names = [" × ".join(short(name, 14) for name in entry.pair) for entry in entries]
    plots[0].set_yticks(range(len(entries)), names, color=INK)
    plots[0].set_ylim(max(len(entries), 1) - 0.4, -0.6)
    plots[0].set_title(
        f"{'Leading pairs' if entries else 'No interaction seen'} for {short(document.output)}"
    )
    for plot, label in zip(plots, ("local score (% of range)", "global score"), strict=True):
        plot.set_xlim(0, max(plot.get_xlim()[1], 10 * (plot is plots[0])))
        dress_rows(plot, label, ticker.MaxNLocator(3, integer=plot is plots[0]))
        plot.grid(axis="y", color=FAINT)
        plot.tick_params(axis="y", pad=8)
    key = [
        Line2D(
            [],
            [],
            linestyle="",
            marker=_MARKERS[effect],
            color=EFFECT_COLOURS[effect],
            label=effect or UNCLEAR,
        )
        for effect in dict.fromkeys(entry.effect for entry in entries)
    ]
    if any(entry.verdict == "undecided" for entry in entries):
        key.append(Line2D([], [], linestyle="", marker="o", color=MUTED, mfc="white", label="undecided"))
    if key:
        drawing.legend(handles=key, loc="outside lower center", ncols=len(key))
    return drawing
