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

from hint_adaptive import wording
from hint_adaptive.findings import Rankings
from hint_adaptive.spec import Study

_ROWS = 10
_REGIONS = 3
_LEADER_DUTY = 0.03
"""The share of the time that finding the leaders may take."""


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
            text = (
                f"leading: {', '.join(map(wording.pair_name, entries))}"
                if entries
                else "no interaction seen yet"
            )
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


def summary(document: Rankings, rows: int = _ROWS) -> Group:
    """The leading pairs, and all that is needed to read them."""
    seen = [entry for entry in document.interactions if entry.verdict != "not_seen"]
    table = Table(
        "Pair", "Verdict", "Effect", "Local", "Global (95%)", "Where", box=box.SIMPLE_HEAD, pad_edge=False
    )
    for column in table.columns:
        column.overflow = "fold"
    for entry in seen[:rows]:
        score = f"{wording.number(entry.global_score)}\n({wording.interval(*entry.global_interval)})"
        where = "\n".join(wording.where(entry, _REGIONS))
        cells = (
            wording.pair_name(entry),
            entry.verdict,
            entry.effect or "",
            str(entry.local_score),
            score,
            where,
        )
        table.add_row(*map(Text, cells))
    notes = [
        *wording.left_out(document, rows),
        *map(wording.peak_sentence, seen[:1]),
        *wording.notes(document),
    ]
    title = f"Output {document.output}: {document.evaluations} evaluations, {document.failures} failed"
    return Group(
        Text(title, style="bold"),
        *([Text(document.about)] if document.about else []),
        *([table] if seen else []),
        *(Text(note) for note in notes if note),
        *([Text(wording.LEGEND, style="dim")] if seen else []),
    )


def as_text(document: Rankings) -> str:
    text = io.StringIO()
    Console(file=text, width=120, force_jupyter=False).print(summary(document))
    return text.getvalue().rstrip()
