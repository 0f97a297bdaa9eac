"""The leading pairs' scores, with their intervals."""

from typing import TYPE_CHECKING

from matplotlib import ticker

from hint_adaptive.report.base import BaseReport
from hint_adaptive.report.formatting import UNCLEAR, seen
from hint_adaptive.report.plots.labels import height_of, pair_label, width_of, wrapped
from hint_adaptive.report.plots.style import (
    EFFECT_COLOURS,
    FAINT,
    INK,
    MUTED,
    Figure,
    drawn,
    dress_rows,
    new_figure,
    sample,
)
from hint_adaptive.study.results import Order

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = {"synergy": "^", "antagonism": "v", "mixed": "o", None: "s"}
_SCALES = ("share of variance (%)", "local score (% of range)", "global score")


@drawn
def figure(report: BaseReport, by: Order, output: str | None, rows: int = 15) -> Figure:
    document = report.document(by, output)
    entries = seen(document)[:rows]
    names = [pair_label(entry.pair) for entry in entries]
    drawing = new_figure(5.6 + width_of(names), 1.5 + (0.09 + height_of(names or [""])) * max(len(names), 2))
    plots: list[Axes] = drawing.subplots(1, 3, sharey=True)
    for row, entry in enumerate(entries):
        colour = EFFECT_COLOURS[entry.effect]
        fill = colour if entry.verdict == "confirmed" else "white"
        scores = (
            [None if x is None else 100 * x for x in (entry.share, *entry.share_interval)],
            (entry.local_score, *entry.local_interval),
            (entry.global_score, *entry.global_interval),
        )
        for plot, (score, low, high) in zip(plots, scores, strict=True):
            if score is None or low is None:
                continue
            plot.plot(
                [low, score if high is None else high], [row, row], color=colour, alpha=0.35, linewidth=3
            )
            plot.plot(score, row, _MARKERS[entry.effect], color=colour, mfc=fill, clip_on=False, zorder=3)
            if high is None:
                plot.annotate("→ ?", (score, row), (6, 0), textcoords="offset points", va="center", size=9)
    plots[0].set_yticks(range(len(entries)), names, color=INK)
    plots[0].set_ylim(max(len(entries), 1) - 0.4, -0.6)
    title = f"{'Leading pairs' if entries else 'No interaction seen'} for {document.quantity}"
    drawing.suptitle(wrapped(title, 64), size=11, weight="bold")
    for plot, label in zip(plots, _SCALES, strict=True):
        plot.set_xlim(0, max(plot.get_xlim()[1], 10 * (plot is plots[1])))
        dress_rows(plot, label, ticker.MaxNLocator(3, integer=plot is plots[1]))
        plot.grid(axis="y", color=FAINT)
        plot.tick_params(axis="y", pad=8)
    key = [
        sample(effect or UNCLEAR, _MARKERS[effect], color=EFFECT_COLOURS[effect])
        for effect in dict.fromkeys(entry.effect for entry in entries)
    ]
    if any(entry.verdict == "undecided" for entry in entries):
        key.append(sample("undecided", "o", color=MUTED, mfc="white"))
    drawing.key(key)
    drawing.caption = (
        f"The pairs that interact most in their effect on {document.quantity}, with 95% intervals. Share: how much "
        "of the variance involves both parameters. Local score: the width of the largest hot spot. Global score: "
        "the mean size of the mixed derivative, in output units per (range × range)."
        + " An arrow marks an interval that is still open above."
        * any(entry.global_interval[1] is None for entry in entries)
    )
    return drawing
