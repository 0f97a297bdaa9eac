"""Which pairs matter to which outputs."""

from collections.abc import Sequence

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.patches import Patch

from hint_adaptive.report import formatting
from hint_adaptive.report.base import BaseReport
from hint_adaptive.report.plots import NothingToDrawError
from hint_adaptive.report.plots.labels import height_of, pair_label, width_of, wrapped
from hint_adaptive.report.plots.style import FAINT, INK, STRENGTHS, Figure, drawn, hatch_unknown, new_figure

_MOST_PAIRS = 15


@drawn
def figure(report: BaseReport, outputs: Sequence[str]) -> Figure:
    """Shares have no unit, so they can be compared from one output to the next."""
    documents = [report.document("local", name) for name in outputs or report.outputs]
    seen = [{entry.pair: entry for entry in formatting.seen(document)} for document in documents]
    best: dict[tuple[str, str], float] = {}
    for entry in (entry for each in seen for entry in each.values()):
        best[entry.pair] = max(best.get(entry.pair, 0), entry.share or 0)
    if not best:
        raise NothingToDrawError("no interaction was seen in any output")
    pairs = sorted(best, key=lambda pair: -best[pair])[:_MOST_PAIRS]
    # A pair that was not seen lies under the colour scale.
    shares = np.array([[each[pair].share if pair in each else -1 for each in seen] for pair in pairs], float)
    names, columns = [pair_label(pair) for pair in pairs], [wrapped(each.output) for each in documents]
    across = max(0.6 * len(columns), 3.2)
    upright = len(columns) * (width_of(columns) + 0.1) > across
    height = len(pairs) * max(0.34, height_of(names) + 0.06) + (width_of if upright else height_of)(columns)
    drawing = new_figure(across + width_of(names) + 0.4, height + 1)
    plot, scale = drawing.add_subplot(), PowerNorm(0.5, 0, max(best.values()) or 1)
    edges = np.arange(len(columns) + 1) - 0.5, np.arange(len(pairs) + 1) - 0.5
    plot.pcolormesh(*edges, shares, cmap=STRENGTHS, norm=scale, edgecolor="white", linewidth=1.5)
    for row, column in zip(*np.nonzero(shares >= 0), strict=True):
        share, doubt = shares[row, column], "?" * (seen[column][pairs[row]].verdict == "undecided")
        text = formatting.percent(share).replace("under ", "<") + doubt
        ink = "white" if scale(share) > 0.45 else INK
        plot.text(column, row, text, color=ink, size=9, ha="center", va="center")
    plot.set_xticks(range(len(columns)), columns, color=INK, size=10, rotation=90 * upright)
    plot.set_yticks(range(len(pairs)), names, color=INK, size=10)
    plot.set(ylim=(len(pairs) - 0.5, -0.5), title="Share of each output's variance")
    plot.tick_params(length=0)
    plot.spines[:].set_visible(False)
    key = [Patch(color=FAINT, label="not seen")] * bool((shares < 0).any())
    drawing.key(key + ([hatch_unknown(plot)] if np.isnan(shares).any() else []))
    which = f"the leading {len(pairs)} of the {len(best)} pairs" if len(pairs) < len(best) else "each pair"
    drawing.caption = (
        f"The share of each output's variance that involves {which}. A question mark: not confirmed. "
        "Grey: no interaction was seen."
    )
    return drawing
