"""Which parameters interact with which."""

import numpy as np

from hint_adaptive.report import formatting
from hint_adaptive.report.base import BaseReport
from hint_adaptive.report.plots import NothingToDrawError
from hint_adaptive.report.plots.labels import height_of, width_of, wrapped
from hint_adaptive.report.plots.style import (
    EFFECT_COLOURS,
    FAINT,
    INK,
    MUTED,
    Figure,
    drawn,
    new_figure,
    sample,
)

_MOST_EDGES = 30
_MOST_NODES = 16
_RADIUS = 1.5
"""In inches, as every place here."""


@drawn
def figure(report: BaseReport, output: str | None) -> Figure:
    document = report.document("share", output)
    seen = formatting.seen(document)
    if not seen:
        raise NothingToDrawError("no interaction was seen, so there is no graph")
    # The strongest pairs bring their parameters in, until the circle is full.
    chosen: set[str] = set()
    edges = []
    for entry in seen[:_MOST_EDGES]:
        if len(chosen | set(entry.pair)) <= _MOST_NODES:
            chosen |= set(entry.pair)
            edges.append(entry)
    nodes = [each for each in document.importance.parameters if each.name in chosen]
    labels = [wrapped(each.name, 26) for each in nodes]
    angles = (
        np.pi / 2
        + np.pi / len(nodes) * (len(nodes) % 2 == 0)
        - 2 * np.pi * np.arange(len(nodes)) / len(nodes)
    )
    radius = _RADIUS * (0.8 if len(nodes) < 6 else 1)
    places = {
        each.name: radius * np.array([np.cos(x), np.sin(x)]) for each, x in zip(nodes, angles, strict=True)
    }
    half = max(radius + 0.45 + width_of(labels), 2.6)
    top, bottom = (max(sign * y for _, y in places.values()) + 0.42 + height_of(labels) for sign in (1, -1))
    drawing = new_figure(2 * half, top + bottom + 0.4, laid_out=False)
    plot = drawing.add_axes((0, 0, 1, 1), xlim=(-half, half), ylim=(-bottom - 0.4, top))
    plot.set_axis_off()

    by_share = all(entry.share is not None for entry in edges)
    sizes = np.array([entry.share if by_share else entry.global_score for entry in edges], float)
    for entry, size in reversed(list(zip(edges, sizes / (sizes.max() or 1), strict=True))):
        ends = np.array([places[name] for name in entry.pair])
        style = "solid" if entry.verdict == "confirmed" else (0, (2, 1.5))
        plot.plot(
            *ends.T, color=EFFECT_COLOURS[entry.effect], linewidth=0.6 + 6 * size, linestyle=style, alpha=0.8
        )
        if entry in edges[:3] and entry.share is not None:
            box = {"boxstyle": "round,pad=0.2", "color": "white"}
            text = formatting.percent(entry.share)
            x, y = 0.58 * ends[0] + 0.42 * ends[1]
            plot.text(x, y, text, size=9, ha="center", va="center", bbox=box)
    for each, label in zip(nodes, labels, strict=True):
        points, (x, y) = 8 + 26 * np.sqrt(min(each.total or 0, 1)), places[each.name]
        plot.plot(x, y, "o", ms=points, mfc=FAINT, mec=INK, mew=0.8)
        out, beside = 1 + (points / 144 + 0.07) / radius, abs(x) > 0.1 * radius
        across = ("left" if x > 0 else "right") if beside else "center"
        up = "center" if abs(y) < 0.8 * radius else "bottom" if y > 0 else "top"
        plot.text(out * x, out * y, label, size=10, ha=across, va=up)
    key = [
        sample(effect or formatting.UNCLEAR, color=EFFECT_COLOURS[effect], linewidth=3)
        for effect in dict.fromkeys(entry.effect for entry in edges)
    ]
    if any(entry.verdict == "undecided" for entry in edges):
        key.append(sample("undecided", color=MUTED, linestyle=(0, (2, 1.5))))
    drawing.key(key, loc="lower center")
    which = f", for the leading {len(edges)} of {len(seen)} pairs" * (len(edges) < len(seen))
    drawing.caption = (
        f"Which parameters interact in their effect on {document.quantity}{which}. A line's width is the pair's "
        f"{'share of the variance' if by_share else 'global score'}, and a circle's size its parameter's total share. "
        "Synergy: raising both gives a higher output than adding their effects predicts; antagonism: a lower one; "
        "mixed: each in places."
    )
    return drawing
