"""The strongest stencil's four outputs, beside what adding the two effects predicts."""

from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from hint_adaptive.report import formatting
from hint_adaptive.report.base import BaseReport
from hint_adaptive.report.plots import NothingToDrawError
from hint_adaptive.report.plots.labels import height_of, tick, width_of, wrapped
from hint_adaptive.report.plots.style import (
    FAINT,
    INK,
    MUTED,
    ORANGE,
    PURPLE,
    TEAL,
    Figure,
    drawn,
    dress_rows,
    new_figure,
)
from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.records import Floats
from hint_adaptive.study.results import Peak

_COLOURS = (MUTED, ORANGE, TEAL, INK, PURPLE)
_MOST_RUNS = 512
_VISIBLE = 0.08


@drawn
def figure(report: BaseReport, first: str, second: str, output: str | None) -> Figure:
    entry, name = report.interaction(first, second, output), report.output_name(output)
    if entry.peak is None:
        raise NothingToDrawError(f"{first} × {second} has no peak: none of its stencils rose above the noise")
    quantity = report.document("local", output).quantity
    labels = ["neither", *(wrapped(f"{each} alone", 34) for each in entry.pair), "predicted sum", "both"]
    width, height = 4.4 + max(width_of(labels), 1.1), 1.2 + 5 * (0.06 + height_of(labels))
    trace = report.evidence.outputs[name].trace
    traces = _traces(report.evidence, trace, entry.peak) if trace else None
    if trace is None or traces is None:
        drawing = new_figure(width, height)
        bars = drawing.add_subplot()
    else:
        drawing = new_figure(width, height + 2.4)
        upper, lower = drawing.subfigures(2, 1, squeeze=False, height_ratios=(height, 2.4))[:, 0]
        bars = upper.add_subplot()
        plots = lower.add_subplot(121), lower.add_subplot(122)
        if shape := report.evidence.trace.grids[trace].shape:
            _draw_fields(*plots, trace, traces.reshape(-1, *shape))
        else:
            _draw_traces(*plots, report.evidence, trace, traces)
        if window := report.evidence.outputs[name].window:
            for plot in plots:
                plot.axvspan(*window, color=FAINT, linewidth=2, zorder=0)
                plot.set_xlabel(f"{plot.get_xlabel()} (readout shaded)")
    _draw_bars(bars, entry.peak, labels, quantity)
    drawing.caption = (
        f"The peak of {formatting.pair_name(entry)}, the strongest interaction that was measured directly. Bars are "
        f"the changes in {quantity} when one parameter is moved up a step, the other, and both; the dashed bar is "
        "what adding the first two predicts."
    )
    if entry.peak.error:
        drawing.caption += " The error bar is one standard error of the departure from that prediction."
    if traces is not None:
        product = " For the trace itself, the prediction multiplies the effects." * (
            report.study.prior == "multiply"
        )
        drawing.caption += (
            f" Below: {trace} in the same runs, and its departure from the prediction.{product}"
        )
    return drawing


def _draw_bars(plot: Axes, peak: Peak, labels: list[str], output: str) -> None:
    """Bars start at the first output, since a small step changes little. They are the traces' key too."""
    values = np.insert(peak.outputs, 3, peak.additive)
    changes = values - values[0]
    bars = plot.barh(range(5), changes, 0.62, color=_COLOURS)
    bars[3].set(facecolor="none", edgecolor=INK, linestyle=(0, (3, 2)), linewidth=1)
    plot.axvline(0, color=MUTED, linewidth=1.5)
    plot.set_yticks(range(5), labels, color=INK, size=10)
    for label in plot.get_yticklabels()[3:]:
        label.set_fontweight("bold")
    scale = wrapped(f"change in {output}", 40)
    if peak.error:
        plot.errorbar(changes[4], 4, xerr=peak.error, fmt="none", color=INK, capsize=3, linewidth=1.2)
        scale += f", mean of {peak.repeats} repeats" * (peak.repeats > 1)
        scale += "\n± one standard error of the departure"
    ends = np.append(changes, changes[4] + np.array([-1, 1]) * peak.error)
    reach = float(np.ptp(ends)) or 1.0
    plot.set(xlim=(ends.min() - 0.04 * reach, ends.max() + 0.04 * reach), ylim=(4.6, -0.6))
    plot.set_title(f"Together: {formatting.departure(peak)} from the prediction")
    dress_rows(plot, scale, ticker.MaxNLocator(4))
    digits = int(np.clip(np.log10(np.abs(values).max() / reach + 1) + 4, 4, 12))
    outputs = plot.secondary_yaxis("right")
    beside = ["", *(f" ({change:+.3g})" for change in changes[1:])]
    texts = [f"{value:.{digits}g}{change}" for value, change in zip(values, beside, strict=True)]
    outputs.set_ticks(range(5), texts, color=INK)
    outputs.tick_params(length=0)
    outputs.spines[:].set_visible(False)


