"""A study as text: its progress bar and its final table."""

import io
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from rich import box
from rich.console import Console, Group
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from hint_adaptive.findings import Interaction, Rankings, in_words
from hint_adaptive.spec import Study

_ROWS = 10
_REGIONS = 3
_LEADER_DUTY = 0.03
"""The share of the time that finding the leaders may take."""
_LEGEND = (
    "Local: the side of the largest window over the threshold, in % of each range. Global: the mean size of the "
    "mixed derivative, in output units per whole ranges. Synergy: raising both gives more than the sum of the two "
    "effects; antagonism: less; mixed: each in places."
)


class _Documented(Protocol):
    def document(self) -> Rankings: ...


class Running(Protocol):
    @property
    def study(self) -> Study: ...
    @property
    def evaluations(self) -> int: ...
    @property
    def failures(self) -> int: ...
    def report(self) -> _Documented: ...


def pair_name(entry: Interaction) -> str:
    return " × ".join(entry.pair)


@contextmanager
def progress_bar(running: Running, *, shown: bool) -> Iterator[Callable[[], None]]:
    """Yields a function that brings the bar up to date. Away from a terminal it prints a line now and then."""
    if not shown:
        yield lambda: None
        return
    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    columns = (
        BarColumn(20),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}", markup=False),
    )
    due = time.monotonic() + (0.5 if live else 2)
    with Progress(
        *columns, console=console, disable=not live, redirect_stdout=False, redirect_stderr=False
    ) as bar:
        task = bar.add_task("", total=running.study.budget, completed=running.evaluations)

        def describe() -> None:
            entries = [e for e in running.report().document().interactions[:3] if e.verdict != "not_seen"]
            text = f"leading: {', '.join(map(pair_name, entries))}" if entries else "no interaction seen yet"
            text += f"; {running.failures} failed" if running.failures else ""
            bar.update(task, description=text)
            if not live:
                console.print(
                    Text(f"{running.evaluations}/{running.study.budget or '∞'} evaluations; {text}"),
                    soft_wrap=True,
                )

        def tick() -> None:
            nonlocal due
            bar.update(task, completed=running.evaluations)
            if (start := time.monotonic()) >= due:
                describe()
                due = time.monotonic() + max(1 if live else 30, (time.monotonic() - start) / _LEADER_DUTY)

        yield tick
        describe()


def _score(entry: Interaction) -> str:
    low, high = entry.global_interval
    return f"{entry.global_score:.3g}\n" + ("" if high is None else f"({low:.2g} to {high:.2g})")


def _where(entry: Interaction, whole: bool) -> str:
    if whole:
        return "spread over the box"
    lines = [in_words(region.bounds) for region in entry.regions[:_REGIONS]]
    return "\n".join(lines + [f"and {len(entry.regions) - _REGIONS} more"] * (len(entry.regions) > _REGIONS))


def _peak(entry: Interaction) -> str:
    if entry.peak is None:
        return ""
    peak, (first, second) = entry.peak, entry.pair
    start, one, other, both = peak.outputs
    moves = in_words({name: (peak.point[name], peak.stepped[name]) for name in entry.pair})
    return (
        f"Strongest stencil of {pair_name(entry)} ({moves}): from {start:.6g}, {first} alone gives {one - start:+.4g} "
        f"and {second} alone {other - start:+.4g}. Adding them predicts {peak.additive - start:+.4g}; "
        f"together they give {both - start:+.4g}."
    )


def summary(document: Rankings, rows: int = _ROWS) -> Group:
    """The leading pairs, and all that is needed to read them."""
    seen = [entry for entry in document.interactions if entry.verdict != "not_seen"]
    table = Table(
        "Pair", "Verdict", "Effect", "Local", "Global (95%)", "Where", box=box.SIMPLE_HEAD, pad_edge=False
    )
    for column in table.columns:
        column.overflow = "fold"
    for entry in seen[:rows]:
        where = _where(entry, entry.local_score in (0, 100) and bool(entry.regions))
        cells = (
            pair_name(entry),
            entry.verdict,
            entry.effect or "",
            str(entry.local_score),
            _score(entry),
            where,
        )
        table.add_row(*(Text(cell.strip()) for cell in cells))
    unseen = len(document.interactions) - len(seen)
    notes = [
        f"{len(seen) - rows} more pairs interact less." if len(seen) > rows else "",
        f"No interaction was seen in {unseen} of the {len(document.interactions)} pairs." if unseen else "",
        _peak(seen[0]) if seen else "",
        f"Step {document.step:g} of each range: {document.step_reason}.",
        *document.pilot.remarks,
        *(f"{group.count} failed ({group.where}): {group.message}" for group in document.failure_groups),
        f"The ranking is {document.settled:.0%} settled. {document.hidden}",
    ]
    title = f"Output {document.output}: {document.evaluations} evaluations, {document.failures} failed"
    return Group(
        Text(title, style="bold"),
        *([Text(document.about)] if document.about else []),
        *([table] if seen else []),
        *(Text(note) for note in notes if note),
        *([Text(_LEGEND, style="dim")] if seen else []),
    )


def as_text(document: Rankings) -> str:
    text = io.StringIO()
    Console(file=text, width=120, force_jupyter=False).print(summary(document))
    return text.getvalue().rstrip()
