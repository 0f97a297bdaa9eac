"""What every figure shares: colours, type, axes in a parameter's units, and saving."""

import io
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import matplotlib.figure
import matplotlib.style
import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis as DrawnAxis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from hint_adaptive.report import formatting
from hint_adaptive.report.base import BaseReport
from hint_adaptive.report.plots import fonts
from hint_adaptive.report.plots.labels import height_of, tick, width_of, wrapped
from hint_adaptive.study.records import Floats, Ints
from hint_adaptive.study.space import Axis
from hint_adaptive.study.validation import Value

INK, MUTED, FAINT = "#1c2430", "#5b6675", "#e9ecf1"
# These, and ColorBrewer's RdBu and YlGnBu, stay apart under the common kinds of colour blindness.
RED, BLUE, PURPLE, ORANGE, TEAL = "#b2182b", "#2166ac", "#6b4c9a", "#e69f00", "#009e73"
EFFECT_COLOURS = {"synergy": RED, "antagonism": BLUE, "mixed": INK, None: MUTED}
# The palest end is left off, so that a weak pair stands out from one that was not seen, which lies under it.
STRENGTHS = ListedColormap(matplotlib.colormaps["YlGnBu"](np.linspace(0.17, 1, 256))).with_extremes(
    under=FAINT
)
# Grey alone could pass for a pale colour of a scale.
UNKNOWN: dict[str, Any] = {"facecolor": FAINT, "edgecolor": MUTED, "hatch": "////", "linewidth": 0}

_Given = ParamSpec("_Given")
_MOST_CHOICES = 12
_STYLE: dict[Any, Any] = {
    "font.sans-serif": fonts.PLAIN,
    "font.size": 10.5,
    "text.parse_math": False,  # A name with dollar signs stays text.
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": MUTED,
    "axes.linewidth": 0.6,
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # Left to itself, it measures every tick label again at each pass.
    "axes.formatter.limits": (-4, 6),
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelsize": 9.5,
    "ytick.labelsize": 9.5,
    "hatch.linewidth": 0.5,
    "legend.frameon": False,
    "legend.fontsize": 9.5,
    "legend.handlelength": 1.5,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.3,
    "savefig.dpi": 300,
    "svg.fonttype": "none",  # Text stays editable, and journals refuse the default Type 3 fonts.
    "pdf.fonttype": 42,
}
_FONT_LOG = logging.getLogger("matplotlib.font_manager")
_lock = threading.RLock()
_in_force: list[tuple[str, ...]] = []


def _is_news(record: logging.LogRecord) -> bool:
    """Many fonts of other scripts have no bold, and the plain one serves."""
    return "Failed to find font weight" not in record.getMessage()


@contextmanager
def styled(families: tuple[str, ...]) -> Iterator[None]:
    """Matplotlib's settings and fonts are shared by the process, so one thread draws at a time."""
    with _lock:
        if _in_force[-1:] == [families]:  # Setting them again would cost a twentieth of a map.
            yield
            return
        with matplotlib.style.context(["default", _STYLE | {"font.family": list(families)}]):
            _FONT_LOG.addFilter(_is_news)
            _in_force.append(families)
            try:
                yield
            finally:
                _in_force.pop()
                _FONT_LOG.removeFilter(_is_news)


def families_for(report: BaseReport) -> tuple[str, ...]:
    """The fonts that have the letters of a study's names."""
    names = report.study.model_dump_json() + "".join(report.outputs)
    return fonts.families(frozenset(x for x in set(names) if x.isprintable() and not x.isascii()))


