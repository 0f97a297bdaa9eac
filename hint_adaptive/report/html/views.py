"""What the page's scripts are given to show: worded, drawn, and of a size that no study's length changes."""

from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from hint_adaptive.report import formatting
from hint_adaptive.report.base import BaseReport
from hint_adaptive.study.results import CELLS, Effect, Interaction, Verdict, in_words
from hint_adaptive.study.spec import Frozen, Value

if TYPE_CHECKING:
    from hint_adaptive.report.plots.style import Figure

_RASTER_DPI = 170
_CANCELLING = 0.5
"""Below this share of the magnitude map, the signed map hides too much to stand alone."""

Kind = Literal["map", "magnitude", "peak", "matrix", "ranking"]


class Picture(Frozen):
    svg: str
    size: tuple[float, float] = Field(description="In inches.")
    frame: tuple[float, float, float, float] = Field(
        description="The left, top, width and height of the first plot in it, as shares of the whole."
    )


class Row(Frozen):
    pair: tuple[str, str]
    verdict: Verdict
    effect: Effect | None
    local: tuple[int, int, int] = Field(description="The score and its interval.")
    bar: tuple[float, float, float] = Field(description="The same of the global score, scaled to 0 to 1.")
    score: str
    interval: str
    place: int = Field(description="In the ranking by global score, from 0.")


class RankingView(Frozen):
    output: str
    outputs: list[str]
    about: str | None
    evaluations: int
    failures: int
    settled: float
    parameters: list[str]
    rows: list[Row] = Field(description="The pairs that were seen to interact, by local score.")
    notes: list[str]
    legend: str = formatting.LEGEND


class PairView(Frozen):
    pair: tuple[str, str]
    verdict: Verdict
    effect: Effect | None
    pictures: dict[Kind, Picture]
    edges: tuple[list[Value], list[Value]] = Field(description="Each parameter's value at the cells' edges.")
    unit: str
    regions: list[str]
    peak: str
    held: str = Field(description="The other parameters at the peak.")


def figure(report: BaseReport, kind: Kind, first: str, second: str, output: str | None) -> "Figure":
    from hint_adaptive.report.plots import matrix, pair_map, peak, ranking

    if kind == "matrix":
        return matrix.figure(report, output)
    if kind == "ranking":
        return ranking.figure(report.document("local", output))
    if kind == "peak":
        return peak.figure(report, first, second, output)
    return pair_map.figure(report, first, second, output, signed=kind == "map", points=True)


def _picture(drawing: "Figure", titled: bool = False) -> Picture:
    if not titled:  # The page has a heading that says the same.
        drawing.axes[0].set_title("", loc="left")
    drawing.fix_layout()
    svg = drawing.as_bytes("svg", _RASTER_DPI).decode()
    left, bottom, width, height = drawing.axes[0].get_position().bounds
    return Picture(
        svg=svg[svg.index("<svg") :],
        size=(drawing.get_figwidth(), drawing.get_figheight()),
        frame=(left, 1 - bottom - height, width, height),
    )


def matrix(report: BaseReport, output: str | None) -> Picture:
    return _picture(figure(report, "matrix", "", "", output))


def ranking(report: BaseReport, output: str | None) -> RankingView:
    document = report.document("local", output)
    places = {entry.pair: place for place, entry in enumerate(report.ranking("global", output))}
    seen = formatting.seen(document)
    # One loose interval must not shrink every bar.
    ends = (min(entry.global_interval[1] or 0, 1.5 * entry.global_score) for entry in seen)
    full = max((*ends, *(entry.global_score for entry in seen)), default=0) or 1

    def row(entry: Interaction) -> Row:
        low, high = entry.global_interval
        bar = [round(min(x / full, 1), 3) for x in (entry.global_score, low, full if high is None else high)]
        return Row(
            pair=entry.pair,
            verdict=entry.verdict,
            effect=entry.effect,
            local=(entry.local_score, *entry.local_interval),
            bar=(bar[0], bar[1], bar[2]),
            score=formatting.number(entry.global_score),
            interval=formatting.interval(low, high),
            place=places[entry.pair],
        )

    return RankingView(
        **document.model_dump(include={"output", "outputs", "about", "evaluations", "failures", "settled"}),
        parameters=report.evidence.space.names,
        rows=[row(entry) for entry in seen],
        notes=formatting.notes(document),
    )


def pair(report: BaseReport, first: str, second: str, output: str | None) -> PairView:
    from hint_adaptive.report.plots.pair_map import outlined

    entry, maps = report.interaction(first, second, output), report.map(first, second, output)
    kinds: list[Kind] = ["map"]
    if np.nansum(np.abs(maps.signed)) < _CANCELLING * np.nansum(maps.magnitude):
        kinds.append("magnitude")
    if entry.peak:
        kinds.append("peak")
    space = report.evidence.space
    across, up = (space.axes[space.index(name)].values(np.linspace(0, 1, CELLS + 1)) for name in maps.pair)
    point = entry.peak.point if entry.peak else {}
    sd = formatting.number(report.document("local", output).sd)
    unknown = " Hatched cells are unknown: the simulator has only failed there."
    return PairView(
        pair=maps.pair,
        verdict=entry.verdict,
        effect=entry.effect,
        pictures={
            kind: _picture(figure(report, kind, first, second, output), kind == "peak") for kind in kinds
        },
        edges=(across.tolist(), up.tolist()),
        unit=f"1 SD is a mixed derivative of {sd} output units per whole ranges."
        + unknown * bool(np.isnan(maps.magnitude).any()),
        regions=[
            f"{in_words(region.bounds)}: {region.effect or 'sign unclear'}, "
            f"up to {formatting.number(region.strength)} SD"
            for region in outlined(space, entry)
        ],
        peak=formatting.peak_sentence(entry),
        held=in_words({name: (value, value) for name, value in point.items() if name not in entry.pair}),
    )
