"""A report as a notebook shows it. It sets no colours, so it suits light and dark themes."""

from collections.abc import Iterable, Sequence
from html import escape

from hint_adaptive.report import formatting, methods, tables, terms
from hint_adaptive.report.base import BaseReport
from hint_adaptive.report.findings import findings

_ROWS = 15
_HEADINGS = ("Pair", "Verdict", "Effect", "Share", "Local", "Global (95%)", "Where")


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag} style=text-align:left>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', headings)}</thead><tbody>{body}</tbody></table>" * bool(rows)


def _paragraphs(parts: Iterable[tuple[str, str | None]]) -> str:
    return "".join(
        f"<p>{title and f'<b>{escape(title)}:</b> '}{escape(text)}</p>" for title, text in parts if text
    )


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{escape(title)}</summary>{body}</details>"


def as_html(report: BaseReport, other_outputs: list[str]) -> str:
    document = report.document()
    rows = [
        (
            formatting.pair_name(entry),
            entry.verdict,
            entry.effect or formatting.UNCLEAR,
            formatting.share(entry.share, entry.share_interval)[0],
            str(entry.local_score),
            f"{formatting.number(entry.global_score)} ({formatting.interval(*entry.global_interval)})",
            "; ".join(formatting.where(document, entry, 2)),
        )
        for entry in formatting.seen(document)[:_ROWS]
    ]
    notes = [*formatting.left_out(document, _ROWS), *formatting.notes(document), *other_outputs]
    words = terms.of_ranking(document) | terms.others(document)
    details = [*tables.shares(document), tables.settings(report, None), tables.parameters(report)]
    # The classes keep MathJax from reading dollar signs in names.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(formatting.heading(document))}</b>'
        + _paragraphs([("", document.about), *findings(document).paragraphs()])
        + _table(_HEADINGS, rows)
        + f"<p><small>{'<br>'.join(map(escape, notes))}</small></p>"
        + _folded("What the words mean", _paragraphs(words.items()))
        + "".join(
            _folded(each.title, _table(each.headings, each.rows) + _paragraphs([("", each.note)]))
            for each in details
        )
        + _folded("Methods", _paragraphs([("", methods.paragraph(report)), ("", methods.REFERENCE)]))
        + "</div>"
    )
