"""How the leading scores moved as the runs came in."""

from dataclasses import replace

import numpy as np
from matplotlib import ticker

from hint_adaptive.report import formatting
from hint_adaptive.report.base import BaseReport
from hint_adaptive.report.plots import NothingToDrawError
from hint_adaptive.report.plots.labels import height_of, pair_label, tick, width_of, wrapped
from hint_adaptive.report.plots.style import BLUE, INK, ORANGE, PURPLE, TEAL, Figure, drawn, new_figure

_LOOKS = tuple(zip((BLUE, ORANGE, TEAL, PURPLE, INK), "osD^v", strict=True))
_FRACTIONS = (1 / 16, 1 / 4)
"""Each costs a new fit."""
_FEWEST_RUNS = 30


def _earlier(report: BaseReport, count: int) -> BaseReport:
    """As it would be with only the first `count` runs."""
    evidence = report.evidence
    finished = evidence.finished & (evidence.ran.cumsum() <= count)
    failures = tuple(failure for failure in evidence.failures if finished[failure.run])
    return BaseReport(replace(evidence, finished=finished, failures=failures, evaluations=count))


@drawn
def figure(report: BaseReport, output: str | None) -> Figure:
    document, space = report.document("global", output), report.evidence.space
    leaders, total = formatting.seen(document)[: len(_LOOKS)], int(report.evidence.ran.sum())
    counts = [count for share in _FRACTIONS if (count := round(share * total)) >= _FEWEST_RUNS]
    if not leaders or not counts:
        raise NothingToDrawError("there are too few runs or findings to show how the scores moved")
    pairs = [space.pair(*entry.pair) for entry in leaders]
    reports = [*(_earlier(report, count) for count in counts), report]
    score, low, high = np.array([each.global_scores(document.output)[pairs] for each in reports]).T
    names = [pair_label(entry.pair) for entry in leaders]

    drawing = new_figure(4.8 + width_of(names), max(3.2, 0.6 + len(names) * (height_of(names) + 0.08)))
    plot, runs = drawing.add_subplot(xscale="log"), np.array([*counts, total])
    top = 1.1 * max(score.max(), np.minimum(high[:, -1], 2 * score[:, -1]).max()) or 1
    for k, (name, (colour, marker)) in enumerate(zip(names, _LOOKS, strict=False)):
        # Side by side, so that no error bar hides another.
        x, closed = runs * 1.04 ** (k - (len(names) - 1) / 2), np.isfinite(high[k])
        plot.plot(x, score[k], color=colour, marker=marker, ms=5, linewidth=1, label=name, clip_on=False)
        plot.vlines(x[closed], low[k, closed], high[k, closed], color=colour, linewidth=2.5, alpha=0.4)
        plot.plot(x[~closed], score[k, ~closed], marker, ms=5, color=colour, mfc="white", clip_on=False)
    plot.set_xticks(runs, [f"{count:,}" for count in runs])
    plot.xaxis.set_minor_locator(ticker.NullLocator())
    plot.yaxis.set_major_formatter(tick)
    plot.set(xlabel="runs so far, log scale", ylabel="global score", ylim=(0, top))
    plot.set_title(wrapped(f"Scores for {document.quantity} as runs came in", 42))
    plot.spines[["top", "right"]].set_visible(False)
    drawing.legend(loc="outside right center")
    drawing.caption = (
        "The global scores (the mean size of the mixed derivative) of the pairs that now lead, worked out again "
        "from the first runs only. Bars are 95% intervals, and a hollow marker has too little evidence for one. "
        "Lines that have levelled off would gain little from a larger budget."
    )
    return drawing
