"""A study as text: its progress bar and its final table."""

import io
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console, Group
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from hint_adaptive.report import formatting
from hint_adaptive.study.results import Rankings

_ROWS = 10
_REGIONS = 3
_TABLES = 3
_LEADER_DUTY = 0.03
"""The share of the time that finding the leaders may take."""


@contextmanager
def progress_bar(
    budget: int | None, count: Callable[[], int], document: Callable[[], Rankings], *, shown: bool
) -> Iterator[Callable[[], None]]:
    """Yields a function that updates the bar. Away from a terminal it prints a line now and then."""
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
        task = bar.add_task("", total=budget, completed=count())

        def describe() -> None:
            entries = formatting.seen(latest := document())[:3]
            text = (
                f"leading: {', '.join(map(formatting.pair_name, entries))}"
                if entries
                else "no interaction seen yet"
            )
            text += f"; {latest.failures} failed" if latest.failures else ""
            bar.update(task, description=text)
            if not live:
                console.print(
                    Text(f"{count()}/{budget or '∞'} evaluations; {text}"),
                    soft_wrap=True,
                )

        def tick() -> None:
            nonlocal due
            bar.update(task, completed=count())
            if (start := time.monotonic()) >= due:
                describe()
                due = time.monotonic() + max(1 if live else 30, (time.monotonic() - start) / _LEADER_DUTY)

        yield tick
        describe()


def summary(document: Rankings, *, legend: bool = True) -> Group:
    """The leading pairs, and all that is needed to read them. A row fits one line of 80 columns."""
    seen = formatting.seen(document)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for heading in ("Pair", "Verdict", "Effect", "Local", "Global", "95% interval"):
        table.add_column(
            heading, justify="right" if heading in ("Local", "Global") else "left", overflow="fold"
        )
    places = []
    for entry in seen[:_ROWS]:
        cells = (
            formatting.pair_name(entry),
            entry.verdict,
            entry.effect or formatting.UNCLEAR,
            str(entry.local_score),
            formatting.number(entry.global_score),
            formatting.interval(*entry.global_interval),
        )
        table.add_row(*map(Text, cells))
        if entry.local_score and entry.regions:
            places.append(f"Where {formatting.pair_name(entry)} is strongest:")
            places += [f"  {line}" for line in formatting.where(entry, _REGIONS)]
    if any(entry.regions and not entry.local_score for entry in seen[:_ROWS]):
        places.append("A local score of 0 means that no region was found to stand out.")
    notes = [
        *places,
        *formatting.left_out(document, _ROWS),
        *map(formatting.peak_sentence, seen[:1]),
        *formatting.notes(document),
    ]
    title = f"Output {document.output}: {document.evaluations} evaluations, {document.failures} failed"
    return Group(
        Text(title, style="bold"),
        *([Text(document.about)] if document.about else []),
        *((Text(), table, Text()) if seen else ()),
        *(Text(note) for note in notes if note),
        *([Text(formatting.LEGEND, style="dim")] if seen and legend else []),
    )


def print_outputs(document_of: Callable[[str | None], Rankings], chosen: Sequence[str]) -> None:
    """Prints the chosen outputs, or else the first few and the names of the rest, with one legend."""
    documents = [document_of(name) for name in chosen or (None,)]
    outputs = () if chosen else documents[0].outputs
    documents += map(document_of, outputs[1:_TABLES])
    console = Console()
    for document in documents:
        console.print(summary(document, legend=False), "")
    if any(map(formatting.seen, documents)):
        console.print(Text(formatting.LEGEND, style="dim"))
    if rest := outputs[_TABLES:]:
        console.print(Text(f"Other outputs, each shown by --output NAME: {', '.join(rest)}"))


def as_text(document: Rankings) -> str:
    """As wide as the terminal, or 80 columns without one."""
    text = io.StringIO()
    width = shutil.get_terminal_size().columns
    Console(file=text, width=width, force_jupyter=False, color_system=None).print(summary(document))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
