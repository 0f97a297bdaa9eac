"""What the page's scripts are given to show: worded, drawn, and of a size that no study's length changes."""

from collections.abc import Sequence
from typing import get_args

import numpy as np
from pydantic import Field

from hint_adaptive.report import findings, formatting, methods, tables, terms
from hint_adaptive.report.base import BaseReport
from hint_adaptive.report.html.pictures import Kind as Kind
from hint_adaptive.report.html.pictures import Picture as Picture
from hint_adaptive.report.html.pictures import figure as figure
from hint_adaptive.report.html.pictures import picture, pictures
from hint_adaptive.study.results import CELLS, Effect, Interaction, Order, Verdict, in_words
from hint_adaptive.study.validation import Frozen, Value

_CANCELLING = 0.5
"""Below this share of the magnitude map, the signed map hides too much to stand alone."""
_COMPARED_OUTPUTS = 12

OVERVIEW: tuple[Kind, ...] = ("indices", "main_effects", "graph", "outputs", "failures")
"""What needs no new fit. "convergence" does."""


class Score(Frozen):
    text: str
    interval: str
    bar: tuple[float, float, float] = Field(description="The score and its interval, scaled to 0 to 1.")
    place: int = Field(description="In the ranking by this score, from 0.")


class Row(Frozen):
    pair: tuple[str, str]
    verdict: Verdict
    effect: Effect | None
    negligible: bool
    scores: dict[Order, Score]


class RankingView(Frozen):
    output: str
    outputs: list[str]
    about: str | None
    evaluations: int
    failures: int
    imported: int
    settled: float
    parameters: list[str]
    findings: findings.Findings
    rows: list[Row] = Field(description="The pairs that were seen to interact, by local score.")
    notes: list[str]
    terms: dict[str, str]


class PairView(Frozen):
    pair: tuple[str, str]
    verdict: Verdict
    effect: Effect | None
    finding: str
    pictures: dict[Kind, Picture]
    edges: tuple[list[Value], list[Value]] = Field(description="Each parameter's value at the cells' edges.")
    regions: list[str]
    peak: str
    held: str = Field(description="The other parameters at the peak.")


class Overview(Frozen):
    """An output as a whole."""

    pictures: list[Picture]
    tables: list[tables.Table]


class Record(Frozen):
    """What was run, and how."""

    tables: list[tables.Table]
    methods: str
    reference: str
    terms: dict[str, str]


def matrix(report: BaseReport, output: str | None) -> Picture:
    return picture(report, "matrix", output)


def _bar(score: float, low: float, high: float | None, full: float) -> tuple[float, float, float]:
    at, start, end = (round(min(x / full, 1), 3) for x in (score, low, full if high is None else high))
    return at, start, end


def ranking(report: BaseReport, output: str | None) -> RankingView:
    document = report.document("local", output)
    places = {
        by: {entry.pair: place for place, entry in enumerate(report.ranking(by, output))}
        for by in get_args(Order)
    }
    seen = formatting.seen(document)
    # One loose interval must not shrink every bar.
    ends = (min(entry.global_interval[1] or 0, 1.5 * entry.global_score) for entry in seen)
    full = max((*ends, *(entry.global_score for entry in seen)), default=0) or 1
    whole = 1.5 * max((entry.share or 0 for entry in seen), default=0) or 1

    def row(entry: Interaction) -> Row:
        (low, high), share = entry.local_interval, entry.share
        cells = {
            "share": (
                *formatting.share(share, entry.share_interval),
                _bar(share or 0, *entry.share_interval, whole),
            ),
            "local": (
                str(entry.local_score),
                f"{low} to {high}" * (high > low),
                _bar(entry.local_score, low, high, CELLS),
            ),
            "global": (
                formatting.number(entry.global_score),
                formatting.interval(*entry.global_interval),
                _bar(entry.global_score, *entry.global_interval, full),
            ),
        }
        scores = {
            by: Score(text=text, interval=interval, bar=bar, place=places[by][entry.pair])
            for by in get_args(Order)
            for text, interval, bar in [cells[by]]
        }
        return Row(
            pair=entry.pair,
            verdict=entry.verdict,
            effect=entry.effect,
            negligible=entry.negligible,
            scores=scores,
        )

    copied = {"output", "outputs", "about", "evaluations", "failures", "imported", "settled"}
    return RankingView(
        **document.model_dump(include=copied),
        parameters=report.evidence.space.names,
        findings=findings.findings(document),
        rows=[row(entry) for entry in seen],
        notes=formatting.notes(document),
        terms=terms.of_ranking(document),
    )


def pair(
    report: BaseReport, first: str, second: str, output: str | None, *, detailed: bool = True
) -> PairView:
    """Unless it is `detailed`, it has one picture: the map that says most."""
    from hint_adaptive.report.plots.pair_map import outlined

    document = report.document("local", output)
    entry, maps = report.interaction(first, second, output), report.map(first, second, output)
    kinds: list[Kind] = ["map"]
    if np.nansum(np.abs(maps.signed)) < _CANCELLING * np.nansum(maps.magnitude):
        kinds.append("magnitude")
    kinds = [*kinds, "surface", "peak", "over_time"] if detailed else kinds[-1:]
    space = report.evidence.space
    across, up = (space.axes[space.index(name)].values(np.linspace(0, 1, CELLS + 1)) for name in maps.pair)
    point = entry.peak.point if entry.peak else {}
    others = {name: (value, value) for name, value in point.items() if name not in entry.pair}
    return PairView(
        pair=maps.pair,
        verdict=entry.verdict,
        effect=entry.effect,
        finding=findings.of_pair(document, entry),
        pictures={each.kind: each for each in pictures(report, kinds, output, maps.pair)},
        edges=(across.tolist(), up.tolist()),
        regions=[
            f"{in_words(region.bounds, document.parameters)}: {region.effect or 'sign unclear'}, "
            f"up to {formatting.number(region.strength)} SD"
            for region in outlined(space, entry)
        ],
        peak=formatting.peak_sentence(document, entry),
        held=in_words(others, document.parameters),
    )


def overview(
    report: BaseReport, output: str | None, kinds: Sequence[Kind] = OVERVIEW, outputs: Sequence[str] = ()
) -> Overview:
    """`outputs` are those to compare; by default the first few."""
    outputs = outputs or report.outputs[:_COMPARED_OUTPUTS]
    kinds = [kind for kind in kinds if kind != "outputs" or len(outputs) > 1]
    return Overview(
        pictures=pictures(report, kinds, output, outputs=outputs),
        tables=tables.shares(report.document("local", output)),
    )


def record(report: BaseReport, output: str | None) -> Record:
    return Record(
        tables=[tables.settings(report, output), tables.parameters(report)],
        methods=methods.paragraph(report, output),
        reference=methods.REFERENCE,
        terms=terms.others(report.document("local", output)),
    )
