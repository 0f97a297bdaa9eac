"""What every figure shares: colours, type, axes in a parameter's units, and saving."""

import io
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.figure
import matplotlib.style
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis as DrawnAxis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.layout_engine import ConstrainedLayoutEngine

from hint_adaptive.study.records import Floats
from hint_adaptive.study.space import Axis

INK, MUTED, FAINT = "#1c2430", "#5b6675", "#e9ecf1"
# These, and ColorBrewer's RdBu and YlGnBu, stay apart under the common kinds of colour blindness.
RED, BLUE, PURPLE, ORANGE, TEAL = "#b2182b", "#2166ac", "#6b4c9a", "#e69f00", "#009e73"
EFFECT_COLOURS = {"synergy": RED, "antagonism": BLUE, "mixed": INK, None: MUTED}

_MOST_CHOICES = 12
_STYLE: dict[Any, Any] = {
    "font.family": ["sans-serif", "DejaVu Sans"],
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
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
    "legend.frameon": False,
    "legend.fontsize": 9.5,
    "legend.handlelength": 1.5,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.3,
    "savefig.dpi": 300,
    "svg.fonttype": "none",  # Text stays editable, and journals refuse the default Type 3 fonts.
    "pdf.fonttype": 42,
}
_lock = threading.RLock()


@contextmanager
def styled() -> Iterator[None]:
    """Matplotlib's settings and fonts are shared by the process, so one thread draws at a time."""
    with _lock, matplotlib.style.context(["default", _STYLE]):
        yield


class Figure(matplotlib.figure.Figure):
    """A Matplotlib figure that needs no pyplot: it shows in a notebook, and `savefig` keeps its style."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with styled():
            super().savefig(*args, **kwargs)

    def as_bytes(self, format: str, dpi: int = 300) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format=format, dpi=dpi)
        return file.getvalue()

    def fix_layout(self) -> None:
        """For a figure that will not change. While its layout is open, saving draws it twice."""
        with styled():
            ConstrainedLayoutEngine().execute(self)
            self.set_layout_engine(None)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.as_bytes("png", 200), {"width": round(100 * self.get_figwidth())}


def new_figure(width: float, height: float) -> Figure:
    figure = Figure((width, height), layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def short(name: object, limit: int = 24) -> str:
    """Long names often differ only at their ends, so the middle goes."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[limit // 2 + 1 - limit :]}"


def tick(value: float, _: object = None) -> str:
    """The whole number, since a factor or an offset at the axis's end is easily missed."""
    brief, exact = f"{value:g}", f"{value:.12g}"
    text = brief if float(brief) == float(exact) else exact
    return re.sub(r"e\+?(-?)0*", r"e\1", text).replace("-", "−")


def position(axis: Axis, unit: Floats) -> Floats:
    """Where unit coordinates are drawn: in the user's units, without rounding to whole numbers."""
    if axis.log:
        return np.asarray(axis.low ** (1 - unit) * axis.high**unit)
    return axis.low + (axis.high - axis.low) * unit


def dress_rows(plot: Axes, label: str, locator: ticker.Locator) -> None:
    """For a plot of named rows along one scale."""
    plot.set_xlabel(label)
    plot.xaxis.set_major_locator(locator)
    plot.xaxis.set_major_formatter(tick)
    plot.tick_params(axis="y", length=0)
    plot.spines[["top", "right", "left"]].set_visible(False)


def dress(drawn: DrawnAxis, axis: Axis) -> None:
    """Gives an axis of a plot a parameter's name, scale, range and ticks."""
    side = drawn.axis_name  # type: ignore[attr-defined]
    drawn.axes.set(**{f"{side}scale": "log" if axis.log else "linear"})
    drawn.axes.set(**{f"{side}lim": (axis.low, axis.high)})
    drawn.set_label_text(short(axis.name, 44) + (" (log scale)" if axis.log else ""))
    if axis.choices:
        places = range(0, len(axis.choices), -(-len(axis.choices) // _MOST_CHOICES))
        labels = [short(axis.choices[place], 14) for place in places]
        crowded = side == "x" and len(labels) * max(map(len, labels)) > 44
        slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if crowded else {}
        drawn.set_ticks(places, labels, **slant)
    elif axis.log and axis.high > 5 * axis.low:
        steps = (1, 2, 5) if axis.high < 500 * axis.low else (1,)
        drawn.set_major_locator(ticker.LogLocator(subs=steps, numticks=8))
        drawn.set_major_formatter(tick)
        drawn.set_minor_formatter(ticker.NullFormatter())
    else:
        drawn.set_major_locator(ticker.MaxNLocator(5, integer=axis.discrete, steps=[1, 2, 2.5, 5, 10]))
        drawn.set_major_formatter(tick)
        drawn.set_minor_locator(ticker.NullLocator())
