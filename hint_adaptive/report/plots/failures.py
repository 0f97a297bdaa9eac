"""Where runs fail, or leave an output without a value."""

import numpy as np

from hint_adaptive.report import formatting
from hint_adaptive.report.base import BaseReport
from hint_adaptive.report.plots import NothingToDrawError
from hint_adaptive.report.plots.labels import wrapped
from hint_adaptive.report.plots.style import (
    INK,
    MUTED,
    ORANGE,
    PURPLE,
    Figure,
    drawn,
    dress,
    new_figure,
    position,
    thinned,
)
from hint_adaptive.study.records import Floats, Ints

_MOST_POINTS = 600


def _telling(lost: Floats, kept: Floats) -> Ints:
    """The two parameters along which the lost runs lie most differently (the Kolmogorov-Smirnov distance)."""
    cuts = np.linspace(0, 1, 41)[:, None, None]
    apart = (lost <= cuts).mean(axis=1) - ((kept <= cuts).mean(axis=1) if len(kept) else cuts[:, 0])
    return np.sort(np.argsort(-np.abs(apart).max(axis=0), kind="stable")[:2])


@drawn
def figure(report: BaseReport, output: str | None) -> Figure:
    evidence, name = report.evidence, report.output_name(output)
    valued = np.isfinite(evidence.outputs[name].values) if evidence.outputs else ~evidence.ran
    failed = np.zeros(len(valued), bool)
    failed[[failure.run for failure in evidence.failures]] = True
    kinds = evidence.ran & valued, evidence.ran & ~valued & ~failed, failed
    if not (kinds[1] | failed).any():
        raise NothingToDrawError(f"every run gave {name!r} a value, so there is no failure or gap to show")
    kept, gaps, lost = (
        evidence.points(thinned(np.flatnonzero(kind), _MOST_POINTS) // evidence.study.copies)
        for kind in kinds
    )
    columns = _telling(np.vstack([gaps, lost]), kept)
    across, up = (evidence.space.axes[k] for k in columns)

    drawing = new_figure(5.2, 4.4)
    plot = drawing.add_subplot()
    dress(plot.xaxis, across)
    dress(plot.yaxis, up, 3.3)
    key = []
    for kind, points, label, marker, size, colour in (
        (kinds[0], kept, "gave a value", "o", 2, MUTED),
        (kinds[1], gaps, "left a gap", "s", 4, PURPLE),
        (kinds[2], lost, "failed", "X", 5.5, ORANGE),
    ):
        if len(points):
            x, y = position(across, points[:, columns[0]]), position(up, points[:, columns[1]])
            label = f"{label} ({kind.sum():,})"
            key += plot.plot(
                x, y, marker, ms=size, color=colour, mec=INK, mew=0.3, label=label, clip_on=False
            )
    plot.set_title(wrapped(f"Where runs gave no {name}", 46))
    drawing.key(key)
    drawing.caption = (
        f"Runs without a value of {name}"
        f"{', over the two parameters that best set them apart from the rest' * (evidence.space.size > 2)}. "
        f"A failed run gave no output at all; a gap is a run that gave others, but not this one. At most "
        f"{formatting.runs(_MOST_POINTS)} of each kind are drawn. Neither enters any score."
    )
    return drawing
