"""A study's views as one HTML file."""

from collections.abc import Sequence

from hint_adaptive.errors import SpecError
from hint_adaptive.report.base import BaseReport
from hint_adaptive.report.explaining import explain_report
from hint_adaptive.report.html import template, views
from hint_adaptive.study.spec import Frozen

PAIRS = 60
_OUTPUTS = 24
_EXPLAINED = 10
_RANKING_BYTES = 5_000_000
_BYTES = 13_000_000
_FIRST_OUTPUT_FAVOUR = 4
"""The first output gets this many maps for each of another's."""


class _Pair(views.PairView):
    explanation: str | None = None


class _Output(Frozen):
    ranking: views.RankingView
    matrix: views.Picture
    pairs: list[_Pair]


class _Contents(Frozen):
    name: str
    outputs: list[_Output]


def _size(view: Frozen) -> int:
    """Once it is embedded."""
    text = view.model_dump_json().encode()
    return len(text) + 5 * text.count(b"<")


def html(report: BaseReport, outputs: Sequence[str] = (), pairs: int | None = None) -> str:
    """What is asked for by name or by number is included whatever its size."""
    if pairs is not None and (not isinstance(pairs, int) or pairs < 0):
        raise SpecError(f"pairs is a whole number from 0 up, not {pairs!r:.80}")
    asked = dict.fromkeys(map(report.output_name, [outputs] if isinstance(outputs, str) else outputs))
    shown: list[_Output] = []
    size = 0
    names: Sequence[str | None] = list(asked) or report.outputs[:_OUTPUTS]
    for name in names or [None]:
        if asked or size < _RANKING_BYTES:
            shown.append(
                _Output(ranking=views.ranking(report, name), matrix=views.matrix(report, name), pairs=[])
            )
            size += _size(shown[-1])

    # A pair's turn comes by its better place in the two rankings.
    turns = [
        (min(place, row.place) * (_FIRST_OUTPUT_FAVOUR if index else 1), index, row)
        for index, output in enumerate(shown)
        for place, row in enumerate(output.ranking.rows)
    ]
    turns.sort(key=lambda turn: turn[:2])
    for count, (_, index, row) in enumerate(turns[: PAIRS if pairs is None else pairs]):
        if pairs is None and size > _BYTES:
            break
        name = shown[index].ranking.output
        explained = count < _EXPLAINED and row.verdict == "confirmed"
        view = _Pair(
            **dict(views.pair(report, *row.pair, name)),
            explanation=explain_report(report, *row.pair, name).text if explained else None,
        )
        shown[index].pairs.append(view)
        size += _size(view)
    contents = _Contents(name=report.study.name, outputs=shown)
    return template.page("report", f"{contents.name} · hint-adaptive", contents.model_dump_json()).html
