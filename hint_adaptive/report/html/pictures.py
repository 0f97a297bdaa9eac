"""The figures, by the names under which a page or a request asks for them."""

import threading
import warnings
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from hint_adaptive.report.base import BaseReport
from hint_adaptive.report.plots import NothingToDrawError
from hint_adaptive.study.validation import Frozen

if TYPE_CHECKING:
    from hint_adaptive.report.plots.style import Figure

_RASTER_DPI = 130
_last_map = threading.local()
"""A page keeps only a map's SVG, so the same report's next map, which has the same fonts, is drawn over it."""

Kind = Literal[
    "map",
    "magnitude",
    "surface",
    "peak",
    "over_time",
    "matrix",
    "ranking",
    "graph",
    "indices",
    "main_effects",
    "outputs",
    "convergence",
    "failures",
]
_NAMES: dict[Kind, tuple[str, str]] = {
    "map": ("Where they interact", "interaction-map"),
    "magnitude": ("Where they interact", "interaction-size-map"),
    "surface": ("The output over the pair", "output-and-additive-prediction"),
    "peak": ("The peak", "peak"),
    "over_time": ("When they interact", "interaction-over-time"),
    "matrix": ("All pairs", "all-pairs"),
    "ranking": ("Leading pairs", "ranking"),
    "graph": ("Who interacts with whom", "interaction-graph"),
    "indices": ("Which parameters matter", "sobol-indices"),
    "main_effects": ("What each does alone", "main-effects"),
    "outputs": ("Every output", "outputs-against-pairs"),
    "convergence": ("Were there enough runs?", "scores-against-runs"),
    "failures": ("Failures and gaps", "failures-and-gaps"),
}
"""A heading, and the end of a file's name."""


class Picture(Frozen):
    kind: Kind
    title: str
    name: str = Field(description="For its file.")
    caption: str
    svg: str
    size: tuple[float, float] = Field(description="In inches.")
    frame: tuple[float, float, float, float] = Field(
        description="The left, top, width and height of the first plot in it, as shares of the whole."
    )


def figure(
    report: BaseReport,
    kind: Kind,
    first: str = "",
    second: str = "",
    output: str | None = None,
    outputs: Sequence[str] = (),
) -> "Figure":
    from hint_adaptive.report.plots import (
        convergence,
        failures,
        graph,
        matrix,
        over_time,
        pair_map,
        parameters,
        peak,
        ranking,
        surface,
    )
    from hint_adaptive.report.plots import outputs as across

    if kind in ("map", "magnitude"):
        return pair_map.figure(report, first, second, output, signed=kind == "map", points=True)
    if kind == "ranking":
        return ranking.figure(report, "local", output)
    if kind == "outputs":
        return across.figure(report, outputs)
    of_pair = {"surface": surface.figure, "peak": peak.figure, "over_time": over_time.figure}
    if kind in of_pair:
        return of_pair[kind](report, first, second, output)
    return {
        "matrix": matrix.figure,
        "graph": graph.figure,
        "indices": parameters.indices,
        "main_effects": parameters.main_effects,
        "convergence": convergence.figure,
        "failures": failures.figure,
    }[kind](report, output)


def picture(
    report: BaseReport, kind: Kind, output: str | None, pair: Sequence[str] = (), outputs: Sequence[str] = ()
) -> Picture:
    from hint_adaptive.report.plots import pair_map, style

    first, second = pair or ("", "")
    with style.styled(style.families_for(report)):
        if kind in ("map", "magnitude"):
            last, drawing = _last_map.__dict__.pop("of", (None, None))
            over = drawing if last is not None and last() is report else None
            drawing = pair_map.figure(report, first, second, output, kind == "map", True, over)
            _last_map.of = weakref.ref(report), drawing
        else:
            drawing = figure(report, kind, first, second, output, outputs)
        with warnings.catch_warnings():
            # The text of an SVG is set by the reader's browser, with the reader's fonts.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            drawing.fix_layout()
            svg = drawing.as_bytes("svg", _RASTER_DPI).decode()
    left, bottom, width, height = drawing.axes[0].get_position().bounds
    title, ending = _NAMES[kind]
    return Picture(
        kind=kind,
        title=title,
        name="-".join([*[report.output_name(output)] * (kind != "outputs"), *pair, ending]),
        caption=drawing.caption,
        svg=svg[svg.index("<svg") :],
        size=(drawing.get_figwidth(), drawing.get_figheight()),
        frame=(left, 1 - bottom - height, width, height),
    )


def pictures(
    report: BaseReport,
    kinds: Sequence[Kind],
    output: str | None,
    pair: Sequence[str] = (),
    outputs: Sequence[str] = (),
) -> list[Picture]:
    """Those that have something to show."""
    found = []
    for kind in kinds:
        with suppress(NothingToDrawError):
            found.append(picture(report, kind, output, pair, outputs))
    return found
