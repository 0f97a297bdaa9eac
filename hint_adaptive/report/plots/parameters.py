"""What each parameter does: its Sobol indices, and its main effect."""

import numpy as np
from matplotlib import ticker

from hint_adaptive.report import formatting
from hint_adaptive.report.base import BaseReport
from hint_adaptive.report.plots import NothingToDrawError
from hint_adaptive.report.plots.labels import height_of, tick, width_of, wrapped
from hint_adaptive.report.plots.style import (
    BLUE,
    FAINT,
    INK,
    UNKNOWN,
    Figure,
    drawn,
    dress,
    dress_rows,
    located,
    new_figure,
    room_below,
)
from hint_adaptive.study.importance import Sensitivity

_MOST_INDICES = 20
_MOST_CURVES = 6
_ACROSS = 3
_PALE = "#a9c8e4"


def _leading(report: BaseReport, output: str | None, most: int) -> tuple[list[Sensitivity], str]:
    """By total index; and the words for them."""
    every = report.sensitivity(output)
    known = sorted((each for each in every if each.total is not None), key=lambda each: -(each.total or 0))
    if not known:
        raise NothingToDrawError("the runs do not yet tell how much each parameter matters")
    shown = known[:most]
    some = f"each of the {len(shown)} most influential of the {len(every)} parameters"
    return shown, some if len(shown) < len(every) else "each parameter"


@drawn
def indices(report: BaseReport, output: str | None) -> Figure:
    (shown, which), quantity = (
        _leading(report, output, _MOST_INDICES),
        report.document("local", output).quantity,
    )
    names = [wrapped(each.name) for each in shown]
    drawing = new_figure(4.6 + width_of(names), 1.4 + len(names) * max(0.32, height_of(names) + 0.05))
    plot, rows = drawing.add_subplot(), np.arange(len(shown))
    key = []
    for label, colour, shift, table in (
        ("alone (first-order)", BLUE, -0.19, [(x.first_order, *x.first_order_interval) for x in shown]),
        ("with its interactions (total)", _PALE, 0.19, [(x.total, *x.total_interval) for x in shown]),
    ):
        share, low, high = 100 * np.array(table, float).T
        key.append(plot.barh(rows + shift, share, 0.38, color=colour, label=label))
        plot.hlines(rows + shift, low, high, color=INK, linewidth=1)
    plot.set_yticks(rows, names, color=INK, size=10)
    plot.set(ylim=(len(rows) - 0.4, -0.6), xlim=(0, None), axisbelow=True)
    plot.set_title(wrapped(f"What drives {quantity}", 44))
    plot.grid(axis="x", color=FAINT)
    dress_rows(plot, "share of the variance (%)", ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    drawing.key(key)
    drawing.caption = (
        f"How much of the variance of {quantity} is due to {which} (Sobol indices): by itself, and together with "
        "others. The gap between the two bars is interaction. Lines are 95% intervals."
    )
    return drawing


@drawn
def main_effects(report: BaseReport, output: str | None) -> Figure:
    (shown, which), quantity = (
        _leading(report, output, _MOST_CURVES),
        report.document("local", output).quantity,
    )
    space, across = report.evidence.space, 2 if len(shown) in (2, 4) else min(len(shown), _ACROSS)
    rows, inches = -(-len(shown) // across), 5.4 / across
    drawing = new_figure(6.2, 0.4 + rows * 1.9)
    plots = drawing.subplots(rows, across, sharey=True, squeeze=False).ravel()
    gaps = False
    for plot, each in zip(plots, shown, strict=False):
        axis, effect = space.axes[space.index(each.name)], report.main_effect(each.name, output)
        x, (mean, low, high) = (
            located(axis, effect.values),
            np.array([effect.mean, effect.low, effect.high], float),
        )
        dress(plot.xaxis, axis, inches)
        if axis.discrete:
            plot.plot(x, mean, "o", ms=4, color=BLUE)
            plot.vlines(x, low, high, color=BLUE, linewidth=1)
            plot.set_autoscalex_on(True)
            plot.margins(x=0.15)
        else:
            plot.plot(x, mean, color=BLUE, linewidth=1.6)
            plot.fill_between(x, low, high, color=_PALE, alpha=0.6, linewidth=0)
        if (unknown := np.isnan(mean)).any():
            gaps = True
            plot.fill_between(x, 0, 1, where=unknown, transform=plot.get_xaxis_transform(), **UNKNOWN)
        plot.yaxis.set_major_formatter(tick)
        plot.locator_params(axis="y", nbins=4)
        plot.spines[["top", "right"]].set_visible(False)
    for plot in plots[len(shown) :]:
        plot.remove()
    drawing.set_figheight(drawing.get_figheight() + rows * max(map(room_below, plots[: len(shown)])))
    drawing.suptitle(wrapped(f"Mean {quantity} along each parameter", 60), size=11, weight="bold")
    drawing.caption = (
        f"Main effects: the mean of {quantity} at each value of {which}, over all the others, on one common scale. "
        "Bands are 95% intervals. A flat curve can still hide an interaction."
        + formatting.roughness(report.importance(output))
        + " Hatching: unknown." * gaps
    )
    return drawing
