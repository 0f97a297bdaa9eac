"""Names and numbers as a figure shows them. A name is never cut: it wraps, and the figure makes room."""

import re
from collections.abc import Iterable

from rich.cells import cell_len, chop_cells

from hint_adaptive.report import formatting

_LETTER_EMS = 0.56
_LINE_EMS = 1.2
_BREAKS = (r"(?<= )", r"(?<=[_./-])")


def _pieces(text: str, width: int, breaks: tuple[str, ...]) -> list[str]:
    if cell_len(text.rstrip()) <= width:
        return [text]
    if not breaks:
        return chop_cells(text, width)
    return [piece for part in re.split(breaks[0], text) for piece in _pieces(part, width, breaks[1:])]


def wrapped(name: object, width: int = 32) -> str:
    """Lines break at a space if they can, and else after an underscore or its like."""
    lines = [""]
    for piece in _pieces(
        "".join(x if x.isprintable() or x == "\N{NO-BREAK SPACE}" else " " for x in str(name)), width, _BREAKS
    ):
        if cell_len((lines[-1] + piece).rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    return "\n".join(line.rstrip() for line in lines)


def pair_label(pair: tuple[str, ...], width: int = 32) -> str:
    name = " × ".join(pair)
    return wrapped(name, width) if cell_len(name) <= width else "\n× ".join(wrapped(x, width) for x in pair)


def width_of(labels: Iterable[str], size: float = 10) -> float:
    """Of the widest, in inches. Measuring the letters themselves would take as long as drawing."""
    cells = max((cell_len(line) for label in labels for line in label.split("\n")), default=0)
    return cells * size * _LETTER_EMS / 72


def height_of(labels: Iterable[str], size: float = 10) -> float:
    """Of the tallest, in inches."""
    return max((label.count("\n") + 1 for label in labels), default=0) * size * _LINE_EMS / 72


def tick(value: float, _: object = None) -> str:
    """The whole number, since a factor or an offset at the axis's end is easily missed."""
    brief, exact = f"{value:g}", f"{value:.12g}"
    text = brief if float(brief) == float(exact) else exact
    return re.sub(r"e\+?(-?)0*", r"e\1", text).replace("-", "−")


def rounded_tick(value: float, _: object = None) -> str:
    return formatting.number(value).replace("-", "−")
