"""A running study's progress, on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
from rich.text import Text

from hint_adaptive.report import formatting
from hint_adaptive.report.base import BaseReport
from hint_adaptive.study.runs import LateRun, time_left, waiting_for

_LEADER_DUTY = 0.03
"""The share of the time that finding the leaders may take."""


class Running(Protocol):
    late: list[LateRun]
    seconds_left: float | None

    @property
    def evaluations(self) -> int: ...
    def report(self) -> BaseReport: ...


@contextmanager
def progress_bar(budget: int | None, study: Running, *, shown: bool) -> Iterator[Callable[[], None]]:
    """Yields a function that updates the bar. Away from a terminal it prints a line now and then."""
    if not shown:
        yield lambda: None
        return
    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    columns = (BarColumn(20), MofNCompleteColumn(), TextColumn("{task.description}", markup=False))
    due, found, named = time.monotonic() + (0.5 if live else 2), "", study.late[:1]
    with Progress(
        *columns, console=console, disable=not live, redirect_stdout=False, redirect_stderr=False
    ) as bar:
        task = bar.add_task("", total=budget, completed=study.evaluations)

        def show(*, line: bool) -> None:
            text = "; ".join(filter(None, (time_left(study.seconds_left), waiting_for(study.late), found)))
            bar.update(task, completed=study.evaluations, description=text)
            if line and not live:
                console.print(
                    Text(f"{study.evaluations}/{budget or '∞'} evaluations; {text}"), soft_wrap=True
                )

        def tick() -> None:
            nonlocal due, found, named
            if analysing := (start := time.monotonic()) >= due:
                found = _leaders(study.report())
                due = time.monotonic() + max(1 if live else 30, (time.monotonic() - start) / _LEADER_DUTY)
            show(line=analysing or study.late[:1] not in ([], named))
            named = study.late[:1]

        yield tick
        found = _leaders(study.report())
        show(line=True)


def _leaders(report: BaseReport) -> str:
    names = ", ".join(map(formatting.pair_name, formatting.seen(report.document())[:3]))
    text = f"leading: {names}" if names else "no interaction seen yet"
    return f"{text}; {report.failures} failed" if report.failures else text
