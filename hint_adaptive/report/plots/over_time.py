"""When in a trace a pair interacts."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.patches import Patch

from hint_adaptive.analysis.differences import SIGNS
from hint_adaptive.report import formatting
from hint_adaptive.report.base import BaseReport
from hint_adaptive.report.plots import NothingToDrawError
from hint_adaptive.report.plots.labels import tick, wrapped
from hint_adaptive.report.plots.style import FAINT, MUTED, PURPLE, Figure, drawn, new_figure, thinned
from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.records import Floats

_MOST_STENCILS = 60


def _differences(evidence: Evidence, trace: str, pair: int) -> tuple[Floats, Floats]:
    """At each place where the pair was tested: the trace's mixed difference, and the area of the two steps."""
    quads = evidence.quads.rows[evidence.quads.pair == pair]
    quads = thinned(quads[~evidence.pending[quads].any(axis=1)], _MOST_STENCILS)
    places: dict[bytes, list[Floats]] = {}
    areas: dict[bytes, float] = {}
    for rows in quads:
        corners = [evidence.trace(trace, row * evidence.study.copies) for row in rows.tolist()]
        if any(each is None for each in corners):
            continue
        values, points = np.array(corners), evidence.points(rows)
        if evidence.study.prior == "multiply":
            values = np.log(np.where(values == 0, np.nan, np.abs(values)))
        area = (points[3] - points[0])[evidence.space.pairs[pair]].prod()
        places.setdefault(points.tobytes(), []).append(np.sign(area) * SIGNS @ values)
        areas[points.tobytes()] = abs(area)
    return np.array([np.mean(repeats, axis=0) for repeats in places.values()]), np.array(list(areas.values()))


@drawn
def figure(report: BaseReport, first: str, second: str, output: str | None) -> Figure:
    evidence, name = report.evidence, report.output_name(output)
    read = evidence.outputs.get(name)
    if not read or not read.trace or read.field:
        raise NothingToDrawError(f"{name!r} is not read from a trace, so it has no course over time")
    differences, areas = _differences(evidence, read.trace, evidence.space.pair(first, second))
    if not np.isfinite(differences).any():
        raise NothingToDrawError(
            f"{first} × {second} has not been tested by itself, so its course over time is unknown"
        )
    grid = evidence.trace.grids[read.trace]
    subject = f"log|{read.trace}|" if report.study.prior == "multiply" else read.trace
    # Pooled by area, so that a narrow step's noise does not outweigh a wide one's signal.
    known = np.ma.masked_invalid(differences)
    covered = np.ma.masked_equal(areas @ ~np.ma.getmaskarray(known), 0)
    size, signed = np.abs(known).sum(axis=0) / covered, known.sum(axis=0) / covered

    drawing = new_figure(5.5, 2.9)
    plot = drawing.add_subplot()
    key: list[Artist] = []
    key += plot.plot(grid.times, size, color=PURPLE, linewidth=2, label="size")
    if len(areas) > 1:
        scatter = ((np.abs(known) - areas[:, None] * size) ** 2).sum(axis=0) * len(areas) / (len(areas) - 1)
        error = np.ma.sqrt(scatter) / covered
        low = np.ma.maximum(size - error, 0)
        plot.fill_between(
            grid.times, low, size + error, color=PURPLE, alpha=0.2, linewidth=0, rasterized=True
        )
    key += plot.plot(
        grid.times, signed, color=MUTED, linewidth=1, linestyle=(0, (3, 2)), label="with its sign"
    )
    plot.axhline(0, color=MUTED, linewidth=0.5)
    if read.window:
        plot.axvspan(*read.window, color=FAINT, linewidth=3, zorder=0)
        key.append(Patch(label=wrapped(f"read for {name}"), color=FAINT))
    plot.set(xlabel="time" if grid.timed else "sample", ylabel="mixed derivative")
    plot.set_title(wrapped(f"{first} × {second} on {subject}", 52))
    plot.yaxis.set_major_formatter(tick)
    plot.margins(x=0)
    plot.spines[["top", "right"]].set_visible(False)
    drawing.key(key)
    drawing.caption = (
        f"When {first} and {second} interact: the mixed derivative of {subject} along the trace, pooled over "
        f"{formatting.counted(len(areas), 'place')} where the pair was tested directly"
        f"{', with one standard error' * (len(areas) > 1)}. Tests gather where the interaction is strong, so read "
        "the timing here, not the height. Above zero is synergy."
        + " Noise keeps the size above zero." * bool(report.document("local", output).pilot.stochastic)
        + " The reference model is not subtracted." * ("reference model" in (read.about or ""))
    )
    return drawing
