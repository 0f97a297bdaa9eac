"""The ranking as a notebook shows it. It sets no colours, so it suits light and dark themes."""

from html import escape

from hint_adaptive.report import formatting
from hint_adaptive.study.results import Rankings

_ROWS = 15
_HEADINGS = ("Pair", "Verdict", "Effect", "Local", "Global (95%)", "Where")


def _row(tag: str, cells: tuple[str, ...]) -> str:
    return f"<tr>{''.join(f'<{tag} style=text-align:left>{escape(cell)}</{tag}>' for cell in cells)}</tr>"


def as_html(document: Rankings, other_outputs: list[str]) -> str:
    rows = [
        (
            formatting.pair_name(entry),
            entry.verdict,
            entry.effect or formatting.UNCLEAR,
            str(entry.local_score),
            f"{formatting.number(entry.global_score)} ({formatting.interval(*entry.global_interval)})",
            "; ".join(formatting.where(entry, 2)),
        )
        for entry in formatting.seen(document)[:_ROWS]
    ]
    notes = [
        document.about,
        *formatting.left_out(document, _ROWS),
        *formatting.notes(document),
        *other_outputs,
        formatting.LEGEND if rows else None,
    ]
    title = f"Output {document.output}: {document.evaluations:,} evaluations, {document.failures:,} failed"
    table = f"<thead>{_row('th', _HEADINGS)}</thead><tbody>{''.join(_row('td', row) for row in rows)}</tbody>"
    # The classes keep MathJax from reading dollar signs in names.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(title)}</b>'
        + (f"<table>{table}</table>" if rows else "")
        + f"<p><small>{'<br>'.join(escape(note) for note in notes if note)}</small></p></div>"
    )