class Figure(matplotlib.figure.Figure):
    """A Matplotlib figure that needs no pyplot: it shows in a notebook, and `savefig` keeps its style."""

    caption = ""
    """What it shows and how that was found, ready for a paper."""
    families: tuple[str, ...] = fonts.USUAL

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with styled(self.families):
            super().savefig(*args, **kwargs)

    def as_bytes(self, format: str, dpi: int = 300) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format=format, dpi=dpi)
        return file.getvalue()

    def fix_layout(self) -> None:
        """For a figure that will not change. While its layout is open, saving draws it twice."""
        if engine := self.get_layout_engine():
            with styled(self.families):
                engine.execute(self)
                self.set_layout_engine(None)

    def key(self, handles: list[Any], columns: int = 5, **place: Any) -> None:
        if handles:
            rows = -(-len(handles) // columns)
            self.legend(
                handles=handles, ncols=-(-len(handles) // rows), **place or {"loc": "outside lower center"}
            )

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.as_bytes("png", 200), {"width": round(100 * self.get_figwidth())}


def drawn(
    draw: Callable[Concatenate[BaseReport, _Given], Figure],
) -> Callable[Concatenate[BaseReport, _Given], Figure]:
    """Draws in the style, with fonts for the study's names, and ends the caption with its credit."""

    @wraps(draw)
    def in_style(report: BaseReport, /, *args: _Given.args, **kwargs: _Given.kwargs) -> Figure:
        with styled(families := families_for(report)):
            figure = draw(report, *args, **kwargs)
        figure.families = families
        figure.caption = f"{figure.caption.strip()} {formatting.credit(report.evaluations + report.imported)}"
        return figure

    return in_style


def new_figure(width: float, height: float, *, laid_out: bool = True) -> Figure:
    figure = Figure((width, height), layout="constrained" if laid_out else None)
    FigureCanvasAgg(figure)
    return figure


def sample(label: str, marker: str = "", **look: Any) -> Line2D:
    """For a key: a marker, or else a line."""
    look.setdefault("linestyle", "" if marker else "-")
    return Line2D([], [], label=label, marker=marker, **look)


def hatch_unknown(plot: Axes) -> Artist:
    """Shows through wherever nothing is drawn. Returns its entry in a key."""
    plot.patch.set(**UNKNOWN)
    return Patch(label="unknown", **UNKNOWN)


def thinned(rows: Ints, most: int) -> Ints:
    """At random, since rows come in patterns."""
    return rows if len(rows) <= most else np.random.default_rng(0).choice(rows, most, replace=False)


def position(axis: Axis, unit: Floats) -> Floats:
    """Where unit coordinates are drawn: in the user's units, without rounding to whole numbers."""
    if axis.log:
        return np.asarray(axis.low ** (1 - unit) * axis.high**unit)
    return axis.low + (axis.high - axis.low) * unit


def located(axis: Axis, values: Sequence[Value]) -> Floats:
    """Where a user's values are drawn."""
    return np.array([axis.choices.index(value) for value in values] if axis.choices else values, float)


def dress_rows(plot: Axes, label: str, locator: ticker.Locator) -> None:
    """For a plot of named rows along one scale."""
    plot.set_xlabel(label)
    plot.xaxis.set_major_locator(locator)
    plot.xaxis.set_major_formatter(tick)
    plot.tick_params(axis="y", length=0)
    plot.spines[["top", "right", "left"]].set_visible(False)


def room_below(plot: Axes) -> float:
    """What a dressed plot's name takes, in inches, and its ticks' labels if they stand upright."""
    upright = [label.get_text() for label in plot.get_xticklabels() if label.get_rotation()]
    return height_of([plot.get_xlabel()]) + width_of(upright)


def dress(drawn: DrawnAxis, axis: Axis, inches: float = 4) -> list[str]:
    """Gives an axis of a plot, about so long, a parameter's name, scale, range and ticks. Returns their labels."""
    side, letters = drawn.axis_name, int(13 * inches)  # type: ignore[attr-defined]
    if axis.log:
        drawn.axes.set(**{f"{side}scale": "log"})
        drawn.set_minor_locator(ticker.NullLocator())
    drawn.axes.set(**{f"{side}lim": (axis.low, axis.high)})
    notes = ", ".join(filter(None, [axis.parameter.unit, "log\N{NO-BREAK SPACE}scale" * axis.log]))
    drawn.set_label_text(wrapped(axis.name + f" ({notes})" * bool(notes), letters))
    if axis.choices:
        places = range(0, len(axis.choices), -(-len(axis.choices) // min(_MOST_CHOICES, int(4 * inches))))
        labels = [wrapped(axis.choices[place], 24) for place in places]
        crowded = side == "x" and len(labels) * (1 + max(map(len, labels))) > letters
        drawn.set_ticks(places, labels, rotation=90 * crowded)
        return labels
    if axis.log and axis.high > 5 * axis.low:
        steps = (1, 2, 5) if axis.high < 4.5**inches * axis.low or axis.high < 30 * axis.low else (1,)
        drawn.set_major_locator(ticker.LogLocator(subs=steps, numticks=int(2 * inches) + 1))
    else:
        count = 5 if inches >= 3 else 3 if side == "y" else 2
        drawn.set_major_locator(ticker.MaxNLocator(count, integer=axis.discrete, steps=[1, 2, 2.5, 5, 10]))
    drawn.set_major_formatter(tick)
    return [tick(value) for value in drawn.get_majorticklocs() if axis.low <= value <= axis.high]
