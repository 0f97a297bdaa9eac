"""A study's views as one HTML file."""

from collections.abc import Callable, Sequence

from hint_adaptive.errors import SpecError
from hint_adaptive.report import exports, formatting
from hint_adaptive.report.base import BaseReport
from hint_adaptive.report.explaining import equation_in_words
from hint_adaptive.report.html import template, views
from hint_adaptive.study.validation import Frozen

PAIRS = 60
_OUTPUTS = 24
_FEW_PAIRS = 20
"""Among more, only the leader gets every picture, and what needs a new fit is left out."""
_RANKING_BYTES = 5_000_000
_BYTES = 13_000_000
_FIRST_OUTPUT_FAVOUR = 4
"""The first output gets this many maps for each of another's."""


class _Pair(views.PairView):
    detailed: bool
    equation: str | None


class _Output(Frozen):
    ranking: views.RankingView
    csv: str
    matrix: views.Picture
    overview: views.Overview
    record: views.Record
    pairs: list[_Pair]


class _Contents(Frozen):
    name: str
    subtitle: str
    description: str
    outputs: list[_Output]


def _size(view: Frozen) -> int:
    """Once it is embedded."""
    text = view.model_dump_json().encode()
    return len(text) + 5 * text.count(b"<")


def _output(
    report: BaseReport, name: str | None, outputs: Sequence[str], *, main: bool, thorough: bool
) -> _Output:
    document = report.document("local", name)
    kinds = list(views.OVERVIEW) if main else []
    if main and (thorough or len(formatting.seen(document)) <= _FEW_PAIRS):
        kinds.append("convergence")
    if not main and any(document.output in group.outputs for group in document.gap_groups):
        kinds.append("failures")
    return _Output(
        ranking=views.ranking(report, name),
        csv="".join(exports.as_csv(exports.ranking_table(document))),
        matrix=views.matrix(report, name),
        overview=views.overview(report, name, kinds, outputs),
        record=views.record(report, name),
        pairs=[],
    )


def html(
    report: BaseReport,
    outputs: Sequence[str] = (),
    pairs: int | None = None,
    detailed: int | None = None,
    progress: Callable[[str, int, int], None] = lambda what, done, total: None,
) -> str:
    """What is asked for by name or by number is included whatever its size."""
    for what, number in (("pairs", pairs), ("detailed", detailed)):
        if number is not None and (not isinstance(number, int) or number < 0):
            raise SpecError(f"{what} is a whole number from 0 up, not {number!r:.80}")
    asked = list(dict.fromkeys(map(report.output_name, [outputs] if isinstance(outputs, str) else outputs)))
    shown: list[_Output] = []
    size = 0
    names: Sequence[str | None] = asked or report.outputs[:_OUTPUTS] or [None]
    for index, name in enumerate(names):
        if asked or size < _RANKING_BYTES:
            progress("Analysing outputs", index, len(names))
            shown.append(_output(report, name, asked, main=bool(asked) or not index, thorough=bool(detailed)))
            size += _size(shown[-1])

    # A pair's turn comes by its best place in the rankings.
    turns = [
        (
            min(score.place for score in row.scores.values()) * (_FIRST_OUTPUT_FAVOUR if index else 1),
            index,
            row,
        )
        for index, output in enumerate(shown)
        for row in output.ranking.rows
    ]
    turns.sort(key=lambda turn: turn[:2])
    turns = turns[: max(PAIRS, detailed or 0) if pairs is None else pairs]
    for count, (_, index, row) in enumerate(turns):
        if pairs is None and size > _BYTES and count >= (detailed or 0):
            break
        progress("Drawing pairs", count, len(turns))
        output = shown[index]
        name = output.ranking.output
        # The pairs that the opening sentences tell of are the ones that a reader looks up.
        leaders = [each.pair for each in output.ranking.findings.leaders]
        named = leaders if len(turns) <= _FEW_PAIRS and (asked or not index) else leaders[:1]
        full = row.pair in named if detailed is None else count < detailed
        fitted = full and row.verdict == "confirmed" and (detailed or len(turns) <= _FEW_PAIRS)
        view = _Pair(
            **dict(views.pair(report, *row.pair, name, detailed=full)),
            detailed=full,
            equation=equation_in_words(report, *row.pair, name) if fitted else None,
        )
        output.pairs.append(view)
        size += _size(view)
    origins = report.evidence.origins[-1:]
    about = [f"How {report.evidence.space.size} parameters act together"]
    about += [f"{each.model} · run on {each.date}" for each in origins]
    contents = _Contents(
        name=report.study.name,
        subtitle=" · ".join(about),
        description=report.study.description,
        outputs=shown,
    )
    return template.page("report", f"{contents.name} · hint-adaptive", contents.model_dump_json()).html