def _traces(evidence: Evidence, name: str, peak: Peak) -> Floats | None:
    """(5, samples), in the order of the bars; each is the mean over its row's repeats."""
    copies, rows, means = evidence.study.copies, evidence.rows, []
    for row in peak.rows:
        reruns = np.array([row])
        if peak.repeats > 1:
            reruns = np.flatnonzero((rows.core == rows.core[row]) & (rows.mask == rows.mask[row]).all(axis=1))
        runs = (reruns[:, None] * copies + np.arange(copies)).ravel()[:_MOST_RUNS].tolist()
        found = [trace for run in runs if (trace := evidence.trace(name, run)) is not None]
        if not found:
            return None
        means.append(np.mean(found, axis=0))
    start, one, other, both = means
    with np.errstate(divide="ignore", invalid="ignore"):
        predicted = one * other / start if evidence.study.prior == "multiply" else one + other - start
    return np.array([start, one, other, predicted, both])


def _draw_fields(whole: Axes, gap: Axes, name: str, fields: Floats) -> None:
    """Of a field with more than two axes, the plane through its largest departure."""
    departure = np.nan_to_num(fields[4] - fields[3], posinf=0, neginf=0)
    plane = np.unravel_index(np.abs(departure).argmax(), departure.shape)[:-2]
    reach = float(np.abs(departure).max()) or 1.0
    images = (
        whole.imshow(fields[4][plane], aspect="auto"),
        gap.imshow(departure[plane], aspect="auto", cmap="PuOr", vmin=-reach, vmax=reach),
    )
    title = wrapped(name, 22) + "".join(f"[{index}]" for index in plane)
    for plot, image, text in zip((whole, gap), images, (title, "Both, less the prediction"), strict=True):
        plot.figure.colorbar(image, ax=plot, format=ticker.FuncFormatter(tick))
        plot.set(title=text, xlabel="column", ylabel="row")


def _draw_traces(whole: Axes, gap: Axes, evidence: Evidence, name: str, traces: Floats) -> None:
    grid, changes = evidence.trace.grids[name], traces - traces[0]
    # After a small step the five traces lie on top of each other, so only their changes tell them apart.
    sizes = [np.ptp(np.ma.masked_invalid(each)) for each in (changes, traces)]
    apart = bool(sizes[0] > _VISIBLE * sizes[1])
    for k in (0, 1, 2, 4, 3):
        look: dict[str, Any] = {"linestyle": (0, (3, 2))} if k == 3 else {}
        line = (traces if apart else changes)[k]
        whole.plot(grid.times, line, color=_COLOURS[k], linewidth=2 if k == 4 else 1.1, **look)
    whole.set_title(wrapped(name if apart else f"Change in {name}", 22))
    departure = traces[4] - traces[3]
    gap.plot(grid.times, departure, color=PURPLE, linewidth=1.1)
    gap.fill_between(grid.times, departure, color=PURPLE, alpha=0.15, linewidth=0, rasterized=True)
    gap.set_title("Both, less the prediction")
    for plot in (whole, gap):
        plot.set_xlabel("time" if grid.timed else "sample")
        plot.locator_params(nbins=4)
        plot.yaxis.set_major_formatter(tick)
        plot.margins(x=0)
        plot.spines[["top", "right"]].set_visible(False)
