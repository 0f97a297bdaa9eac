"""The output itself over a pair, beside what adding the two effects predicts."""

import numpy as np
from matplotlib import ticker

from hint_adaptive.explanations.additive import additive_part
from hint_adaptive.report import formatting
from hint_adaptive.report.base import BaseReport
from hint_adaptive.report.plots import NothingToDrawError
from hint_adaptive.report.plots.labels import height_of, tick, wrapped
from hint_adaptive.report.plots.style import (
    Figure,
    drawn,
    dress,
    hatch_unknown,
    located,
    new_figure,
    room_below,
)


@drawn
def figure(report: BaseReport, first: str, second: str, output: str | None) -> Figure:
    found, quantity = report.pair_mean(first, second, output), report.document("local", output).quantity
    mean = np.array(found.mean, float)
    if not np.isfinite(mean).any():
        raise NothingToDrawError(f"too little is known of {quantity} to draw it over {first} and {second}")
    space, additive = report.evidence.space, additive_part(mean)
    across, up = (space.axes[space.index(name)] for name in found.pair)
    titles = [wrapped(text, 22) for text in (quantity, "If the effects added", "The difference")]
    drawing = new_figure(6.6, 3.1 + height_of(titles))
    plots = drawing.subplots(1, 3, sharex=True, sharey=True)
    grid = located(across, found.values[0]), located(up, found.values[1])
    low, high = np.nanmin([mean, additive]), np.nanmax([mean, additive])
    # Round-off must not fill the scale, and pass for a difference.
    largest = np.nanmax(np.abs(mean - additive))
    reach = max(largest, 0.01 * (high - low)) or 1.0
    scales = [("viridis", low, high)] * 2 + [("PuOr_r", -reach, reach)]
    meshes = []
    for plot, title, values, (colours, least, most) in zip(
        plots, titles, (mean, additive, mean - additive), scales, strict=True
    ):
        meshes.append(plot.pcolormesh(*grid, values.T, cmap=colours, vmin=least, vmax=most, rasterized=True))
        if plot is not plots[2] and high > low and not (across.choices or up.choices):
            levels = np.linspace(low, high, 10)[1:-1]
            plot.contour(
                *grid, values.T, levels, colors="white", linewidths=0.5, linestyles="solid", alpha=0.7
            )
        if np.isnan(mean).any():
            hatch_unknown(plot)
        plot.set_title(title, size=10.5)
        dress(plot.xaxis, across, 1.9)
    dress(plots[0].yaxis, up, 2.2)
    drawing.set_figheight(drawing.get_figheight() + room_below(plots[0]))
    for axis, limit in ((across, plots[0].set_xlim), (up, plots[0].set_ylim)):
        if axis.discrete and not axis.log:  # So that the first and the last level are as wide as the rest.
            limit(axis.low - 0.5, axis.high + 0.5)
    for mesh, under in ((meshes[0], plots[:2]), (meshes[2], plots[2:])):
        bar = drawing.colorbar(mesh, ax=under, location="bottom", aspect=14 * len(under), shrink=0.9)
        bar.locator, bar.formatter = ticker.MaxNLocator(2 * len(under)), ticker.FuncFormatter(tick)
        bar.outline.set_visible(False)
    hidden = largest < reach and report.interaction(first, second, output).verdict != "not_seen"
    if hidden:
        plots[2].text(
            0.5, 0.5, "Not visible here:\nsee the map", ha="center", va="center", transform=plots[2].transAxes
        )
    others = ", averaged over the other parameters" * (space.size > 2)
    drawing.caption = (
        f"Left: {quantity} over {first} and {second}{others}, as estimated from the runs. Middle: the nearest "
        "picture, by least squares, in which the two effects only add. Right: the first less the second, which is "
        "the interaction in the output's own units. Orange is above the additive picture, and purple below."
        + " The pair was seen to interact, but too weakly or too locally for this estimate to show."
        * bool(hidden)
        + formatting.roughness(report.importance(output))
        + " Hatching: unknown." * bool(np.isnan(mean).any())
    )
    return drawing
